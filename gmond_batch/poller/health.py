"""Tell from a backend's recent polls whether its figures are fresh."""

from __future__ import annotations

from typing import Optional

from gmond_batch.metrics.samples import named
from gmond_batch.metrics.stat import Level, Sample
from gmond_batch.metrics.topics import health
from gmond_batch.poller.outcome import Outcome


class Health:
    """The `poll_*` figures of one backend."""

    def __init__(self, backend: str) -> None:
        self._backend = backend
        self._ok_until = float("-inf")
        self._good: Optional[health.GoodPoll] = None

    def note(self, outcome: Outcome) -> None:
        self._ok_until = outcome.ended + outcome.lifetime if outcome.ok else float("-inf")
        if outcome.ok:
            self._good = health.GoodPoll(
                outcome.ended, outcome.seconds, outcome.skipped, len(outcome.errors)
            )

    def samples(self, now: float) -> list[Sample]:
        # A poll that hangs has not failed yet, but `poll_ok` falls when the last figures expire.
        values = health.compute(now < self._ok_until, self._good, now)
        return named(self._backend, Level.HEALTH, values)
