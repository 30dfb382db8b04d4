"""Give the pending jobs of a poll the cause that `why` would prove."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Optional

from gmond_batch.backends.parsing.records import UNREADABLE, Memo
from gmond_batch.backends.parsing.values import duration
from gmond_batch.backends.slurm import reasons, tres
from gmond_batch.backends.slurm.jobs import SIZES, Alike, Listing, Sizes
from gmond_batch.backends.slurm.why import awaited, obstacles
from gmond_batch.backends.slurm.why.accounting import Accounting
from gmond_batch.backends.slurm.why.obstacles import Obstacles
from gmond_batch.backends.slurm.why.site import Site
from gmond_batch.backends.why import proofs
from gmond_batch.backends.why.proofs import Awaited
from gmond_batch.errors import Error
from gmond_batch.limits import MIB
from gmond_batch.model import Cause, Job

#: Where a group's largest request is broken, its requests are weighed in batches of this many.
_BATCH = 100


def mark(listing: Listing, site: Site, accounting: Optional[Accounting], now: float) -> list[Job]:
    """Return the listed jobs with their causes. Without `accounting`, no limit is weighed."""
    weigher = Obstacles(site, accounting)
    broken: set[str] = set()
    barred: set[str] = set()
    cleared: dict[str, Cause] = {}
    for alike in listing.requests:
        found = set(_broken_serials(alike, site, weigher))
        broken |= found
        if found and weigher.is_barred(alike.shared):
            barred |= found
        if alike.cause is Cause.BROKEN:
            milder = Cause.POLICY if reasons.is_limit(alike.shared["Reason"]) else Cause.CAPACITY
            cleared |= dict.fromkeys(alike.sizes.keys() - found, milder)
    if not (broken or cleared):
        return listing.jobs
    planned = {job.serial for job in listing.jobs if (job.planned_start or 0) >= now} - barred
    broken -= planned
    broken |= proofs.dependents(broken, _conditions(listing, broken)) - planned
    causes = cleared | dict.fromkeys(broken, Cause.BROKEN)
    return [_with(job, causes[job.serial]) if job.serial in causes else job for job in listing.jobs]


def _with(job: Job, cause: Cause) -> Job:
    if cause is Cause.BROKEN:
        return job._replace(cause=cause, planned_start=None, planned_hosts=())
    return job._replace(cause=cause)


def _broken_serials(alike: Alike, site: Site, weigher: Obstacles) -> Collection[str]:
    shared, every = alike.shared, alike.sizes.keys()
    is_blamed = alike.cause is Cause.BROKEN
    if "ReqNodes" not in shared:  # A recording that lacks the requests has only Slurm's word.
        is_blamed = is_blamed or reasons.blames_nodes_out(shared["Reason"], site.in_service)
        return every if is_blamed else []
    if is_blamed and not reasons.is_refusal(shared["Reason"]):
        return every

    def is_broken(sizes: Sizes) -> bool:
        asked = site.ask({**shared, **dict(zip(SIZES, sizes))})
        return obstacles.is_broken(asked, weigher.ways(asked))

    def are_sound(group: Collection[Sizes]) -> bool:
        """What is proved of a job holds for a larger one too, so one test clears most groups."""
        return not is_blamed and not verdicts[_largest(group)]

    verdicts = Memo(is_broken)
    try:
        if are_sound(alike.sizes.values()):
            return []
        serials = alike.serials
        kinds = list(serials)
        batches = (kinds[i : i + _BATCH] for i in range(0, len(kinds), _BATCH))
        suspects = (sizes for batch in batches if not are_sound(batch) for sizes in batch)
        return [serial for sizes in suspects if verdicts[sizes] for serial in serials[sizes]]
    except (Error, *UNREADABLE):
        return every if is_blamed else []


def _largest(group: Collection[Sizes]) -> Sizes:
    allocated, memories, times = map(set, zip(*group))
    return max(allocated, key=_booked), max(memories, key=_memory), max(times, key=_seconds)


@lru_cache(maxsize=16384)
def _booked(allocated: str) -> int:
    return _memory(allocated.partition("mem=")[2].partition(",")[0])


@lru_cache(maxsize=4096)
def _memory(text: str) -> int:
    return tres.size(text, bare=MIB) if text[:1].isdigit() else 0


@lru_cache(maxsize=4096)
def _seconds(text: str) -> int:
    return duration(text) if text[:1].isdigit() else 0


def _conditions(listing: Listing, broken: set[str]) -> Mapping[str, Sequence[Awaited]]:
    """What each job waits for, by serial. The components of a job start only together."""
    conditions = defaultdict(list)
    components: defaultdict[str, list[str]] = defaultdict(list)
    for alike in listing.requests:
        if (leader := alike.shared.get("HetJobID", "")).isdigit():
            components[leader] += alike.sizes
    for serials in components.values():
        for serial in serials:
            conditions[serial].append(Awaited(tuple(serials)))
    suspects = {job.id for job in listing.jobs if job.serial in broken} | conditions.keys()
    if not suspects.isdisjoint(re.findall(r":(\d+)", ",".join(listing.dependencies.values()))):
        pending = awaited.Pending(listing.jobs)
        for serial, text in listing.dependencies.items():
            conditions[serial] += _awaited(serial, text, pending)
    return conditions


def _awaited(serial: str, text: str, pending: awaited.Pending) -> Iterator[Awaited]:
    named = [pending.named_by(item, serial) for item in awaited.items(text) if not item.failed]
    any_one = awaited.needs_only_one(text)
    # One alternative that does not wait may yet be met.
    if all(named) or not any_one:
        yield Awaited(tuple(job.serial or job.id for jobs in named for job in jobs), any_one)
