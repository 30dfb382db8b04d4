"""When a card is busy, and for how long it has not been."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple, Optional

#: A card that nothing uses can read up to this percentage.
NOISE = 5


def is_busy(utilization: float, computing: Optional[bool] = None) -> bool:
    """Above 0 with a compute process, or above the noise. A process that is not known may run."""
    return utilization >= NOISE or (utilization > 0 and computing is not False)


class Watch(NamedTuple):
    """The seconds since a card's last busy sample, and since its first sample."""

    idle: float = 0
    watched: float = 0


class IdleClock:
    """Counts only time that it has watched: a card that goes unsampled starts again from 0."""

    def __init__(self, longest_gap: float) -> None:
        self.cards: dict[str, Watch] = {}
        #: The time of the last samples.
        self.sampled = 0.0
        self._longest_gap = longest_gap

    def note(self, busy: Mapping[str, bool], now: float) -> None:
        """Take a sample of each card whose utilisation is known."""
        gap = now - self.sampled
        earlier = self.cards if 0 <= gap <= self._longest_gap else {}
        self.cards, self.sampled = dict.fromkeys(busy, Watch()), now
        for card in busy.keys() & earlier.keys():
            idle, watched = earlier[card]
            self.cards[card] = Watch(0 if busy[card] else idle + gap, watched + gap)


def longest_gap(refresh_rate: float) -> float:
    """Enough for a poll that fails and one that is slow."""
    return 3 * refresh_rate + 60
