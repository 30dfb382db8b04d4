"""Who used the cluster in a period.

`total_up` answers one question. For several in one pass over the runs, feed each `Part` of one
`Reading` to several `Tally` objects.
"""

from __future__ import annotations

import math
import statistics
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple, Optional

from gmond_batch.answers.totals.reading import Part, Reading, Selection
from gmond_batch.answers.totals.sums import Sums
from gmond_batch.backends import Backend
from gmond_batch.model.archive import ENOUGH_COVERAGE
from gmond_batch.model.history import ClusterSize, Missing, MissingKind, Run
from gmond_batch.system.durations import HOUR
from gmond_batch.system.progress import Progress, unseen

__all__ = [
    "GPU_TYPE",
    "GROUPINGS",
    "UNKNOWN_TYPE",
    "Part",
    "Reading",
    "Row",
    "Selection",
    "Tally",
    "Totals",
    "gpu_types_of",
    "gpus_in",
    "median_and_p90",
    "ratio",
    "total_up",
]

GPU_TYPE = "gputype"
#: What the runs can be grouped by. All but the last are fields of a `Run`.
GROUPINGS = ("user", "account", "queue", GPU_TYPE)
#: The GPU type of the runs of which it is not known whether they had GPUs.
UNKNOWN_TYPE = "(unknown)"


class Row(NamedTuple):
    """One group of runs, or the total. Shares are fractions, and `None` is unknown."""

    #: One for each grouping, and none for the total. A run without an account has an empty name.
    names: tuple[str, ...]
    jobs: int
    cpu_hours: Optional[float]
    gpu_hours: Optional[float]
    #: Its CPU hours as a share of all that the cluster had, and of all that were used.
    share_of_cluster: Optional[float]
    share_of_use: Optional[float]
    cpu_efficiency: Optional[float]
    median_wait_seconds: Optional[float]
    failed: int
    #: Its GPU hours as a share of all that the cluster had, or had of the row's GPU type.
    gpu_share_of_cluster: Optional[float] = None
    gpu_utilization: Optional[float] = None
    memory_efficiency: Optional[float] = None
    p90_wait_seconds: Optional[float] = None
    #: The jobs that ended without starting.
    gave_up: int = 0


class Totals(NamedTuple):
    by: tuple[str, ...]
    since: int
    until: int
    #: The most hours first. Rows with the same first name stand together.
    rows: list[Row]
    total: Row
    #: Why runs may be lacking.
    missing: Sequence[Missing] = ()
    notes: Sequence[str] = ()
    #: The users and queues of all runs that were read, whether or not the filters passed them.
    users: Collection[str] = ()
    queues: Collection[str] = ()

    @property
    def complete(self) -> bool:
        return not self.missing


def total_up(
    backend: Backend, by: Sequence[str], selection: Selection, progress: Progress = unseen
) -> Totals:
    """Add up the runs of a period. A period that reaches into the future ends now."""
    reading, tally = Reading(backend, selection, progress), Tally(by)
    for part in reading:
        tally.add(part)
    return tally.totals(reading)


