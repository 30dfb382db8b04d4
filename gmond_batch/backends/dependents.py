"""Mark the jobs of a poll that depend on a broken job, where a dependency names job numbers."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from gmond_batch.backends.why import proofs
from gmond_batch.model import Cause, Job


def mark(jobs: list[Job], awaited: Mapping[str, Iterable[str]]) -> list[Job]:
    """`awaited` has, by a job's number, all the jobs that it waits for: `12`, `12[]` or `12[3]`."""
    broken = [job for job in jobs if job.cause is Cause.BROKEN] if awaited else []
    if not broken:
        return jobs
    sound = {job.id for job in jobs if job.cause is not Cause.BROKEN}
    names = {job.id for job in broken} - sound
    names |= {f"{job.id}[{job.task}]" for job in broken if job.task}
    conditions = {
        number: [proofs.Awaited(tuple(other.removesuffix("[]") for other in others))]
        for number, others in awaited.items()
    }
    lost = proofs.dependents(names, conditions)
    return [
        job._replace(cause=Cause.BROKEN) if job.cause is Cause.HELD and job.id in lost else job
        for job in jobs
    ]
