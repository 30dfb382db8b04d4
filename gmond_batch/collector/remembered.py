"""The names that a backend has published, so that each can be given a NaN in an outage.

gmetad writes 0 for a metric that merely expires, and no gmond ever expires a metric that another
had registered. Only a NaN under the same name makes a gap.
"""

from __future__ import annotations

import re
import time
from collections.abc import Collection, Sequence
from typing import Any, Optional

from gmond_batch.metrics.catalogue import STATS
from gmond_batch.metrics.stat import Level, Sample
from gmond_batch.metrics.topics import slots
from gmond_batch.poller import Outcome
from gmond_batch.system.state import State

_STATS = STATS | {stat.key: stat for stat in slots.STATS.values()}
#: Systems remove old files from /var/tmp, so the file is written at least this often, in seconds.
_REWRITE_EVERY = 6 * 3600


class RememberedNames:
    def __init__(self, backend: str, state: State) -> None:
        self._backend = backend
        self._state = state
        self._key = f"names-{backend}"
        self._samples = _from_rows(backend, state.load(self._key))
        #: The names of an earlier collector, which another gmond may hold with no expiry.
        self._inherited = set(self._samples)
        self._saved, self._saved_at = set(self._samples), float("-inf")

    @property
    def samples(self) -> Collection[Sample]:
        """A sample for each remembered name. Their values mean nothing."""
        return self._samples.values()

    def update(self, health: Sequence[Sample], standing: Optional[Outcome]) -> list[Sample]:
        """Note what is known now, and return the samples that need a NaN."""
        figures = (standing and standing.samples) or ()
        # One host's NaN for a card would blank the cluster's sum.
        known = {s.name: s for s in (*health, *figures) if s.level is not Level.CARD}
        self._inherited -= known.keys()
        missing = [sample for name, sample in self._samples.items() if name not in known]
        unknown = missing if standing is None else self._still_there(missing, standing)
        self._samples = known | {sample.name: sample for sample in unknown}
        # Other names just expire. These need one NaN first: an earlier collector's may have no
        # expiry, and an overtaken user's last figure would be stacked on the newcomer's.
        withdrawn = [
            sample
            for sample in missing
            if sample.name not in self._samples
            and (sample.name in self._inherited or _is_overtaken(sample, standing))
        ]
        return unknown + withdrawn

    def save(self) -> None:
        """Write the names to the state folder if they have changed. Raises `errors.Error`."""
        now = time.monotonic()
        if self._saved != self._samples.keys() or now - self._saved_at > _REWRITE_EVERY:
            rows = [[s.name, s.stat.key, s.level.value, s.subject] for s in self._samples.values()]
            self._state.save(self._key, rows)
            self._saved, self._saved_at = set(self._samples), now

    def _still_there(self, missing: Sequence[Sample], standing: Outcome) -> list[Sample]:
        """Of the samples that a poll lacks, keep those whose subject still exists."""
        listed = {(sample.level, sample.subject) for sample in standing.samples or ()}
        if standing.error or standing.errors:
            # A queue, user or licence is gone only if the poll lists others, and not that one.
            levels = {level for level, _ in listed}
            return [s for s in missing if s.level not in levels or (s.level, s.subject) in listed]
        # An earlier collector may have had other settings, so only our own names count as lost.
        ours = [sample for sample in missing if sample.name not in self._inherited]
        lost = {sample.stat.key for sample in ours if sample.level is Level.CLUSTER}
        return [s for s in ours if s.stat.key in lost and (s.level, s.subject) in listed]


def _is_overtaken(sample: Sample, standing: Optional[Outcome]) -> bool:
    """Whether a sample is of a user or account that has jobs, but is no longer among the top."""
    if standing is None or standing.sums is None:
        return False
    with_jobs = {Level.USER: standing.sums.users, Level.ACCOUNT: standing.sums.accounts}
    return sample.subject in with_jobs.get(sample.level, ())


def _from_rows(backend: str, rows: Any) -> dict[str, Sample]:
    """Read the state file's rows. A damaged file counts as empty, and unknown stats are skipped."""
    try:
        return {
            name: Sample(name, 0, _STATS[key], backend, Level(level), str(subject))
            for name, key, level, subject in rows or ()
            if key in _STATS and re.fullmatch(r"[A-Za-z0-9_.-]{1,200}", name)
        }
    except (TypeError, ValueError):
        return {}
