"""Correct the causes of a poll's pending jobs by the proofs that `why` gives."""

from __future__ import annotations

import re
from collections.abc import Hashable, Mapping
from typing import Callable, Generic, Optional, TypeVar

from gmond_batch.backends import dependents
from gmond_batch.backends.parsing.records import Memo
from gmond_batch.backends.pbs.run_limits import Owner, RunLimits
from gmond_batch.backends.pbs.shapes import Shape
from gmond_batch.backends.why import proofs
from gmond_batch.model import Cause, Job, Snapshot

Ask = TypeVar("Ask", bound=Hashable)

#: The kinds of dependency that hold a job, and what the other job must do.
_DEEDS = {
    "after": "start",
    "afterstart": "start",
    "afterok": "succeed",
    "afternotok": "fail",
    "afterany": "end",
}
_OTHER_JOB = re.compile(r"(?<!\\):(\d{1,18}(?:\[\d{0,12}\])?)", re.A)


def awaited(job: Mapping[str, str]) -> dict[str, str]:
    """Read `afterok:12.head:13[2].head,beforeany:15.head`. The server drops those that are met."""
    if job.get("job_state") != "H":
        return {}
    deeds = {}
    for clause in job.get("depend", "").split(","):
        kind = clause.partition(":")[0].strip()
        if deed := _DEEDS.get(kind.removesuffix("array")):
            deeds.update(dict.fromkeys(_OTHER_JOB.findall(clause), f"{deed} ({kind})"))
    return deeds


def executing_queues(snapshot: Snapshot) -> set[str]:
    """Name the queues whose jobs must fit the nodes: no routing queue, and no reservation's."""
    return {queue.name for queue in snapshot.queues if not queue.routing}


class Review(Generic[Ask]):
    """Keeps what each pending job asks for, until the nodes and the limits are known too."""

    def __init__(self, read_ask: Callable[[Mapping[str, str]], Ask]) -> None:
        self._read_ask = read_ask
        self._shared = Memo[tuple[Ask, Owner], tuple[Ask, Owner]](lambda facts: facts)
        self._facts: dict[tuple[str, Optional[str]], tuple[Ask, Owner]] = {}
        self._awaited: dict[str, list[str]] = {}

    def note(self, number: str, task: Optional[str], job: Mapping[str, str]) -> None:
        self._facts[number, task] = self._shared[self._read_ask(job), Owner.of(job)]
        if "depend" in job and (others := awaited(job)):
            self._awaited[number] = list(others)

    def corrected(
        self, snapshot: Snapshot, shape_of: Callable[[Ask], Shape], limits: RunLimits
    ) -> list[Job]:
        never_fits = Memo[Ask, bool](lambda ask: any(map(proofs.never_met, shape_of(ask).demands)))
        executing = executing_queues(snapshot)
        by_limits: dict[Hashable, Optional[Cause]] = {}
        jobs = list(snapshot.jobs or ())
        for position, job in enumerate(jobs):
            if job.cause is None or job.cause is Cause.BROKEN or job.queues[0] not in executing:
                continue
            ask, owner = self._facts.get((job.id, job.task)) or self._facts[job.id, None]
            cause = None
            if never_fits[ask]:
                cause = Cause.BROKEN
            elif limits.apply_in(job.queues[0]):
                key = job.user, job.queues, job.cpus, job.gpus, job.memory, owner
                if key not in by_limits:
                    by_limits[key] = _cause_by_limits(job, owner, limits)
                cause = by_limits[key]
            is_broken = cause is Cause.BROKEN and job.planned_start is None
            if is_broken or (cause is Cause.POLICY and job.cause is Cause.CAPACITY):
                jobs[position] = job._replace(cause=cause)
        return dependents.mark(jobs, self._awaited)


def _cause_by_limits(job: Job, owner: Owner, limits: RunLimits) -> Optional[Cause]:
    reached = list(limits.reached(job, owner))
    if any(each.for_good for each in reached):
        return Cause.BROKEN
    return Cause.POLICY if reached else None
