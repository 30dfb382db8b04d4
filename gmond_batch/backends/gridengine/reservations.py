"""Advance reservations, from qrstat."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from gmond_batch.backends.gridengine.jobs import xml_time
from gmond_batch.backends.parsing.xmlstream import Element, elements
from gmond_batch.model.nodes import Window
from gmond_batch.runner import Command, Runner

#: How many reservations are looked up. They are listed in the order of their creation.
_MOST = 1000


def read(runner: Runner, qrstat: Callable[..., Command]) -> list[Window]:
    """Ask for the reservations' numbers, and then for their hosts."""
    with runner.start(qrstat("reservations", "-u", "*", "-xml")) as reply:
        numbers = [row.findtext("id", "") for row in _rows(reply)]
    numbers = [number for number in numbers if number.isdigit()][:_MOST]
    if not numbers:
        return []
    with runner.start(qrstat("reservation-hosts", "-ar", ",".join(numbers), "-xml")) as reply:
        return [_window(row) for row in _rows(reply)]


def _rows(reply: Iterable[bytes]) -> Iterator[Element]:
    return elements(reply, "qrstat", "ar_summary", "qrstat")


def _window(row: Element) -> Window:
    start = xml_time(row.findtext("start_time"))
    if start is None:
        raise ValueError("a reservation has no start")
    instances = (slots.get("queue_instance", "") for slots in row.iter("granted_slots"))
    return Window(
        name=row.findtext("name") or row.findtext("id") or "",
        start=start,
        end=xml_time(row.findtext("end_time")),
        hosts=tuple(dict.fromkeys(instance.partition("@")[2] for instance in instances)),
    )
