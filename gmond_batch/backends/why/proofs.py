"""Mark the broken jobs of a poll, by the same proofs that `why` gives."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Callable, NamedTuple, Optional, TypeVar

from gmond_batch.backends.why import fit
from gmond_batch.backends.why.request import Demand
from gmond_batch.model import Cause, Job, JobState

Key = TypeVar("Key", bound=Hashable)


class Awaited(NamedTuple):
    """The jobs that one job depends on, by any kind of id that the caller uses throughout."""

    jobs: tuple[str, ...]
    #: Whether one of them is enough.
    any_one: bool = False


def never_met(demand: Demand) -> bool:
    """Whether none of a demand's pools could meet it, even with all hosts in service idle."""
    return bool(demand.pools) and all(fit.never_fits(demand.request, p) for p in demand.pools)


def mark_broken(
    jobs: Iterable[Job], key_of: Callable[[Job], Optional[Key]], is_broken: Callable[[Key], bool]
) -> list[Job]:
    """Give the broken jobs their cause. `is_broken` is called once for each distinct key.

    A key holds all that the proof rests on. A job whose key is `None` is left as it is.
    """
    verdicts: dict[Optional[Key], bool] = {None: False}
    marked = []
    for job in jobs:
        key = key_of(job) if _is_open(job) else None
        if key is not None and key not in verdicts:
            verdicts[key] = is_broken(key)
        marked.append(job._replace(cause=Cause.BROKEN) if verdicts[key] else job)
    return marked


def _is_open(job: Job) -> bool:
    """Whether a job waits, and is neither known to be broken nor planned to start."""
    is_pending = job.state is JobState.PENDING
    return is_pending and job.cause is not Cause.BROKEN and job.planned_start is None


def dependents(broken: Iterable[str], awaited: Mapping[str, Sequence[Awaited]]) -> set[str]:
    """The jobs that depend on a broken job, however long the chain.

    `awaited` has, for each job, its conditions, all of which must be met.
    """
    waiters = defaultdict(list)
    for job, conditions in awaited.items():
        for condition in conditions:
            for other in condition.jobs:
                waiters[other].append((job, condition))
    lost = set(broken)
    found = set()
    unvisited = list(lost)
    while unvisited:
        for job, condition in waiters.get(unvisited.pop(), ()):
            if condition.any_one and not lost.issuperset(condition.jobs):
                continue
            found.add(job)
            if job not in lost:
                lost.add(job)
                unvisited.append(job)
    return found
