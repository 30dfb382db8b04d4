"""Finished runs, as the grid's meter and exports need them.

sacct leaves out the steps that ended before the time asked for, and their CPU time with them. So a
window is only listed (`ended`), which is cheap, and the runs that have no record yet are then read
by number over their whole life (`measured`).
"""

from __future__ import annotations

from collections.abc import Generator, Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple, Optional

from gmond_batch.backends.parsing.values import duration, natural, or_none
from gmond_batch.backends.slurm import tres
from gmond_batch.backends.slurm.history import runs, sacct, steps, windows
from gmond_batch.backends.slurm.history.audit import Audit
from gmond_batch.backends.slurm.history.controller import Horizon
from gmond_batch.backends.slurm.history.ends import ROW_END_STATES, EndState
from gmond_batch.backends.slurm.history.sacct import ENDED, WITHOUT_STEPS, Row
from gmond_batch.backends.slurm.history.source import Source
from gmond_batch.backends.slurm.history.windows import BATCH, batches
from gmond_batch.system.progress import Progress, unseen

__all__ = ["BATCH", "Accounting", "FinishedRun", "Horizon", "batches"]

_RUN_FIELDS = (
    *("DBIndex", "JobIDRaw", "JobID", "Cluster", "User", "Group", "Account", "Partition", "State"),
    *("ExitCode", "Submit", "Start", "End", "ElapsedRaw", "AllocCPUS", "NNodes", "NodeList"),
    *("AllocTRES", "JobName"),
)
_USAGE_FIELDS = ("DBIndex", "JobIDRaw", "End", "UserCPU", "SystemCPU", "MaxRSS", "TRESUsageInTot")


class FinishedRun(NamedTuple):
    """A row of Slurm's database that has a start and an end, in the terms of a usage record.

    Unlike the model's `Run` it keeps Slurm's own keys and words, which records are known by.
    """

    cluster: str
    #: Tells this run from every other of its cluster.
    key: str
    #: An array task and a component of a heterogeneous job each have a number of their own.
    job: str
    start: int
    end: int
    #: The job as its owner knows it, such as "11_3".
    label: str = ""
    name: str = ""
    user: str = ""
    account: str = ""
    queue: str = ""
    #: Slurm's word for how it ended, in lower case.
    state: str = ""
    #: As wait(2) gives it: exit 3 is 768.
    status: int = 0
    #: Seconds, without the time spent suspended.
    wall: Optional[int] = None
    cpus: Optional[int] = None
    nodes: Optional[int] = None
    gpus: Optional[int] = None
    user_ms: Optional[int] = None
    system_ms: Optional[int] = None
    #: The peak of the largest task, in bytes.
    rss: Optional[int] = None

    @property
    def requeued(self) -> bool:
        """Whether the job may have gone back into the queue."""
        return self._end_state.may_requeue

    @property
    def _end_state(self) -> EndState:
        return ROW_END_STATES.get(self.state.upper(), EndState(None))

    def is_unsettled(self, horizon: Horizon) -> bool:
        """Whether some of its usage may be yet to arrive. That of a killed run follows its end."""
        return self.job in horizon.completing or not (horizon.current or self._end_state.by_itself)

    def after(self, moment: int) -> FinishedRun:
        """The part of this run from that moment on."""
        if moment <= self.start:
            return self
        start = min(moment, self.end)
        wall = None if self.wall is None else max(self.wall - (start - self.start), 0)
        return self._replace(start=start, wall=wall)


