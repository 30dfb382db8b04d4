"""What the head node must remember from one reading to the next.

The collector saves it, so that it outlasts a restart and a one-shot command can use it.
"""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from gmond_batch.backends.idle import BusyClock, IdleClock, Watch
from gmond_batch.model import Job, JobState
from gmond_batch.readings.bookings import suspension_key
from gmond_batch.readings.readings import CardReading, NodeReading

#: For how many seconds a node's card numbers are distrusted.
DISTRUST = 86400


class Remembered:
    def __init__(self, poll_gap: float, dump_gap: float) -> None:
        """The arguments are the longest gaps between two polls, and between two dumps."""
        #: The idle clocks of the cards that the scheduler lists, and of those in Ganglia whose
        #: nodes publish no idle time.
        self.listed = IdleClock(poll_gap)
        self.dumped = IdleClock(dump_gap)
        #: By node, the busy time of the cards that the scheduler lists. It is not saved.
        self.busy_clocks: defaultdict[str, BusyClock] = defaultdict(lambda: BusyClock(poll_gap))
        #: When each node last had a busy card that was not booked.
        self._misnumbered: dict[str, float] = {}
        #: When each run of a job was last seen suspended. Idle time before that is no waste.
        self.suspended: dict[str, float] = {}
        #: The nodes that fitted several hosts of the last whole dump.
        self.ambiguous: set[str] = set()

    def __bool__(self) -> bool:
        return bool(self.listed.cards or self.dumped.cards or self._misnumbered or self.suspended)

    def note_suspended(self, jobs: Sequence[Job], now: float) -> None:
        started = [job for job in jobs if job.cause is None]
        earlier, self.suspended = self.suspended, {}
        for job in started:
            if job.state is JobState.SUSPENDED:
                self.suspended[suspension_key(job)] = now
            elif earlier and (run := suspension_key(job)) in earlier:
                self.suspended[run] = earlier[run]

    def distrust(self, node: str, now: float) -> None:
        self._misnumbered[node] = now

    def distrusts(self, node: str, now: float) -> bool:
        return node in self._misnumbered and now - self._misnumbered[node] < DISTRUST

    def as_data(self) -> Any:
        clocks = [[clock.sampled, clock.cards] for clock in (self.listed, self.dumped)]
        return {"clocks": clocks, "misnumbered": self._misnumbered, "suspended": self.suspended}

    def restore(self, data: Any) -> None:
        """Take over the result of `as_data`. Damaged data is dropped, which accuses nobody."""
        with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError):
            self._misnumbered = {node: float(at) for node, at in data["misnumbered"].items()}
            self.suspended = {run: float(at) for run, at in data["suspended"].items()}
            for clock, (sampled, cards) in zip((self.listed, self.dumped), data["clocks"]):
                watches = {card: Watch(*map(float, watch)) for card, watch in cards.items()}
                clock.sampled, clock.cards = float(sampled), watches


def timed(
    readings: Mapping[str, NodeReading], clock: IdleClock, now: float
) -> dict[str, NodeReading]:
    """Give an idle time from `clock` to each card that has a utilisation, but none of its own."""
    busy = {
        f"{node}/{card.number}": card.busy
        for node, reading in readings.items()
        for card in reading.cards
        if card.busy is not None and card.idle_seconds is None
    }
    clock.note(busy, now)

    def with_clock(node: str, card: CardReading) -> CardReading:
        watch = clock.cards.get(f"{node}/{card.number}")
        return card._replace(idle_seconds=watch.idle, watched=watch.watched) if watch else card

    return {
        node: reading._replace(cards=tuple(with_clock(node, card) for card in reading.cards))
        for node, reading in readings.items()
    }
