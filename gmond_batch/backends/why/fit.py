"""Find a condition of a request that some offers cannot meet. Finding none proves nothing."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, Optional, Union

from gmond_batch.backends.why.request import Amounts, Chunk, Offer, Pool, Request, idle_amounts

#: Amounts are sums of floats, so a shortage must be larger than their rounding.
_SLACK = 1e-9


class TooLittle(NamedTuple):
    """The hosts have too little of a resource, on as many of them as the job may use."""

    resource: str
    asked: float
    best: float


class TooFewNodes(NamedTuple):
    """Too few hosts have what the job needs on each node."""

    needs: Amounts
    asked: int
    found: int


class TooFewChunks(NamedTuple):
    chunk: Chunk
    found: int


Gap = Union[TooLittle, TooFewNodes, TooFewChunks]


def never_fits(request: Request, pool: Pool) -> bool:
    """Whether the request could not be met even if all hosts in service were idle."""
    if pool.can_grow:
        return False
    needs = needs_of_each_node(request)
    for name in request.named:
        host = pool.by_name.get(name)
        if host and not (host.in_service and has(idle_amounts(host), needs)):
            return True
    return gap(request, pool.idle_offers) is not None


def gap(request: Request, offers: Sequence[Offer]) -> Optional[Gap]:
    """Return the simplest condition that the offers fail. The caller checks `Request.named`."""
    if short := _too_little(request, offers):
        return short
    needs = needs_of_each_node(request)
    suitable = [offer for offer in offers if has(offer.amounts, needs)]
    found = sum(offer.hosts for offer in suitable)
    if found < request.least_nodes:
        return TooFewNodes(needs, request.least_nodes, found)
    if len(suitable) < len(offers) and (short := _too_little(request, suitable)):
        return short
    for chunk in request.chunks:
        places = ((_places(chunk, offer.amounts), offer.hosts) for offer in suitable)
        if (most := _best(places, request.most_nodes)) < chunk.number:
            return TooFewChunks(chunk, int(most))
    return None


def needs_of_each_node(request: Request) -> Amounts:
    """What a job needs on every node that it uses. On a single node, that is its total."""
    if request.most_nodes != 1:
        return request.each_node
    needs = dict(request.total)
    for resource, amount in request.each_node:
        needs[resource] = max(amount, needs.get(resource, 0))
    return tuple(needs.items())


def has(offered: Mapping[str, float], needs: Amounts) -> bool:
    return all(offered.get(resource, 0) + _SLACK >= amount for resource, amount in needs)


def _too_little(request: Request, offers: Sequence[Offer]) -> Optional[TooLittle]:
    for resource, asked in request.total:
        best = _best(((o.amounts.get(resource, 0), o.hosts) for o in offers), request.most_nodes)
        if best + _SLACK < asked:
            return TooLittle(resource, asked, best)
    return None


def _places(chunk: Chunk, offered: Mapping[str, float]) -> float:
    """How many of a chunk's parts one host can take."""
    most = 1 if chunk.apart else chunk.number
    ratios = [offered.get(resource, 0) / amount + _SLACK for resource, amount in chunk.needs]
    return int(min([most, *ratios]))


def _best(amounts: Iterable[tuple[float, int]], most_hosts: Optional[int]) -> float:
    """Sum the largest amounts over `most_hosts`. A pair is an amount and its number of hosts."""
    if most_hosts is None:
        return sum(amount * hosts for amount, hosts in amounts)
    best = 0.0
    for amount, hosts in sorted(amounts, reverse=True):
        if most_hosts <= 0:
            break
        best += amount * min(hosts, most_hosts)
        most_hosts -= hosts
    return best
