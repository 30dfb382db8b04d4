"""The standing reservations of Maui or Moab, which keep slots for short-deadline jobs."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Optional

from gmond_batch.backends.torque import diagnose
from gmond_batch.backends.torque.diagnose import Standing
from gmond_batch.errors import Error, ReplyError
from gmond_batch.model import Node, Reservation
from gmond_batch.runner import Command, Runner
from gmond_batch.settings import Settings
from gmond_batch.system.text import decode, printable

#: The age in seconds beyond which `maui_file` is refused.
OLDEST_FILE = 15 * 60
#: Maui's clients give up after 30 s. Torque's figures wait for them, so one that hangs must too.
_TIMEOUT = 35


def reservations(runner: Runner, settings: Settings, nodes: Sequence[Node]) -> list[Reservation]:
    """Those that are in force and admit a queue. Raises `errors.Error`."""
    if settings.maui_file:
        standing = _from_file(runner, settings.maui_file)
    else:
        report = runner.run(_command("reservations", ["diagnose", "-r"], settings))
        standing = diagnose.standing(decode(report), "diagnose -r")
    # Maui may know a node by its short name.
    out = {_short(node.name): not node.state.in_service for node in nodes}
    out |= {node.name.lower(): not node.state.in_service for node in nodes}
    # Where a reservation lies matters only while some node is out.
    if not any(out.values()) or not standing:
        return [Reservation(s.name, s.queues, s.slots, s.free) for s in standing]
    placed = _placements(runner, settings)
    return [_less_out(s, placed.get(s.name) or _matching(s, nodes), out) for s in standing]


def _from_file(runner: Runner, path: str) -> list[Standing]:
    with runner.open("reservations", path) as reply:
        report = b"".join(reply)
    modified = reply.notes.get("modified")
    age = max(runner.now() - modified, 0) if isinstance(modified, (int, float)) else 0
    if age > OLDEST_FILE:
        raise ReplyError(
            f"{path} is {age / 60:.0f} minutes old, and {OLDEST_FILE // 60} is the most allowed"
        )
    return diagnose.standing(decode(report), path, age)


def _command(name: str, argv: list[str], settings: Settings) -> Command:
    host = settings.server.partition(":")[0]
    return Command(name, [*argv, f"--host={host}"] if host else argv, timeout=_TIMEOUT)


def _placements(runner: Runner, settings: Settings) -> Mapping[str, Collection[str]]:
    """Each reservation's nodes from `showres -n`, which anyone may run. Empty if that fails."""
    try:
        text = decode(runner.run(_command("reserved-nodes", ["showres", "-n"], settings)))
    except Error:
        return {}
    placed = defaultdict(set)
    if re.search(r"(?m)^ *\d+ nodes? reserved", text):
        for node, name in re.findall(r"(?m)^ *(\S+) +User +(\S+) ", text):
            placed[name].add(node)
    return placed


def _matching(standing: Standing, nodes: Sequence[Node]) -> list[str]:
    """The nodes that fit a host list: regular expressions, unanchored and blind to case."""
    patterns = [pattern for pattern in map(_compiled, standing.hosts) if pattern]
    found = [node.name for node in nodes if any(p.search(node.name) for p in patterns)]
    # "node1" fits node10 too. If Maui took fewer nodes than fit, the exact names were meant.
    exact = [n for n in found if any(p.fullmatch(n) or p.fullmatch(_short(n)) for p in patterns)]
    if not found:
        raise ReplyError(
            f"some nodes are out, and neither showres -n nor a host list tells those of "
            f"the reservation {printable(standing.name)}"
        )
    return exact if len(exact) >= max(standing.nodes, 1) else found


def _compiled(pattern: str) -> Optional[re.Pattern[str]]:
    try:
        return re.compile(".*" if pattern == "ALL" else pattern, re.IGNORECASE)
    except (re.error, RecursionError, OverflowError):
        return None


def _less_out(standing: Standing, hosts: Collection[str], out: Mapping[str, bool]) -> Reservation:
    hosts_out = sum(out.get(host.lower(), out.get(_short(host), False)) for host in hosts)
    lost = round(standing.slots * hosts_out / max(len(hosts), standing.nodes))
    return Reservation(
        standing.name, standing.queues, standing.slots - lost, max(standing.free - lost, 0)
    )


def _short(host: str) -> str:
    return host.partition(".")[0].lower()
