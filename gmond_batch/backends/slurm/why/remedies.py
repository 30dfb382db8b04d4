"""The commands that change a pending job."""

from __future__ import annotations

from collections.abc import Sequence

from gmond_batch.backends.slurm.why.ask import Ask
from gmond_batch.backends.why import ids
from gmond_batch.backends.why.evidence import JOBS, Finding, Remedy
from gmond_batch.model import Job, JobState


def update(text: str, *changes: str) -> Remedy:
    return Remedy(text, ("scontrol", "update", f"JobId={JOBS}", *changes))


def release(text: str) -> Remedy:
    return Remedy(text, ("scontrol", "release", JOBS))


def shorten(asked: Ask, minutes: int, time: str = "that") -> Remedy:
    """Lower a job's time limit, which Slurm refuses to set below its --time-min."""
    least = [f"TimeMin={minutes}"] if (asked.time_min or 0) > minutes else []
    return update(f"If {time} is time enough, lower its time limit", *least, f"TimeLimit={minutes}")


def with_one_time_limit(findings: Sequence[Finding]) -> list[Finding]:
    """Keep only the shortest of the advised time limits, since an owner cannot raise it again."""
    minutes = {
        remedy: int(remedy.command[-1].removeprefix("TimeLimit="))
        for finding in findings
        for remedy in finding.remedies
        if remedy.command and remedy.command[-1].startswith("TimeLimit=")
    }
    if len(minutes) < 2:
        return list(findings)
    shortest = min(minutes, key=minutes.__getitem__)
    return [
        finding._replace(remedies=tuple(shortest if r in minutes else r for r in finding.remedies))
        for finding in findings
    ]


def job_names(records: Sequence[Job], whole: bool, listed: Sequence[Job]) -> list[str]:
    """The id by which scontrol acts on these records of one job, and on none of its other tasks.

    `whole` tells that they are all its pending tasks. `listed` has its other records too.
    """
    number = records[0].id
    parts = (job.task or job.indices or "" for job in records)
    indices = ",".join(sorted(parts, key=lambda part: [span.start for span in ids.spans(part)]))
    if not indices or (
        whole and all(j.state is JobState.PENDING for j in listed if j.id == number)
    ):
        return [number]
    if ":" in indices:  # scontrol takes no strides.
        indices = ",".join(str(index) for span in ids.spans(indices) for index in span)
    return [f"{number}_{indices}" if indices.isdigit() else f"{number}_[{indices}]"]
