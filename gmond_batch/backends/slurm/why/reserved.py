"""How reservations change the room for a job, and which of them stand in its way."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Optional

from gmond_batch.backends.slurm import reservations
from gmond_batch.backends.slurm.reservations import Reserved
from gmond_batch.backends.slurm.why import remedies
from gmond_batch.backends.slurm.why.ask import CORE, Ask, Row
from gmond_batch.backends.slurm.why.inquiry import Inquiry
from gmond_batch.backends.slurm.why.line import Line
from gmond_batch.backends.why import fit, proofs, room
from gmond_batch.backends.why.evidence import Finding, Remedy, Source
from gmond_batch.backends.why.request import CPU, GPU, Demand, Host, Pool, Stock
from gmond_batch.model import Cause
from gmond_batch.model.nodes import ReservedPart
from gmond_batch.system import durations, hostlist, words

#: How many reservations get a sentence.
_MOST = 3
#: Seconds for a person to act, and for Slurm to start the job, before a window closes.
_MARGIN = 300
#: By the flag of a reservation that comes again, the most hours from one start to the next.
_PERIODS = {"HOURLY": 1, "DAILY": 24, "WEEKDAY": 3 * 24, "WEEKEND": 6 * 24, "WEEKLY": 7 * 24}
#: The flags of a reservation whose jobs may use other nodes too.
_OPEN = {"FLEX", "ANY_NODES"}
_REVEALS = (Source.NODES, Source.RESERVATIONS)


class Reservations:
    def __init__(self, inquiry: Inquiry, line: Line) -> None:
        self._inquiry = inquiry
        self._line = line
        self._now = inquiry.now

    def outside(self, demand: Demand) -> Demand:
        """The demand of a job that is in no reservation, with what is reserved now withheld."""
        pools = [_withheld(pool, self._whole, self._parts) for pool in demand.pools]
        return demand._replace(pools=pools)

    def magnet(self, demand: Demand, asked: Ask) -> Optional[str]:
        """The name of a reservation that may take a job which did not ask for it."""
        names = {name for pool in demand.pools for name in pool.by_name}
        for each in self._inquiry.reservations:
            is_for_others = each.users and asked.user not in each.users
            if "MAGNETIC" in each.flags and not is_for_others and names & set(each.window.hosts):
                return each.window.name
        return None

    def in_the_way(self, demand: Demand, asked: Ask, serial: str) -> Iterator[Finding]:
        """Name the reservations that keep a job from starting. `demand` has nothing withheld."""
        names = {host.name for pool in demand.pools for host in pool.hosts}
        end = self._now + (asked.least_minutes * 60 if asked.least_minutes else float("inf"))
        found = [
            each
            for each in self._inquiry.reservations
            if each.window.start < end and not names.isdisjoint(each.window.hosts)
        ]
        now = self.outside(demand)
        if not found:
            if self._whole & names and room.short(now) and not room.short(demand):
                text = "A reservation that Slurm does not show you holds some of its nodes."
                yield Finding(Cause.CAPACITY, "its nodes are reserved", (text,), reveals=_REVEALS)
            return
        whole = [each for each in found if not self._is_partial(each)]
        needed = self._needed(demand, whole)
        is_decisive = not room.short(demand) and room.short(_without(now, whole))
        if not (needed or is_decisive or "Reserved for maintenance" in asked.reason):
            return
        shown = needed or found
        finding = Finding(
            Cause.CAPACITY,
            "nodes that it could use are reserved",
            tuple(self._sentence(each, names, asked) for each in shown[:_MOST]),
            tuple(self._shorter(now, whole, asked, serial)),
            wait="for room",
            reveals=_REVEALS,
        )
        if not needed:
            yield finding
        elif (no_gap := _leaves_no_gap(needed[0], end - self._now)) or _stays(needed[0], self._now):
            ask = Remedy("Ask the administrator about that reservation, or use other nodes")
            yield finding._replace(
                blockers=(*finding.blockers, *filter(None, [no_gap])),
                wait=None,
                remedies=finding.remedies or (ask,),
                voids_plan=bool(no_gap),
            )
        else:
            until = min(each.window.end or 0 for each in needed)
            yield finding._replace(wait="for the reservation to end", until=until)

    def inside(self, demand: Demand, asked: Ask, row: Row) -> tuple[list[Demand], list[Finding]]:
        """The demand and the findings of a job that asks to run in a reservation."""
        name, meaning = row["Reservation"], "it waits for its reservation"
        own = next((each for each in self._inquiry.reservations if each.window.name == name), None)
        if own is None:
            text = f"It asks for the reservation {name}, which Slurm does not show."
            return [], [Finding(Cause.POLICY, meaning, (text,), reveals=())]
        text = f"It asks for the reservation {name}, which lasts {self._period(own)}."
        leave = remedies.update("Or let it run outside", "ReservationName=")
        finding = Finding(Cause.POLICY, meaning, (text,), (leave,), reveals=_REVEALS)
        if not own.window.hosts or own.flags & _OPEN:
            return [demand], []
        members = set(own.window.hosts)
        pools = [
            Pool(f"reservation {name}", [host for host in pool.hosts if host.name in members])
            for pool in demand.pools
        ]
        cpus = dict(demand.request.total).get(CPU, 0)
        if proofs.never_met(demand._replace(pools=pools)) or cpus > own.total_cpus > 0:
            blockers = (text, "That reservation does not hold what it asks for.")
            leave = leave._replace(text="Let it run outside")
            return [], [finding._replace(blockers=blockers, remedies=(leave,))]
        if own.window.start > self._now:
            return [], [finding._replace(wait="for it to begin", until=own.window.start)]
        return [demand._replace(pools=pools)], []

    @cached_property
    def _parts(self) -> dict[str, ReservedPart]:
        """What is withheld on each node of which only some cores are reserved."""
        found, nodes = self._inquiry.reservations, list(self._inquiry.site.nodes.values())
        parted = [n for n in reservations.with_parts(nodes, found, ()) if n.reserved_part]
        if any(node.cpus_used for node in parted):
            if self._inquiry.snapshot.jobs_error:  # Hidden jobs may use all that is reserved.
                return {node.name: ReservedPart(0) for node in parted}
            parted = reservations.with_parts(nodes, found, self._inquiry.queue)
        return {node.name: node.reserved_part for node in parted if node.reserved_part}

    @cached_property
    def _whole(self) -> set[str]:
        """The nodes that are reserved now, with all their cores."""
        nodes = list(self._inquiry.site.nodes.values())
        nodes = reservations.without_floating(nodes, self._inquiry.reservations)
        names = {node.name for node in nodes if node.withheld}
        for each in self._inquiry.reservations:
            if each.active:
                names.update(each.window.hosts)
        return names - self._parts.keys()

    def _is_partial(self, reserved: Reserved) -> bool:
        nodes = self._inquiry.site.nodes
        cpus = sum(nodes[name].cpus for name in reserved.window.hosts if name in nodes)
        return reserved.total_cpus < cpus and (
            not reserved.active or not self._whole.issuperset(reserved.window.hosts)
        )

    def _needed(self, demand: Demand, whole: Sequence[Reserved]) -> list[Reserved]:
        """The reservations, of which one must end before the job could fit even idle nodes."""
        lasting: list[Reserved] = []
        for each in sorted(whole, key=lambda each: -(each.window.end or float("inf"))):
            lasting.append(each)
            taken = {name for reserved in lasting for name in reserved.window.hosts}
            pools = [
                replace(pool, hosts=[host for host in pool.hosts if host.name not in taken])
                for pool in demand.pools
            ]
            if all(fit.never_fits(demand.request, pool) for pool in pools) or (
                taken.intersection(demand.request.named)
            ):
                return [each]
        return []

    def _shorter(
        self, now: Demand, whole: Sequence[Reserved], asked: Ask, serial: str
    ) -> Iterator[Remedy]:
        """The longest time limit that ends before both reservations and other jobs' plans."""
        if all(each.window.start <= self._now for each in whole) or room.short(now):
            return
        closes = self._line.first_starts(serial)
        for each in whole:
            for name in each.window.hosts:
                closes[name] = min(each.window.start, closes.get(name, each.window.start))
        last = max(each.window.start for each in whole)
        for end in sorted({moment for moment in closes.values() if moment <= last}, reverse=True):
            minutes = int((end - self._now - _MARGIN) // 60)
            closed = {name for name, moment in closes.items() if moment < end}
            pools = [_withheld(pool, closed, {}) for pool in now.pools]
            if minutes > 0 and not room.short(now._replace(pools=pools)):
                yield remedies.shorten(asked, minutes, durations.span(minutes * 60))
                return

    def _sentence(self, reserved: Reserved, names: Collection[str], asked: Ask) -> str:
        window = reserved.window
        held = hostlist.fold(name for name in window.hosts if name in names)
        held = f"a part of {held}" if self._is_partial(reserved) else held
        kind = "maintenance reservation" if window.maintenance else "reservation"
        text = f"The {kind} {window.name} holds {held} {self._period(reserved)}."
        if window.start > self._now:
            limit = asked.minutes
            length = f"a time limit of {durations.span(limit * 60)}" if limit else "no time limit"
            text += f" With {length}, the job would not end before that."
        return text

    def _period(self, reserved: Reserved) -> str:
        start, end, now = reserved.window.start, reserved.window.end, self._now
        until = "until further notice"
        if end and end < now + words.HORIZON:
            until = f"until {words.moment(end, now)}"
        return until if start <= now else f"from {words.moment(start, now)} {until}"


def _stays(reserved: Reserved, now: float) -> bool:
    end = reserved.window.end
    return end is None or end > now + words.HORIZON


def _leaves_no_gap(reserved: Reserved, seconds: float) -> Optional[str]:
    """Say why a job of this length will meet a reservation whenever it starts, if it will."""
    if "TIME_FLOAT" in reserved.flags:
        return "That reservation moves with the clock, and so always lies that far ahead."
    window = reserved.window
    for flag in reserved.flags & _PERIODS.keys():
        if window.end and seconds > _PERIODS[flag] * 3600 - (window.end - window.start):
            return f"That reservation comes again ({flag}), and the job is too long for its gaps."
    return None


def _without(demand: Demand, whole: Sequence[Reserved]) -> Demand:
    names = {name for each in whole for name in each.window.hosts}
    return demand._replace(pools=[_withheld(pool, names, {}) for pool in demand.pools])


def _withheld(pool: Pool, whole: Collection[str], parts: dict[str, ReservedPart]) -> Pool:
    hosts = []
    for host in pool.hosts:
        if host.name in whole:
            hosts.append(_less(host, dict.fromkeys(host.stocks, float("inf"))))
        elif host.name in parts:
            hosts.append(_less(host, _amounts(host, parts[host.name])))
        else:
            hosts.append(host)
    return replace(pool, hosts=hosts)


def _amounts(host: Host, part: ReservedPart) -> dict[str, float]:
    cpus, cores = host.stocks[CPU], host.stocks[CORE]
    share = cores.total / cpus.total if cpus and cores and cpus.total else 0
    typed = {f"{GPU}:{name.lower()}": cards for name, cards in part.gpu_types}
    return {CPU: part.cpus, CORE: int(part.cpus * share), GPU: part.gpus, **typed}


def _less(host: Host, amounts: dict[str, float]) -> Host:
    """Withhold these amounts, or as much of each as is free."""
    stocks: dict[str, Optional[Stock]] = dict(host.stocks)
    for resource, amount in amounts.items():
        if stock := stocks.get(resource):
            taken = min(amount, stock.free)
            stocks[resource] = stock._replace(
                free=stock.free - taken, withheld=stock.withheld + taken
            )
    return host._replace(stocks=stocks)
