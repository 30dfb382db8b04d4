"""What a job asks for, beside what is free on the nodes that it may use."""

from __future__ import annotations

import heapq
from collections.abc import Iterator, Sequence
from typing import Callable, NamedTuple, Optional

from gmond_batch.model import Job, License, Node, Snapshot
from gmond_batch.system import words


class Stock(NamedTuple):
    """What one node has of a resource."""

    total: float
    used: float
    free: float


class Need(NamedTuple):
    """What a job asks of one resource."""

    amount: float
    #: An amount with its noun, and a bare amount.
    spell: Callable[[float], str]
    figure: Callable[[float], str]
    #: `None` where a node does not tell.
    stock: Callable[[Node], Optional[Stock]]


class Pool(NamedTuple):
    """The nodes that a job may use."""

    #: As in "partition gpu".
    name: str
    nodes: Sequence[Node]
    #: The most nodes that the job may spread over, if that is known.
    most_nodes: Optional[int] = None
    least_nodes: int = 1
    #: Whether it takes only nodes that have no other job.
    exclusive: bool = False
    #: The queues' own count of slots, where they keep one. It can be less than the nodes have.
    slots: Optional[Stock] = None
    #: The CPUs and the GPUs that it needs on each node.
    per_node: tuple[int, int] = (0, 0)


class Room(NamedTuple):
    sentences: tuple[str, ...] = ()
    #: Whether nothing that we can count is short.
    fits: bool = False
    #: Whether it would not fit even if the nodes were all idle and in service.
    never: bool = False


def pool_of(job: Job, snapshot: Snapshot, queue_word: str) -> Pool:
    """The nodes of the job's queues, or all of them where queues own none."""
    nodes = snapshot.nodes or ()
    queues = [queue for queue in snapshot.queues if queue.name in job.queues]
    members = [queue.nodes for queue in queues]
    if not members or None in members:
        return Pool("the cluster", nodes, job.node_count)
    names = {name for names in members for name in names or ()}
    name = f"{queue_word} {job.queues[0]}"
    if len(job.queues) > 1:
        name = f"the pool of {queue_word}s {words.listed(job.queues)}"
    pool = Pool(name, [node for node in nodes if node.name in names], job.node_count)
    counts = [(q.slots.total, q.slots.used, q.slots.available) for q in queues if q.slots]
    return pool._replace(slots=Stock(*map(sum, zip(*counts)))) if counts else pool


def assess(job: Job, pool: Pool, licenses: Optional[Sequence[License]]) -> Room:
    """What is short, with figures; else that nothing is."""
    seats = list(_short_licenses(job, licenses or ()))
    needs = [need for need in _needs(job) if need.amount and _is_told(need, pool)]
    if not needs:
        return Room(tuple(seats))
    if beyond := [text for need in needs if (text := _beyond(need, pool))]:
        return Room((*beyond, *seats), never=True)
    short = [text for need in needs if (text := _short(need, pool))]
    if not short and pool.slots and job.cpus > pool.slots.free:
        total, used, left = pool.slots
        asked = words.count(job.cpus, "slot")
        short = [f"It asks for {asked}; {pool.name} has {left} free of {total} ({used} in use)."]
    if not short and (text := _too_few_nodes(needs, pool) or _scattered(needs, pool)):
        short = [text]
    if short or seats:
        return Room((*short, *seats))
    asked = words.listed([need.spell(need.amount) for need in needs])
    free = words.listed([need.spell(sum(_free(need, pool))) for need in needs])
    nodes = "the nodes of " if pool.slots else ""
    text = f"It asks for {asked}. That much is free now, with {free} in {nodes}{pool.name}."
    return Room((text,), fits=True)


def _needs(job: Job) -> Iterator[Need]:
    def counted(amount: float, noun: str, stock: Callable[[Node], Optional[Stock]]) -> Need:
        return Need(amount, lambda number: words.count(number, noun), words.figure, stock)

    for name, amount in job.gpu_types:
        yield counted(amount, f"{name} GPU", _typed_gpus(name))
    if (job.gpus or 0) > sum(amount for _, amount in job.gpu_types):
        yield counted(job.gpus or 0, "GPU", _gpus)
    yield counted(job.cpus, "CPU", lambda node: Stock(node.cpus, node.cpus_used, node.cpus_free))
    yield Need(job.memory or 0, lambda size: f"{words.size(size)} of memory", words.size, _memory)


def _gpus(node: Node) -> Optional[Stock]:
    if node.gpus is None or node.gpus_used is None or node.gpus_free is None:
        return None
    return Stock(node.gpus, node.gpus_used, node.gpus_free)


def _typed_gpus(name: str) -> Callable[[Node], Optional[Stock]]:
    def stock(node: Node) -> Optional[Stock]:
        for kind in node.gpu_types:
            if kind.name.lower() == name.lower():
                return Stock(kind.total, kind.used, kind.free)
        return None if node.gpus is None else Stock(0, 0, 0)

    return stock


