"""Noticing a list of jobs that was cut between two records, by what the nodes have booked."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Callable, Optional

from gmond_batch.backends.slurm.config import Config
from gmond_batch.backends.slurm.jobs import Listing
from gmond_batch.errors import ReplyError
from gmond_batch.model import JobState, Node

#: The share of the booked CPUs that may lack a job, since the two lists are not of one instant.
_SLACK = 0.02


def missing_jobs(
    listing: Listing, nodes: Sequence[Node], site: Config, nodes_now: Callable[[], Sequence[Node]]
) -> Optional[ReplyError]:
    """The error, if CPUs that were booked both before and after the listing have no job in it.

    `nodes` were read before the listing. `nodes_now` is called only if jobs seem to be missing.
    """
    booked = {node.name: node.cpus_used for node in nodes}
    if listing.ended is None or not _lacks_jobs(listing, booked, site):
        return None
    booked = {node.name: min(node.cpus_used, booked.get(node.name, 0)) for node in nodes_now()}
    if not _lacks_jobs(listing, booked, site):
        return None
    return ReplyError(
        f"squeue's output is cut short or filtered: its jobs hold {_held(listing):,} CPUs, "
        f"but the nodes have booked {sum(booked.values()):,}"
    )


def _lacks_jobs(listing: Listing, booked: dict[str, int], site: Config) -> bool:
    if _held(listing) >= (1 - _SLACK) * sum(booked.values()):
        return False
    if site.books_whole_cores:
        return True
    # Elsewhere a node can book more threads than its jobs show. Then only an empty node tells.
    placed = [job.hosts for job in listing.jobs] + [each.hosts for each in listing.released]
    occupied = {host for hosts in set(placed) for host in hosts}
    return any(cpus and name not in occupied for name, cpus in booked.items())


def _held(listing: Listing) -> int:
    pending = JobState.PENDING
    started = sum(job.cpus for job in listing.jobs if job.state is not pending)
    return started + sum(each.cpus for each in listing.released)
