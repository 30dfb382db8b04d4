"""The records of the runs that ended in a period, for an export. No state is touched."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Optional

from gmond_batch.backends.slurm.history.accounting import Accounting, FinishedRun, Horizon, batches
from gmond_batch.backends.slurm.history.audit import VANISHED
from gmond_batch.errors import Error
from gmond_batch.grid.usage import log, trust
from gmond_batch.grid.usage.config import ProbeConfig
from gmond_batch.grid.usage.identity import Identities
from gmond_batch.grid.usage.ledger import NAME, Ledger
from gmond_batch.grid.usage.markup import instant
from gmond_batch.grid.usage.record import Record, make
from gmond_batch.model.history import Missing, MissingKind
from gmond_batch.system import words
from gmond_batch.system.progress import Progress, unseen


class Finished:
    """The records of the runs that ended in a period.

    Iterate once for the records, oldest first. Only then is `missing` whole.
    """

    def __init__(
        self,
        config: ProbeConfig,
        accounting: Accounting,
        since: int,
        until: Optional[int],
        progress: Progress = unseen,
    ) -> None:
        """Without `until`, the period ends where Slurm's books are settled."""
        self._config = config
        self._accounting = accounting
        self._since, self._until = since, until
        self._progress = progress
        #: Why records may be lacking.
        self.missing: list[Missing] = []

    def __iter__(self) -> Iterator[Record]:
        with _identities(self._config) as identities:
            if identities.faults:
                raise Error(identities.faults[0])
            for run in self._runs():
                yield make(run, self._config, identities.of(run))

    def _runs(self) -> Iterator[FinishedRun]:
        accounting, database, since = self._accounting, self._accounting.database, self._since
        purged = database.purged(since) or database.purged(since, "PurgeStepAfter")
        self.missing += filter(None, (database.hidden(), purged))
        horizon, failure = self._horizon()
        unsettled = accounting.completing(horizon, since)
        until = self._end(horizon, unsettled)
        if since >= until:
            return
        audit = accounting.audit(since, until)
        if not horizon.current:
            self.missing += filter(None, [audit.lag(failure)])
        if jobs := [run.job for run in unsettled if run.end < until]:
            cause = f"Jobs that are still completing are left out: {words.listed(sorted(jobs))}."
            remedy = "Ask again later, or without --until."
            self.missing.append(Missing(MissingKind.NOT_YET_WRITTEN, cause, remedy))
        ends_empty = True
        for _, listed in accounting.windows(since, until - 1, self._progress):
            ends_empty = not listed
            for run in listed:
                audit.count(run.cpus, run.start, run.end)
            for batch in batches([run for run in listed if run not in unsettled]):
                measured = accounting.measured(batch)
                if len(measured) < len(batch) and VANISHED not in self.missing:
                    self.missing.append(VANISHED)
                yield from measured
        if not self.missing:
            self.missing += filter(None, [audit.loss(ends_empty=ends_empty)])

    def _horizon(self) -> tuple[Horizon, Optional[Error]]:
        """How far the books can be trusted, and why the controller could not be asked."""
        try:
            return self._accounting.controller.horizon(), None
        except Error as error:
            self._accounting.database.check_cluster()
            return Horizon(int(self._accounting.runner.now()), current=False), error

    def _end(self, horizon: Horizon, unsettled: set[FinishedRun]) -> int:
        if self._until is not None:
            return min(self._until, horizon.time + 1)
        if not unsettled:
            log.info("the period ends at %s", instant(horizon.time + 1))
            return horizon.time + 1
        first = min(unsettled, key=lambda run: run.end)
        log.warning(
            "the period ends at %s, where Slurm's books are settled: job %s is still completing; "
            "the next export can go on with --since %d",
            *(instant(first.end), first.job, first.end),
        )
        return first.end


@contextlib.contextmanager
def _identities(config: ProbeConfig) -> Iterator[Identities]:
    """Look up identities with the help of the ledger, if there is one.

    The meter deletes certinfo files, but its ledger remembers what they said.
    """
    path = config.working_folder / NAME
    if config.path and path.exists():
        trust.refuse_if_open(config.working_folder, "change the ledger")
        with contextlib.closing(Ledger.open(path)) as ledger:
            yield Identities(config, ledger.credential)
    else:
        yield Identities(config)