class Tally:
    """Adds up the parts of runs into one row for each group. `by` is some of `GROUPINGS`."""

    def __init__(self, by: Sequence[str]) -> None:
        self._by = tuple(by)
        self._by_type = GPU_TYPE in by
        self._groups = defaultdict[tuple[str, ...], Sums](Sums)
        #: A run on two GPU types is in two rows, so their sum is not the total.
        self._gpu_runs = Sums()

    def add(self, part: Part) -> None:
        if not self._by_type:
            self._groups[self._names_of(part.run)].add(part)
            return
        types = dict(gpu_types_of(part))
        for kind, fraction in types.items():
            names = (kind if by == GPU_TYPE else getattr(part.run, by) or "" for by in self._by)
            self._groups[tuple(names)].add(part, fraction)
        if types:
            self._gpu_runs.add(part)

    def totals(self, reading: Reading) -> Totals:
        """Return the totals. Call this once all parts of the reading have been added."""
        whole = self._gpu_runs
        if not self._by_type:
            whole = Sums()
            for sums in self._groups.values():
                whole.merge(sums)
        # The use of hidden jobs is not in the total, so a share of it would mislead.
        hides_jobs = any(lack.kind is MissingKind.HIDDEN for lack in reading.missing)
        used = math.nan if hides_jobs else whole.cpu_seconds
        rows = [self._row(*group, used, reading.sizes) for group in self._groups.items()]
        total = self._row((), whole, used, reading.sizes)
        return Totals(
            self._by,
            reading.since,
            reading.until,
            self._sorted(rows),
            total,
            reading.missing,
            [*reading.notes, *_gpu_use_note(whole)],
            reading.users,
            reading.queues,
        )

    def _names_of(self, run: Run) -> tuple[str, ...]:
        return tuple([getattr(run, by) or "" for by in self._by])

    def _row(
        self, names: tuple[str, ...], sums: Sums, used: float, sizes: Sequence[ClusterSize]
    ) -> Row:
        kind = names[self._by.index(GPU_TYPE)] if self._by_type and names else None
        had_cpus = sum(size.cpus * (size.until - size.since) for size in sizes)
        had_gpus = sum(gpus_in(size, kind) * (size.until - size.since) for size in sizes)
        median_wait, p90_wait = median_and_p90(sums.waits)
        return Row(
            names=names,
            jobs=sums.jobs,
            cpu_hours=ratio(sums.cpu_seconds, HOUR),
            gpu_hours=ratio(sums.gpu_seconds, HOUR),
            share_of_cluster=ratio(sums.cpu_seconds, had_cpus),
            share_of_use=ratio(sums.cpu_seconds, used),
            cpu_efficiency=sums.cpu_efficiency.value,
            median_wait_seconds=median_wait,
            failed=sums.failed,
            gpu_share_of_cluster=ratio(sums.gpu_seconds, had_gpus),
            gpu_utilization=sums.gpu_utilization.value,
            memory_efficiency=sums.memory_efficiency.value,
            p90_wait_seconds=p90_wait,
            gave_up=sums.gave_up,
        )

    def _sorted(self, rows: list[Row]) -> list[Row]:
        def hours(row: Row) -> float:
            return (row.gpu_hours if self._by_type else row.cpu_hours) or 0

        by_first = defaultdict[str, float](float)
        for row in rows:
            by_first[row.names[0]] += hours(row)
        return sorted(rows, key=lambda r: (-by_first[r.names[0]], r.names[0], -hours(r), r.names))


def _gpu_use_note(whole: Sums) -> Iterator[str]:
    """Yield a note if the GPUs' use was measured for only a part of their hours."""
    seen = ratio(whole.gpu_utilization.weight, whole.gpu_seconds)
    if seen and seen < ENOUGH_COVERAGE:
        share = f"{seen:.0%}" if seen >= 0.01 else "under 1%"
        yield f"GPU use was seen for only {share} of the GPU hours."


def median_and_p90(waits: Iterable[int]) -> tuple[Optional[float], Optional[float]]:
    ordered = sorted(waits)
    if not ordered:
        return None, None
    return statistics.median(ordered), ordered[math.ceil(len(ordered) * 9 / 10) - 1]


def gpu_types_of(part: Part) -> Iterator[tuple[str, float]]:
    """Yield each type of a run's GPUs with its fraction of them. An empty name is no type."""
    run = part.run
    if run.gpus is None and part.seconds_with_pauses:
        yield UNKNOWN_TYPE, 1
    if run.gpus:
        yield from ((kind, count / run.gpus) for kind, count in run.gpu_types)
        if (untyped := run.gpus - sum(count for _, count in run.gpu_types)) > 0:
            yield "", untyped / run.gpus


def gpus_in(size: ClusterSize, kind: Optional[str]) -> float:
    """Count the cluster's GPUs of a type, or all of them for `None`. NaN is not known."""
    if size.gpus is None:
        return math.nan
    if kind is None:
        return size.gpus
    types = dict(size.gpu_types)
    return types.get(kind, 0) if kind else size.gpus - sum(types.values())


def ratio(part: float, whole: float) -> Optional[float]:
    """Divide, or return `None` if the whole is 0 or either number is NaN."""
    quotient = part / whole if whole else math.nan
    return None if math.isnan(quotient) else quotient
