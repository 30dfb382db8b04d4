"""Find the booked CPUs that do no work."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Optional

from gmond_batch.model import CpuUse, Node
from gmond_batch.model.waste import LowCpuJob
from gmond_batch.readings import bookings
from gmond_batch.readings.bookings import Tenant
from gmond_batch.readings.readings import Readings

#: A job that uses less than this share of its CPUs is listed. It is under 0.5, which is what a job
#: shows that runs one thread on each two-thread core.
LOW = 0.4


def cpus_wasted(nodes: Sequence[Node], readings: Readings) -> Optional[float]:
    """Sum the booked CPUs that are not busy, over the nodes with a fresh reading.

    The sum is unknown if CPUs are booked and no such node has a reading.
    """
    busy, booked = _busy(readings), [node for node in nodes if node.cpus_used]
    unused = [max(node.cpus_used - busy[node.name], 0) for node in booked if node.name in busy]
    if not readings.from_ganglia or (booked and not unused):
        return None
    return sum(unused)


def low_use(
    tenants: Sequence[Tenant], readings: Readings, idle_after: float
) -> tuple[tuple[LowCpuJob, ...], frozenset[str]]:
    """The jobs with low use, and the runs that could be judged."""
    busy, on_node = _busy(readings), bookings.by_node(tenants)
    uses = [
        higher(
            by_scheduler(tenant, tenant.job.cpu_use, idle_after), _by_gmond(tenant, on_node, busy)
        )
        for tenant in tenants
        if tenant.age >= idle_after and tenant.job.cpus
    ]
    judged = [use for use in uses if use]
    return low_ones(judged), frozenset(bookings.run_of(use.job) for use in judged)


def low_ones(uses: Iterable[LowCpuJob]) -> tuple[LowCpuJob, ...]:
    """Keep the jobs whose use is low, the most unused CPUs first."""
    low = [use for use in uses if use.cpus_busy < LOW * use.job.cpus]
    return tuple(sorted(low, key=lambda use: (use.cpus_busy - use.job.cpus, use.job.id)))


def higher(*uses: Optional[LowCpuJob]) -> Optional[LowCpuJob]:
    """Take the higher figure, since the scheduler does not see ranks that ssh started."""
    return max(filter(None, uses), key=lambda use: use.cpus_busy, default=None)


def _busy(readings: Readings) -> dict[str, float]:
    return {name: r.cpus_busy for name, r in readings.nodes.items() if r.cpus_busy is not None}


def by_scheduler(tenant: Tenant, use: Optional[CpuUse], idle_after: float) -> Optional[LowCpuJob]:
    """A job's use over its whole run, if the scheduler's figure can be trusted."""
    job = tenant.job
    if use is None or use.wall_time < idle_after:
        return None
    busy = use.cpu_time / use.wall_time
    # The scheduler misses ranks that were started by ssh, and then sees only the first host's.
    low = LOW * job.cpus
    if busy < low and busy * len(tenant.hosts) >= low:
        return None
    return LowCpuJob(job, tenant.hosts, busy, whole_run=True)


def _by_gmond(
    tenant: Tenant, on_node: Mapping[str, Sequence[Tenant]], busy: Mapping[str, float]
) -> Optional[LowCpuJob]:
    """A job's use by its nodes' last sample, if it is alone on them."""
    hosts = tenant.hosts
    if not hosts or any(len(on_node[host]) > 1 or host not in busy for host in hosts):
        return None
    return LowCpuJob(tenant.job, hosts, sum(busy[host] for host in hosts), whole_run=False)
