"""The size that Slurm counts against a limit, which can be more than the job typed."""

from __future__ import annotations

import math
from typing import NamedTuple, Optional

from gmond_batch.backends.slurm.why.ask import CORE, Ask
from gmond_batch.backends.slurm.why.site import Site
from gmond_batch.backends.why import fit
from gmond_batch.backends.why.request import CPU, Pool


class Charge(NamedTuple):
    #: By TRES, with memory in MiB.
    amounts: dict[str, int]
    #: Why the CPUs are more than it typed, as a phrase.
    raised_by: str = ""
    #: Whether the CPUs could be more still, on larger nodes.
    at_least: bool = False


def of(asked: Ask, site: Site, partition: str, pool: Optional[Pool]) -> Charge:
    amounts, request = dict(asked.typed), asked.request
    typed, total = amounts.get("cpu", 1), dict(request.total)
    cpus, raised_by, at_least = int(total[CPU]), "for its memory or its nodes", False
    nodes = request.least_nodes
    sizes, threads = _sizes(asked, pool)
    if sizes and sizes[0]:
        nodes = max(nodes, math.ceil(cpus / sizes[-1]))
        if asked.whole_nodes:
            cpus, raised_by = max(cpus, sum(sizes[:nodes])), "as it takes whole nodes"
            at_least = sizes[0] != sizes[-1]
        elif site.books_cores and threads > 1:
            cores = max(total.get(CORE, 0), math.ceil(cpus / threads), nodes)
            cpus, raised_by = int(cores * threads), "as it takes whole cores"
    amounts.update(cpu=cpus, node=nodes)
    if len(asked.partitions) > 1:
        amounts.pop("billing", None)  # Each partition has its own weights.
    elif partition in site.partitions and "TRESBillingWeights" not in site.partitions[partition]:
        amounts["billing"] = cpus
    return Charge(amounts, raised_by if cpus > typed else "", at_least)


def _sizes(asked: Ask, pool: Optional[Pool]) -> tuple[list[int], int]:
    """The CPUs of each node that could take the job, sorted, and their fewest threads a core."""
    if pool is None or pool.can_grow:
        return [], 1
    needs = fit.needs_of_each_node(asked.request)
    offers = [offer for offer in pool.idle_offers if fit.has(offer.amounts, needs)]
    sizes: list[int] = []
    for offer in sorted(offers, key=lambda offer: offer.amounts[CPU]):
        sizes += [int(offer.amounts[CPU])] * offer.hosts
    threads = (offer.amounts[CPU] // (offer.amounts[CORE] or 1) for offer in offers)
    return sizes, int(min(threads, default=1))
