"""Holds, start times, an array's throttle, and jobs that were set aside after a failure."""

from __future__ import annotations

from collections.abc import Iterator

from gmond_batch.backends.slurm.why import remedies
from gmond_batch.backends.slurm.why.ask import Row
from gmond_batch.backends.slurm.why.inquiry import Inquiry
from gmond_batch.backends.slurm.why.meanings import says
from gmond_batch.backends.why.evidence import Finding, Proof, Remedy
from gmond_batch.model import Cause, Job
from gmond_batch.system import words


def _hold(meaning: str, advice: str, *blockers: str) -> Finding:
    return Finding(Cause.HELD, meaning, blockers, (remedies.release(advice),), reveals=())


#: By the pattern of Slurm's reason.
_HOLDS = {
    "JobHeldUser": _hold("a user's hold", "Its owner can release it"),
    "JobHeldAdmin": _hold(
        "an administrator's hold",
        "Ask the administrator why, and to run",
        "An administrator holds it, and its owner cannot release it.",
    ),
    "(?i:job.requeued.in)": _hold(
        "it was put back in the queue, and held", "Look at its output, and then release it"
    ),
    "Reservation(?:Deleted|Invalid| .* was deleted| .* is invalid)": _hold(
        "its reservation is gone, so Slurm holds it", "Let it run without one"
    ),
    "JobLaunchFailure|JobHoldMaxRequeue|(?i:launch.fail|user.env.retrieval)": _hold(
        "Slurm could not start it, and holds it",
        "Check that its folder and output file can be used on the nodes, and then release it",
        "The cause is in slurmd's log, which the administrator can read.",
    )._replace(cause=Cause.BROKEN, proof=Proof.SCHEDULER),
}


def findings(job: Job, row: Row, inquiry: Inquiry) -> Iterator[Finding]:
    reason = row["Reason"]
    held = [hold for pattern, hold in _HOLDS.items() if says(reason, pattern)]
    is_merged = "," in reason and (job.task or job.indices)
    yield from map(_of_some_tasks, held) if is_merged else held
    if says(reason, "BeginTime"):
        yield _begin_time(job, row, inquiry)
    if says(reason, "JobArrayTaskLimit"):
        yield _throttle(job, inquiry)


def _of_some_tasks(hold: Finding) -> Finding:
    blocker = "Slurm merges the reasons of an array's tasks; squeue --array shows each one's own."
    return hold._replace(meaning="some of the array's tasks are held", blockers=(blocker,))


def _begin_time(job: Job, row: Row, inquiry: Inquiry) -> Finding:
    now, start = inquiry.now, row.get("StartTime", "")
    until = int(start) if start.isdigit() and int(start) > now else None
    blockers = (f"It may not start before {words.moment(until, now)}.",) if until else ()
    sooner = remedies.update("Or let it start sooner", "StartTime=now")
    meaning = "its start time has not come"
    finding = Finding(Cause.HELD, meaning, blockers, (sooner,), "for that time", until, reveals=())
    if row.get("RestartCnt", "0") in ("", "0"):
        return finding
    run = inquiry.lost_run(job)
    lost = "It was requeued."
    if run and run.ended and run.reason:
        lost = f"Its last run ended as {run.reason} at {words.moment(run.ended, now)}."
    meaning = "it was requeued, and Slurm pauses before it starts a job again"
    return finding._replace(meaning=meaning, blockers=(lost, *blockers), remedies=())


def _throttle(job: Job, inquiry: Inquiry) -> Finding:
    rows = inquiry.job(job.id)
    allowed = next((most for row in rows if (most := row["ArrayTaskID"].partition("%")[2])), None)
    running = sum(row["State"] in ("RUNNING", "CONFIGURING", "SUSPENDED") for row in rows)
    verb = "does" if running == 1 else "do"
    blocker = f"The array allows {allowed} of its tasks to run at once, and {running:,} {verb}."
    command = ("scontrol", "update", f"JobId={job.id}", "ArrayTaskThrottle=0")
    return Finding(
        Cause.POLICY,
        "its array's own limit",
        (blocker,) if allowed else (),
        (Remedy("Or lift that limit", command),),
        wait="for its running tasks to end",
        reveals=(),
    )
