"""Whether a queue is open, and the slots that standing reservations keep for it."""

from __future__ import annotations

from gmond_batch.metrics.stat import CLUSTER, WITH_QUEUES, Colour, Level, Series, Stat
from gmond_batch.metrics.subject import Found, Subject


def _state(state: str) -> Series:
    return Series("reserved_cpus", "Reserved slots by state", ("state", state))


_QUEUE = (Level.QUEUE,)

# fmt: off
STATS = [
    Stat("state_open", "", "1 if the queue both accepts and starts jobs", _QUEUE,
         series=Series("open"), core=_QUEUE),
    Stat("reserved_total", "CPUs", "Slots in standing reservations", WITH_QUEUES,
         series=Series("configured_reserved_cpus"), core=WITH_QUEUES),
    Stat("reserved_used", "CPUs", "Reserved slots in use", WITH_QUEUES,
         colour=Colour.WORKING, series=_state("used"), core=WITH_QUEUES),
    Stat("reserved_free", "CPUs", "Reserved slots that are free", WITH_QUEUES,
         colour=Colour.FREE, series=_state("free"), core=WITH_QUEUES),
    Stat("maui_ok", "", "1 if the standing reservations could be read", core=CLUSTER),
]
# fmt: on


def compute(subject: Subject) -> Found:
    snapshot, queue = subject.snapshot, subject.queue
    found = {}
    if queue and queue.is_open is not None:
        found["state_open"] = int(queue.is_open)
    if slots := snapshot.reserved(queue.name if queue else None):
        found.update(reserved_total=slots.total, reserved_used=slots.used, reserved_free=slots.free)
    if slots or snapshot.reservations_error:
        found["maui_ok"] = int(slots is not None)
    return found
