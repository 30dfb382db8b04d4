"""Compare what a run asked for with what it used."""

from __future__ import annotations

from typing import NamedTuple, Optional

from gmond_batch.answers.job.advice import FEWEST_SAMPLES
from gmond_batch.answers.job.record import JobRecord, busy_cpus, cpu_efficiency
from gmond_batch.model.history import Resource, Run
from gmond_batch.system import durations, words


class Use(NamedTuple):
    """What a run asked for of one resource, and what it used. CPUs and GPUs used are a mean."""

    resource: Resource
    asked: Optional[float]
    used: Optional[float]
    #: Where `used` comes from, in the scheduler's words.
    source: str = ""

    @property
    def share(self) -> Optional[float]:
        return self.used / self.asked if self.asked and self.used is not None else None


def use_of(record: JobRecord, scheduler: str) -> list[Use]:
    """Return a row for time, CPUs and memory, and one for GPUs if the run had any."""
    run, how = record.whole, record.last.measurement
    busy = None if run.cpus and cpu_efficiency(run) is None else busy_cpus(run)
    rows = [
        Use(Resource.TIME, run.time_limit, run.wall_seconds, scheduler),
        Use(Resource.CPUS, run.cpus, busy, how.cpu_source or scheduler),
        Use(Resource.MEMORY, run.memory_asked, run.memory_peak, how.memory_source or scheduler),
    ]
    if run.gpus:
        used = None if record.gpu_utilization is None else record.gpu_utilization * run.gpus
        source = scheduler if record.gpu_coverage is None else "the nodes' readings"
        rows.append(Use(Resource.GPUS, run.gpus, used, source))
    return [row._replace(source="") if row.used is None else row for row in rows]


def caveats(run: Run) -> list[str]:
    """Return the reasons to doubt a run's figures, as sentences."""
    how, found = run.measurement, []
    if how.partial and (run.cpu_seconds is not None or run.memory_peak is not None):
        found.append("Some of its processes may not have been counted, so it may have used more.")
    if run.cpus and run.cpus_asked and run.cpus_asked < run.cpus:
        asked = words.count(run.cpus_asked, "CPU")
        found.append(f"It asked for {asked}, and was given {run.cpus:,}.")
    sampled = {
        "CPU time": how.cpu_sampled_every if run.cpu_seconds is not None else None,
        "memory": how.memory_sampled_every if run.memory_peak is not None else None,
    }
    wall = run.wall_seconds or 0
    few = {
        name: every for name, every in sampled.items() if every and wall < FEWEST_SAMPLES * every
    }
    if few:
        every = durations.span(max(few.values()))
        found.append(f"Samples of {' and '.join(few)} are up to {every} apart, and can miss much.")
    if how.counts_cache and run.memory_peak is not None:
        found.append("Its memory includes the file cache, so it may need less.")
    if how.is_virtual and run.memory_peak is not None:
        found.append("Its memory is virtual memory, so it may need less RAM.")
    return found
