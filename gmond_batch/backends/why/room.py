"""Say what is short of what a job asks for, with the figures."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Optional

from gmond_batch.backends.why import fit, proofs
from gmond_batch.backends.why.evidence import Finding, Proof, Remedy, Source
from gmond_batch.backends.why.request import (
    CPU,
    GPU,
    MEMORY,
    Amounts,
    Demand,
    Host,
    Offer,
    Pool,
    Request,
    Stock,
    free_amounts,
    idle_amounts,
)
from gmond_batch.model import Cause, License
from gmond_batch.model.explanation import Shortage
from gmond_batch.system import words

#: How many pools, and how many nodes that are out of service, get a sentence.
_MOST = 3
#: An amount of a site's own resource from which it reads better as a size.
_LARGE = 2**20
_NO_STOCK = Stock(0, 0, 0)


class _Lack(NamedTuple):
    sentence: str
    shortages: tuple[Shortage, ...] = ()


def never(demand: Demand) -> Optional[Finding]:
    """Return the finding that a demand cannot be met by the hosts in service, if that is proved."""
    if not proofs.never_met(demand):
        return None
    request = demand.request
    mendable = [pool for pool in demand.pools if not fit.never_fits(request, _repaired(pool))]
    if mendable:
        meaning = "it needs nodes that are out of service"
        blockers = _outage(demand, mendable[0])
        remedy = Remedy("Ask the administrator about those nodes, or submit it anew for others")
    else:
        meaning = "it asks for more than its nodes have"
        blockers = [_too_large(demand, _repaired(pool)) for pool in demand.pools[:_MOST]]
        remedy = Remedy("Submit it anew with a smaller request, or for other nodes")
    reveals = (Source.NODES,)
    return Finding(
        Cause.BROKEN, meaning, tuple(blockers), (remedy,), proof=Proof.SIZE, reveals=reveals
    )


def short(demand: Demand) -> Optional[Finding]:
    """Return the finding of what a demand lacks now, if it lacks something in each of its pools."""
    lacks = [lack for pool in demand.pools if (lack := _lack(demand, pool))]
    if not lacks or len(lacks) < len(demand.pools):
        return None
    blockers = [lack.sentence for lack in lacks[:_MOST]]
    if must_grow := _must_grow(demand):
        blockers.append("Even if they were idle, the nodes that are known now would not hold it.")
    return Finding(
        Cause.CAPACITY,
        "what it asks for is not free",
        tuple(blockers),
        (Remedy("Ask the administrator whether other nodes can take it"),) if must_grow else (),
        wait=None if must_grow else "for room",
        shortages=tuple(shortage for lack in lacks[:_MOST] for shortage in lack.shortages),
        reveals=(Source.NODES,),
    )


def short_licenses(
    wanted: Sequence[tuple[str, int]], licenses: Sequence[License]
) -> Iterator[Finding]:
    by_name = {licence.name: licence for licence in licenses}
    for name, seats in wanted:
        licence = by_name.get(name)
        if licence and seats > licence.free:
            stock = Stock(
                licence.total,
                licence.used,
                licence.free,
                max(licence.total - licence.used - licence.free, 0),
            )
            text = (
                f"It asks for {words.count(seats, 'seat')} of the licence {name}, which has "
                f"{_supply(name, stock)}."
            )
            yield Finding(
                Cause.CAPACITY,
                "a licence that it asks for is not free",
                (text,),
                wait="for a seat" if seats <= licence.total else None,
                shortages=(Shortage(f"license:{name}", seats, licence.free),),
                reveals=(),
            )


def asked(demand: Demand) -> str:
    """The size of a demand, as a sentence without its full stop."""
    request = demand.request
    known = [(r, n) for r, n in request.total if r in (CPU, MEMORY, GPU)]
    nodes = f" {_on_nodes(request.least_nodes)}" if request.least_nodes > 1 else ""
    return f"{demand.subject} asks for {_spell_all(tuple(known))}{nodes}" if known else ""


def spell(resource: str, amount: float) -> str:
    """As in "2 a100 GPUs", "4 GiB of memory" and "3 shard"."""
    kind, _, model = resource.partition(":")
    if resource == CPU:
        return words.count(amount, "CPU")
    if kind == GPU:
        return words.count(amount, f"{model} GPU".lstrip())
    if resource == "core":
        return words.count(amount, "core")
    if resource == "shard/card":
        return f"{words.count(amount, 'shard')} of one card"
    if kind == "shard":
        return words.count(amount, f"{model} shard".lstrip())
    return f"{_figure(resource, amount)} of {resource}"


def _figure(resource: str, amount: float) -> str:
    is_size = amount >= _LARGE or (resource == MEMORY and amount > 0)
    return words.size(amount) if is_size else words.figure(amount)


def _spell_all(needs: Amounts) -> str:
    return words.listed([spell(resource, amount) for resource, amount in needs])


def _on_nodes(number: Optional[int]) -> str:
    return "on one node" if number == 1 else f"on {number:,} nodes"


def _asks(request: Request, gap: fit.Gap) -> str:
    """The part of a request that a gap is about."""
    if isinstance(gap, fit.TooLittle):
        return spell(gap.resource, gap.asked)
    if isinstance(gap, fit.TooFewChunks):
        return f"{gap.chunk.number:,} times {_spell_all(gap.chunk.needs)}, each on one node"
    nodes = words.count(gap.asked, "whole node" if request.exclusive else "node")
    if not gap.needs or (request.exclusive and gap.needs == ((CPU, 1),)):
        return nodes
    return f"{nodes} with {_spell_all(gap.needs)}" + (" each" if gap.asked > 1 else "")


# What can never be met


def _repaired(pool: Pool) -> Pool:
    """Return the pool as it would be with every host in service."""
    return dataclasses.replace(pool, hosts=[h._replace(in_service=True) for h in pool.hosts])


def _too_large(demand: Demand, pool: Pool, which: str = "") -> str:
    request = demand.request
    gap = fit.gap(request, pool.idle_offers)
    if gap is None:
        needs = fit.needs_of_each_node(request)
        named = [pool.by_name[name] for name in request.named if name in pool.by_name]
        small = [host.name for host in named if not fit.has(idle_amounts(host), needs)]
        where = words.listed(small, most=_MOST)
        return f"{demand.subject} asks for {_spell_all(needs)} on {where}, which has less."
    asks = f"{demand.subject} asks for {_asks(request, gap)}"
    if isinstance(gap, fit.TooFewChunks):
        return f"{asks}, but {pool.name} can hold {gap.found:,}{which}."
    if isinstance(gap, fit.TooFewNodes):
        return f"{asks}, but {pool.name} has {gap.found:,} such{which}."
    best = _figure(gap.resource, gap.best)
    whole = sum(offer.amounts.get(gap.resource, 0) * offer.hosts for offer in pool.idle_offers)
    if gap.best >= whole:
        return f"{asks}, but {pool.name} has {best}{which or ' in all'}."
    if request.most_nodes:
        asks += f" {_on_nodes(request.most_nodes)}"
    return f"{asks}, but the most that {pool.name} can give it is {best}{which}."


def _outage(demand: Demand, pool: Pool) -> list[str]:
    """Name the hosts out of service without which a demand cannot be met."""
    request = demand.request
    needs = fit.needs_of_each_node(request)
    out = [h for h in pool.hosts if not h.in_service and fit.has(idle_amounts(h), needs)]
    named = [host for host in out if host.name in request.named]
    out = named or out
    sentences = [_why_out(host) for host in out[:_MOST]]
    if len(out) > _MOST:
        sentences.append(f"In all, {len(out):,} of its nodes are out of service.")
    if named or len(pool.hosts) == 1:
        return sentences
    return [_too_large(demand, pool, " in service"), *sentences]


def _why_out(host: Host) -> str:
    node = host.node
    if node is None:
        return f"Its node {host.name} is out of service."
    text = f"Its node {node.name} is {node.state.value}"
    text += f" (set by {node.out_by})" if node.out_by else ""
    return f"{text}: {node.reason.rstrip('.')}." if node.reason else f"{text}."


# What is short now


def _must_grow(demand: Demand) -> bool:
    """Whether only hosts that have yet to join could meet a demand."""
    if not any(pool.can_grow for pool in demand.pools):
        return False
    fixed = [dataclasses.replace(pool, can_grow=False) for pool in demand.pools]
    return proofs.never_met(demand._replace(pools=fixed))


def _lack(demand: Demand, pool: Pool) -> Optional[_Lack]:
    request = demand.request
    for name in request.named:
        if name in pool.by_name and (lack := _lack_on(demand, pool.by_name[name])):
            return lack
    hosts = [host for host in pool.hosts if host.in_service]
    offers = [Offer(free_amounts(host), name=host.name) for host in hosts]
    gap = fit.gap(request, offers)
    if gap is None and request.exclusive:
        offers = [offer for offer, host in zip(offers, hosts) if not host.has_jobs]
        if fit.gap(request, offers):
            return _too_few_empty(demand, pool, offers)
    if gap is None:
        return None
    asks = f"{demand.subject} asks for {_asks(request, gap)}"
    if isinstance(gap, fit.TooLittle):
        return _too_little(asks, request, pool, gap)
    if isinstance(gap, fit.TooFewChunks):
        return _Lack(f"{asks}; {pool.name} has room for {gap.found:,}.")
    if gap.found == 0 and (nearest := _nearest(hosts, gap.needs)):
        return nearest._replace(sentence=f"{asks}; {nearest.sentence}")
    return _Lack(f"{asks}; {pool.name} has room on {gap.found:,} of its {len(pool.hosts):,}.")


def _lack_on(demand: Demand, host: Host) -> Optional[_Lack]:
    """What a job lacks on a host that it names."""
    # One that returns by itself counts as in service, but is out now.
    if not host.in_service or (host.node and not host.node.state.in_service):
        return _Lack(_why_out(host))
    for resource, asked in fit.needs_of_each_node(demand.request):
        stock = host.stocks.get(resource, _NO_STOCK)
        if stock and stock.free < asked:
            return _Lack(
                f"{demand.subject} asks for {spell(resource, asked)} on {host.name}, which has "
                f"{_supply(resource, stock)}.",
                (Shortage(resource, asked, stock.free, (host.name,)),),
            )
    if demand.request.exclusive and host.has_jobs:
        return _Lack(f"{demand.subject} asks for all of {host.name}, which runs other jobs.")
    return None


def _too_few_empty(demand: Demand, pool: Pool, empty: Sequence[Offer]) -> _Lack:
    request = demand.request
    needs = fit.needs_of_each_node(request)
    suitable = sum(fit.has(offer.amounts, needs) for offer in empty)
    asked = words.count(request.least_nodes, "whole node")
    if suitable >= request.least_nodes:
        asked = f"whole nodes with {_spell_all(request.total)}"
    return _Lack(
        f"{demand.subject} asks for {asked}; {pool.name} has {suitable:,} free that would suit it."
    )


def _too_little(asks: str, request: Request, pool: Pool, gap: fit.TooLittle) -> _Lack:
    resource = gap.resource
    stocks = {host.name: host.stocks.get(resource) or _NO_STOCK for host in pool.hosts}
    whole = Stock(*map(sum, zip(_NO_STOCK, *stocks.values())))
    text = f"{pool.name} has {_supply(resource, whole)}"
    shortage = Shortage(resource, gap.asked, whole.free, tuple(stocks))
    if whole.free < gap.asked:
        return _Lack(f"{asks}; {text}.", (shortage,))
    best = _figure(resource, gap.best)
    if request.most_nodes == 1:
        name = max(stocks, key=lambda name: stocks[name].free)
        return _Lack(
            f"{asks} on one node; {text}, but at most {best} on one node ({name}).",
            (Shortage(resource, gap.asked, gap.best, (name,)),),
        )
    if request.most_nodes:
        asks += f" {_on_nodes(request.most_nodes)}"
    return _Lack(f"{asks}; {text}, but at most {best} on nodes that it could use together.")


def _nearest(hosts: Sequence[Host], needs: Amounts) -> Optional[_Lack]:
    """Name the host that has the most of several needs, and what it lacks."""

    def met(host: Host) -> list[bool]:
        return [fit.has(free_amounts(host), (need,)) for need in needs]

    def nearness(host: Host) -> tuple[list[bool], list[float]]:
        return met(host), [free_amounts(host).get(resource, 0) for resource, _ in needs]

    able = [host for host in hosts if fit.has(idle_amounts(host), needs)]
    if not able:
        return None
    host = max(able, key=nearness)
    resource, asked = needs[met(host).index(False)]
    stock = host.stocks.get(resource) or _NO_STOCK
    return _Lack(
        f"no node has that free. The nearest, {host.name}, has {spell(resource, stock.free)} free.",
        (Shortage(resource, asked, stock.free, (host.name,)),),
    )


def _supply(resource: str, stock: Stock) -> str:
    """As in "2 free of 16 (12 used, 2 unavailable)"."""
    unavailable = stock.total - stock.used - stock.free - stock.withheld
    others = {"used": stock.used, "withheld": stock.withheld, "unavailable": unavailable}
    parts = [f"{_figure(resource, n)} {state}" for state, n in others.items() if n > 1e-6]
    text = f"{_figure(resource, stock.free)} free of {_figure(resource, stock.total)}"
    return f"{text} ({', '.join(parts)})" if parts else text
