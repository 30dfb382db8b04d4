"""Add what happened between two readings to the runs' records.

A card's busy time counts for a run only if the run held the card, and was running, from before the
first sample until after the second. So the minutes around a start, an end or a suspension are not
seen, and no run gets the work of another.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from typing import NamedTuple, Optional

from gmond_batch.model import Node
from gmond_batch.model.cards import CardHealth
from gmond_batch.readings import bookings
from gmond_batch.readings.archive.record import CardSums, RunRecord
from gmond_batch.readings.archive.ties import Tie, ties
from gmond_batch.readings.bookings import Tenant
from gmond_batch.readings.readings import CardReading, NodeReading, Readings
from gmond_batch.settings import Settings


class _Growth(NamedTuple):
    """How a card's busy time grew between two samples."""

    busy: float
    seconds: float
    #: How long before the later readings the two samples were taken.
    first_age: float
    second_age: float


class Interval:
    """The time from `earlier` to `readings`. With no earlier readings, only idle time is added.

    `quiet_nodes` are those on which no job came or went in that time, as far as the polls saw.
    """

    def __init__(
        self,
        earlier: Optional[Readings],
        readings: Readings,
        quiet_nodes: Container[str],
        settings: Settings,
    ) -> None:
        self._earlier = earlier.nodes if earlier else {}
        self._seconds = readings.taken - earlier.taken if earlier else 0
        self._readings, self._quiet_nodes = readings, quiet_nodes
        self._order = settings.card_order
        #: A node's figure may be this much older than Ganglia says: it waits to be collected.
        self._lag = 2 * settings.refresh_rate

    def add(
        self, nodes: Sequence[Node], tenants: Sequence[Tenant], records: Mapping[int, RunRecord]
    ) -> None:
        """`records` has the record of each running tenant, by its key."""
        tied: defaultdict[int, dict[str, Tie]] = defaultdict(dict)
        holdings = bookings.holdings(tenants, nodes)
        for node in nodes:
            if node.name in holdings and (reading := self._readings.nodes.get(node.name)):
                for tie in ties(node, reading, holdings[node.name], self._order):
                    tied[tie.holding.tenant.key][node.name] = tie
        on_node = bookings.by_node(tenants)
        for tenant in tenants:
            record = records.get(tenant.key)
            if record is None or tenant.age <= self._lag:
                continue
            hosts = sorted(tenant.hosts)
            if tenant.key in tied:
                self._add_cards(record, tenant, hosts, tied[tenant.key])
            if hosts and all(len(on_node[host]) == 1 for host in hosts):
                self._add_nodes(record, tenant, hosts)

    # Cards

    def _add_cards(
        self, record: RunRecord, tenant: Tenant, hosts: Sequence[str], tied: Mapping[str, Tie]
    ) -> None:
        now = self._readings.taken - record.started
        known = {(card.node, card.index): card for card in record.cards}
        grown = []
        for position, host in enumerate(hosts):
            tie = tied.get(host)
            if tie is None:
                continue
            if tie.only:
                pairs = self._counted(record, position, host, tie)
            else:
                pairs = [(_sums(record, known, position, c.number), c) for c in tie.cards]
            for sums, card in pairs:
                growth = self._growth(host, card, tenant)
                self._add_card(sums, card, growth, tenant, now)
                if growth and growth.seconds:
                    grown.append(growth)
        record.gpus = max(record.gpus, len(record.cards))
        # The mean of only some of a job's cards would pass for the job's.
        if grown and len(grown) >= record.gpus:
            share = sum(each.busy for each in grown) / sum(each.seconds for each in grown)
            start, end = now - grown[0].first_age, now - grown[0].second_age
            record.gpu_points.add(share, start / record.step, end / record.step)

    def _add_card(
        self,
        sums: CardSums,
        card: CardReading,
        growth: Optional[_Growth],
        tenant: Tenant,
        now: float,
    ) -> None:
        sums.note_idle(min(card.idle_for, tenant.age), now)
        if growth:
            sums.seen += growth.seconds
            # A card without an index is an idle stand-in, so what it reads is noise.
            sums.busy += 0 if sums.index is None else growth.busy
        age = card.busy_count.age if card.busy_count else 0
        if sums.index is not None and tenant.age > self._lag + age:
            sums.used = sums.used or self._may_have_worked(card, tenant.age)
            if card.memory is not None:
                sums.memory_peak = max(sums.memory_peak or 0, card.memory)

    def _may_have_worked(self, card: CardReading, seconds: float) -> bool:
        """Whether the card's clock fails to show that it was idle for all the last `seconds`."""
        # A job cannot be said to have no need of a card that it was unable to use.
        if card.health is CardHealth.FAULTY:
            return True
        count = card.busy_count
        if count:
            # A clock that started later tells nothing of the time before, which was not seen.
            seconds = seconds - count.age
            if count.unbroken is not None:
                seconds = min(seconds, count.unbroken)
        return card.busy is not False or card.idle_for < seconds - self._lag

    def _counted(
        self, record: RunRecord, position: int, host: str, tie: Tie
    ) -> list[tuple[CardSums, CardReading]]:
        """Pair sums with cards, for the only job on a node whose card numbers are not trusted.

        The cards that work must be the job's. Idle ones stand in for the rest of its cards.
        """
        tenant = tie.holding.tenant
        growths = [self._growth(host, card, tenant) for card in tie.cards]
        if host not in self._quiet_nodes or None in growths:
            return []
        slots = [sums for sums in record.cards if sums.node == position]
        claimed = {sums.index for sums in slots}
        new = [
            card
            for card, growth in zip(tie.cards, growths)
            if card.number not in claimed and growth and _worked(card, growth)
        ]
        if len(claimed - {None}) + len(new) > tie.only:
            return []
        added = [CardSums(position, None) for _ in range(tie.only - len(slots))]
        record.cards += added
        slots += added
        for sums, card in zip([sums for sums in slots if sums.index is None], new):
            sums.index = card.number
        by_number = {card.number: card for card in tie.cards}
        own = [(s, by_number.pop(s.index)) for s in slots if s.index in by_number]
        # Any of the other cards may be the job's, so the most recently used ones stand for them.
        others = sorted(by_number.values(), key=lambda card: card.idle_for)
        return own + list(zip((sums for sums in slots if sums.index is None), others))

    def _growth(self, host: str, card: CardReading, tenant: Tenant) -> Optional[_Growth]:
        """Return how a card's busy time grew since the earlier readings.

        It is `None` unless both samples fall within the run, and the count went on between them.
        """
        earlier, second = self._earlier.get(host), card.busy_count
        if earlier is None or second is None:
            return None
        first = next((c.busy_count for c in earlier.cards if c.number == card.number), None)
        if first is None:
            return None
        first_age = self._seconds + first.age
        seconds, busy = first_age - second.age, second.seconds - first.seconds
        if first.unbroken is not None and second.unbroken is not None:
            if second.unbroken < max(first.unbroken, seconds):
                return None
            seconds = second.unbroken - first.unbroken
        if tenant.age < first_age + self._lag or not 0 <= busy <= seconds + self._lag:
            return None
        return _Growth(busy, max(seconds, 0), first_age, second.age)

    # Nodes

    def _add_nodes(self, record: RunRecord, tenant: Tenant, hosts: Sequence[str]) -> None:
        """Add one sample of each node's CPUs and memory, for a job that has them to itself."""
        found = [self._readings.nodes.get(host, NodeReading()) for host in hosts]
        if (
            not self._seconds
            or tenant.age < self._seconds + self._lag
            or not all(host in self._quiet_nodes for host in hosts)
            or any(reading.cpus_busy is None or not reading.cpus for reading in found)
        ):
            return
        end = (self._readings.taken - record.started) / record.step
        start = end - self._seconds / record.step
        busy = sum(reading.cpus_busy or 0 for reading in found)
        record.node_count = max(record.node_count, len(hosts))
        record.cpus = min(sum(reading.cpus or 0 for reading in found), 2**32 - 1)
        record.alone_seconds += self._seconds
        record.cpu_seconds += busy * self._seconds
        record.cpu_points.add(busy / record.cpus, start, end)
        for position, reading in enumerate(found):
            cards_busy = any(card.busy for card in reading.cards)
            record.note_node(position, reading.cpus_busy or 0, cards_busy)
        if all(reading.memory and reading.memory_used is not None for reading in found):
            used = sum(reading.memory_used or 0 for reading in found)
            record.memory = sum(reading.memory or 0 for reading in found)
            record.memory_peak = max(record.memory_peak or 0, used)
            record.memory_points.add(used / record.memory, start, end)


def _worked(card: CardReading, growth: _Growth) -> bool:
    """Whether a card worked between two samples. One that reads a little noise did not."""
    return bool(card.busy) or (growth.busy > 0 and card.idle_for <= growth.seconds)


def _sums(
    record: RunRecord, known: Mapping[tuple[int, Optional[int]], CardSums], node: int, index: int
) -> CardSums:
    """Find or add a card's sums. They may be those of a card whose index was not known so far."""
    if sums := known.get((node, index)):
        return sums
    sums = next((each for each in record.cards if each.node == node and each.index is None), None)
    if sums is None:
        sums = CardSums(node, index)
        record.cards.append(sums)
    sums.index = index
    return sums
