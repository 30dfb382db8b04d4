"""What the head node must remember from one reading to the next.

The collector saves it, so that it outlasts a restart and a one-shot command can use it.
"""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from typing import Any

from gmond_batch.backends.idle import IdleClock, Watch
from gmond_batch.waste.readings import Card, Reading

#: For how many seconds a node's card numbers are distrusted.
DISTRUST = 86400


class History:
    def __init__(self, poll_gap: float, dump_gap: float) -> None:
        """The arguments are the longest gaps between two polls, and between two dumps."""
        #: For the cards that the scheduler lists, and those of Ganglia that bring no clock.
        self.listed = IdleClock(poll_gap)
        self.dumped = IdleClock(dump_gap)
        #: When each node last had a busy card that was not booked.
        self._misnumbered: dict[str, float] = {}

    def __bool__(self) -> bool:
        return bool(self.listed.cards or self.dumped.cards or self._misnumbered)

    def distrust(self, node: str, now: float) -> None:
        self._misnumbered[node] = now

    def distrusts(self, node: str, now: float) -> bool:
        return node in self._misnumbered and now - self._misnumbered[node] < DISTRUST

    def as_data(self) -> Any:
        clocks = [[clock.sampled, clock.cards] for clock in (self.listed, self.dumped)]
        return {"clocks": clocks, "misnumbered": self._misnumbered}

    def restore(self, data: Any) -> None:
        """Take over what `as_data` gave. What cannot be read is lost, which accuses nobody."""
        with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError):
            self._misnumbered = {node: float(at) for node, at in data["misnumbered"].items()}
            for clock, (sampled, cards) in zip((self.listed, self.dumped), data["clocks"]):
                watches = {card: Watch(*map(float, watch)) for card, watch in cards.items()}
                clock.sampled, clock.cards = float(sampled), watches


def timed(readings: Mapping[str, Reading], clock: IdleClock, now: float) -> dict[str, Reading]:
    """Sample the cards that have a utilisation and no clock, and give them that of `clock`."""
    busy = {
        f"{node}/{card.number}": card.busy
        for node, reading in readings.items()
        for card in reading.cards
        if card.busy is not None and card.idle_seconds is None
    }
    clock.note(busy, now)

    def with_clock(node: str, card: Card) -> Card:
        watch = clock.cards.get(f"{node}/{card.number}")
        return card._replace(idle_seconds=watch.idle, watched=watch.watched) if watch else card

    return {
        node: reading._replace(cards=tuple(with_clock(node, card) for card in reading.cards))
        for node, reading in readings.items()
    }
