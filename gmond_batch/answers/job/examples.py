"""Pick the jobs that `job --demo` shows."""

from __future__ import annotations

from gmond_batch.answers.job.advice import LOW_USE
from gmond_batch.answers.job.ending import outcome
from gmond_batch.answers.job.record import memory_efficiency
from gmond_batch.answers.jobs import JobFilter, list_jobs
from gmond_batch.backends import Backend
from gmond_batch.system.durations import DAY


def pick(backend: Backend) -> list[str]:
    """Return the id of the last day's longest job of each state and kind of end."""
    jobs = list_jobs(backend, JobFilter(since=int(backend.runner.now()) - DAY)).jobs
    kinds: dict[str, str] = {}
    for job in sorted(jobs, key=lambda job: -(job.last.wall_seconds or 0)):
        is_array = job.last.task is not None or job.last.tasks > 1
        kind = outcome(job).rstrip("0123456789")
        if len(job.runs) > 1:
            kind = f"{job.runs[0].killed_by} and requeued"
        elif is_array and job.failed:
            kind = "array"
        elif job.last.gpus:
            kind += " with GPUs"
        elif kind == "completed" and (memory_efficiency(job.last) or 1) < LOW_USE:
            kind += " with memory to spare"
        kinds.setdefault(kind, job.last.id)
    return sorted(set(kinds.values()), key=lambda number: (len(number), number))
