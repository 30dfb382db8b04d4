"""Advance reservations, from qrstat."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from gmond_batch.backends.gridengine.hosts import ExecHost
from gmond_batch.backends.gridengine.jobs import slots_by_host, xml_time
from gmond_batch.backends.parsing.values import natural
from gmond_batch.backends.parsing.xmlstream import Element, elements
from gmond_batch.model import Job, Node, Snapshot
from gmond_batch.model.nodes import ReservedPart, Window
from gmond_batch.runner import Command, Runner

#: How many reservations are looked up, and how many jobs on their hosts.
_MOST = 1000
_READ_FIELDS = re.compile(rb"(?m)^(?:job_number|ar_id): +\d+\n")
_IN_RESERVATION = re.compile(r"job_number: +(\d+)\nar_id:")


class Reserved(NamedTuple):
    """One advance reservation, and the slots that it was granted on each host."""

    window: Window
    slots: Mapping[str, int]


def read(runner: Runner, qrstat: Callable[..., Command]) -> list[Reserved]:
    """Ask for the reservations' numbers, and then for their hosts."""
    with runner.start(qrstat("reservations", "-u", "*", "-xml")) as reply:
        numbers = [row.findtext("id", "") for row in _rows(reply)]
    numbers = [number for number in numbers if number.isdigit()][:_MOST]
    if not numbers:
        return []
    with runner.start(qrstat("reservation-hosts", "-ar", ",".join(numbers), "-xml")) as reply:
        return [_reserved(row) for row in _rows(reply)]


def _rows(reply: Iterable[bytes]) -> Iterator[Element]:
    return elements(reply, "qrstat", "ar_summary", "qrstat")


def _reserved(row: Element) -> Reserved:
    start = xml_time(row.findtext("start_time"))
    if start is None:
        raise ValueError("a reservation has no start")
    slots: Counter[str] = Counter()
    for granted in row.iter("granted_slots"):
        host = granted.get("queue_instance", "").partition("@")[2]
        slots[host] += natural(granted.get("slots", ""))
    window = Window(
        name=row.findtext("name") or row.findtext("id") or "",
        start=start,
        end=xml_time(row.findtext("end_time")),
        hosts=tuple(slots),
    )
    return Reserved(window, slots)


def slots_held(found: Iterable[Reserved], now: float) -> Counter[str]:
    """Count each host's slots in the reservations that have begun."""
    held: Counter[str] = Counter()
    for window, slots in found:
        if window.start <= now and (window.end is None or window.end > now):
            held.update(slots)
    return held


def slots_used(
    runner: Runner, qstat: Callable[..., Command], jobs: Iterable[Job], hosts: Sequence[ExecHost]
) -> Counter[str]:
    """Count the slots of these hosts' jobs that run in a reservation. Only `qstat -j` tells."""
    numbers = sorted({number for host in hosts for number, _ in host.jobs})[:_MOST]
    if not numbers:
        return Counter()
    # qstat fails if all these jobs have just ended, and they then use nothing.
    command = qstat("reserved-jobs", "-j", ",".join(numbers))._replace(redact=_redact)
    inside = set(_IN_RESERVATION.findall(_redact(runner.attempt(command).stdout).decode()))
    used: Counter[str] = Counter()
    for job in jobs:
        if job.id in inside and job.hosts:
            key = job.id, job.task
            rows = {host.name: host.rows[key] for host in hosts if key in host.rows}
            used.update(slots_by_host(next(iter(job.hosts)), rows, job.cpus or 0))
    return used


def _redact(listing: bytes) -> bytes:
    """`qstat -j` also prints each job's environment and arguments."""
    return b"".join(_READ_FIELDS.findall(listing))


def added_to(snapshot: Snapshot, found: Sequence[Reserved], used: Mapping[str, int]) -> Snapshot:
    """Add the reservations' windows, and withhold the unused slots of those that have begun."""
    nodes = snapshot.nodes
    if held := slots_held(found, snapshot.taken):
        nodes = [_withholding(n, held[n.name], used.get(n.name, 0)) for n in nodes or ()]
    return replace(snapshot, nodes=nodes, windows=[each.window for each in found])


def _withholding(node: Node, slots: int, used: int) -> Node:
    unused = min(max(slots - used, 0), node.cpus_free)
    part = ReservedPart(unused) if 0 < slots < node.cpus else None
    return replace(node, withheld=slots > 0, reserved_part=part)
