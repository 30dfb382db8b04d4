"""Finding the runs that the ledger lacks, and making their records. Nothing is written here."""

from __future__ import annotations

import itertools
import os
import socket
from collections.abc import Iterable, Iterator, Sequence
from typing import Callable, NamedTuple, Optional

from gmond_batch.backends.slurm.history.accounting import Accounting, FinishedRun, Horizon, batches
from gmond_batch.grid.usage import log, markup
from gmond_batch.grid.usage.config import ProbeConfig
from gmond_batch.grid.usage.identity import Identities, Identity
from gmond_batch.grid.usage.ledger import Entry, Ledger, Stored
from gmond_batch.grid.usage.record import Fate, Record, Usage, fate, make
from gmond_batch.system.progress import Progress, unseen


class Step(NamedTuple):
    entries: Sequence[Entry]
    #: With these stored, the ledger has every run that ended before this, if that is certain.
    complete: Optional[int] = None


class Intake:
    def __init__(
        self,
        config: ProbeConfig,
        accounting: Accounting,
        ledger: Ledger,
        horizon: Horizon,
        identities: Identities,
        *,
        reconsider: bool = False,
    ) -> None:
        """With `reconsider`, the records that are in quarantine are made anew."""
        #: The runs whose usage is not all there yet.
        self.held = 0
        self._identities = identities
        self._config = config
        self._accounting = accounting
        self._ledger = ledger
        self._horizon = horizon
        self._reconsider = reconsider
        self._oldest_held = horizon.time + 1
        if horizon.suspended is not None:
            # That is an estimate on the early side: the checkpoint has not passed the real time.
            waiting_at = max(horizon.suspended, ledger.marks.checkpoint)
            self._oldest_held = min(self._oldest_held, waiting_at)
        prefix = f"{socket.getfqdn()}:{os.getpid()}"
        self._ids = (f"{prefix}.{number}" for number in itertools.count(1))

    def steps(
        self,
        since: int,
        inherited: set[tuple[str, int]],
        progress: Progress = unseen,
        wanted: Callable[[FinishedRun], bool] = lambda run: True,
    ) -> Iterator[Step]:
        """`inherited` has the job and end of each record that Gratia's meter has made."""
        for last, listed in self._accounting.windows(since, self._horizon.time, progress):
            if not listed:
                continue  # A query that fails in the database looks the same, so it proves nothing.
            runs = (r for r in listed if (r.job, r.end) not in inherited and wanted(r))
            with self._ledger.reading():
                whole, parts = self._ready(runs)
            # Alone, a part is measured without the steps that ended before it.
            for batch in itertools.chain(batches(whole), ([part] for part in parts)):
                yield Step(self._entries(batch))
            if self._horizon.current:
                yield Step((), min(last + 1, self._oldest_held))

    def _ready(self, runs: Iterable[FinishedRun]) -> tuple[list[FinishedRun], list[FinishedRun]]:
        """The whole runs, and the parts of runs, whose records can be made now."""
        whole, parts = list[FinishedRun](), list[FinishedRun]()
        for run in runs:
            owed = self._owed(run)
            if owed is None:
                continue
            if run.is_unsettled(self._horizon):
                self._hold(run)
            elif owed is run:
                whole.append(run)
            else:
                parts.append(owed)
        return whole, parts

    def _owed(self, run: FinishedRun) -> Optional[FinishedRun]:
        """The part of a run that has no record."""
        earlier = self._ledger.earlier(run)
        if self._reconsider and earlier and earlier[-1].fate == Fate.QUARANTINED:
            del earlier[-1]
        # A database that is made anew hands out the old keys again.
        if not earlier or earlier[-1].end < run.start:
            return run
        # When a job that was resized is requeued, Slurm lets the next run go on in the same row.
        # Any other row whose end moves was only requeued after it had ended.
        if earlier[-1].requeued and earlier[-1].end < run.end and self._follows_resize(run):
            return run.after(earlier[-1].end + 1)
        return None

    def _follows_resize(self, run: FinishedRun) -> bool:
        # The ledger may not reach back that far.
        ended = {(r.job, r.state) for r in self._accounting.ended(run.start, run.start)}
        return (run.job, "resizing") in ended

    def _entries(self, runs: Sequence[FinishedRun]) -> list[Entry]:
        measured = self._accounting.measured(runs)
        found = {run.key for run in measured}
        for run in runs:
            if run.key not in found:
                log.warning("job %s: sacct listed it, but then gave no usage", run.job)
                self._hold(run)
        with self._ledger.reading():
            return [self._entry(run) for run in measured]

    def _entry(self, run: FinishedRun) -> Entry:
        record = make(run, self._config, self._identities.of(run))
        now = int(self._accounting.runner.now())
        body = markup.gratia(record, self._config, next(self._ids), now).encode()
        its_fate = fate(record.identity, record.grid, self._config)
        return Entry(run, its_fate, body, record.identity.credential)

    def _hold(self, run: FinishedRun) -> None:
        log.info("job %s is held back until all of its usage has arrived", run.job)
        self.held += 1
        self._oldest_held = min(self._oldest_held, run.end)


def released(
    waiting: Iterable[Stored], identities: Identities, config: ProbeConfig
) -> Iterator[Entry]:
    """Yield anew those of the quarantined records that need wait no longer. Slurm is not asked."""
    for _, run, body in waiting:
        who = identities.of_user(markup.value(body, "LocalUserId"), markup.value(body, "DN"))
        its_fate = fate(who, markup.value(body, "Grid"), config)
        if its_fate is not Fate.QUARANTINED:
            yield Entry(run, its_fate, markup.with_identity(body, who))


def specimen(config: ProbeConfig, now: int) -> bytes:
    """A record such as this site's will be."""
    run = FinishedRun(
        "", "", "1", now, now, name="job", user="user", account="a", queue="q", rss=1024
    )
    identity = Identity("vo", "VO", mapped=True)
    global_id = f"slurm:{config.database}{config.cluster}.1"
    record = Record(run, Usage(1, 0, 0, 0), identity, global_id, "Local")
    return markup.gratia(record, config, f"{socket.gethostname()}:1.1", now).encode()
