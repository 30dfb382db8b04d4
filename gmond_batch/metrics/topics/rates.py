"""Jobs a minute. One poll gives them, from the ended jobs that are still listed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Optional

from gmond_batch.metrics.failing import recent_seconds
from gmond_batch.metrics.stat import Colour, Series, Stat
from gmond_batch.metrics.subject import Found, Subject
from gmond_batch.model import EndedJob, Job, JobEnd

_UNIT = "jobs/min"


def _event(event: str) -> Series:
    return Series(f"{event}_jobs_per_second", over=60)


def _end(end: str) -> Series:
    return Series("ended_jobs_per_second", "Jobs that ended lately, by how", ("end", end), over=60)


# fmt: off
STATS = [
    Stat("rate_submitted", _UNIT, "Jobs submitted lately", digits=3,
         colour=Colour.WAITING, series=_event("submitted")),
    Stat("rate_started", _UNIT, "Jobs started lately", digits=3,
         colour=Colour.WORKING, series=_event("started")),
    Stat("rate_completed", _UNIT, "Jobs that completed lately", digits=3,
         colour=Colour.FREE, series=_end("completed")),
    Stat("rate_failed", _UNIT, "Jobs that failed lately", digits=3,
         colour=Colour.BROKEN, series=_end("failed")),
    Stat("rate_timeout", _UNIT, "Jobs that ran out of time lately", digits=3,
         colour=Colour.BLOCKED, series=_end("timeout")),
    Stat("rate_cancelled", _UNIT, "Jobs cancelled or preempted lately", digits=3,
         colour=Colour.SET_ASIDE, series=_end("cancelled")),
]
# fmt: on


def compute(subject: Subject) -> Found:
    snapshot, seconds = subject.snapshot, recent_seconds(subject.snapshot)
    if snapshot.jobs is None or snapshot.ended is None or seconds <= 0:
        return {}
    since = snapshot.taken - seconds
    listed: list[Job | EndedJob] = [*snapshot.jobs, *snapshot.ended]
    ended = [job for job in snapshot.ended if job.ended > since]
    submitted = [job for job in listed if job.submitted and job.submitted > since]
    counts = {
        "submitted": _new_jobs(submitted, snapshot.ended, since),
        "started": sum(job.tasks for job in listed if job.started and job.started > since),
        **{end.value: sum(job.tasks for job in ended if job.end is end) for end in JobEnd},
    }
    if snapshot.unexplained_requeues:
        del counts["failed"], counts["cancelled"]
    return {f"rate_{event}": 60 * count / seconds for event, count in counts.items()}


def _new_jobs(submitted: Sequence[Job | EndedJob], ended: Sequence[EndedJob], since: float) -> int:
    """Count a requeued job by its first run. Slurm shows the requeue as a new submission."""
    first: dict[tuple[str, Optional[str]], int] = {}
    for run in ended:
        if run.requeued:
            key, moment = (run.id, run.task), run.submitted or 0
            first[key] = min(moment, first.get(key, moment))
    others = sum(job.tasks for job in submitted if (job.id, job.task) not in first)
    return others + sum(moment > since for moment in first.values())
