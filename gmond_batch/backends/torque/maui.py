"""The standing reservations of Maui or Moab, which keep slots for short-deadline jobs."""

from __future__ import annotations

import dataclasses
import math
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Optional

from gmond_batch.backends.torque import diagnose
from gmond_batch.backends.torque.diagnose import Standing
from gmond_batch.errors import Error, ReplyError
from gmond_batch.model import Job, Node, Reservation, Snapshot
from gmond_batch.model.nodes import Window
from gmond_batch.runner import Command, Runner
from gmond_batch.settings import Settings
from gmond_batch.system.text import decode, printable

#: The age in seconds beyond which `maui_file` is refused.
OLDEST_FILE = 15 * 60
#: Maui's clients give up after 30 s. Torque's figures wait for them, so one that hangs must too.
_TIMEOUT = 35
#: A row of `showres -n`: node, type, reservation, job state, tasks, start and duration.
_RESERVED = re.compile(
    rf"(?m)^ *(\S+) +(User|Job) +(\S+) +(\S+) +\d+ +{diagnose.TIME} +{diagnose.TIME} "
)


def reservations(runner: Runner, settings: Settings, nodes: Sequence[Node]) -> list[Reservation]:
    """Ask for the reservations that are in force and admit a queue. Raises `errors.Error`."""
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


def with_plans(runner: Runner, settings: Settings, snapshot: Snapshot) -> Snapshot:
    """Add the reservations of `showres -n` as windows, and those of idle jobs as planned starts."""
    listing = _showres(runner, settings)
    if listing is None:
        return snapshot
    hosts = defaultdict(list)
    for node, kind, name, state, start, length in _RESERVED.findall(listing):
        if kind == "User" or state == "Idle":
            hosts[kind, name, diagnose.seconds(start), diagnose.seconds(length)].append(node)
    windows, plans = [], {}
    for (kind, name, start, length), nodes in hosts.items():
        if math.isinf(start):
            continue
        begins = int(snapshot.taken + start)
        ends = None if math.isinf(length) else begins + int(length)
        if kind == "User":
            windows.append(Window(name, begins, ends, tuple(nodes)))
        else:
            plans[name] = begins, tuple(nodes)

    def planned(job: Job) -> Job:
        plan = plans.get(f"{job.id}[{job.task}]" if job.task else job.id)
        return job._replace(planned_start=plan[0], planned_hosts=plan[1]) if plan else job

    jobs = snapshot.jobs and list(map(planned, snapshot.jobs))
    return dataclasses.replace(snapshot, windows=windows, jobs=jobs)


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


def _showres(runner: Runner, settings: Settings) -> Optional[str]:
    """Run `showres -n`, as anyone may. Return `None` if it fails or is cut short."""
    try:
        text = decode(runner.run(_command("reserved-nodes", ["showres", "-n"], settings)))
    except Error:
        return None
    return text if re.search(r"(?m)^ *\d+ nodes? reserved", text) else None


def _placements(runner: Runner, settings: Settings) -> Mapping[str, Collection[str]]:
    """Return each reservation's nodes, or nothing if Maui does not tell."""
    placed = defaultdict(set)
    for node, name in re.findall(r"(?m)^ *(\S+) +User +(\S+) ", _showres(runner, settings) or ""):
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
