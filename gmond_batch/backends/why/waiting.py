"""The answer for a pending job."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Optional

from gmond_batch.backends.base import Backend
from gmond_batch.backends.why import ids, room, settled
from gmond_batch.errors import Error
from gmond_batch.model import Cause, Job, Snapshot
from gmond_batch.model.explanation import Details, Explanation, Standing
from gmond_batch.runner import NotRecorded
from gmond_batch.system import durations, words

_CAUSES = {
    Cause.CAPACITY: "waits for room",
    Cause.POLICY: "waits on a limit or a rule",
    Cause.HELD: "is held back",
    Cause.BROKEN: "is broken, and will not start as it is",
}
#: For a scheduler that has no advice of its own.
_ADVICE = {
    Cause.CAPACITY: "Wait. A job that asks for less, or for less time, often starts sooner.",
    Cause.POLICY: "Wait: it can start once the limit or the rule lets it.",
    Cause.HELD: "It can start once its hold is released, its dependency met or its time reached.",
    Cause.BROKEN: "Mend the cause, or delete the job and submit it anew.",
}
HIDDEN_LINE = "Not known, since other jobs are hidden."
NEVER_FITS = "Ask for less, or for other nodes: it would not fit these even if they were all idle."


def explain_waiting(
    backend: Backend, name: str, records: Sequence[Job], snapshot: Snapshot, *, ask: bool = True
) -> Explanation:
    """The records are alike tasks of one job. Without `ask`, the scheduler is left alone."""
    job = records[0]
    if ask:
        details = _details(backend, job, snapshot)
    else:
        details = Details(room=(), place="", notes=("Name this job to learn more.",))
    cause = details.cause or job.cause or Cause.CAPACITY
    stopped = _stopped_queues(job, snapshot, backend.queue_word)
    blockers = list(details.blockers or stopped)
    advice, place, notes = details.advice, details.place, details.notes
    if details.room is not None:
        blockers += details.room
    elif stopped and len(stopped) == len(job.queues):
        advice = advice or (f"Wait until it is started, or use another {backend.queue_word}.",)
    elif cause is Cause.CAPACITY:
        pool = room.pool_of(job, snapshot, backend.queue_word)
        found = room.assess(job, pool, snapshot.licenses)
        if not (found.fits and details.blockers):
            blockers += found.sentences
        if found.fits and not details.blockers:
            notes += ("It may need something that these figures lack, or only wait its turn.",)
        if found.never and not advice:
            advice = (NEVER_FITS,)
    if place is None and cause is Cause.CAPACITY:
        place = _place_by_age(job, snapshot, backend)
    return Explanation(
        id=name,
        state=Standing.PENDING,
        summary=_summary(name, records, cause, backend.queue_word, snapshot.taken),
        user=job.user,
        queues=job.queues,
        cause=cause,
        reason=details.reason or job.reason,
        meaning=details.meaning,
        blockers=tuple(blockers),
        place=place or None,
        start=details.start,
        forecast=_forecast(details, cause, backend.title, snapshot.taken),
        advice=advice or (_ADVICE[cause],),
        notes=notes,
    )


def _details(backend: Backend, job: Job, snapshot: Snapshot) -> Details:
    try:
        return backend.details(job, snapshot)
    except NotRecorded:
        return Details()
    except Error as error:
        return Details(notes=(f"{backend.title} could not be asked for details: {error}.",))


def _summary(name: str, records: Sequence[Job], cause: Cause, queue_word: str, now: float) -> str:
    job, tasks = records[0], sum(record.tasks for record in records)
    text = f"{settled.title(name, job)} is pending"
    if job.queues:
        text += f" in {queue_word} {words.listed(job.queues, word='or')}"
    if tasks > 1:
        text += f", with {tasks:,} tasks"
    text += f": it {_CAUSES[cause]}."
    if job.submitted is not None:
        text += f" It was submitted {durations.span(now - job.submitted)} ago."
    return text


def _stopped_queues(job: Job, snapshot: Snapshot, queue_word: str) -> list[str]:
    return [
        words.sentence(f"{queue_word} {queue.name} is stopped: it starts no jobs")
        for queue in snapshot.queues
        if queue.name in job.queues and queue.started is False
    ]


def _place_by_age(job: Job, snapshot: Snapshot, backend: Backend) -> str:
    """Without priorities we know only who came first."""
    if snapshot.jobs_error:
        return HIDDEN_LINE
    queues = set(job.queues)
    rivals = [
        other
        for other in snapshot.jobs or ()
        if other.cause is Cause.CAPACITY and (not queues or queues.intersection(other.queues))
    ]
    ahead = 0
    for other in rivals:
        if other.id == job.id and other.task is None:
            ahead += ids.tasks_before(job.task, other.indices)
        elif _age(other) < _age(job):
            ahead += other.tasks
    where = f"{backend.queue_word} {words.listed(job.queues, word='or')}" if queues else ""
    text = in_line(ahead, sum(other.tasks for other in rivals), where, "order of submission")
    return text + (f" {backend.title} may take them in another order." if len(rivals) > 1 else "")


def _age(job: Job) -> tuple[int, int, str, int, str]:
    task = job.task or ""
    return job.submitted or 0, len(job.id), job.id, len(task), task


def in_line(ahead: int, waiting: int, where: str, order: str) -> str:
    place = f" in {where}" if where else ""
    if waiting <= 1:
        return f"It is the only job that waits for room{place}."
    return f"Number {ahead + 1:,} of {waiting:,} jobs that wait for room{place}, by {order}."


def _forecast(details: Details, cause: Cause, title: str, now: float) -> Optional[str]:
    if details.start is not None:
        return f"{words.moment(details.start, now)}. {details.outlook or f'So {title} expects.'}"
    if details.outlook is None and cause is Cause.CAPACITY:
        return f"Not known: {title} gives no forecast."
    return details.outlook
