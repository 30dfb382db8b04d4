"""The sums of one row of totals."""

from __future__ import annotations

import math
from array import array
from typing import Optional

from gmond_batch.answers.totals.reading import Part

#: Schedulers count wall time in whole seconds, so a full job can seem a little more than full.
_ROUNDING_SECONDS = 2
_MOST_EFFICIENCY = 1.05


class Mean:
    """A weighted mean of shares."""

    def __init__(self) -> None:
        self._sum = self.weight = 0.0

    def add(self, share: float, weight: float) -> None:
        self._sum += share * weight
        self.weight += weight

    def merge(self, other: Mean) -> None:
        self._sum += other._sum
        self.weight += other.weight

    @property
    def value(self) -> Optional[float]:
        return self._sum / self.weight if self.weight else None


class Sums:
    """The running sums of one group of runs."""

    def __init__(self) -> None:
        self.jobs = self.failed = self.gave_up = 0
        #: Each becomes NaN once a run has held an unknown number of CPUs or GPUs.
        self.cpu_seconds = self.gpu_seconds = 0.0
        self.cpu_efficiency, self.memory_efficiency, self.gpu_utilization = Mean(), Mean(), Mean()
        self.waits = array("L")

    def add(self, part: Part, fraction: float = 1) -> None:
        """Add a run. With a `fraction`, only that much of its hours counts."""
        run = part.run
        if run.started is None:
            self.gave_up += run.tasks if part.is_first else 0
            return
        self.jobs += part.is_first
        self.failed += part.is_first_failure
        if part.wait is not None:
            self.waits.append(part.wait)
        seconds = part.seconds * fraction
        if seconds:
            self.cpu_seconds += math.nan if run.cpus is None else run.cpus * seconds
            if run.ended is not None and not run.measurement.partial:
                self._add_efficiencies(part, seconds)
        if run.gpus != 0 and part.seconds_with_pauses:
            self._add_gpus(part, part.seconds_with_pauses * fraction)

    def merge(self, other: Sums) -> None:
        self.jobs += other.jobs
        self.failed += other.failed
        self.gave_up += other.gave_up
        self.cpu_seconds += other.cpu_seconds
        self.gpu_seconds += other.gpu_seconds
        self.cpu_efficiency.merge(other.cpu_efficiency)
        self.memory_efficiency.merge(other.memory_efficiency)
        self.gpu_utilization.merge(other.gpu_utilization)
        self.waits += other.waits

    def _add_efficiencies(self, part: Part, seconds: float) -> None:
        run = part.run
        cpus, wall, spent = run.cpus, run.wall_seconds, run.cpu_seconds
        # A run with more CPU time than it had booked says nothing of how well it used its booking.
        if cpus and wall and spent is not None:
            booked = cpus * (wall + _ROUNDING_SECONDS)
            if spent <= _MOST_EFFICIENCY * booked:
                self.cpu_efficiency.add(min(spent / (cpus * wall), 1), cpus * seconds)
        if run.memory_asked and run.memory_peak:
            share = min(run.memory_peak / run.memory_asked, 1)
            self.memory_efficiency.add(share, run.memory_asked * seconds)

    def _add_gpus(self, part: Part, seconds: float) -> None:
        run, archived = part.run, part.archived
        if run.gpus is None:
            self.gpu_seconds = math.nan
            return
        self.gpu_seconds += run.gpus * seconds
        if archived and archived.gpu_utilization is not None:
            seen = archived.coverage(run.wall_seconds or seconds)
            self.gpu_utilization.add(archived.gpu_utilization, run.gpus * seconds * seen)
        elif run.gpu_utilization is not None:
            self.gpu_utilization.add(run.gpu_utilization, run.gpus * seconds)
