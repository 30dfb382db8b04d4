"""Who used the cluster in a period: sums over its runs, which are read a window at a time."""

from __future__ import annotations

import statistics
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Optional

from gmond_batch.backends.slurm.history.books import RUNNING, History
from gmond_batch.backends.slurm.history.windows import (
    Progress,
    batches,
    best_horizon,
    unseen,
    windows,
)
from gmond_batch.errors import Error, SettingError
from gmond_batch.grid.usage import log
from gmond_batch.model.runs import Horizon, Run

#: The fields of a run that totals can go by.
GROUPINGS = ("user", "account", "queue")
#: As for the metric `rate_failed`. A job that ran out of time or was cancelled has not failed.
_FAILED = ("failed", "out_of_memory", "node_fail", "boot_fail")
_HOUR = 3600


class Row(NamedTuple):
    """One user, account or queue, or the total. Shares are fractions, and `None` is unknown."""

    name: str
    jobs: int
    cpu_hours: float
    gpu_hours: Optional[float]
    #: Of the CPU-hours that the cluster had, and of those that were used.
    share_of_cluster: Optional[float]
    share_of_use: Optional[float]
    cpu_efficiency: Optional[float]
    median_wait_seconds: Optional[float]
    failed: int


class Totals(NamedTuple):
    by: str
    since: int
    until: int
    #: The most CPU-hours first.
    rows: list[Row]
    total: Row
    #: What hides other users' jobs, if these are not the whole cluster's.
    hidden: Optional[str] = None


class _Part(NamedTuple):
    """What of a run lies in the period."""

    run: Run
    #: A job that is suspended gives up its CPUs, but keeps its GPUs.
    seconds: int
    seconds_with_pauses: int
    began: bool
    ended: bool


class _Sum:
    def __init__(self) -> None:
        self.jobs = self.failed = self.cpu_seconds = self.gpu_seconds = 0
        #: The CPU time that was spent, and the CPU time that those same runs had booked.
        self.spent = self.booked = 0.0
        self.waits = array("I")
        #: The jobs that may have another run. Only these are remembered, to count each job once.
        self._unfinished: set[str] = set()

    def add(self, part: _Part) -> None:
        run = part.run
        cpu_seconds = (run.cpus or 0) * part.seconds
        self.cpu_seconds += cpu_seconds
        self.gpu_seconds += (run.gpus or 0) * part.seconds_with_pauses
        if run.job not in self._unfinished:
            self.jobs += 1
            if part.began and run.eligible:
                self.waits.append(max(run.start - run.eligible, 0))
        if run.requeued or run.state == "resizing":
            self._unfinished.add(run.job)
        if part.ended and run.state in _FAILED:
            self.failed += 1
        if run.wall and run.user_ms is not None and run.system_ms is not None:
            self.spent += (run.user_ms + run.system_ms) / 1000 * part.seconds / run.wall
            self.booked += cpu_seconds


def total_up(
    history: History, by: str, since: int, until: int, progress: Progress = unseen
) -> Totals:
    """The totals from `since` up to `until`, or up to now if that is earlier."""
    hidden = history.why_hidden()
    history.check_cluster()
    horizon = best_horizon(history)
    until = min(until, horizon.time + 1)
    if since >= until:
        raise SettingError("--since must lie in the past, by Slurm's clock")
    sums, whole, first_use = defaultdict[str, _Sum](_Sum), _Sum(), until
    for batch in _runs(history, since, until, horizon, progress):
        for part in _parts(history, batch, since, until):
            sums[getattr(part.run, by)].add(part)
            whole.add(part)
            first_use = min(first_use, max(part.run.start, since))
    capacity = _capacity(history, since, until, first_use)
    gpus_known = whole.gpu_seconds > 0 or history.tracks_gpus()

    def row(name: str, found: _Sum) -> Row:
        return Row(
            name=name,
            jobs=found.jobs,
            cpu_hours=found.cpu_seconds / _HOUR,
            gpu_hours=found.gpu_seconds / _HOUR if gpus_known else None,
            share_of_cluster=_ratio(found.cpu_seconds, capacity),
            share_of_use=None if hidden else _ratio(found.cpu_seconds, whole.cpu_seconds),
            # Where Slurm gathers no usage, every job seems to have spent none.
            cpu_efficiency=_ratio(found.spent, found.booked) if whole.spent else None,
            median_wait_seconds=statistics.median(found.waits) if found.waits else None,
            failed=found.failed,
        )

    rows = sorted((row(*item) for item in sums.items()), key=lambda r: (-r.cpu_hours, r.name))
    total = row("total of visible jobs" if hidden else "total", whole)
    return Totals(by, since, until, rows, total, hidden)


def _runs(
    history: History, since: int, until: int, horizon: Horizon, progress: Progress
) -> Iterator[list[Run]]:
    """Each run that has a part in the period, once, in the order of their ends."""
    # These are asked for first, so that a job that ends meanwhile is in one list or in both.
    crossing = {run.key: run for run in history.crossing(until, horizon.time + 1)}
    for window in windows(history, since, until - 1, progress):
        for run in window.runs:
            crossing.pop(run.key, None)
        for batch in batches(window.runs):
            yield _with_usage(history, batch, horizon)
    for batch in batches(list(crossing.values())):
        yield _with_usage(history, batch, horizon)


def _with_usage(history: History, runs: Sequence[Run], horizon: Horizon) -> list[Run]:
    """The runs, with their CPU time where all of it has arrived."""
    done = [run for run in runs if run.state != RUNNING and not horizon.holds_back(run)]
    measured = {run.key: run for run in history.measured(done)} if done else {}
    return [measured.get(run.key, run) for run in runs]


def _parts(history: History, runs: Sequence[Run], since: int, until: int) -> Iterator[_Part]:
    # Only the database knows on which side of the period's edge a run was suspended.
    doubtful = [
        run
        for run in runs
        if (run.start < since or run.end > until) and (run.wall or 0) < run.end - run.start
    ]
    exact = history.seconds_within(doubtful, since, until) if doubtful else {}
    for run in runs:
        overlap = min(run.end, until) - max(run.start, since)
        seconds = min(
            known for known in (overlap, run.wall, exact.get(run.key)) if known is not None
        )
        yield _Part(run, seconds, overlap, began=run.start >= since, ended=run.end < until)


def _capacity(history: History, since: int, until: int, first_use: int) -> Optional[int]:
    """The CPU-seconds that the cluster had, whether its nodes were up or not."""
    try:
        sizes = history.sizes(since, until)
    except Error as error:
        log.warning("the shares of the cluster are unknown: %s", error)
        return None
    if not sizes or sizes[0].since > first_use:
        log.warning(
            "the shares of the cluster are unknown: Slurm does not tell its size for this period "
            "(the events are purged, or PrivateData=events hides them)"
        )
        return None
    return sum(s.cpus * max(min(s.until, until) - max(s.since, since), 0) for s in sizes)


def _ratio(part: float, whole: Optional[float]) -> Optional[float]:
    return part / whole if whole else None
