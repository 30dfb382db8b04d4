"""Why jobs wait, or what became of them."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import NamedTuple, Optional

from gmond_batch.answers.job.report import report
from gmond_batch.backends import Backend
from gmond_batch.backends.why import ids, lookup, settled
from gmond_batch.backends.why.waiting import WORST_FIRST
from gmond_batch.errors import Error
from gmond_batch.model.explanation import Explanation, Standing

#: For more jobs than this, one poll of all jobs costs less than a poll for each.
_MOST_POLLS = 5


class Pending(NamedTuple):
    answers: list[Explanation]
    #: The users and the queues that the scheduler showed, to tell a mistyped name.
    users: set[str]
    queues: list[str]


def about_jobs(schedulers: Sequence[Backend], job_ids: Sequence[str]) -> list[Explanation]:
    """Explain each job. Many of them share one poll of the first scheduler."""
    listed: dict[str, Optional[Explanation]] = {}
    if len(job_ids) > _MOST_POLLS:
        backend = schedulers[0]
        with contextlib.suppress(Error):  # Then each job's own question gives the cause.
            snapshot, asker = backend.poll_for_why(), backend.runner.user
            listed = {n: lookup.explain_listed(backend, snapshot, n, asker) for n in job_ids}
    return [listed.get(job_id) or about_job(schedulers, job_id) for job_id in job_ids]


def about_job(schedulers: Sequence[Backend], job_id: str) -> Explanation:
    """Ask each scheduler until one knows the job. A host may have clients without a server."""
    misses, failures = [], []
    for backend in schedulers:
        try:
            answer = backend.explain(job_id)
        except Error as error:
            failures.append(f"{backend.title}: {error}")
            continue
        # Tasks that ended together unstarted share a record, which only the report can split.
        if answer.state is Standing.ENDED or (not answer.found and ids.parse(job_id).task):
            answer = _with_ending(backend, answer)
        if answer.found:
            return answer
        misses.append(answer)
    if not misses:
        raise Error("; ".join(failures))
    best = min(misses, key=lambda answer: answer.state is not Standing.HIDDEN)
    return best._replace(notes=(*best.notes, *(f"{failure}." for failure in failures)))


def _with_ending(backend: Backend, answer: Explanation) -> Explanation:
    """An ended job gets the first lines of its report."""
    with contextlib.suppress(Error):
        found = report(backend, answer.id)
        if found.state is Standing.ENDED:
            run = found.records[0].last
            if answer.user != run.user:  # It was not found, or another user's job has its id.
                answer = Explanation(answer.id, Standing.ENDED, "", run.user, reason=run.reason)
            return answer._replace(summary=" ".join(found.summary))
    return answer


def about_pending(
    backend: Backend, owners: Sequence[str] = (), queues: Sequence[str] = ()
) -> Pending:
    """Explain these users' pending jobs, or else everyone's, with alike ones together."""
    snapshot = backend.poll_for_why(owner=owners[0] if len(owners) == 1 else None)
    if snapshot.jobs is None:
        raise settled.cannot_list(snapshot)
    answers = lookup.explain_pending(backend, snapshot, owners, queues)
    if not answers and snapshot.jobs_error and tuple(owners) != (backend.runner.user,):
        raise settled.cannot_list(snapshot)
    users = {job.user for job in snapshot.jobs} | {job.user for job in snapshot.ended or ()}
    return Pending(answers, users, [queue.name for queue in snapshot.queues])


def worst_first(answers: Sequence[Explanation]) -> list[Explanation]:
    return sorted(answers, key=lambda answer: WORST_FIRST.index(answer.cause))
