"""Why jobs wait, or what became of them."""

from __future__ import annotations

from collections.abc import Sequence

from gmond_batch.backends import Backend
from gmond_batch.backends.why import lookup, settled
from gmond_batch.errors import Error
from gmond_batch.model.explanation import Explanation, Standing


def about_job(schedulers: Sequence[Backend], job_id: str) -> Explanation:
    """Ask each scheduler until one knows the job. A host may have clients without a server."""
    misses, failures = [], []
    for backend in schedulers:
        try:
            answer = backend.explain(job_id)
        except Error as error:
            failures.append(f"{backend.title}: {error}")
            continue
        if answer.found:
            return answer
        misses.append(answer)
    if not misses:
        raise Error("; ".join(failures))
    best = min(misses, key=lambda answer: answer.state is not Standing.HIDDEN)
    return best._replace(notes=(*best.notes, *(f"{failure}." for failure in failures)))


def about_pending(backend: Backend, owners: Sequence[str] = ()) -> list[Explanation]:
    """Explain these users' pending jobs, or else everyone's, with alike ones together."""
    snapshot = backend.poll_for_why(owner=owners[0] if len(owners) == 1 else None)
    if snapshot.jobs is None:
        raise settled.cannot_list(snapshot)
    answers = lookup.explain_pending(backend, snapshot, owners)
    if not answers and snapshot.jobs_error and tuple(owners) != (backend.runner.user,):
        raise settled.cannot_list(snapshot)
    return answers
