"""How full the CPUs and each type of GPU were, day by day."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
from typing import Callable, NamedTuple, Optional

from gmond_batch.answers.report.periods import Period
from gmond_batch.answers.totals import UNKNOWN_TYPE, Part, Reading, gpu_types_of, gpus_in, ratio
from gmond_batch.model.history import ClusterSize
from gmond_batch.system.durations import HOUR


class Fill(NamedTuple):
    """What jobs held of one resource for some time. `None` is unknown."""

    period: Period
    hours: Optional[float]
    #: The hours over all that the cluster had.
    share: Optional[float]

    @property
    def mean(self) -> Optional[float]:
        """How many CPUs or GPUs were held on average."""
        return None if self.hours is None else self.hours * HOUR / self.period.seconds


class Resource(NamedTuple):
    """The CPUs, all GPUs, or the GPUs of one type."""

    is_gpu: bool
    #: `None` is all GPUs, and an empty name those that have no type.
    gpu_type: Optional[str] = None

    def amount_in(self, size: ClusterSize) -> float:
        return gpus_in(size, self.gpu_type) if self.is_gpu else size.cpus


CPUS, ALL_GPUS = Resource(is_gpu=False), Resource(is_gpu=True)


class Fullness(NamedTuple):
    """How full one resource was: in the whole period, on each day and in each week."""

    resource: Resource
    whole: Fill
    days: list[Fill]
    weeks: list[Fill]
    #: The fewest and the most that the cluster had.
    amounts: Optional[tuple[float, float]]
    #: The share in the period before, if the two can be compared.
    share_before: Optional[float] = None

    @property
    def fullest(self) -> Optional[Fill]:
        """The fullest of the whole days, if there are several."""
        days = [day for day in self.days if day.share and day.period.whole_days]
        return max(days, key=lambda day: day.share or 0) if len(days) > 1 else None


class FullnessTally:
    """Spreads each run over the days on which it ran."""

    def __init__(self, period: Period) -> None:
        self._period = period
        self._days = period.days()
        self._ends = [day.until for day in self._days]
        #: For each day, the CPU seconds and the GPU seconds of each type. NaN is unknown.
        self._cpus = [0.0] * len(self._days)
        self._gpus = defaultdict[str, list[float]](lambda: [0.0] * len(self._days))

    def add(self, part: Part) -> None:
        run, seconds = part.run, part.seconds_with_pauses
        if run.started is None or not seconds:
            return
        start = max(run.started, self._period.since)
        # No history tells when a run was suspended, so its pauses are spread evenly.
        cpus = math.nan if run.cpus is None else run.cpus * part.seconds / seconds
        self._spread(self._cpus, cpus, start, start + seconds)
        if run.gpus != 0:
            for kind, fraction in gpu_types_of(part):
                gpus = math.nan if run.gpus is None else run.gpus * fraction
                self._spread(self._gpus[kind], gpus, start, start + seconds)

    def _spread(self, days: list[float], amount: float, start: int, end: int) -> None:
        """Add `amount` times the seconds from `start` to `end` to the days that they fall in."""
        index = bisect_right(self._ends, start)
        while start < end:
            stop = min(self._ends[index], end)
            days[index] += amount * (stop - start)
            start, index = stop, index + 1

    def lacks_types(self, reading: Reading) -> bool:
        """Whether runs that name no GPU type may have been on GPUs that have one."""
        if "" not in self._gpus or not self._types(reading):
            return False
        has_untyped = any(gpus_in(size, "") > 0 for size in reading.sizes)
        return not (reading.size_is_on_record and has_untyped)

    def resources(self, reading: Reading) -> list[Resource]:
        """The CPUs, then each type of GPU, or all GPUs as one if types cannot be told apart."""
        if not self._gpus and not any(size.gpus for size in reading.sizes):
            return [CPUS]
        types = self._types(reading)
        if not types or self.lacks_types(reading):
            return [CPUS, ALL_GPUS]
        if any(gpus_in(size, "") > 0 for size in reading.sizes):
            types.append("")
        return [CPUS, *(Resource(True, kind) for kind in types)]

    def fullness(
        self, resource: Resource, sizes: Sequence[ClusterSize], is_unsure: Callable[[Period], bool]
    ) -> Fullness:
        """Sum up one resource. A time without use is unknown where `is_unsure` says so."""
        seconds = self._seconds(resource)

        def fill(indices: Sequence[int]) -> Fill:
            period = Period(self._days[indices[0]].since, self._days[indices[-1]].until)
            held = sum(seconds[index] for index in indices)
            if not held and is_unsure(period):
                return Fill(period, None, None)
            had = sum(
                resource.amount_in(size) * overlap
                for size in sizes
                if (overlap := min(size.until, period.until) - max(size.since, period.since)) > 0
            )
            return Fill(period, ratio(held, HOUR), ratio(held, had))

        every_day = range(len(self._days))
        weeks = groupby(every_day, lambda index: self._days[index].first_day.isocalendar()[:2])
        amounts = [amount for amount in map(resource.amount_in, sizes) if not math.isnan(amount)]
        return Fullness(
            resource,
            whole=fill(every_day),
            days=[fill([index]) for index in every_day],
            weeks=[fill(list(week)) for _, week in weeks],
            amounts=(min(amounts), max(amounts)) if any(amounts) else None,
        )

    def _types(self, reading: Reading) -> list[str]:
        of_cluster = {kind for size in reading.sizes for kind, count in size.gpu_types if count}
        return sorted((of_cluster | self._gpus.keys()) - {"", UNKNOWN_TYPE})

    def _seconds(self, resource: Resource) -> list[float]:
        """Return, for each day, the CPU seconds or GPU seconds for which a resource was held."""
        if not resource.is_gpu:
            return self._cpus
        counted = [
            days
            for kind, days in self._gpus.items()
            if resource.gpu_type in (None, kind) or kind == UNKNOWN_TYPE
        ]
        return [sum(days[index] for days in counted) for index in range(len(self._days))]
