"""Queues' own counts of their slots, under the names of the Open Grid Scheduler module."""

from __future__ import annotations

from collections.abc import Iterator

from gmond_batch.metrics import names
from gmond_batch.metrics.stat import Level, Sample, Stat
from gmond_batch.model import Snapshot

_ALL_QUEUES = "globalstatistics"


def _stat(key: str, meaning: str) -> Stat:
    return Stat(key, "slots", meaning, (Level.ALIAS,), "Open Grid Scheduler metrics", "uint32")


#: A stat for each field of `model.Slots`.
STATS = {
    "used": _stat("used", "Slots in use"),
    "reserved": _stat("resv", "Slots in running reservations"),
    "available": _stat("available", "Slots available"),
    "total": _stat("total", "Configured slots"),
    "disabled": _stat("disabled", "Slots that are temporarily disabled"),
    "manual": _stat("manual", "Slots that need manual intervention"),
}


def samples(backend: str, snapshot: Snapshot) -> Iterator[Sample]:
    """Yield the plain sums over the queues, then each queue's counts."""
    counted = {queue.name: queue.slots for queue in snapshot.queues if queue.slots}
    for field, stat in STATS.items():
        if counted and field != "reserved":
            value = sum(getattr(slots, field) for slots in counted.values())
            yield Sample(f"sge_queue_{_ALL_QUEUES}_{stat.key}", value, stat, backend, Level.ALIAS)
    for queue, slots in sorted(counted.items()):
        prefix = f"sge_queue_{names.safe(queue, taken=[_ALL_QUEUES])}_"
        for field, stat in STATS.items():
            value = getattr(slots, field)
            yield Sample(prefix + stat.key, value, stat, backend, Level.ALIAS, queue)
