"""Tell whether a card is busy, and keep the clocks of its idle and its busy time."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple, Optional

#: A card that nothing uses can read up to this percentage.
NOISE = 5


def is_busy(utilization: float, computing: Optional[bool] = None) -> bool:
    """A card is busy above the noise, and above 0 unless it is known to have no process."""
    return utilization >= NOISE or (utilization > 0 and computing is not False)


class Watch(NamedTuple):
    """The seconds since a card's last busy sample, and since its first sample."""

    idle: float = 0
    watched: float = 0


class IdleClock:
    """Keeps each card's idle time. A card that goes unsampled for too long starts again from 0."""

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


class BusyClock:
    """Keeps the busy seconds of one host's cards. A second at 50% adds half a second."""

    def __init__(self, longest_gap: float) -> None:
        self.seconds: dict[str, float] = {}
        #: For how long the same cards have been sampled without a gap. The sums leave gaps out, so
        #: only within this time does their growth give a mean.
        self.watched = 0.0
        self._sampled = 0.0
        self._cards: set[str] = set()
        self._longest_gap = longest_gap

    def note(self, percents: Mapping[str, float], now: float) -> None:
        """Take a sample of each card whose utilisation is known."""
        gap = now - self._sampled
        earlier = self._cards if 0 <= gap <= self._longest_gap else set()
        for card, percent in percents.items():
            busy = gap * min(percent, 100) / 100 if card in earlier else 0
            self.seconds[card] = self.seconds.get(card, 0) + busy
        self.watched = self.watched + gap if earlier and earlier == percents.keys() else 0
        self._cards, self._sampled = set(percents), now


def longest_gap(refresh_rate: float) -> float:
    """The most time between two samples that still counts as watched.

    It allows for a failed poll, and then a slow one.
    """
    return 3 * refresh_rate + 60
