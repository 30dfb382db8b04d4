"""Why a Torque job waits."""

from __future__ import annotations

from collections.abc import Iterator

from gmond_batch.backends.pbs import causes, why
from gmond_batch.backends.pbs.values import epoch
from gmond_batch.backends.pbs.why import Case
from gmond_batch.backends.torque import jobs
from gmond_batch.backends.why.evidence import Evidence, Finding, Proof, Remedy
from gmond_batch.model import Cause, JobState
from gmond_batch.system import words

#: Maui needs no scheduling = True, and tells Torque nothing of its own limits.
_MAUI_KNOWS = "Maui knows more: its checkjob has its own limits, and its showstart a forecast."
#: How the reason of a job in H or W begins.
_HOLD_REASONS = ("Hold_Types = ", "job_state = ", "depend = ")


def evidence(case: Case, *, has_maui: bool) -> Evidence:
    own = [*_comment(case), *_array_limit(case)]
    found = why.evidence(case, own, epoch(case.attributes.get("Execution_Time")))
    if has_maui and case.job.cause is Cause.CAPACITY:
        return found._replace(notes=(_MAUI_KNOWS,), unweighed=(*found.unweighed, "Maui's limits"))
    return found


def _comment(case: Case) -> Iterator[Finding]:
    if causes.from_comment(jobs.QUEUED, case.job.reason) is Cause.BROKEN:
        meaning = "the server refuses to run it with this request"
        remedy = Remedy("Submit it anew with a smaller request, or for other nodes")
        yield Finding(Cause.BROKEN, meaning, (), (remedy,), proof=Proof.SCHEDULER, reveals=())


def _array_limit(case: Case) -> Iterator[Finding]:
    job = case.job
    if not jobs.is_beyond_array_limit(job.task, case.attributes):
        return
    # The server releases as many elements as the limit allows, and does not print the limit.
    elements = [other for other in case.snapshot.jobs or () if other.id == job.id]
    released = [each for each in elements if not (each.reason or "").startswith(_HOLD_REASONS)]
    running = sum(each.state is JobState.RUNNING for each in released)
    most = words.count(len(released), "element")
    if not released or any(each.cause is Cause.HELD for each in elements):
        most = "only so many elements"
    lift = ("qalter", "-t", f"%{len(elements)}", f"{job.id}[]")
    yield Finding(
        Cause.POLICY,
        "its array has a limit on running elements",
        (f"Its array lets {most} go at a time (qsub -t with %), and runs {running}.",),
        (Remedy("Its owner can raise the limit", lift),),
        wait="for its other elements to end" if running else None,
        reveals=(),
    )
