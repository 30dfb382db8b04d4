"""A job's place among those that wait for room."""

from __future__ import annotations

from gmond_batch.backends.why import ids
from gmond_batch.model import Cause, Job, Snapshot
from gmond_batch.system import words


def place_by_age(job: Job, snapshot: Snapshot, title: str, queue_word: str) -> str:
    """Word a job's place by its time of submission, for a scheduler without known priorities."""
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
    where = f"{queue_word} {words.listed(job.queues, word='or')}" if queues else ""
    text = in_line(ahead, sum(other.tasks for other in rivals), where, "order of submission")
    return text + (f" {title} may take them in another order." if len(rivals) > 1 else "")


def _age(job: Job) -> tuple[int, int, str, int, str]:
    task = job.task or ""
    return job.submitted or 0, len(job.id), job.id, len(task), task


def in_line(ahead: int, waiting: int, where: str, order: str) -> str:
    place = f" in {where}" if where else ""
    if waiting <= 1:
        return f"It is the only job that waits for room{place}."
    return f"Number {ahead + 1:,} of {waiting:,} jobs that wait for room{place}, by {order}."
