"""Group a scheduler's runs into jobs, and work out the figures that follow from one run."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple, Optional

from gmond_batch.model import EndedJob, JobEnd, JobState
from gmond_batch.model.archive import RunUse
from gmond_batch.model.explanation import Standing
from gmond_batch.model.history import FailedStep, KilledBy, Run
from gmond_batch.model.jobs import server_in
from gmond_batch.system.durations import HOUR

#: A scheduler's CPU time and wall time are not of one instant. Beyond this share, one is wrong.
_MOST_EFFICIENCY = 50
_STANDINGS = {state: Standing(state.value) for state in JobState}


class JobRecord(NamedTuple):
    """A job, a task of an array, or several tasks that wait or ended together."""

    #: As the scheduler's commands take it.
    id: str
    state: Standing
    #: Oldest first. The last one has no start if the job waits, or ended while it waited.
    runs: tuple[Run, ...]
    #: What the archive has of the last run.
    archived: Optional[RunUse] = None

    @property
    def last(self) -> Run:
        return self.runs[-1]

    @property
    def attempts(self) -> tuple[Run, ...]:
        """The runs, without the entry of a job that still waits."""
        return self.runs[:-1] if self.last.state is JobState.PENDING else self.runs

    @property
    def was_resized(self) -> bool:
        """Whether the last run is only the end of an attempt that began with another size."""
        return len(self.runs) > 1 and self.runs[-2].resized

    @property
    def whole(self) -> Run:
        """The last run, joined with its earlier sizes. After a resize, its use is not known."""
        if not self.was_resized:
            return self.last
        before = list(itertools.takewhile(lambda run: run.resized, reversed(self.runs[:-1])))
        return self.last._replace(
            submitted=before[-1].submitted,
            started=before[-1].started,
            wall_seconds=sum(run.wall_seconds or 0 for run in (*before, self.last)),
            cpu_seconds=None,
            memory_peak=None,
        )

    @property
    def failed(self) -> bool:
        """Whether it ended badly. A job that a person cancelled did not fail."""
        return self.state is Standing.ENDED and self.last.end in (JobEnd.FAILED, JobEnd.TIMEOUT)

    @property
    def gpu_utilization(self) -> Optional[float]:
        """The mean use of the last run's cards: the archive's, or else the scheduler's."""
        seen = self.archived.gpu_utilization if self.archived else None
        return self.last.gpu_utilization if seen is None else seen

    @property
    def gpu_coverage(self) -> Optional[float]:
        """The share of the last run's GPU time that the archive saw, if it saw any."""
        if not (self.archived and self.archived.gpu_seconds_seen):
            return None
        return self.archived.coverage(self.last.wall_seconds or 1)

    @property
    def unused_gpus(self) -> int:
        """How many of the last run's cards were proved never to be used."""
        wall = self.last.wall_seconds
        return self.archived.unused_cards(wall) if self.archived and wall else 0


def records_of(runs: Iterable[Run], task_id: str) -> list[JobRecord]:
    """Return a record for each job and task, oldest first. `task_id` is `Backend.task_id`."""
    namesakes: defaultdict[tuple[Optional[str], ...], list[Run]] = defaultdict(list)
    for run in runs:
        namesakes[run.id, run.task, run.indices, run.user, server_of(run)].append(run)
    records = [
        JobRecord(label(attempts[-1], task_id), _state(attempts[-1]), tuple(attempts))
        for group in namesakes.values()
        for attempts in _split_reused_id(group)
    ]
    return sorted(records, key=_submission_order)


def label(run: Run, task_id: str) -> str:
    """Return the id of a run's job or task, as in "12", "12_3" or "12_[4-9]"."""
    if run.task is not None:
        return task_id.format(id=run.id, task=run.task)
    if run.indices:
        indices = f"[{run.indices}]" if "_" in task_id else run.indices
        return task_id.format(id=run.id, task=indices)
    return run.id


def server_of(run: Run) -> str:
    """Return the server that numbered a job, where each queue counts its own jobs."""
    return server_in(run.serial)


def _split_reused_id(runs: list[Run]) -> list[list[Run]]:
    """Split the runs of one id into jobs.

    Ids wrap, so the runs of one id may belong to several jobs.
    """
    if len(runs) == 1:
        return [runs]
    jobs: list[list[Run]] = []
    for run in sorted(runs, key=_run_order):
        if jobs and _continues(run, jobs[-1][-1]):
            jobs[-1].append(run)
        else:
            jobs.append([run])
    return jobs


def _continues(run: Run, earlier: Run) -> bool:
    """Whether a run is another attempt of the same job as the `earlier` one."""
    if earlier.requeued or earlier.ended is None or run.submitted is None:
        return True
    # Slurm gives a job a new time of submission once it has cleared up after such a run.
    slack = HOUR if earlier.killed_by in (KilledBy.NODE, KilledBy.PREEMPTION) else 0
    return run.submitted <= earlier.ended + slack


def _run_order(run: Run) -> tuple[bool, int, bool]:
    waits = run.state is JobState.PENDING
    return waits, run.started or run.ended or 0, not run.requeued


def _submission_order(record: JobRecord) -> tuple[int, int, str, int, str]:
    first = record.runs[0]
    index = first.task or first.indices or ""
    when = first.submitted or first.started or first.ended or 0
    return when, len(first.id), first.id, len(index), index


def _state(run: Run) -> Standing:
    if run.ended is not None or run.end is not None:
        return Standing.ENDED
    if run.state is not None:
        return _STANDINGS[run.state]
    return Standing.PENDING if run.started is None else Standing.RUNNING


def run_of_ended(job: EndedJob) -> Run:
    """Describe a job that a poll lists as just ended as a run."""
    return Run(
        id=job.id,
        user=job.user,
        task=job.task,
        tasks=job.tasks,
        hosts=(job.host,) if job.host else (),
        submitted=job.submitted,
        started=job.started,
        ended=job.ended,
        wall_seconds=None if job.started is None else max(job.ended - job.started, 0),
        end=job.end,
        reason=job.reason,
        requeued=job.requeued,
    )


def starved_step(run: Run) -> Optional[FailedStep]:
    """Return a step that ran out of a limit of its own, which more for the job would not raise."""
    return next((s for s in run.failed_steps if s.out_of_memory and s.memory_asked), None)


def lacked_memory(run: Run) -> bool:
    """Return whether a run, or one of its steps, was killed for memory."""
    return run.killed_by is KilledBy.MEMORY or any(s.out_of_memory for s in run.failed_steps)


def busy_cpus(run: Run) -> Optional[float]:
    """Return how many CPUs a run kept busy on average."""
    if run.cpu_seconds is None or not run.wall_seconds:
        return None
    return run.cpu_seconds / (run.measurement.cpu_measured_after or run.wall_seconds)


def cpu_efficiency(run: Run) -> Optional[float]:
    """Return the busy share of a run's CPUs. It passes 1 where jobs are not confined."""
    busy = busy_cpus(run)
    if busy is None or not run.cpus or busy > _MOST_EFFICIENCY * run.cpus:
        return None
    return busy / run.cpus


def memory_efficiency(run: Run) -> Optional[float]:
    """Return a run's peak of memory as a share of what it asked for."""
    if run.memory_peak is None or not run.memory_asked:
        return None
    return run.memory_peak / run.memory_asked
