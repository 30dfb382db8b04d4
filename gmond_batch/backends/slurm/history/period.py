"""The runs of a period."""

from __future__ import annotations

import contextlib
from collections.abc import Generator, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Optional, TypeVar

from gmond_batch.backends.parsing.values import natural, or_none
from gmond_batch.backends.slurm.history import sacct
from gmond_batch.backends.slurm.history.audit import VANISHED, Audit
from gmond_batch.backends.slurm.history.runs import FIELDS
from gmond_batch.backends.slurm.history.sacct import ENDED, WITHOUT_STEPS, Row
from gmond_batch.backends.slurm.history.source import Source, known_user, matching, runaways
from gmond_batch.backends.slurm.history.windows import batches, windows
from gmond_batch.errors import CommandError, Error, SettingError
from gmond_batch.model import JobState
from gmond_batch.model.history import History, HistoryQuery, Missing, MissingKind, Run
from gmond_batch.runner import NOTHING, NotRecorded
from gmond_batch.system.durations import DAY, HOUR, MINUTE

T = TypeVar("T")
_Rows = tuple[Row, list[Row]]


def history(source: Source, query: HistoryQuery) -> History:
    if query.since is None:
        raise SettingError("a question about the past needs a period or a job")
    now = int(source.runner.now())
    since, until = query.since, min(query.until or now + 1, now + 1)
    try:
        source.database.settings  # noqa: B018 - This shows whether there is a database.
    except CommandError as error:
        return _from_controller(source, query, since, until, error)
    source.database.check_cluster()
    period = Period(source, since, until, query.owner)
    return History(matching(period.runs(), query), period.missing, period.sizes)


def _from_controller(
    source: Source, query: HistoryQuery, since: int, until: int, failure: Error
) -> History:
    """What the controller remembers, for a site without a database."""
    try:
        rows = None if query.cluster else source.controller.rows()
    except Error:
        rows = None
    if rows is None:
        raise failure
    maker = source.run_maker([])
    runs = [
        run
        for run in map(maker.run, rows)
        if run.state is not JobState.PENDING
        and (run.started or run.ended or until) < until
        and (run.ended or since) >= since
    ]
    missing = [source.without_database(failure)]
    if not source.controller_shows(query.owner):
        cause = f"Slurm hides other users' jobs from {source.runner.user} (PrivateData=jobs)."
        missing.append(Missing(MissingKind.HIDDEN, cause))
    return History(list(matching(runs, query)), missing, [])


