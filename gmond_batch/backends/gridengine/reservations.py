"""Advance reservations, from qrstat."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from gmond_batch.backends.gridengine.jobs import xml_time
from gmond_batch.backends.parsing.values import natural
from gmond_batch.backends.parsing.xmlstream import Element, elements
from gmond_batch.model import Node, Snapshot
from gmond_batch.model.nodes import ReservedPart, Window
from gmond_batch.runner import Command, Runner

#: How many reservations are looked up. They are listed in the order of their creation.
_MOST = 1000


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


def added_to(snapshot: Snapshot, found: Sequence[Reserved]) -> Snapshot:
    """Add the reservations' windows, and withhold the slots of those that have begun."""
    held: Counter[str] = Counter()
    for window, slots in found:
        if window.start <= snapshot.taken and (window.end is None or window.end > snapshot.taken):
            held.update(slots)
    nodes = snapshot.nodes
    if held:
        nodes = [_withholding(node, held[node.name]) for node in nodes or ()]
    return replace(snapshot, nodes=nodes, windows=[each.window for each in found])


def _withholding(node: Node, slots: int) -> Node:
    """The list of jobs hides which run in a reservation, so all its slots count as unused."""
    part = ReservedPart(min(slots, node.cpus_free)) if 0 < slots < node.cpus else None
    return replace(node, withheld=slots > 0, reserved_part=part)
