"""Booked CPUs that do no work."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Optional

from gmond_batch.model import Node
from gmond_batch.model.waste import LowCpuJob
from gmond_batch.readings import bookings
from gmond_batch.readings.bookings import Tenant
from gmond_batch.readings.readings import Readings

#: A job that uses less than this share of its CPUs is listed. One thread a core can read as 0.5.
LOW = 0.4


def cpus_wasted(nodes: Sequence[Node], readings: Readings) -> Optional[float]:
    """Over the nodes that have a fresh reading. Unknown if CPUs are booked and none has."""
    busy, booked = _busy(readings), [node for node in nodes if node.cpus_used]
    unused = [max(node.cpus_used - busy[node.name], 0) for node in booked if node.name in busy]
    return sum(unused) if readings.from_ganglia and (unused or not booked) else None


def low_use(
    tenants: Sequence[Tenant], readings: Readings, idle_after: float
) -> tuple[tuple[LowCpuJob, ...], int]:
    """The jobs with low use, the most unused CPUs first, and how many could not be judged."""
    busy, on_node = _busy(readings), bookings.by_node(tenants)
    uses = [
        _higher(_by_scheduler(tenant, idle_after), _by_gmond(tenant, on_node, busy))
        for tenant in tenants
        if tenant.age >= idle_after and tenant.job.cpus
    ]
    low = [use for use in uses if use and use.cpus_busy < LOW * use.job.cpus]
    low.sort(key=lambda use: (use.cpus_busy - use.job.cpus, use.job.id))
    return tuple(low), uses.count(None)


def _higher(*uses: Optional[LowCpuJob]) -> Optional[LowCpuJob]:
    """The scheduler does not see ranks that were started by ssh, and gmond does."""
    return max(filter(None, uses), key=lambda use: use.cpus_busy, default=None)


def _busy(readings: Readings) -> dict[str, float]:
    return {name: r.cpus_busy for name, r in readings.nodes.items() if r.cpus_busy is not None}


def _by_scheduler(tenant: Tenant, idle_after: float) -> Optional[LowCpuJob]:
    job, use = tenant.job, tenant.job.cpu_use
    if use is None or use.wall_time < idle_after:
        return None
    busy = use.cpu_time / use.wall_time
    # The scheduler misses ranks that were started by ssh, and then sees only the first host's.
    if busy < LOW * job.cpus <= busy * len(tenant.hosts):
        return None
    return LowCpuJob(job, tenant.hosts, busy, whole_run=True)


def _by_gmond(
    tenant: Tenant, on_node: Mapping[str, Sequence[Tenant]], busy: Mapping[str, float]
) -> Optional[LowCpuJob]:
    hosts = tenant.hosts
    if not hosts or any(len(on_node[host]) > 1 or host not in busy for host in hosts):
        return None
    return LowCpuJob(tenant.job, hosts, sum(busy[host] for host in hosts), whole_run=False)
