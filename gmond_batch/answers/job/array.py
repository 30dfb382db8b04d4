"""Sum up the tasks of an array: how they ended, and how their use is spread."""

from __future__ import annotations

import itertools
import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Optional

from gmond_batch.answers.job.ending import outcome
from gmond_batch.answers.job.record import JobRecord, busy_cpus
from gmond_batch.model import JobEnd
from gmond_batch.model.explanation import Standing
from gmond_batch.model.history import Resource


class TaskGroup(NamedTuple):
    """The tasks that are in one state, or that ended in one way."""

    outcome: str
    state: Standing
    end: Optional[JobEnd]
    tasks: int
    #: As in "1,4-9". It lacks the tasks that the scheduler only counts.
    indices: str


class Spread(NamedTuple):
    """The use of one resource over the ended tasks for which it is known."""

    resource: Resource
    asked: Optional[float]
    least: float
    median: float
    most: float
    tasks: int


class ArraySummary(NamedTuple):
    tasks: int
    groups: tuple[TaskGroup, ...]
    #: The indices of the tasks that failed or ran out of time.
    failed: str
    spreads: tuple[Spread, ...]


def summarize(records: Sequence[JobRecord]) -> ArraySummary:
    by_outcome: defaultdict[str, list[JobRecord]] = defaultdict(list)
    for record in records:
        by_outcome[outcome(record)].append(record)
    groups = [
        TaskGroup(name, alike[0].state, alike[0].last.end, _count(alike), indices_of(alike))
        for name, alike in by_outcome.items()
    ]
    return ArraySummary(
        tasks=_count(records),
        groups=tuple(sorted(groups, key=lambda group: -group.tasks)),
        failed=indices_of(record for record in records if record.failed),
        spreads=tuple(_spreads(records)),
    )


def _count(records: Iterable[JobRecord]) -> int:
    return sum(record.last.tasks for record in records)


def indices_of(records: Iterable[JobRecord]) -> str:
    """Write the tasks' indices as ranges, such as "1,4-9"."""
    runs = [record.last for record in records]
    numbers = sorted({int(run.task) for run in runs if run.task and run.task.isdecimal()})
    parts = []
    for _, pairs in itertools.groupby(enumerate(numbers), key=lambda pair: pair[1] - pair[0]):
        first, *rest = (number for _, number in pairs)
        parts.append(f"{first}-{rest[-1]}" if rest else str(first))
    return ",".join([*parts, *(run.indices for run in runs if run.indices)])


def _spreads(records: Sequence[JobRecord]) -> Iterable[Spread]:
    ran = [r for r in records if r.state is Standing.ENDED and r.last.started is not None]
    runs = [record.last for record in ran]
    figures: dict[Resource, list[tuple[Optional[float], Optional[float]]]] = {
        Resource.TIME: [(run.time_limit, run.wall_seconds) for run in runs],
        Resource.CPUS: [(run.cpus, busy_cpus(run)) for run in runs],
        Resource.MEMORY: [(run.memory_asked, run.memory_peak) for run in runs],
        Resource.GPUS: [
            (record.last.gpus, record.last.gpus * record.gpu_utilization)
            for record in ran
            if record.last.gpus and record.gpu_utilization is not None
        ],
    }
    for resource, pairs in figures.items():
        used = [amount for _, amount in pairs if amount is not None]
        if used:
            asked = max((amount for amount, _ in pairs if amount is not None), default=None)
            yield Spread(resource, asked, min(used), statistics.median(used), max(used), len(used))
