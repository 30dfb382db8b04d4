"""The runs of a period, and the proof that none is missing."""

from __future__ import annotations

import contextlib
import pwd
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from operator import attrgetter
from typing import Optional, TypeVar

from gmond_batch.backends.parsing.values import natural, or_none
from gmond_batch.backends.slurm.history import sacct
from gmond_batch.backends.slurm.history.pieces import batches, windows
from gmond_batch.backends.slurm.history.runs import FIELDS
from gmond_batch.backends.slurm.history.sacct import ENDED, WITHOUT_STEPS, Row
from gmond_batch.backends.slurm.history.source import Source, known_user, matching, runaways
from gmond_batch.errors import CommandError, Error, SettingError
from gmond_batch.model import JobState
from gmond_batch.model.history import History, HistoryQuery, Missing, MissingKind, Run
from gmond_batch.runner import NotRecorded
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
        hidden = None if owner == source.runner.user else source.database.hidden()
        self.missing = [*filter(None, (hidden, source.database.purged(since)))]
        self.sizes = source.sizes(since - 1, until)
        # A run that reaches into the period may have started long before it.
        self._maker = source.run_maker(source.sizes(0, until) if self.sizes else [])
        #: What all rows have booked within the period, and the numbers of the unfinished ones.
        self._cpu_seconds = 0
        self._seen_any = False

    def runs(self) -> Iterator[Run]:
        """Yield each run once: those that ended in the period by their ends, then the others."""
        if self._since >= self._until:
            return
        self._check_backlog()
        # These are asked for first, so that a job that ends meanwhile is in one list or in both.
        crossing = {row.DBIndex: row for row in self._crossing()}
        listed = self._listed()
        longest = self._source.database.longest_query()
        pieces = windows(self._ended, self._since, self._until - 1, longest_query=longest)
        for _, rows in _read_ahead(self._with_early_steps(pieces)):
            for row, _ in rows:
                crossing.pop(row.DBIndex, None)
            yield from sorted(self._made(rows), key=attrgetter("ended"))
        unfinished = self._without_runaways(self._whole(list(crossing.values())), listed)
        running = self._source.running_steps(row for row, _ in unfinished)
        yield from self._made(unfinished, running)
        if not self.missing:
            self._check_nothing_is_lost(listed)

    def _crossing(self) -> Iterator[Row]:
        """The rows that began before the period's end, and had not ended by then."""
        # `--state=R,S` would miss a job that ran then and is suspended now.
        edge = sacct.between(self._until - 1, self._until)
        for row in self._sacct.rows("crossing", FIELDS, *edge, WITHOUT_STEPS, *self._of_owner):
            start, end = or_none(natural, row.Start), or_none(natural, row.End)
            if start and start < self._until <= (end or self._until) and row.AllocTRES:
                yield row

    def _ended(self, first: int, last: int) -> Generator[tuple[int, _Rows], None, None]:
        """Yield the rows that ended from `first` to `last`, each after the window's beginning."""
        selection = (*sacct.between(first, last), ENDED, *self._of_owner)
        for row, steps in sacct.with_steps(self._sacct.rows("ended-runs", FIELDS, *selection)):
            if first <= (or_none(natural, row.End) or 0) <= last:
                yield first, (row, steps)

    def _with_early_steps(
        self, pieces: Iterable[tuple[int, list[tuple[int, _Rows]]]]
    ) -> Iterator[tuple[int, list[_Rows]]]:
        """sacct leaves out the steps that ended before a window, so ask again for older runs."""
        for last, found in pieces:
            inside, older = [], []
            for first, (row, steps) in found:
                if row.Start.isdecimal() and int(row.Start) < first:
                    older.append(row)
                else:
                    inside.append((row, steps))
            yield last, inside + self._whole(older)

    def _whole(self, rows: Sequence[Row]) -> list[_Rows]:
        """The rows with all of their steps."""
        found = []
        for batch in batches(rows):
            jobs = sacct.of_jobs(row.JobIDRaw for row in batch)
            again = sacct.with_steps(self._sacct.rows("whole-runs", FIELDS, jobs))
            by_index = {row.DBIndex: (row, steps) for row, steps in again}
            found += [by_index.get(row.DBIndex, (row, [])) for row in batch]
        return found

    def _made(self, rows: Sequence[_Rows], running: Optional[dict[str, str]] = None) -> list[Run]:
        runs, paused = [], {}
        now = int(self._source.runner.now())
        for row, steps in rows:
            run = self._maker.run(row, steps, running or {})
            if run.started is not None:
                start, end = run.started, run.ended or now
                if start >= self._until:
                    continue
                self._cpu_seconds += (run.cpus or 0) * (
                    min(end, self._until) - max(start, self._since)
                )
                crosses = start < self._since or end > self._until
                if crosses and (run.wall_seconds or 0) < end - start - 2:
                    paused[row.DBIndex] = len(runs)
            runs.append(run)
        self._seen_any |= bool(runs)
        # Only the database knows on which side of the period's edge a run was suspended.
        for batch in batches(list(paused.values())):
            jobs = sacct.of_jobs(runs[index].serial or "" for index in batch)
            options = (*sacct.between(self._since, self._until), WITHOUT_STEPS, "--truncate", jobs)
            with contextlib.suppress(NotRecorded):
                for row in self._sacct.rows("truncated", ("DBIndex", "ElapsedRaw"), *options):
                    if (index := paused.get(row.DBIndex)) is not None:
                        seconds = or_none(natural, row.ElapsedRaw)
                        runs[index] = runs[index]._replace(wall_in_period=seconds)
        return runs

    def _listed(self) -> Optional[dict[tuple[str, str], Optional[int]]]:
        """The controller's jobs, or `None` if it cannot be asked."""
        try:
            return self._source.controller.starts()
        except Error:
            return None

    def _without_runaways(
        self, rows: Sequence[_Rows], listed: Optional[dict[tuple[str, str], Optional[int]]]
    ) -> list[_Rows]:
        """Leave out the rows of jobs that have no end, but no longer run."""
        kept, lost = [], []
        now = self._source.runner.now()
        for row, steps in rows:
            minutes = or_none(natural, row.TimelimitRaw)
            due = int(row.Start) + minutes * MINUTE + HOUR if minutes else None
            if row.End.isdecimal():
                is_lost = False
            elif listed is not None and self._source.controller_shows(row.User):
                is_lost = (row.JobIDRaw, row.UID) not in listed
            else:
                ran = or_none(natural, row.ElapsedRaw) or now - int(row.Start)
                is_lost = bool(minutes and ran > minutes * MINUTE + DAY)
            if not is_lost:
                kept.append((row, steps))
            elif due is None or due > self._since:
                lost.append(row.JobIDRaw)
        if lost:
            self.missing.append(runaways(lost))
        return kept

    def _check_backlog(self) -> None:
        """Note it if the controller may still have news of the period for the database."""
        try:
            if self._source.controller.has_told_all():
                return
            cause = "Slurm's database lags behind its controller"
        except NotRecorded:
            return
        except Error as error:
            cause = f"Slurm's controller cannot be asked what its database lacks ({error})"
        # The controller reports in order, so the end of a later job shows that all before it is in.
        later = (*sacct.between(self._until, self._until + HOUR), ENDED, WITHOUT_STEPS)
        if not any(self._sacct.rows("later-runs", ("DBIndex",), *later)):
            message = f"{cause}, so the latest jobs may be missing."
            self.missing.append(Missing(MissingKind.NOT_YET_WRITTEN, message, "Ask again later."))

    def _check_nothing_is_lost(
        self, listed: Optional[dict[tuple[str, str], Optional[int]]]
    ) -> None:
        """A query that fails inside the database finds nothing and succeeds: seek a witness."""
        database, since, until = self._source.database, self._since, self._until
        remedy = "Look for purges and errors in slurmdbd's log."
        with contextlib.suppress(Error):
            summed = database.rolled_up(since, until, self._owner)
            allowed = 1.01 * self._cpu_seconds + MINUTE
            if summed > allowed and summed > allowed + database.reserved(since, until):
                cause = (
                    f"sacct lists jobs of {self._cpu_seconds / HOUR:,.1f} CPU hours, but sreport "
                    f"has {summed / HOUR:,.1f}: jobs were purged, or the database failed a query."
                )
                self.missing.append(Missing(MissingKind.UNREADABLE, cause, remedy))
                return
        if self._seen_any or not listed:
            return
        uid = str(pwd.getpwnam(self._owner).pw_uid) if self._owner else None
        settled = min(until, int(self._source.runner.now()) - 10)
        for (serial, owner), start in listed.items():
            if start and since <= start < settled and uid in (None, owner):
                cause = (
                    f"sacct lists no job, although job {serial} ran: the database failed a query."
                )
                self.missing.append(Missing(MissingKind.UNREADABLE, cause, remedy))
                return


def _read_ahead(items: Iterator[T]) -> Iterator[T]:
    """Yield the items, while a thread waits for the database to send the next."""
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = thread.submit(next, items, None)
            yield item
