"""Narrow a list of jobs to one state or name, and put it into another order."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Callable, Optional

from gmond_batch.answers.job.record import JobRecord, cpu_efficiency, memory_efficiency
from gmond_batch.answers.jobs import JobFilter
from gmond_batch.model import Cause, Job, JobEnd, JobState, Snapshot
from gmond_batch.model.explanation import Standing
from gmond_batch.model.jobs import server_in

#: The words that stand for pending jobs, which a poll lists without the history.
WAITING_STATES = (JobState.PENDING.value, *(cause.value for cause in Cause))
_ENDS = tuple(end.value for end in JobEnd)
#: A job has its state, and also its cause if it waits or its end if it has ended.
STATES = (
    *(state.value for state in JobState),
    *(cause.value for cause in Cause),
    Standing.ENDED.value,
    *_ENDS,
)
ORDERS: Mapping[str, Callable[[JobRecord], Any]] = {
    "job": lambda job: (len(job.last.id), job.last.id, len(job.id), job.id),
    "name": lambda job: job.last.name,
    "user": lambda job: job.last.user,
    "queue": lambda job: job.last.queue,
    "state": lambda job: (job.state.value, job.last.end or ""),
    # Grid Engine lists a running job without its time of submission.
    "submitted": lambda job: job.runs[0].submitted or job.runs[0].started,
    "started": lambda job: job.last.started,
    "time": lambda job: job.last.wall_seconds,
    "cpus": lambda job: job.last.cpus,
    "gpus": lambda job: job.last.gpus,
    "cpu_use": lambda job: cpu_efficiency(job.last),
    "memory_use": lambda job: memory_efficiency(job.last),
    "gpu_use": lambda job: job.gpu_utilization,
}


class Causes:
    """Why each pending job of a poll waits."""

    def __init__(self, listed: Iterable[Job]) -> None:
        self._causes = {(j.id, j.task, j.indices, j.user): j.cause for j in listed if j.cause}

    def of(self, job: JobRecord) -> Optional[Cause]:
        run = job.last
        is_pending = job.state is Standing.PENDING
        return self._causes.get((run.id, run.task, run.indices, run.user)) if is_pending else None


def servers(listed: Iterable[Job], task_id: str) -> dict[tuple[str, str], str]:
    """Return the server that numbered each job, where several count on their own, as schedds do.

    A running job is found by its id and a host, and a broken one by its id and an empty text.
    """
    found = {}
    for job in listed:
        if server := server_in(job.serial):
            label = task_id.format(id=job.id, task=job.task) if job.task else job.id
            found.update({(label, host): server for host in job.hosts})
            if job.cause is Cause.BROKEN:
                found[job.id, ""] = server
    return found


def narrowed(snapshot: Snapshot, wanted: JobFilter, *, only_waiting: bool) -> Snapshot:
    """Drop the jobs of a poll that cannot be listed, which spares making a record of each."""
    jobs = snapshot.jobs
    if jobs and wanted.owners:
        jobs = [job for job in jobs if job.user in wanted.owners]
    if jobs and only_waiting and not snapshot.jobs_failure:
        jobs = [job for job in jobs if job.state is JobState.PENDING]
    return replace(snapshot, jobs=jobs)


def sifted(jobs: Sequence[JobRecord], causes: Causes, state: str, name: str) -> Sequence[JobRecord]:
    """Keep the jobs in one of `STATES` whose names contain a text. An empty filter passes all."""
    if state in WAITING_STATES[1:]:
        jobs = [job for job in jobs if causes.of(job) == state]
    elif state in _ENDS:
        jobs = [job for job in jobs if job.state is Standing.ENDED and job.last.end == state]
    elif state:
        jobs = [job for job in jobs if job.state == state]
    if name:
        part = name.casefold()
        jobs = [job for job in jobs if part in (job.last.name or "").casefold()]
    return jobs


def ordered(jobs: Sequence[JobRecord], order: str, *, descending: bool) -> list[JobRecord]:
    """Sort by one of `ORDERS`. Either way, the jobs whose figure is unknown come last."""
    keyed = [(ORDERS[order](job), job) for job in (reversed(jobs) if descending else jobs)]
    known = [pair for pair in keyed if pair[0] is not None]
    known.sort(key=lambda pair: pair[0], reverse=descending)
    return [job for _, job in known] + [job for key, job in keyed if key is None]
