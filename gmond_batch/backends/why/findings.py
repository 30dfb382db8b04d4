"""The findings that Grid Engine, Torque and OpenPBS share: holds, start times and dependencies."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping
from typing import Optional

from gmond_batch.backends.why import ids, settled
from gmond_batch.backends.why.evidence import JOBS, Finding, Proof, Remedy, Source
from gmond_batch.model import Cause, JobState, Snapshot
from gmond_batch.system import words

#: For each letter of a hold, whose it is and who can release it. The last is PBS's alone.
_HOLDS = {
    "u": ("a user hold", Remedy("Its owner can release it", ("qrls", JOBS))),
    "o": ("an operator's hold", Remedy("An operator can release it", ("qrls", "-h", "o", JOBS))),
    "s": ("a system hold", Remedy("An administrator can release it", ("qrls", "-h", "s", JOBS))),
    "p": (
        "a hold for a bad password",
        Remedy("Set the password anew, and release it", ("qrls", "-h", "p", JOBS)),
    ),
}
#: How many of a job's dependencies are spelt out.
_MOST_AWAITED = 6


def holds(letters: str) -> Iterator[Finding]:
    for letter, (hold, remedy) in _HOLDS.items():
        if letter in letters:
            yield Finding(Cause.HELD, "it is on hold", (f"It has {hold}.",), (remedy,), reveals=())


def start_time(not_before: Optional[int], now: float) -> Iterator[Finding]:
    if not_before and not_before > now:
        this_minute = time.strftime("%Y%m%d%H%M", time.localtime(now))
        yield Finding(
            Cause.HELD,
            "its start time has not come",
            (f"It may not start before {words.moment(not_before, now)}.",),
            (Remedy("Let it start sooner", ("qalter", "-a", this_minute, JOBS)),),
            wait="for that time",
            until=not_before,
            reveals=(),
        )


def dependencies(awaited: Mapping[str, str], snapshot: Snapshot) -> Iterator[Finding]:
    """Yield the finding about the jobs that a job depends on.

    `awaited` has what each other job must do, such as "end", by its id: `12` or `12[3]`.
    """
    if not awaited:
        return
    broken = [other for other in awaited if _is_broken(other, snapshot)]
    shown = list(dict.fromkeys([*broken, *awaited]))[:_MOST_AWAITED]
    blockers = [
        f"It waits for job {other} to {awaited[other]}; {_standing(other, snapshot)}."
        for other in shown
    ]
    if more := len(awaited) - len(blockers):
        blockers.append(f"It waits for {words.count(more, 'more job')}.")
    if broken:
        yield Finding(
            Cause.BROKEN,
            "it depends on a broken job",
            tuple(blockers),
            (Remedy(f"Mend job {broken[0]} first"),),
            proof=Proof.DEPENDENCY,
            mentions=tuple(shown),
            reveals=(Source.JOBS,),
        )
    else:
        # A job that has not started may never do so.
        waiting = [other for other in awaited if not _has_started(other, snapshot)]
        yield Finding(
            Cause.HELD,
            "it depends on another job",
            tuple(blockers),
            (Remedy(f"Ask why job {waiting[0]} waits"),) if waiting else (),
            wait=None if waiting else "for that job",
            mentions=tuple(shown),
            reveals=(Source.JOBS,),
        )


def _has_started(job_id: str, snapshot: Snapshot) -> bool:
    listed = ids.find_listed(ids.parse(job_id), snapshot.jobs or ())
    return all(job.state is not JobState.PENDING for job in listed)


def _is_broken(job_id: str, snapshot: Snapshot) -> bool:
    listed = ids.find_listed(ids.parse(job_id), snapshot.jobs or ())
    return bool(listed) and all(job.cause is Cause.BROKEN for job in listed)


def _standing(job_id: str, snapshot: Snapshot) -> str:
    wanted = ids.parse(job_id)
    listed = ids.find_listed(wanted, snapshot.jobs or ())
    if len(listed) == 1 and listed[0].tasks == 1:
        job = listed[0]
        return f"that job is {job.state.value}" + (f" ({job.cause.value})" if job.cause else "")
    if listed:
        return f"of its tasks {settled.census(listed)}"
    if ended := ids.find_ended(wanted, snapshot.ended or ()):
        return f"that job has ended ({ended[-1].end.value})"
    return "that job is hidden or has ended" if snapshot.jobs_error else "that job is not listed"