def _memory(node: Node) -> Optional[Stock]:
    if node.memory is None or node.memory_used is None:
        return None
    free = max(node.memory - node.memory_used, 0) if node.memory_free is None else node.memory_free
    return Stock(node.memory, node.memory_used, free if node.state.in_service else 0)


def _is_told(need: Need, pool: Pool) -> bool:
    """Whether the nodes in service all say what they have. A dead one may never have reported."""
    told = [need.stock(node) is not None for node in pool.nodes]
    return any(told) and all(ok or not n.state.in_service for ok, n in zip(told, pool.nodes))


def _stocks(need: Need, pool: Pool) -> list[Stock]:
    return [need.stock(node) or Stock(0, 0, 0) for node in pool.nodes]


def _free(need: Need, pool: Pool) -> list[float]:
    """What the job could have now, node by node."""
    return [
        0 if node.withheld or (pool.exclusive and node.cpus_used) else stock.free
        for node, stock in zip(pool.nodes, _stocks(need, pool))
    ]


def _best(amounts: Sequence[float], pool: Pool) -> float:
    """The most that the job can gather on as many nodes as it may use."""
    return sum(heapq.nlargest(pool.most_nodes or len(amounts), amounts))


def _on_nodes(pool: Pool) -> str:
    return "on one node" if pool.most_nodes == 1 else f"on {pool.most_nodes} nodes"


def _beyond(need: Need, pool: Pool) -> Optional[str]:
    totals = [stock.total for stock in _stocks(need, pool)]
    asked = f"It asks for {need.spell(need.amount)}"
    if need.amount > sum(totals):
        return f"{asked}, but {pool.name} has {need.figure(sum(totals))} in all."
    if need.amount > (best := _best(totals, pool)):
        return f"{asked} {_on_nodes(pool)}, but {pool.name} offers at most {need.figure(best)}."
    return None


def _short(need: Need, pool: Pool) -> Optional[str]:
    stocks, usable = _stocks(need, pool), _free(need, pool)
    if need.amount <= _best(usable, pool):
        return None
    total, used, free = map(sum, zip(*stocks))
    withheld = sum(stock.free for node, stock in zip(pool.nodes, stocks) if node.withheld)
    others = {
        "in use": used,
        "reserved": withheld,
        "on nodes that have other jobs": free - withheld - sum(usable),
        "unavailable": total - used - free,
    }
    parts = [f"{need.figure(amount)} {state}" for state, amount in others.items() if amount > 0]
    supply = f"{need.figure(sum(usable))} free of {need.figure(total)}"
    supply = f"{pool.name} has {supply} ({', '.join(parts)})"
    if need.amount > sum(usable):
        return f"It asks for {need.spell(need.amount)}; {supply}."
    return (
        f"It asks for {need.spell(need.amount)} {_on_nodes(pool)}; {supply}, but at most "
        f"{need.figure(_best(usable, pool))} {_on_nodes(pool)}."
    )


def _too_few_nodes(needs: Sequence[Need], pool: Pool) -> Optional[str]:
    """A job that insists on several nodes needs some of everything on each."""
    cpus, gpus = pool.per_node
    roomy = [n.cpus_free >= cpus and (n.gpus_free or 0) >= gpus for n in pool.nodes]
    open_nodes = sum(map(all, zip(roomy, *(_free(need, pool) for need in needs))))
    if pool.least_nodes == 1 or open_nodes >= pool.least_nodes:
        return None
    return (
        f"It asks for {pool.least_nodes:,} nodes; {pool.name} has room for it on {open_nodes:,} "
        f"of its {len(pool.nodes):,}."
    )


def _scattered(needs: Sequence[Need], pool: Pool) -> Optional[str]:
    """Each need can be met, but perhaps not on the same nodes: free GPUs beside no free CPU."""
    asked = words.listed([need.spell(need.amount) for need in needs])
    suitable = [True] * len(pool.nodes)
    met: list[str] = []
    for need in needs:
        free = [amount if suits else 0 for amount, suits in zip(_free(need, pool), suitable)]
        if need.amount > (best := _best(free, pool)):
            return (
                f"It asks for {asked}; where {pool.name} has the {words.listed(met)} free, it can "
                f"get only {need.spell(best)}."
            )
        met.append(need.spell(need.amount))
        if pool.most_nodes == 1:
            suitable = [amount >= need.amount for amount in free]
        elif pool.most_nodes and pool.most_nodes <= need.amount:
            suitable = [amount > 0 for amount in free]
    return None


def _short_licenses(job: Job, licenses: Sequence[License]) -> Iterator[str]:
    by_name = {licence.name: licence for licence in licenses}
    for name, seats in job.licenses:
        licence = by_name.get(name)
        if licence and seats > licence.free:
            reserved = licence.total - licence.used - licence.free
            others = f"{licence.used} in use" + (f", {reserved} reserved" if reserved > 0 else "")
            yield (
                f"It asks for {words.count(seats, 'seat')} of the licence {name}, which has "
                f"{licence.free} free of {licence.total} ({others})."
            )
