"""Licences, as the scheduler books them."""

from __future__ import annotations

from gmond_batch.metrics.stat import Colour, Level, Series, Stat
from gmond_batch.metrics.subject import Found, Subject


def _state(state: str) -> Series:
    return Series("seats", "Seats by state", ("state", state))


_LICENSE = (Level.LICENSE,)

# fmt: off
STATS = [
    Stat("seats_total", "seats", "Configured seats", _LICENSE, series=Series("configured_seats")),
    Stat("seats_used", "seats", "Seats booked for jobs", _LICENSE,
         colour=Colour.WORKING, series=_state("used")),
    Stat("seats_free", "seats", "Seats that are neither booked nor reserved", _LICENSE,
         colour=Colour.FREE, series=_state("free")),
    Stat("seats_pending", "seats", "Seats that pending jobs ask for", _LICENSE,
         colour=Colour.WAITING, series=Series("pending_seats")),
]
# fmt: on


def compute(subject: Subject) -> Found:
    stock = next(each for each in subject.snapshot.licenses or () if each.name == subject.name)
    found = {"seats_total": stock.total, "seats_used": stock.used, "seats_free": stock.free}
    if subject.jobs is not None:
        found["seats_pending"] = sum(
            seats * job.tasks
            for job in subject.jobs
            for name, seats in job.licenses
            if name == subject.name
        )
    return found
