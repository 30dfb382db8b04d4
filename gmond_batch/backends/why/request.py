"""What a job asks of the nodes, and what the nodes have.

A `Request` holds only what the job needs for certain. Leaving something out is always safe: it can
make an answer vaguer, but never wrong.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Optional

from gmond_batch.model import Node

#: The resources that every scheduler has. Memory is in bytes. A type of GPU is "gpu:a100", in
#: lower case. Any other resource goes by the scheduler's name for it.
CPU, MEMORY, GPU = "cpu", "memory", "gpu"

#: Pairs of resource and amount.
Amounts = tuple[tuple[str, float], ...]


def amounts(by_resource: Mapping[str, Optional[float]]) -> Amounts:
    """Leave out the amounts that are zero or unknown."""
    return tuple((resource, amount) for resource, amount in by_resource.items() if amount)


class Chunk(NamedTuple):
    """Equal parts of a job, none of which can be split between nodes: tasks, or PBS's chunks."""

    number: int
    needs: Amounts
    #: Whether each part takes a node of its own.
    apart: bool = False


class Request(NamedTuple):
    """What a job needs. Each field is a condition that is tested alone, so they may overlap."""

    total: Amounts = ()
    #: What the job needs on every node that it uses.
    each_node: Amounts = ()
    chunks: tuple[Chunk, ...] = ()
    least_nodes: int = 1
    most_nodes: Optional[int] = None
    #: The hosts that must all be among its nodes.
    named: tuple[str, ...] = ()
    #: Whether it takes only nodes that have no other job.
    exclusive: bool = False


class Stock(NamedTuple):
    """What one host has of a resource. The rest of `total` is unavailable."""

    total: float
    used: float
    #: What this job could get now, and what is idle but reserved for others.
    free: float
    withheld: float = 0


class Host(NamedTuple):
    name: str
    #: `None` marks a resource that the host has not reported. It has none of one that is missing.
    stocks: Mapping[str, Optional[Stock]]
    #: Whether it is in service, or returns by itself: after a reboot, or from power saving.
    in_service: bool = True
    has_jobs: bool = False
    #: The node, for the words on why it is out of service.
    node: Optional[Node] = None


class Offer(NamedTuple):
    """What each of several equal hosts can give. An unreported resource is infinite."""

    amounts: Mapping[str, float]
    hosts: int = 1
    #: The name of a single host.
    name: str = ""


@dataclass(frozen=True)
class Pool:
    """The hosts that a job may use. If in doubt about a host, include it."""

    #: As in "partition gpu".
    name: str
    hosts: Sequence[Host]
    #: Whether hosts that are not listed may join, as in a cloud. Size then proves nothing.
    can_grow: bool = False

    @cached_property
    def by_name(self) -> dict[str, Host]:
        return {host.name: host for host in self.hosts}

    @cached_property
    def idle_offers(self) -> list[Offer]:
        """What the hosts in service would give if they were idle, with equal ones together."""
        kinds = Counter(tuple(idle_amounts(h).items()) for h in self.hosts if h.in_service)
        return [Offer(dict(kind), hosts) for kind, hosts in kinds.items()]


class Demand(NamedTuple):
    """A request, and the pools of which any one may meet it."""

    request: Request
    pools: Sequence[Pool]
    #: The subject of its sentences, such as "Its component 12+1".
    subject: str = "It"


def idle_amounts(host: Host) -> dict[str, float]:
    return {name: stock.total if stock else float("inf") for name, stock in host.stocks.items()}


def free_amounts(host: Host) -> dict[str, float]:
    return {name: stock.free if stock else float("inf") for name, stock in host.stocks.items()}


def host_of(node: Node) -> Host:
    """A node's CPUs, memory and GPUs, for a job that is in no reservation."""
    withheld = node.cpus_withheld or 0
    stocks: dict[str, Optional[Stock]] = {
        CPU: Stock(node.cpus, node.cpus_used, node.cpus_free - withheld, withheld),
        MEMORY: _memory(node),
        GPU: None,
    }
    if node.gpus is not None and node.gpus_used is not None and node.gpus_free is not None:
        cards = node.gpus_withheld or 0
        stocks[GPU] = Stock(node.gpus, node.gpus_used, node.gpus_free - cards, cards)
    typed = dict(node.gpu_types_withheld)
    for kind in node.gpu_types:
        cards = typed.get(kind.name, 0)
        stocks[f"{GPU}:{kind.name.lower()}"] = Stock(
            kind.total, kind.used, kind.free - cards, cards
        )
    return Host(node.name, stocks, node.state.in_service, node.cpus_used > 0, node)


def _memory(node: Node) -> Optional[Stock]:
    left = node.memory_left
    if not node.memory or node.memory_used is None or left is None:
        return None
    if not node.state.in_service:
        return Stock(node.memory, node.memory_used, 0)
    if node.withheld and not node.reserved_part:
        return Stock(node.memory, node.memory_used, 0, left)
    return Stock(node.memory, node.memory_used, left)
