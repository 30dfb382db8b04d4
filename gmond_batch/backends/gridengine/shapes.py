"""Turn a job's requests into demands on the hosts that suit it: slots and consumables."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, Optional

from gmond_batch.backends.gridengine import hosts
from gmond_batch.backends.gridengine.asks import Ask
from gmond_batch.backends.gridengine.config import GLOBAL, Complex, Consumable, HostLimits
from gmond_batch.backends.gridengine.patterns import matches
from gmond_batch.backends.gridengine.places import Condition, Place, Places
from gmond_batch.backends.gridengine.rules import QUEUE_LIMITS, Block, Rules
from gmond_batch.backends.parsing.records import Memo
from gmond_batch.backends.why import proofs
from gmond_batch.backends.why.request import (
    CPU,
    GPU,
    Chunk,
    Demand,
    Host,
    Pool,
    Request,
    Stock,
    amounts,
)

#: The load values of free memory, each with the load value of its total.
_TOTALS = {"mem_free": "mem_total", "virtual_free": "virtual_total", "swap_free": "swap_total"}

#: The remainder of each consumable, by host. The cell's own are under `GLOBAL`.
Remaining = Mapping[str, Mapping[str, float]]
#: The complexes that a job takes an amount of, each with whether the job names it.
_Taken = tuple[tuple[str, bool], ...]
#: The positions of the places that a job cannot use, and what it takes.
_PoolKey = tuple[frozenset[frozenset[int]], _Taken]


class CellState(NamedTuple):
    """All that a poll has read of the hosts and the configuration."""

    hosts: Sequence[hosts.ExecHost]
    configured: Mapping[str, HostLimits]
    complexes: Mapping[str, Complex]
    gpu: Optional[Consumable]
    rules: Optional[Rules]
    #: Whether every host's record could be read.
    is_whole: bool


class Shape(NamedTuple):
    demands: tuple[Demand, ...] = ()
    #: Phrases for the requests that together no queue instance meets.
    unmet: tuple[str, ...] = ()

    @property
    def never_fits(self) -> bool:
        return bool(self.unmet) or any(map(proofs.never_met, self.demands))


class Shapes:
    """Turns jobs' requests into shapes, which can be weighed against the hosts.

    Without `remaining` only the totals are right, which is enough for `Shape.never_fits`.
    """

    def __init__(self, cell: CellState, remaining: Optional[Remaining] = None) -> None:
        self._cell = cell
        self._remaining = remaining
        self._places = Places(cell.hosts, cell.configured, cell.complexes, cell.rules)
        self._pools = Memo[_PoolKey, Pool](self._pool)
        self._defaults = {
            name: known.default
            for name, known in cell.complexes.items()
            if known.is_amount and known.counting != "NO" and name != "slots"
            if known.amount(known.default)
        }
        # No host reports its load just after qmaster has started.
        is_awake = any(host.reports_load for host in cell.hosts)
        self._is_certain = is_awake and cell.is_whole and cell.rules is not None

    def shape(self, ask: Ask) -> Shape:
        conditions = [each for each in self._places.conditions(ask) if each.barred]
        return self._shape(ask, conditions, frozenset(each.barred for each in conditions))

    def unweighed(self, ask: Ask) -> list[str]:
        """Name what could still keep the job out of an idle cell."""
        found = list(ask.unweighed)
        conditions = self._places.conditions(ask)
        unsure = frozenset(each.barred | each.doubtful for each in conditions)
        if not self._is_certain or self._shape(ask, conditions, unsure).never_fits:
            barred = _barred(conditions)
            found += [each.phrase for each in conditions if each.doubtful - barred]
        if self._cell.rules is None:
            return [*ask.unweighed, "the queues' settings"]
        if ask.environment and self._allocation(ask) is None:
            found.append(f"how {ask.environment} spreads its slots")
        restricted = (pe for pe in self.environments(ask) if _is_restricted(pe))
        found += [f"who may use {pe['pe_name']}" for pe in restricted]
        for name, _ in self.taken(ask):
            if name in _TOTALS and not self._is_free_somewhere(ask, name):
                found.append(f"how much {name} an idle host has")
        return found

    def instances(self, ask: Ask) -> list[Place]:
        """The queue instances that are not known to be unsuitable."""
        barred = _barred(self._places.conditions(ask))
        return [place for position, place in enumerate(self._places.all) if position not in barred]

    def environments(self, ask: Ask) -> list[Block]:
        known = self._cell.rules.environments if self._cell.rules else {}
        return [pe for name, pe in known.items() if matches(name, ask.environment or "!*")]

    def taken(self, ask: Ask) -> Iterator[tuple[str, float]]:
        """The amounts that a job asks for or takes by default: as a rule, for each slot."""
        for name, text in {**self._defaults, **dict(ask.resources)}.items():
            known = self._cell.complexes.get(name)
            if known and known.is_amount and name != "slots" and (amount := known.amount(text)):
                yield name, amount

    def fatal_defaults(self, ask: Ask) -> dict[str, str]:
        """The amounts that a job takes without naming them, if it never fits only for those."""
        named = dict(ask.resources)
        defaults = {name: amount for name, amount in self._defaults.items() if name not in named}
        without = ask._replace(resources=(*ask.resources, *((name, "0") for name in defaults)))
        return defaults if self.shape(ask).never_fits and not self.shape(without).never_fits else {}

    def totals(self, ask: Ask) -> dict[str, float]:
        """The least that a job takes of each consumable."""
        totals = {"slots": float(ask.slots)}
        for name, amount in self.taken(ask):
            counting = self._cell.complexes[name].counting
            if counting != "NO":
                totals[name] = amount * ask.slots if counting == "YES" else amount
        return totals

    def _shape(
        self, ask: Ask, conditions: Sequence[Condition], barred: frozenset[frozenset[int]]
    ) -> Shape:
        taken, named = dict(self.taken(ask)), dict(ask.resources)
        pool = self._pools[barred, tuple((name, name in named) for name in taken)]
        if not pool.hosts:
            if not self._is_certain:
                return Shape()
            alone = [each for each in conditions if len(each.barred) == len(self._places.all)]
            return Shape(unmet=tuple(each.phrase for each in alone[:1] or conditions))
        demands = [Demand(request, [pool]) for request in self._requests(ask, taken)]
        return Shape((*demands, *self._of_the_cell(ask)))

    def _requests(self, ask: Ask, taken: Mapping[str, float]) -> Iterator[Request]:
        by_counting: defaultdict[str, dict[str, float]] = defaultdict(dict)
        for name, amount in taken.items():
            by_counting[self._cell.complexes[name].counting][self._resource(name)] = amount
        each_slot, once = {**by_counting["YES"], CPU: 1}, by_counting["JOB"]
        total = {resource: amount * ask.slots for resource, amount in each_slot.items()}
        request = Request(
            total=amounts({**once, **total}),
            each_node=amounts({**by_counting["HOST"], **by_counting["NO"]}),
            exclusive=any(self._is_exclusive(*each) for each in ask.resources),
        )
        allocation = self._allocation(ask)
        if ask.slots == 1 or allocation == "$pe_slots":
            yield request._replace(
                total=amounts({**dict(request.each_node), **dict(request.total)}), most_nodes=1
            )
            return
        if allocation and allocation.isdigit():
            together = int(allocation)
            nodes = ask.slots // together
            needs = {resource: amount * together for resource, amount in each_slot.items()}
            each_node = amounts({**dict(request.each_node), **needs})
            yield request._replace(each_node=each_node, least_nodes=nodes)
        else:
            yield request._replace(chunks=(Chunk(ask.slots, amounts(each_slot)),))
        if once:
            yield Request(total=amounts({**once, **each_slot}), most_nodes=1)

    def _allocation(self, ask: Ask) -> Optional[str]:
        """The `allocation_rule` of a job, if it has one for certain."""
        rules = {pe.get("allocation_rule", "") for pe in self.environments(ask)}
        rule = rules.pop() if len(rules) == 1 else ""
        if rule.isdigit():
            return rule if int(rule) and ask.slots % int(rule) == 0 else None
        return rule or None

    def _is_exclusive(self, name: str, text: str) -> bool:
        """Whether this request gives the job its hosts to itself.

        A queue's own `exclusive` keeps only that queue's jobs off a host.
        """
        known = self._cell.complexes.get(name)
        if not (known and known.relation == "EXCL" and known.amount(text)):
            return False
        return not any(name in place.values for place in self._places.all)

    def _is_free_somewhere(self, ask: Ask, name: str) -> bool:
        asked, known = dict(self.taken(ask))[name], self._cell.complexes[name]
        loads = (known.amount(h.loads.get(name, "")) for h in self._cell.configured.values())
        return any((load or 0) >= asked for load in loads)

    def _of_the_cell(self, ask: Ask) -> Iterator[Demand]:
        """The consumables that the whole cell shares, such as licences."""
        shared = self._cell.configured.get(GLOBAL)
        for name, amount in self.totals(ask).items():
            known = self._cell.complexes.get(name)
            total = known.amount(shared.values.get(name, "")) if known and shared else None
            if total is not None:
                resource = CPU if name == "slots" else self._resource(name)
                host = Host(GLOBAL, {resource: self._stock(GLOBAL, name, total)})
                yield Demand(Request(total=((resource, amount),)), [Pool("the cell", [host])])

    def _resource(self, name: str) -> str:
        return GPU if self._cell.gpu and name == self._cell.gpu.name else name

    def _pool(self, key: _PoolKey) -> Pool:
        barred, taken = frozenset[int]().union(*key[0]), key[1]
        by_host = defaultdict(list)
        for position, place in enumerate(self._places.all):
            if position not in barred:
                by_host[place.host.name].append(place)
        found = [self._host(places, taken) for places in by_host.values()]
        return Pool(self._name(barred), found, can_grow=not self._is_certain)

    def _name(self, barred: frozenset[int]) -> str:
        if not barred:
            return "the cluster"
        usable, others = [], set()
        for position, place in enumerate(self._places.all):
            if position in barred:
                others.add(place.instance.queue)
            else:
                usable.append(place)
        queues = {place.instance.queue for place in usable}
        if len(queues) == 1 and not queues & others:
            return f"queue {queues.pop()}"
        if len({place.host.name for place in usable}) == 1:
            return usable[0].host.name
        return "the part of the cluster that suits it"

    def _host(self, places: Sequence[Place], taken: _Taken) -> Host:
        """A host as a job sees it that can use only these of its instances."""
        places = [place for place in places if not place.instance.is_closed] or places
        whole, configured = places[0].host, places[0].configured
        host = whole._replace(instances=[place.instance for place in places])
        limits = configured or hosts.implied_limits(whole, None, may_be_hidden=True)
        node = hosts.node(host, limits, None)
        if not node.state.in_service and hosts.node(whole, limits, None).state.in_service:
            # The host still serves other queues.
            node = replace(node, name=f"{places[0].instance.queue}@{host.name}")
        used = min(whole.used, node.cpus - node.cpus_free)
        stocks: dict[str, Optional[Stock]] = {CPU: Stock(node.cpus, used, node.cpus_free)}
        for name, is_named in taken:
            stock = self._host_stock(places, name, is_named=is_named)
            if stock and all(place.instance.state for place in places):
                stock = stock._replace(free=0)
            stocks[self._resource(name)] = stock
        return Host(host.name, stocks, node.state.in_service, whole.used > 0, node)

    def _host_stock(self, places: Sequence[Place], name: str, *, is_named: bool) -> Optional[Stock]:
        """Return what a host offers of a resource.

        A job needs room at each level that has an amount. If the job names the resource, at least
        one level must have an amount.
        """
        host, configured = places[0].host, places[0].configured
        if configured is None:
            return None
        known = self._cell.complexes[name]
        own = known.amount(configured.values.get(name, ""))
        total = configured.loads.get(_TOTALS.get(name, ""), "")
        installed = known.amount(total) if is_named else None
        in_queues = [known.amount(place.values.get(name, "")) for place in places]
        of_queues = None if None in in_queues else sum(filter(None, in_queues))
        if totals := [each for each in (own, installed, of_queues) if each is not None]:
            if self._remaining is not None and (own is None or min(totals) < own):
                return None
            return self._stock(host.name, name, min(totals))
        shared = self._cell.configured.get(GLOBAL)
        is_elsewhere = (
            name in QUEUE_LIMITS
            or name in _TOTALS
            or name in configured.loads
            or any(each is not None for each in in_queues)
            or (shared is not None and (name in shared.values or name in shared.loads))
        )
        is_told = places[0].is_known or self._resource(name) == GPU
        return Stock(0, 0, 0) if is_named and is_told and not is_elsewhere else None

    def _stock(self, host: str, name: str, total: float) -> Optional[Stock]:
        if self._remaining is None:
            return Stock(total, 0, total)
        left = self._remaining.get(host, {}).get(name)
        return None if left is None else Stock(total, max(total - left, 0), max(left, 0))


def _barred(conditions: Sequence[Condition]) -> frozenset[int]:
    return frozenset[int]().union(*(each.barred for each in conditions))


def _is_restricted(environment: Block) -> bool:
    return any(environment.get(key, "NONE") != "NONE" for key in ("user_lists", "xuser_lists"))
