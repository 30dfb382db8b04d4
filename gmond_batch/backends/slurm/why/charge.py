"""The size that Slurm counts against a limit, which can be more than the job typed."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple, Optional

from gmond_batch.backends.slurm.why.ask import CORE, Ask
from gmond_batch.backends.slurm.why.site import Site
from gmond_batch.backends.why import fit
from gmond_batch.backends.why.request import CPU, MEMORY, Offer, Pool, Request
from gmond_batch.limits import MIB


class Charge(NamedTuple):
    #: The least that it can be, by TRES, with memory in MiB.
    amounts: dict[str, int]
    #: Why the CPUs are more than it typed, as a phrase.
    raised_by: str = ""
    #: The CPUs and the nodes that it may come to, once Slurm has picked its nodes.
    most_cpus: int = 0
    most_nodes: int = 0


def of(asked: Ask, site: Site, partition: str, pool: Optional[Pool]) -> Charge:
    amounts, request = dict(asked.typed), asked.request
    typed = amounts.get("cpu", 1)
    cpus = most = int(dict(request.total)[CPU])
    nodes = needed = request.least_nodes
    raised_by = "for its memory or its nodes"
    if offers := _suitable(request, pool):
        # Slurm does not always count the nodes that a job needs beyond those that it asks for.
        needed = max(nodes, _fewest_nodes(request, offers), _nodes_for_tasks(request))
        if asked.whole_nodes:
            sizes = _sizes(offers, CPU)
            cpus, most = max(cpus, sum(sizes[:nodes])), max(cpus, sum(sizes[-needed:]))
            raised_by = "as it takes whole nodes"
        elif site.books_cores:
            charges = [_in_whole_cores(request, nodes, n) for n in set(map(_threads, offers))]
            raised_by = "as it takes whole cores" if min(charges) > cpus else raised_by
            cpus, most = min(charges), max(*charges, _node_by_node(request, offers, needed))
        if asked.whole_memory and (memory := sum(_sizes(offers, MEMORY)[:nodes])):
            amounts["mem"] = memory // MIB
    amounts.update(cpu=cpus, node=nodes)
    if len(asked.partitions) > 1:
        amounts.pop("billing", None)  # Each partition has its own weights.
    elif partition in site.partitions and "TRESBillingWeights" not in site.partitions[partition]:
        amounts["billing"] = cpus
    return Charge(amounts, raised_by if cpus > typed else "", most, needed)


def _suitable(request: Request, pool: Optional[Pool]) -> list[Offer]:
    if pool is None or pool.can_grow:
        return []
    needs = fit.needs_of_each_node(request)
    return [offer for offer in pool.idle_offers if fit.has(offer.amounts, needs)]


def _fewest_nodes(request: Request, offers: Sequence[Offer]) -> int:
    largest = {name: max(o.amounts.get(name, 0) for o in offers) for name, _ in request.total}
    needed = (math.ceil(asked / largest[name]) for name, asked in request.total if largest[name])
    return max(needed, default=1)


def _nodes_for_tasks(request: Request) -> int:
    """The nodes that --ntasks-per-node takes. It shows as more CPUs on a node than a task has."""
    each_node = dict(request.each_node)[CPU]
    if not request.chunks or each_node <= dict(request.chunks[0].needs).get(CPU, each_node):
        return 1
    nodes = math.ceil(dict(request.total)[CPU] / each_node)
    return min(nodes, request.most_nodes or nodes)


def _node_by_node(request: Request, offers: Sequence[Offer], nodes: int) -> int:
    """The most CPUs that it comes to, if each node books the job's least there in whole cores."""
    each_node = dict(request.each_node)[CPU]
    charges: list[int] = []
    for offer in offers:
        threads = _threads(offer)
        charges += [math.ceil(each_node / threads) * threads] * min(offer.hosts, nodes)
    return sum(sorted(charges)[-nodes:])


def _threads(offer: Offer) -> int:
    return max(int(offer.amounts[CPU] // (offer.amounts[CORE] or 1)), 1)


def _sizes(offers: Sequence[Offer], resource: str) -> list[int]:
    """What each host has of a resource, sorted. One that has not reported it counts as 0."""
    sizes: list[int] = []
    for offer in offers:
        amount = offer.amounts[resource]
        sizes += [int(amount) if math.isfinite(amount) else 0] * offer.hosts
    return sorted(sizes)


def _in_whole_cores(request: Request, nodes: int, threads: int) -> int:
    total = dict(request.total)
    return int(max(total.get(CORE, 0), math.ceil(total[CPU] / threads), nodes) * threads)
