"""A closing 0 for each published user or account whose jobs have all gone.

Without it, a graph would end at the last figure from when the jobs ran.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from typing import Optional

from gmond_batch.metrics.stat import Level, Sample
from gmond_batch.poller import Outcome

#: The zeros are published for this many seconds, which is four of gmetad's usual polls.
ZERO_SECONDS = 60


class ClosingZeros:
    """Adds the zeros to one backend's polls."""

    def __init__(self) -> None:
        #: By name, the owners' figures that were published and have not ended with a 0 yet.
        self._open: dict[str, Sample] = {}
        #: By name, when a figure's first 0 was published.
        self._zero_since: dict[str, float] = {}
        self._last: Optional[Outcome] = None
        self._last_with_zeros: Optional[Outcome] = None

    def note(self, published: Iterable[Sample]) -> None:
        """Remember the published figures of users and accounts, which may later need a 0."""
        for sample in published:
            # A fair share, which only accounts have, does not go with the jobs.
            if sample.level in (Level.USER, Level.ACCOUNT) and Level.USER in sample.stat.levels:
                self._open[sample.name] = sample
                self._zero_since.pop(sample.name, None)

    def added_to(self, outcome: Optional[Outcome]) -> Optional[Outcome]:
        """Add the zeros to an outcome's samples. The same poll gives the same object."""
        if outcome is None or outcome.samples is None:
            return outcome
        if outcome is not self._last:
            self.note(outcome.samples)
            self._last = self._last_with_zeros = outcome
            if zeros := self._zeros(outcome):
                samples = [*outcome.samples, *zeros]
                self._last_with_zeros = dataclasses.replace(outcome, samples=samples)
        return self._last_with_zeros

    def _zeros(self, outcome: Outcome) -> list[Sample]:
        if outcome.sums is None or "users_active" not in outcome.sums.cluster:
            return []  # The jobs are hidden, so nobody is known to have none.
        with_jobs = {Level.USER: outcome.sums.users, Level.ACCOUNT: outcome.sums.accounts}
        published = {sample.level for sample in outcome.samples or ()}
        zeros = []
        for name, sample in list(self._open.items()):
            owners = with_jobs[sample.level]
            if owners and sample.level not in published:
                del self._open[name]  # Only an earlier collector had top_users or top_accounts set.
            elif sample.subject in owners:
                self._zero_since.pop(name, None)
            elif outcome.ended - self._zero_since.setdefault(name, outcome.ended) <= ZERO_SECONDS:
                zeros.append(sample._replace(value=0, exact=None))
            else:
                del self._open[name], self._zero_since[name]
        return zeros