class Accounting(Source):
    """The finished runs of one cluster."""

    def ended(
        self, first: int, last: int, jobs: Sequence[str] = ()
    ) -> Generator[FinishedRun, None, None]:
        """The runs that ended from `first` to `last`, both included, without what they used."""
        selection = [*sacct.between(first, last), ENDED, WITHOUT_STEPS]
        if jobs:
            selection.append(sacct.of_jobs(jobs))
        for row in self.sacct.rows("ended", _RUN_FIELDS, *selection):
            try:
                run = _finished(row)
            except ValueError as error:
                raise runs.unreadable(row, error) from None
            if run and first <= run.end <= last:
                yield run

    def windows(
        self, first: int, last: int, progress: Progress = unseen
    ) -> Iterator[tuple[int, list[FinishedRun]]]:
        """Yield `ended` in pieces: the last second of each, and its runs, oldest first."""
        longest = self.database.longest_query()
        for reached, found in windows.windows(self.ended, first, last, longest_query=longest):
            yield reached, sorted(found, key=attrgetter("end", "start"))
            progress("Reading jobs", reached - first + 1, last - first + 1)

    def completing(self, horizon: Horizon, since: int) -> set[FinishedRun]:
        """The last run of each job that is still completing, if it has ended since then."""
        last: dict[str, FinishedRun] = {}
        for jobs in batches(sorted(horizon.completing)):
            for run in sorted(self.ended(since, horizon.time, jobs), key=attrgetter("end")):
                last[run.job] = run
        return {run for job, run in last.items() if job in horizon.completing}

    def audit(self, since: int, until: int) -> Audit:
        """Begin an audit of a period with the runs that outlast it, which `ended` never lists."""
        audit = Audit(self, since, until)
        for row in self.crossing(until, ("JobIDRaw", "Start", "End", "AllocCPUS")):
            audit.count(or_none(natural, row.AllocCPUS), int(row.Start), None)
        return audit

    def measured(self, wanted: Sequence[FinishedRun]) -> list[FinishedRun]:
        """Up to `BATCH` runs, with what they used. A run whose end has changed is left out."""
        span = sacct.between(min(run.start for run in wanted), max(run.end for run in wanted))
        jobs = sacct.of_jobs(run.job for run in wanted)
        rows = sacct.with_steps(self.sacct.rows("usage", _USAGE_FIELDS, *span, ENDED, jobs))
        found = {(row.DBIndex, row.End): (row, its_steps) for row, its_steps in rows}
        return [
            _with_usage(run, *found[run.key, str(run.end)])
            for run in wanted
            if (run.key, str(run.end)) in found
        ]


def _finished(row: Row) -> Optional[FinishedRun]:
    """The run of a row; `None` for a step, and for a job that has not both started and ended."""
    if "." in row.JobIDRaw:
        return None
    start, end, wall = runs.span_of(row)
    if start is None or end is None:
        return None
    code, signal = runs.exit_status(row.ExitCode)
    return FinishedRun(
        cluster=row.Cluster,
        key=str(natural(row.DBIndex)),
        job=str(natural(row.JobIDRaw)),
        start=start,
        end=end,
        label=row.JobID,
        name=row.JobName,
        user=row.User or "unknown",
        account=row.Account or row.Group or "unknown",
        queue=row.Partition,
        state=row.State.partition(" ")[0].lower(),
        status=code * 256 + signal,
        wall=wall,
        cpus=or_none(natural, row.AllocCPUS),
        nodes=or_none(natural, row.NNodes),
        # No GPU in the list can also mean that Slurm does not track them.
        gpus=or_none(tres.tres_gpus, row.AllocTRES) or None,
    )


def _with_usage(run: FinishedRun, row: Row, its_steps: Sequence[Row]) -> FinishedRun:
    wall, user_ms = run.wall, or_none(_milliseconds, row.UserCPU)
    if wall and run.state == "requeued":
        wall = max(wall - runs.idle_tail(run.start, run.end, its_steps), 0)
    if user_ms is not None:
        user_ms += sum(map(_only_sampled_ms, its_steps))
    return run._replace(
        wall=wall,
        user_ms=user_ms,
        system_ms=or_none(_milliseconds, row.SystemCPU),
        rss=steps.largest_task(its_steps),
    )


def _only_sampled_ms(step: Row) -> int:
    """The CPU time that a step's samples show beyond its UserCPU and SystemCPU."""
    counted = steps.cpu_time(step.UserCPU) + steps.cpu_time(step.SystemCPU)
    excess = steps.sampled_cpu_time(step.TRESUsageInTot) - counted
    # Each of the two counts may have lost a fraction of a second.
    return round(1000 * excess) if excess > 2 or (excess > 0 and not counted) else 0


def _milliseconds(text: str) -> int:
    return duration(text) * 1000 + int(text.partition(".")[2][:3].ljust(3, "0"))
