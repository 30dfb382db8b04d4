"""The proofs that a job is broken, which a poll and `why` share."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from gmond_batch.backends.why import fit
from gmond_batch.backends.why.request import Demand


class Awaited(NamedTuple):
    """The jobs that one job depends on, by any kind of id that the caller uses throughout."""

    jobs: tuple[str, ...]
    #: Whether one of them is enough.
    any_one: bool = False


def never_met(demand: Demand) -> bool:
    """Whether none of a demand's pools could meet it, even with all hosts in service idle."""
    return bool(demand.pools) and all(fit.never_fits(demand.request, p) for p in demand.pools)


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
