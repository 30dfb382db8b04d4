"""Checking that sacct has listed all the runs of a period.

sacct prints nothing and exits with 0 when jobs were purged, when a query fails inside the database,
and when the controller has yet to report. So other witnesses are asked.
"""

from __future__ import annotations

import contextlib
from typing import Optional

from gmond_batch.backends.slurm.history import sacct
from gmond_batch.backends.slurm.history.sacct import ENDED, WITHOUT_STEPS
from gmond_batch.backends.slurm.history.source import Source
from gmond_batch.errors import Error
from gmond_batch.model.history import Missing, MissingKind
from gmond_batch.system.durations import HOUR, MINUTE

#: The database has heard of a job at most this many seconds after its start.
_DELAY = 15


class Audit:
    """Adds up what the listed rows have booked from `since` up to `until`, to compare it."""

    def __init__(self, source: Source, since: int, until: int, owner: Optional[str] = None) -> None:
        self._source = source
        self._since, self._until = since, until
        self._owner = owner
        self._cpu_seconds = 0

    def count(self, cpus: Optional[int], start: int, end: Optional[int]) -> None:
        overlap = min(end or self._until, self._until) - max(start, self._since)
        if cpus and overlap > 0:
            self._cpu_seconds += cpus * overlap

    def lag(self, failure: Optional[Error] = None) -> Optional[Missing]:
        """Say if the period may lack what the controller still holds, or cannot be asked about."""
        # The controller reports in order, so the end of a later job shows that all before it is in.
        span = min(self._source.database.longest_query() or 24 * HOUR, 24 * HOUR)
        later = (*sacct.between(self._until, self._until + span - 1), ENDED, WITHOUT_STEPS)
        if any(self._source.sacct.rows("later-runs", ("DBIndex",), *later)):
            return None
        cause = "Slurm's database lags behind its controller"
        if failure:
            cause = f"Slurm's controller cannot be asked what its database lacks ({failure})"
        message = f"{cause}, so the latest jobs may be missing."
        return Missing(MissingKind.NOT_YET_WRITTEN, message, "Ask again later.")

    def loss(self, *, ends_empty: bool) -> Optional[Missing]:
        """Say if runs are proved missing. `ends_empty` is whether the last query found nothing."""
        with contextlib.suppress(Error):
            if summed := self._larger_sum():
                return _failed_query(
                    f"sacct lists jobs of {self._cpu_seconds / HOUR:,.1f} CPU hours, but sreport "
                    f"has {summed / HOUR:,.1f}, so jobs were purged or a query failed."
                )
        with contextlib.suppress(Error):
            if ends_empty and (serial := self._unlisted_job()):
                return _failed_query(f"sacct does not find job {serial}, so its queries fail.")
        return None

    def _larger_sum(self) -> Optional[int]:
        """sreport's CPU seconds, if the listed rows and the reservations do not explain them."""
        database = self._source.database
        summed = database.rolled_up(self._since, self._until, self._owner)
        explained = 1.01 * self._cpu_seconds + MINUTE
        if summed > explained and summed > explained + database.reserved(self._since, self._until):
            return summed
        return None

    def _unlisted_job(self) -> Optional[str]:
        """A job that the controller has started, if sacct finds no trace of it."""
        settled = self._source.runner.now() - _DELAY
        for job in self._source.controller.listed:
            if job.started and job.started < settled and self._owner in (None, job.user):
                rows = self._source.sacct.rows("witness", ("DBIndex",), sacct.of_jobs([job.serial]))
                return None if any(rows) else job.serial
        return None


def _failed_query(cause: str) -> Missing:
    return Missing(MissingKind.UNREADABLE, cause, "Look for purges and errors in slurmdbd's log.")


VANISHED = _failed_query("sacct listed jobs, and then did not find them, so its queries fail.")
