"""Work out which jobs hold what on each node."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, Optional, Union

from gmond_batch.model import Job, JobState, Node, Placement, Snapshot
from gmond_batch.model.history import Run
from gmond_batch.model.jobs import server_in


class Tenant(NamedTuple):
    """A job that has started. `key` is its position in the list, as a whole job is slow to hash."""

    key: int
    job: Job
    hosts: tuple[str, ...]
    #: The seconds for which it has run; 0 unless it is known to be running.
    age: float
    placements: Optional[tuple[Placement, ...]]


class Holding(NamedTuple):
    """A job's GPUs on one node."""

    tenant: Tenant
    #: `None` if only the job's total over several nodes is known.
    gpus: Optional[float]
    cards: Optional[tuple[int, ...]] = None


def unique_id(job: Union[Job, Run]) -> str:
    """A job's id, preceded by its server's name where each server numbers its own jobs."""
    server = server_in(job.serial)
    return f"{server}#{job.id}" if server else job.id


def run_of(job: Job) -> str:
    """A key that tells one run of a job from all others."""
    return f"{unique_id(job)}/{job.task}/{job.started}"


def suspension_key(job: Job) -> str:
    """A run's key in state files and recordings. Two runs that share one are both spared."""
    return f"{job.id}/{job.task}/{job.started}"


def tenants(snapshot: Snapshot, now: float, suspended: Mapping[str, float]) -> list[Tenant]:
    """The jobs that have started. `suspended` has when each run was last seen suspended."""
    started = (job for job in snapshot.jobs or () if job.state is not JobState.PENDING)
    return [
        Tenant(key, job, tuple(job.hosts), _age(job, now, suspended), job.placements)
        for key, job in enumerate(started)
    ]


def _age(job: Job, now: float, suspended: Mapping[str, float]) -> float:
    if job.state is not JobState.RUNNING or job.tasks != 1:
        return 0
    since = suspended.get(suspension_key(job), job.started)
    if since is None:
        return job.cpu_use.wall_time if job.cpu_use else 0
    return max(now - since, 0)


def by_node(started: Iterable[Tenant]) -> dict[str, list[Tenant]]:
    """Group started jobs by the nodes that they are on."""
    found = defaultdict(list)
    for tenant in started:
        for host in tenant.hosts:
            found[host].append(tenant)
    return dict(found)


def possible_holders(node: Node, present: Sequence[Tenant]) -> list[Tenant]:
    """Those of the jobs on a node that may hold its GPUs."""
    holders = [tenant for tenant in present if tenant.job.gpus != 0]
    # A job that shares a card, or has the whole node, may have asked for no GPU.
    if sum(tenant.job.gpus or 0 for tenant in holders) < (node.gpus_used or 0):
        return [t for t in present if t.job.gpus != 0 or t.job.state is JobState.RUNNING]
    return holders


def holdings(started: Sequence[Tenant], nodes: Iterable[Node]) -> dict[str, list[Holding]]:
    """The holders of each node's GPUs."""
    found: defaultdict[str, list[Holding]] = defaultdict(list)
    for tenant in started:
        gpus = tenant.job.gpus
        if tenant.placements is not None:
            for host, count, cards in tenant.placements:
                if count or cards:
                    found[host].append(Holding(tenant, count, cards))
        elif gpus != 0:
            for host in tenant.hosts:
                found[host].append(Holding(tenant, gpus if len(tenant.hosts) == 1 else None))
    _fill_in_counts(found, {node.name: node.gpus_used or 0 for node in nodes})
    return dict(found)


def _fill_in_counts(found: Mapping[str, list[Holding]], booked: Mapping[str, float]) -> None:
    """Where only one holder's count on a node is missing, give it the rest of the booking."""
    guesses = []
    totals: defaultdict[int, float] = defaultdict(float)
    for host, held in found.items():
        missing = [i for i, holding in enumerate(held) if holding.gpus is None]
        if len(missing) == 1:
            left = max(booked.get(host, 0) - sum(holding.gpus or 0 for holding in held), 0)
            guesses.append((held, missing[0], left))
            totals[held[missing[0]].tenant.key] += left
    for held, i, left in guesses:
        tenant = held[i].tenant
        # More than the job has means that something else is booked too.
        if totals[tenant.key] <= (tenant.job.gpus or 0):
            held[i] = Holding(tenant, left)
