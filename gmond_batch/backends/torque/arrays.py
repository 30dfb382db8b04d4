"""The elements of large arrays that Torque 6.1 has yet to create.

It creates them in order, and only while fewer than `idle_slot_limit` are idle. The others are in no
list and no count: only the array's own entry has its size.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Callable

from gmond_batch.backends.parsing.values import natural, or_none, range_size
from gmond_batch.backends.pbs import blocks
from gmond_batch.model import Cause, Job, JobState

_IDLE_SLOT_LIMIT = 300


def at_idle_limit(jobs: Iterable[Job], server: blocks.Record) -> list[str]:
    """List the arrays that may have more elements than are listed."""
    version = re.findall(r"\d{1,9}", server.attributes.get("pbs_version", ""))
    if tuple(map(int, version[:2])) < (6, 1):
        return []
    limit = or_none(natural, server.attributes.get("idle_slot_limit")) or _IDLE_SLOT_LIMIT
    idle = Counter(job.id for job in jobs if job.task and job.state is JobState.PENDING)
    return [number for number, count in idle.items() if count >= limit]


def entry_name(job: Job, jobs: Iterable[Job]) -> str:
    """Name the entry that tells of a job. For an element not yet created, that is its array's."""
    if not job.task and not job.indices:
        return job.id
    is_created = job.task and any((each.id, each.task) == (job.id, job.task) for each in jobs)
    return f"{job.id}[{job.task if is_created else ''}]"


class Uncreated:
    """Asks once for each array's indices, which do not change."""

    def __init__(self, entry_of: Callable[[str], Iterable[blocks.Record]]) -> None:
        self._entry_of = entry_of
        self._requests: dict[str, str] = {}

    def of(self, arrays: Sequence[str], jobs: Iterable[Job]) -> list[Job]:
        """Return one record for the rest of each array, modelled on its last element."""
        self._requests = {n: self._requests[n] for n in arrays if n in self._requests}
        for number in arrays:
            if number not in self._requests:
                entry = blocks.pick(self._entry_of(f"{number}[]"), f"{number}[]")
                self._requests[number] = entry.attributes["job_array_request"]
        elements = (job for job in jobs if job.task and job.id in self._requests)
        last = {job.id: job for job in sorted(elements, key=_index)}
        return [
            job._replace(
                task=None,
                indices=rest,
                tasks=range_size(rest),
                cause=Cause.POLICY if job.cause is Cause.CAPACITY else job.cause,
            )
            for job in last.values()
            if job.cause and (rest := _indices_after(_index(job), self._requests[job.id]))
        ]


def _index(element: Job) -> int:
    return natural(element.task or "")


def _indices_after(index: int, request: str) -> str:
    """Cut a request such as `1-500,900%10` to what lies beyond an index."""
    rest = []
    for part in request.partition("%")[0].split(","):
        first, _, last = part.partition("-")
        start, end = max(natural(first), index + 1), natural(last or first)
        if start <= end:
            rest.append(f"{start}-{end}" if start < end else str(end))
    return ",".join(rest)
