"""Holds, start times, an array's throttle, and jobs that were set aside after a failure."""

from __future__ import annotations

from gmond_batch.backends.slurm.why.subject import Subject
from gmond_batch.model.explanation import Details
from gmond_batch.system import words


def by_user(subject: Subject) -> Details:
    return Details(
        meaning="a user's hold",
        blockers=(f"It has a hold that its owner, {subject.job.user}, may release.",),
        advice=(f"Release it: scontrol release {subject.name}",),
    )


def by_administrator(subject: Subject) -> Details:
    return Details(
        meaning="an administrator's hold",
        blockers=("An administrator holds it, and its owner cannot release it.",),
        advice=(f"Ask the administrator why, and to run: scontrol release {subject.name}",),
    )


def after_requeue(subject: Subject) -> Details:
    return Details(
        meaning="it was put back in the queue, and held",
        advice=(f"Look at its output, and then release it: scontrol release {subject.name}",),
    )


def after_failure(subject: Subject) -> Details:
    return Details(
        meaning="Slurm could not start it, and holds it",
        advice=(
            "Check that its folder and its output file can be used on the nodes. The cause is in "
            "slurmd's log, which the administrator can read.",
            f"Then release it: scontrol release {subject.name}",
        ),
    )


def lost_reservation(subject: Subject) -> Details:
    return Details(
        meaning="its reservation is gone, so Slurm holds it",
        advice=(f"Let it run without one, by releasing it: scontrol release {subject.name}",),
    )


def begin_time(subject: Subject) -> Details:
    meaning, start = "its start time has not come", subject.row["StartTime"]
    if not start.isdigit() or int(start) <= subject.inquiry.now:
        return Details(meaning=meaning, outlook="Its time has just come.")
    return Details(
        meaning=meaning,
        blockers=(f"It may not start before {words.moment(int(start), subject.inquiry.now)}.",),
        start=int(start),
        outlook="That is the earliest: it joins the line then.",
        advice=("Wait, or let it start sooner: " + subject.update("StartTime=now"),),
    )


def throttle(subject: Subject) -> Details:
    rows = subject.inquiry.job(subject.job.id)
    allowed = next((most for row in rows if (most := row["ArrayTaskID"].partition("%")[2])), None)
    running = sum(row["State"] in ("RUNNING", "CONFIGURING", "SUSPENDED") for row in rows)
    command = f"scontrol update JobId={subject.job.id} ArrayTaskThrottle=N"
    blocker = f"The array allows {allowed} of its tasks to run at once, and {running:,} do."
    return Details(
        meaning="its array's own limit",
        blockers=(blocker,) if allowed else (),
        advice=(f"Wait for its tasks to end, or let more run at once: {command}",),
    )
