"""The figures of `status`: the totals, and each queue, user and account, the largest first."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple, Optional

from gmond_batch.answers.status.concerns import withholding
from gmond_batch.metrics.failing import recent_seconds
from gmond_batch.metrics.sums import Sums, Values
from gmond_batch.metrics.topics.gpus import ANY
from gmond_batch.model import Cause, JobEnd, JobState, NodeState, Snapshot
from gmond_batch.model.nodes import Window


class Capacity(NamedTuple):
    """CPUs or GPUs. `used`, `used_by_others`, `free`, `withheld` and `unavailable` make `total`."""

    total: Optional[float]
    used: Optional[float]
    #: What any job could get.
    free: Optional[float]
    withheld: Optional[float] = None
    unavailable: Optional[float] = None
    #: For a queue: what is booked through other queues, or by users who are not shown.
    used_by_others: Optional[float] = None
    #: The part of `free` that has no CPU or too little memory beside it.
    stranded: Optional[float] = None
    #: What pending jobs ask for.
    wanted: Optional[float] = None


class Stock(NamedTuple):
    """One type of GPU, or one licence."""

    name: str
    total: Optional[float]
    free: Optional[float]
    wanted: Optional[float]
    #: How many more are wanted than are free.
    short: float


class Waits(NamedTuple):
    """For how many seconds the jobs that only lack room have waited."""

    median: Optional[float]
    p90: Optional[float]
    oldest: Optional[float]


class Ended(NamedTuple):
    """How many jobs ended in the last `within` seconds."""

    within: float
    #: By the values of `JobEnd`.
    jobs: Mapping[str, int]


class Totals(NamedTuple):
    cpus: Capacity
    #: `None` where there are no GPUs, and no job asks for any.
    gpus: Optional[Capacity]
    #: The reservations and maintenance windows that withhold CPUs or GPUs now.
    withheld_by: tuple[Window, ...]
    #: In both lists, the one in shortest supply comes first.
    gpu_types: tuple[Stock, ...]
    licenses: tuple[Stock, ...]
    memory_total: Optional[float]
    memory_used: Optional[float]
    #: The slots of Maui's standing reservations.
    reserved: Optional[Capacity]
    #: Counts by the values of `NodeState`, of `JobState` and of `Cause`.
    nodes: Optional[Mapping[str, float]]
    jobs: Optional[Mapping[str, float]]
    pending: Optional[Mapping[str, float]]
    waits: Optional[Waits]
    ended: Optional[Ended]


class QueueLoad(NamedTuple):
    name: str
    is_open: Optional[bool]
    cpus: Capacity
    gpus: Optional[Capacity]
    running: Optional[float]
    pending: Optional[float]
    #: The pending jobs that only lack room, and the longest wait among them.
    waiting_for_room: Optional[float]
    longest_wait: Optional[float]

    @property
    def is_empty(self) -> bool:
        return self.running == 0 and self.pending == 0


class OwnerLoad(NamedTuple):
    """The jobs of a user or of an account."""

    name: str
    cpus: Optional[float]
    gpus: Optional[float]
    running: Optional[float]
    pending: Optional[float]
    #: An account's fair share and its usage, as fractions of 1.
    share_allowed: Optional[float] = None
    share_used: Optional[float] = None


def totals(snapshot: Snapshot, sums: Sums) -> Totals:
    cluster = sums.cluster
    has_gpus = cluster.get("gpus_total") or cluster.get("gpus_pending")
    reserved = waits = None
    if cluster.get("reserved_total"):
        reserved = Capacity(
            cluster["reserved_total"], cluster["reserved_used"], cluster["reserved_free"]
        )
    if cluster.get("pending_capacity"):
        waits = Waits(
            median=cluster.get("wait_median"),
            p90=cluster.get("wait_p90"),
            oldest=cluster.get("wait_oldest"),
        )
    return Totals(
        cpus=_capacity(cluster, "cpus"),
        gpus=_capacity(cluster, "gpus") if has_gpus else None,
        withheld_by=withholding(snapshot),
        gpu_types=_stocks(sums.gpu_types, "gpus"),
        licenses=_stocks(sums.licenses, "seats"),
        memory_total=cluster.get("memory_total"),
        memory_used=cluster.get("memory_used"),
        reserved=reserved,
        nodes=_counts(cluster, "nodes", NodeState),
        jobs=_counts(cluster, "jobs", JobState),
        pending=_counts(cluster, "pending", Cause),
        waits=waits,
        ended=_ended(cluster, recent_seconds(snapshot)),
    )


def _capacity(values: Values, kind: str) -> Capacity:
    """Read the stats whose keys begin with `kind`: "cpus", "gpus" or "seats"."""
    free, withheld = values.get(f"{kind}_free"), values.get(f"{kind}_withheld")
    stranded = values.get(f"{kind}_stranded")
    # The stats `cpus_free` and `gpus_free` include what is withheld.
    if free is not None:
        free = max(free - (withheld or 0), 0)
        stranded = stranded and min(stranded, free)
    return Capacity(
        total=values.get(f"{kind}_total"),
        used=values.get(f"{kind}_used"),
        free=free,
        withheld=withheld,
        unavailable=values.get(f"{kind}_unavailable"),
        stranded=stranded,
        wanted=values.get(f"{kind}_pending"),
    )


def _stocks(kinds: Mapping[str, Values], stat: str) -> tuple[Stock, ...]:
    stocks = []
    for name, values in kinds.items():
        figures = _capacity(values, stat)
        short = max((figures.wanted or 0) - (figures.free or 0), 0)
        if stat == "gpus" and name == ANY:
            short = 0  # A request that names no type can have any card.
        if figures.total or figures.wanted:
            stocks.append(Stock(name, figures.total, figures.free, figures.wanted, short))
    # Held jobs ask too, so what is sold out goes before what is only much asked for.
    stocks.sort(key=lambda stock: (stock.short > 0 and not stock.free, stock.short), reverse=True)
    return tuple(stocks)


def _counts(
    cluster: Values, kind: str, parts: type[NodeState] | type[JobState] | type[Cause]
) -> Optional[dict[str, float]]:
    keys = {part.value: f"{kind}_{part.value}" for part in parts}
    if not all(key in cluster for key in keys.values()):
        return None
    return {name: cluster[key] for name, key in keys.items()}


def _ended(cluster: Values, seconds: float) -> Optional[Ended]:
    per_minute = {end.value: cluster.get(f"rate_{end.value}") for end in JobEnd}
    jobs = {end: round(rate * seconds / 60) for end, rate in per_minute.items() if rate is not None}
    return Ended(seconds, jobs) if jobs else None


def queues(snapshot: Snapshot, shown: Sums, whole: Sums) -> tuple[QueueLoad, ...]:
    """Return the queues of the `shown` jobs. Those that use and want the most CPUs come first."""
    nodes = {node.name: node for node in snapshot.nodes or ()}
    found = []
    for queue in sorted(snapshot.queues, key=lambda queue: queue.name):
        own, everyone = shown.queues[queue.name], whole.queues[queue.name]
        members = [nodes[name] for name in queue.nodes or () if name in nodes]
        gpus = None
        if any(key.startswith("gpus_") for key in everyone):
            # A queue's sums lack the GPU stats where they would all be 0.
            zeros = {key: 0.0 for key in ("gpus_used", "gpus_pending") if key in everyone}
            booked = sum(node.gpus_used or 0 for node in members)
            gpus = _queue_capacity({**zeros, **own}, everyone, "gpus", booked)
        found.append(
            QueueLoad(
                name=queue.name,
                is_open=queue.is_open,
                cpus=_queue_capacity(own, everyone, "cpus", sum(n.cpus_used for n in members)),
                gpus=gpus,
                running=own.get("jobs_running"),
                pending=own.get("jobs_pending"),
                waiting_for_room=own.get("pending_capacity"),
                longest_wait=own.get("wait_oldest"),
            )
        )
    return tuple(sorted(found, key=_demand, reverse=True))


def _queue_capacity(own: Values, everyone: Values, kind: str, booked: float) -> Capacity:
    """Return a queue's CPUs or GPUs, from the sums of the shown jobs and of everyone's.

    `booked` is what all queues together use of this queue's nodes.
    """
    figures, used = _capacity(everyone, kind), own.get(f"{kind}_used")
    others = unavailable = None
    if used is not None:
        others = max(max(booked, figures.used or 0) - used, 0)
        if figures.total is not None and figures.free is not None:
            rest = max(figures.total - used - figures.free - (figures.withheld or 0), 0)
            others = min(others, rest)
            unavailable = rest - others
    wanted = own.get(f"{kind}_pending")
    return figures._replace(
        used=used, used_by_others=others, unavailable=unavailable, wanted=wanted
    )


def _demand(queue: QueueLoad) -> tuple[bool, float]:
    """A sort key: whether a queue has jobs, and the CPUs that they use and ask for."""
    cpus = queue.cpus
    used = cpus.used
    if used is None:
        used = (cpus.total or 0) - (cpus.free or 0)
    return not queue.is_empty, used + (cpus.wanted or 0)


def owners(loads: Mapping[str, Values]) -> tuple[OwnerLoad, ...]:
    def fraction(percent: Optional[float]) -> Optional[float]:
        return None if percent is None else percent / 100

    return tuple(
        OwnerLoad(
            name=name,
            cpus=values.get("cpus_used"),
            gpus=values.get("gpus_used"),
            running=values.get("jobs_running"),
            pending=values.get("jobs_pending"),
            share_allowed=fraction(values.get("share_allowed")),
            share_used=fraction(values.get("share_used")),
        )
        for name, values in loads.items()
    )
