"""Judge one node's booked cards.

Counting needs no card numbers: if B cards are booked and U are not known to be idle, then at least
B - U booked cards are idle, and at least g - U of a job that holds g. The scheduler's numbers are
used only to split what that leaves open, since they need not be the node's.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from operator import attrgetter
from typing import NamedTuple, Optional

from gmond_batch.limits import MIB
from gmond_batch.model import Node
from gmond_batch.model.cards import CardHealth
from gmond_batch.model.waste import Doubt, SharedNode, Unjudged
from gmond_batch.readings.bookings import Holding, Tenant
from gmond_batch.readings.numbering import NOT_TOLD, Numbering, numbering
from gmond_batch.readings.readings import CardReading, NodeReading

#: The driver and a display take less than this, and a compute process more.
HELD_MEMORY = 100 * MIB


class Finding(NamedTuple):
    """A job's idle cards on one node."""

    tenant: Tenant
    #: For each card: the job's share of it, and the seconds that it was idle while the job ran.
    cards: list[tuple[float, float]]
    holds_memory: Optional[bool]

    @property
    def gpus(self) -> float:
        return sum(share for share, _ in self.cards)


class Verdict(NamedTuple):
    """What was found on one node."""

    findings: Sequence[Finding] = ()
    shared: Optional[SharedNode] = None
    unjudged: Sequence[Unjudged] = ()
    #: Whether more could be said if the scheduler told which job has which card.
    needs_numbers: bool = False
    #: Whether a card is busy that, by the scheduler's numbers, nobody holds.
    unbooked_busy: bool = False


def judge(
    node: Node, reading: NodeReading, held: Sequence[Holding], idle_after: float, order: str
) -> Verdict:
    booked = node.gpus_used or 0
    if not reading.cards:
        return Verdict(unjudged=[Unjudged(node.name, booked, Doubt.NO_READING)])
    if is_miscounted(node, reading):
        return Verdict(unjudged=[Unjudged(node.name, booked, Doubt.MISCOUNT)])
    return _NodeJudge(node, reading, held, idle_after, order).verdict()


def is_miscounted(node: Node, reading: NodeReading) -> bool:
    """Whether the scheduler and the node count its cards differently. It needs a card's reading."""
    if reading.card_count not in (None, node.gpus):
        return True
    return reading.cards[-1].number >= (node.gpus or 0)