class Period:
    """The runs that overlap the time from `since` up to `until`, which is not in the future."""

    def __init__(self, source: Source, since: int, until: int, owner: Optional[str]) -> None:
        self._source = source
        self._sacct = source.sacct
        self._since, self._until = since, until
        self._owner = known_user(owner)
        self._of_owner = [f"--user={self._owner}"] if self._owner else []
        self._audit = Audit(source, since, until, self._owner)
        hidden = None if owner == source.runner.user else source.database.hidden()
        self.missing = [*filter(None, (hidden, source.database.purged(since)))]
        # A run that reaches into the period may have started long before it.
        all_sizes = source.sizes(0, until)
        self.sizes = [size for size in all_sizes if size.until > since and size.since < until]
        self._maker = source.run_maker(all_sizes)

    def runs(self) -> Iterator[Run]:
        """Yield each run once: those that ended in the period by their ends, then the others."""
        if self._since >= self._until:
            return
        self._check_backlog()
        # These are asked for first, so that a job that ends meanwhile is in one list or in both.
        unfinished = self._source.crossing(self._until, FIELDS, *self._of_owner)
        crossing = {row.DBIndex: row for row in unfinished}
        ends_empty = True
        longest = self._source.database.longest_query()
        pieces = windows(self._ended, self._since, self._until - 1, longest_query=longest)
        for _, found in _read_ahead(pieces):
            ends_empty = not found
            rows = [(row, steps) for row, steps in found if steps is not None]
            rows += self._with_all_steps([row for row, steps in found if steps is None])
            for row, _ in rows:
                crossing.pop(row.DBIndex, None)
            yield from sorted(self._made(rows), key=lambda run: run.ended or self._until)
        rest = self._without_runaways(self._with_all_steps(list(crossing.values())))
        # sstat calls on the nodes, which only a question about one user's jobs is worth.
        running = self._source.running_steps(row for row, _ in rest if self._owner)
        yield from self._made(rest, running)
        if not self.missing and (loss := self._audit.loss(ends_empty=ends_empty)):
            self.missing.append(loss)

    def _ended(
        self, first: int, last: int
    ) -> Generator[tuple[Row, Optional[list[Row]]], None, None]:
        """Yield the rows that ended from `first` to `last`, with their steps if those are whole.

        sacct leaves out the steps that ended before `first`.
        """
        selection = (*sacct.between(first, last), ENDED, *self._of_owner)
        for row, steps in sacct.with_steps(self._sacct.rows("ended-runs", FIELDS, *selection)):
            if first <= (or_none(natural, row.End) or 0) <= last:
                is_older = (or_none(natural, row.Start) or first) < first
                yield row, None if is_older else steps

    def _with_all_steps(self, rows: Sequence[Row]) -> list[_Rows]:
        """Ask for the rows again by number, which gives the steps of their whole lives."""
        found = []
        for batch in batches(rows):
            jobs = sacct.of_jobs(row.JobIDRaw for row in batch)
            again = sacct.with_steps(self._sacct.rows("whole-runs", FIELDS, jobs))
            by_index = {row.DBIndex: (row, steps) for row, steps in again}
            self._maker.note_resizes(row for row, _ in by_index.values())
            if not by_index and VANISHED not in self.missing:
                self.missing.append(VANISHED)
            found += [by_index.get(row.DBIndex, (row, [])) for row in batch]
        return found

    def _made(self, rows: Sequence[_Rows], running: Mapping[str, str] = NOTHING) -> list[Run]:
        runs: list[Run] = []
        paused: dict[str, int] = {}
        now = int(self._source.runner.now())
        self._maker.note_resizes(row for row, _ in rows)
        for row, steps in rows:
            run = self._maker.run(row, steps, running)
            if run.started is not None:
                start, end = run.started, run.ended or now
                self._audit.count(run.cpus, int(row.Start), run.ended)
                if start >= self._until:
                    continue
                crosses = start < self._since or end > self._until
                if crosses and (run.wall_seconds or 0) < end - start:
                    paused[row.DBIndex] = len(runs)
            elif (run.ended or self._until) >= self._until:
                continue
            runs.append(run)
        seconds = self._seconds_within([runs[index] for index in paused.values()])
        for key, index in paused.items():
            runs[index] = runs[index]._replace(wall_in_period=seconds.get(key))
        return runs

    def _seconds_within(self, runs: Sequence[Run]) -> dict[str, Optional[int]]:
        """By DBIndex, for how long each run was not suspended within the period."""
        found = {}
        for batch in batches(runs):
            jobs = sacct.of_jobs(run.serial or run.id for run in batch)
            options = (*sacct.between(self._since, self._until), WITHOUT_STEPS, "--truncate", jobs)
            with contextlib.suppress(NotRecorded):
                for row in self._sacct.rows("truncated", ("DBIndex", "ElapsedRaw"), *options):
                    found[row.DBIndex] = or_none(natural, row.ElapsedRaw)
        return found

    def _without_runaways(self, rows: Sequence[_Rows]) -> list[_Rows]:
        """Leave out the rows of jobs that have no end, but no longer run."""
        suspects = [row for row, _ in rows if not row.End.isdecimal() and row.Start.isdecimal()]
        lost = {row.DBIndex: row for row in self._runaways(suspects)} if suspects else {}
        in_period = []
        for row in lost.values():
            # sreport charges such a job up to now.
            self._audit.count(or_none(natural, row.AllocCPUS), int(row.Start), None)
            minutes = or_none(natural, row.TimelimitRaw)
            if not minutes or int(row.Start) + minutes * MINUTE + HOUR > self._since:
                in_period.append(row.JobIDRaw)
        if in_period:
            self.missing.append(runaways(in_period))
        return [(row, steps) for row, steps in rows if row.DBIndex not in lost]

    def _runaways(self, rows: Sequence[Row]) -> Iterator[Row]:
        """Yield those of the unfinished rows that the controller does not know."""
        try:
            listed = {(job.serial, job.user) for job in self._source.controller.listed}
        except Error:
            listed = None
        for row in rows:
            if listed is not None and self._source.controller_shows(row.User):
                is_over = (row.JobIDRaw, row.User) not in listed
            else:
                is_over = _is_far_beyond_its_limit(row)
            if is_over:
                yield row

    def _check_backlog(self) -> None:
        try:
            lag = None if self._source.controller.has_told_all() else self._audit.lag()
        except NotRecorded:
            lag = None
        except Error as error:
            lag = self._audit.lag(error)
        if lag:
            self.missing.append(lag)


def _is_far_beyond_its_limit(row: Row) -> bool:
    minutes, ran = or_none(natural, row.TimelimitRaw), or_none(natural, row.ElapsedRaw)
    return bool(minutes and ran and ran > minutes * MINUTE + DAY)


def _read_ahead(items: Iterator[T]) -> Iterator[T]:
    """Yield the items, while a thread waits for the database to send the next."""
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = thread.submit(next, items, None)
            yield item
