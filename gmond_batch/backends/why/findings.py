"""The things that keep a job waiting on Grid Engine, Torque and OpenPBS, and their sum."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple, Optional

from gmond_batch.backends.why import ids, settled
from gmond_batch.model import Cause, Job, Snapshot
from gmond_batch.model.explanation import Details
from gmond_batch.system import words

_GRAVEST_FIRST = (Cause.BROKEN, Cause.HELD, Cause.POLICY, Cause.CAPACITY)
#: For each letter of a hold, whose it is and who can release it. The last two are PBS's alone.
_HOLDS = {
    "u": ("a user hold", "Its owner can release it: qrls {id}"),
    "o": ("an operator's hold", "Ask an operator to release it: qrls -h o {id}"),
    "s": ("a system hold", "Ask an administrator to release it: qrls -h s {id}"),
    "p": ("a hold for a bad password", "Set the password anew, and release it: qrls -h p {id}"),
    "a": ("the hold of its array", "Its owner can release the array with qrls."),
}
#: How many of a job's dependencies are spelt out.
_MOST_AWAITED = 6


class Finding(NamedTuple):
    """One thing that keeps a job waiting. The texts are as in `Details`."""

    cause: Cause
    meaning: str
    blockers: tuple[str, ...]
    advice: Optional[str] = None
    #: When it stops doing so, if that is fixed.
    until: Optional[int] = None


def conclude(job: Job, findings: Iterable[Finding]) -> Details:
    """Every finding is a blocker. Those with the gravest cause give the meaning and the advice."""
    ranked = sorted(findings, key=lambda finding: _GRAVEST_FIRST.index(finding.cause))
    if not ranked:
        return Details()
    # What the poll saw stands, unless the closer look found something graver.
    cause = min(ranked[0].cause, job.cause or Cause.CAPACITY, key=_GRAVEST_FIRST.index)
    gravest = [finding for finding in ranked if finding.cause is cause]
    start = ranked[0].until if len(ranked) == 1 and gravest else None
    return Details(
        cause=cause,
        meaning=gravest[0].meaning if gravest else None,
        blockers=tuple(text for finding in ranked for text in finding.blockers),
        advice=tuple(dict.fromkeys(finding.advice for finding in gravest if finding.advice)),
        start=start,
        outlook="That is the earliest it may start." if start else None,
    )


def holds(letters: str, job_id: str) -> Iterator[Finding]:
    for letter, (hold, remedy) in _HOLDS.items():
        if letter in letters:
            blocker = f"It has {hold}."
            yield Finding(Cause.HELD, "it is on hold", (blocker,), remedy.format(id=job_id))


def start_time(not_before: Optional[int], job_id: str, now: float) -> Iterator[Finding]:
    if not_before and not_before > now:
        blocker = f"It may not start before {words.moment(not_before, now)}."
        advice = f"Wait, or give it an earlier time: qalter -a TIME {job_id}"
        yield Finding(Cause.HELD, "its start time has not come", (blocker,), advice, not_before)


def dependencies(awaited: Mapping[str, str], snapshot: Snapshot) -> Iterator[Finding]:
    """`awaited` has what each other job must do, such as "end", by its id: `12` or `12[3]`."""
    if not awaited:
        return
    blockers = [
        f"It waits for job {other} to {deed}; {_standing(other, snapshot)}."
        for other, deed in list(awaited.items())[:_MOST_AWAITED]
    ]
    if more := len(awaited) - len(blockers):
        blockers.append(f"It waits for {words.count(more, 'more job')}.")
    first = next(iter(awaited)).partition("[")[0]
    advice = f"Wait, or look at what it waits for: gmond-batch why {first}"
    yield Finding(Cause.HELD, "it depends on another job", tuple(blockers), advice)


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