class _NodeJudge:
    """Judges one node whose count of cards is the scheduler's."""

    def __init__(
        self,
        node: Node,
        reading: NodeReading,
        held: Sequence[Holding],
        idle_after: float,
        order: str,
    ) -> None:
        self._name, self._total = node.name, int(node.gpus or 0)
        self._booked = min(node.gpus_used or 0, self._total)
        self._reading, self._held = reading, held
        self._idle_after, self._order = idle_after, order
        #: The holders that have run for long enough to waste anything.
        self._old = [holding for holding in held if holding.tenant.age >= idle_after]
        #: The idle cards, the most recently used first.
        self._idle = sorted(filter(self._is_idle, reading.cards), key=attrgetter("idle_for"))
        #: How many cards are busy, unread or not idle for long enough.
        self._not_idle = self._total - len(self._idle)

    def verdict(self) -> Verdict:
        findings = self._by_count()
        unclaimed = self._booked - self._claimed(self._held)
        quiet = sum(card.busy is False for card in self._reading.cards)
        # Counting has not settled the node if more booked cards may be idle than it blamed on jobs.
        is_unsettled = min(self._booked - self._total + quiet, len(self._idle)) > _gpus(findings)
        numbers = numbering(self._reading, self._total, self._held, self._order)
        shared, ownerless = None, 0.0
        if numbers.distrust:
            shared, ownerless = self._shared(findings, numbers.distrust), unclaimed - self._not_idle
        elif is_unsettled:
            findings = self._by_number(numbers.cards)
        wasted = _gpus(findings) + (shared.gpus_wasted if shared else 0)
        return Verdict(
            findings,
            shared,
            self._unjudged(self._maybe_booked(numbers), self._booked - wasted, ownerless),
            needs_numbers=is_unsettled and numbers.distrust == NOT_TOLD,
            unbooked_busy=numbers.unbooked_busy,
        )

    def _is_idle(self, card: CardReading) -> bool:
        return card.idle_for >= self._idle_after and card.health is not CardHealth.FAULTY

    # By count

    def _claimed(self, some: Sequence[Holding]) -> float:
        """The fewest cards that those holders can have between them."""
        known = sum(holding.gpus or 0 for holding in some)
        uncounted = [holding for holding in self._held if holding.gpus is None]
        if len(uncounted) > 1 and len(uncounted) == sum(h.gpus is None for h in some):
            rest = self._booked - sum(holding.gpus or 0 for holding in self._held)
            known += min(max(rest, 0), sum(h.tenant.job.gpus or 0 for h in uncounted))
        return min(known, self._booked)

    def _by_count(self) -> list[Finding]:
        """Find each job's idle cards by counting alone, as the top of this file describes."""
        findings, left = [], self._booked - self._not_idle
        for holding in self._old:
            # The replies of a poll are not of one instant, so jobs may claim more than is booked.
            gpus = min((holding.gpus or 0) - self._not_idle, left)
            if gpus > 0:
                left -= gpus
                cards = [
                    (min(gpus - i, 1), min(card.idle_for, holding.tenant.age))
                    for i, card in enumerate(self._idle)
                    if i < gpus
                ]
                findings.append(Finding(holding.tenant, cards, self._memory_among_idle(gpus)))
        return findings

    def _memory_among_idle(self, gpus: float) -> Optional[bool]:
        """Whether some of `gpus` idle cards hold memory, whichever they are."""
        holding = [_holds_memory([card]) for card in self._idle]
        if len(self._held) == 1 or not any(holding):
            return _holds_memory(self._idle)
        # A card that is not booked holds none, so only the other jobs' cards could be the ones.
        return True if holding.count(True) > self._booked - gpus else None

    def _shared(self, findings: Sequence[Finding], why: str) -> Optional[SharedNode]:
        """Report the idle cards that counting proves booked, but cannot blame on one job."""
        gpus = self._claimed(self._old) - self._not_idle - _gpus(findings)
        if gpus <= 0:
            return None
        seconds = min(self._idle[0].idle_for, *(holding.tenant.age for holding in self._old))
        jobs = tuple(holding.tenant.job for holding in self._old if holding.gpus != 0)
        return SharedNode(self._name, self._booked, gpus, seconds, jobs, why)

    # By number

    def _by_number(self, numbered: Mapping[int, CardReading]) -> list[Finding]:
        """Find each job's idle cards by their numbers. A card that jobs share is divided up."""
        sharers = Counter(number for holding in self._old for number in set(holding.cards or ()))
        findings = []
        for tenant, _, numbers in self._old:
            idle = {
                number: numbered[number]
                for number in numbers or ()
                if number in numbered and self._is_idle(numbered[number])
            }
            cards = [(1 / sharers[n], min(card.idle_for, tenant.age)) for n, card in idle.items()]
            if cards:
                findings.append(Finding(tenant, cards, _holds_memory(idle.values())))
        return findings

    # Cards that were not judged

    def _maybe_booked(self, numbers: Numbering) -> Sequence[CardReading]:
        if numbers.distrust:
            return self._reading.cards
        booked = {number for holding in self._held for number in holding.cards or ()}
        return [card for number, card in numbers.cards.items() if number in booked]

    def _unjudged(
        self, cards: Sequence[CardReading], left: float, ownerless: float
    ) -> list[Unjudged]:
        """Say why up to `left` booked cards were not judged: any unread card may be among them."""
        unread = self._total - len(self._reading.cards)
        doubts: dict[Optional[Doubt], float] = {Doubt.NO_READING: unread}
        doubts.update(Counter(map(self._doubt, cards)))
        doubts[Doubt.NO_JOB] = ownerless
        unjudged = []
        for doubt in Doubt:
            if (gpus := min(doubts.get(doubt, 0), left)) > 0:
                unjudged.append(Unjudged(self._name, gpus, doubt))
                left -= gpus
        return unjudged

    def _doubt(self, card: CardReading) -> Optional[Doubt]:
        if card.busy is None:
            return Doubt.NO_UTILIZATION
        if card.health is CardHealth.FAULTY and not card.busy:
            return Doubt.FAULTY
        if card.busy or card.watched is None or card.watched >= self._idle_after:
            return None
        return Doubt.NOT_WATCHED if self._reading.listed else Doubt.NO_CLOCK


def _gpus(findings: Iterable[Finding]) -> float:
    return sum(finding.gpus for finding in findings)


def _holds_memory(cards: Iterable[CardReading]) -> Optional[bool]:
    return any_of(None if card.memory is None else card.memory >= HELD_MEMORY for card in cards)


def any_of(answers: Iterable[Optional[bool]]) -> Optional[bool]:
    """Like `any`, but unknown if only an unknown answer could make it true."""
    given = set(answers)
    if True in given:
        return True
    return None if None in given else False
