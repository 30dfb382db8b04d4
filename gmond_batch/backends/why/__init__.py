"""What became of a job, or why it waits, on any scheduler.

A Snapshot gives the first answer. The backend's `details` adds what it can ask on demand.
"""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Optional

from gmond_batch.backends.base import Backend, Scope
from gmond_batch.backends.why import ids, settled
from gmond_batch.backends.why.waiting import explain_waiting
from gmond_batch.model import Cause, Job, JobState, Snapshot
from gmond_batch.model.explanation import Explanation
from gmond_batch.system import words

__all__ = ["explain", "explain_pending"]

#: What needs a person comes first.
_WORST_FIRST = (Cause.BROKEN, Cause.CAPACITY, Cause.POLICY, Cause.HELD, None)
#: For how many groups of jobs the scheduler is asked for details.
MOST_GROUPS = 25


def explain(backend: Backend, job_id: str) -> Explanation:
    wanted, name = ids.parse(job_id), job_id.strip()
    snapshot = backend.poll(Scope(extras=False, job=wanted.number))
    records = ids.find_listed(wanted, snapshot.jobs or ())
    if not records:
        return settled.unlisted(backend, name, wanted, snapshot)
    # Where each queue counts its jobs by itself, one number can be several jobs.
    namesakes: defaultdict[str, list[Job]] = defaultdict(list)
    for job in sorted(records, key=lambda job: job.user != backend.runner.user):
        namesakes[(job.serial or "").rpartition("#")[0]].append(job)
    first, *others = namesakes
    answer = _explain_listed(backend, name, namesakes[first], snapshot)
    if others:
        names = words.listed([f"{queue}#{name}" for queue in others])
        note = f"This is the job {name} of {first}. To ask for another of that id: {names}."
        answer = answer._replace(notes=(*answer.notes, note))
    return answer


def _explain_listed(
    backend: Backend, name: str, records: Sequence[Job], snapshot: Snapshot
) -> Explanation:
    """Of an array, the tasks that most need a person are explained, and the rest counted."""
    pending = [job for job in records if job.state is JobState.PENDING]
    if not pending:
        return settled.started(name, records, snapshot.taken)
    group, *others = _alike(pending)
    answer = explain_waiting(backend, name, group, _with_licenses(backend, snapshot, group))
    rest = [job for job in records if job.state is not JobState.PENDING]
    rest += [job for jobs in others for job in jobs]
    notes = (f"Of its other tasks, {settled.census(rest)}.",) if rest else ()
    return answer._replace(notes=(*notes, *answer.notes))


def explain_pending(backend: Backend, owner: Optional[str]) -> list[Explanation]:
    """One answer for each group of alike pending jobs: a user's, or with `None` everyone's."""
    snapshot = backend.poll(Scope(extras=False, owner=owner))
    if snapshot.jobs is None:
        raise settled.cannot_list(snapshot)
    pending = [j for j in snapshot.jobs if j.state is JobState.PENDING and owner in (None, j.user)]
    if not pending and snapshot.jobs_error and owner != backend.runner.user:
        raise settled.cannot_list(snapshot)
    snapshot = _with_licenses(backend, snapshot, pending)
    answers = []
    for position, group in enumerate(_alike(pending)):
        name, *others = dict.fromkeys(job.id for job in group)
        first = [job for job in group if job.id == name]
        answer = explain_waiting(backend, name, first, snapshot, ask=position < MOST_GROUPS)
        if others:
            more = sum(job.tasks for job in group if job.id != name)
            jobs = "1 more job looks" if more == 1 else f"{more:,} more jobs look"
            note = f"{jobs} alike: {words.listed(others)}."
            answer = answer._replace(alike=tuple(others), notes=(note, *answer.notes))
        answers.append(answer)
    return sorted(answers, key=lambda answer: _WORST_FIRST.index(answer.cause))


def _alike(pending: Sequence[Job]) -> list[list[Job]]:
    """Groups of jobs that wait for one reason and one kind of thing, each the oldest first."""
    groups: defaultdict[Hashable, list[Job]] = defaultdict(list)
    for job in sorted(pending, key=lambda job: (len(job.id), job.id)):
        # Workflow managers give each job its own memory, so only its magnitude counts.
        memory = (job.memory or 0).bit_length()
        request = (job.cpus, job.gpus, job.gpu_types, job.licenses, memory)
        # The first in a line for room is often given another reason than those behind it.
        reason = None if job.cause is Cause.CAPACITY else job.reason
        groups[job.user, job.account, job.queues, job.cause, reason, request].append(job)
    return sorted(groups.values(), key=lambda group: _WORST_FIRST.index(group[0].cause))


def _with_licenses(backend: Backend, snapshot: Snapshot, jobs: Sequence[Job]) -> Snapshot:
    """Licences cost further requests, so they are fetched only for a job that asks for one."""
    asking = next((job for job in jobs if job.licenses), None)
    if snapshot.licenses is not None or asking is None:
        return snapshot
    found = backend.poll(Scope(jobs=False, job=asking.id))
    return dataclasses.replace(snapshot, licenses=found.licenses)
