"""The verdict on one node's booked cards.

Counting needs no card numbers: if B cards are booked and U are not known to be idle, then at least
B - U booked cards are idle, and at least g - U of a job that holds g. The scheduler's numbers are
used only to split what that leaves open, since they need not be the node's.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Optional

from gmond_batch.limits import MIB
from gmond_batch.model import Node
from gmond_batch.model.waste import Doubt, SharedNode, Unjudged
from gmond_batch.waste.bookings import Holding, Tenant
from gmond_batch.waste.readings import Card, Reading

#: The driver and a display take less than this, and a compute process more.
HELD_MEMORY = 100 * MIB

NO_NUMBERS = "the scheduler does not tell which job has which card"
UNUSED_NUMBERS = "card_order is none"
NO_MINORS = "the node publishes no minor numbers"
ODD_NUMBERS = "the scheduler's card numbers are not the node's; see card_order"
TWICE_HELD = "two jobs are said to hold the same card"
UNBOOKED_BUSY = "a card that is not booked was seen busy; see card_order"
UNBOOKED_UNSURE = "a card that is not booked may be in use"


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
    findings: Sequence[Finding] = ()
    shared: Optional[SharedNode] = None
    unjudged: Sequence[Unjudged] = ()
    #: Whether to know which job has which card would tell more.
    needs_numbers: bool = False
    #: Whether a card is busy that, by the scheduler's numbers, nobody holds.
    unbooked_busy: bool = False


def judge(
    node: Node, reading: Reading, held: Sequence[Holding], idle_after: float, order: str
) -> Verdict:
    booked, count = node.gpus_used or 0, reading.card_count
    if not reading.cards:
        return Verdict(unjudged=[Unjudged(node.name, booked, Doubt.NO_READING)])
    if count not in (None, node.gpus) or reading.cards[-1].number >= (node.gpus or 0):
        return Verdict(unjudged=[Unjudged(node.name, booked, Doubt.MISCOUNT)])
    return _Case(node, reading, held, idle_after, order).verdict()


class _Case:
    def __init__(
        self, node: Node, reading: Reading, held: Sequence[Holding], idle_after: float, order: str
    ) -> None:
        self._name, self._total = node.name, int(node.gpus or 0)
        self._booked = min(node.gpus_used or 0, self._total)
        self._reading, self._held = reading, held
        self._idle_after, self._order = idle_after, order
        self._old = [holding for holding in held if holding.tenant.age >= idle_after]
        #: The idle cards, the most recently used first.
        self._idle = sorted(filter(self._is_idle, reading.cards), key=_seconds)
        self._in_doubt = self._total - len(self._idle)

    def verdict(self) -> Verdict:
        findings = self._by_count()
        unnamed = self._booked - self._in_doubt - _gpus(findings)
        unclaimed = self._booked - self._claimed(self._held)
        needs_numbers = unnamed > 0 and (len(self._held) > 1 or unclaimed > 0 or not self._counted)
        numbered = self._numbered()
        why = numbered if isinstance(numbered, str) else self._why_distrusted(numbered)
        if not isinstance(numbered, str) and not why and needs_numbers:
            findings = self._by_number(numbered)
        shared = self._shared(findings, why) if why else None
        wasted = _gpus(findings) + (shared.gpus_wasted if shared else 0)
        ownerless = min(unclaimed - self._in_doubt, self._booked - wasted) if why else 0
        return Verdict(
            findings,
            shared,
            self._unjudged(self._booked - wasted, ownerless),
            needs_numbers=needs_numbers and why == NO_NUMBERS,
            unbooked_busy=not isinstance(numbered, str)
            and any(card.busy for card in self._unbooked(numbered)),
        )

    def _is_idle(self, card: Card) -> bool:
        return _seconds(card) >= self._idle_after

    # By count

    @property
    def _counted(self) -> bool:
        return all(holding.gpus is not None for holding in self._held)

    def _claimed(self, some: Sequence[Holding]) -> float:
        """The least that some of the holders have between them."""
        known = sum(holding.gpus or 0 for holding in some)
        uncounted = [holding for holding in self._held if holding.gpus is None]
        if len(uncounted) > 1 and len(uncounted) == sum(h.gpus is None for h in some):
            rest = self._booked - sum(holding.gpus or 0 for holding in self._held)
            known += min(max(rest, 0), sum(h.tenant.job.gpus or 0 for h in uncounted))
        return min(known, self._booked)

    def _by_count(self) -> list[Finding]:
        findings, left = [], self._booked - self._in_doubt
        for holding in self._old:
            # The replies of a poll are not of one instant, so jobs may claim more than is booked.
            gpus = min((holding.gpus or 0) - self._in_doubt, left)
            if gpus > 0:
                left -= gpus
                cards = [
                    (min(gpus - i, 1), min(_seconds(card), holding.tenant.age))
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
        gpus = self._claimed(self._old) - self._in_doubt - _gpus(findings)
        if gpus <= 0:
            return None
        seconds = min(_seconds(self._idle[0]), *(holding.tenant.age for holding in self._old))
        jobs = tuple(holding.tenant.job for holding in self._old if holding.gpus != 0)
        return SharedNode(self._name, self._booked, gpus, seconds, jobs, why)

    # By number

    def _numbered(self) -> dict[int, Card] | str:
        """The cards by the scheduler's numbers, or why those are of no use."""
        cards = self._reading.cards
        if self._order == "none":
            return UNUSED_NUMBERS
        if self._order == "minor" and not self._reading.listed:
            if any(card.minor is None for card in cards):
                return NO_MINORS
            numbered = {card.minor or 0: card for card in cards}
        else:
            numbered = {card.number: card for card in cards}
        if not self._held or any(holding.cards is None for holding in self._held):
            return NO_NUMBERS
        unknown = self._numbers_held() - numbered.keys()
        if len(unknown) > self._total - len(cards):
            return ODD_NUMBERS
        return numbered if self._held_once() else TWICE_HELD

    def _held_once(self) -> bool:
        """Whether no card is given whole to two jobs. Listed cards have a mode that allows it."""
        whole = [number for h in self._held if (h.gpus or 0) >= 1 for number in h.cards or ()]
        return len(whole) == len(set(whole)) or self._reading.listed

    def _numbers_held(self) -> set[int]:
        return {number for holding in self._held for number in holding.cards or ()}

    def _unbooked(self, numbered: dict[int, Card]) -> list[Card]:
        return [numbered[number] for number in numbered.keys() - self._numbers_held()]

    def _why_distrusted(self, numbered: dict[int, Card]) -> str:
        """Any card that no job is said to hold could be the one that a suspect really uses."""
        unbooked = self._unbooked(numbered)
        if self._reading.misnumbered or any(card.busy for card in unbooked):
            return UNBOOKED_BUSY
        if sum(map(self._is_idle, unbooked)) < self._total - len(self._numbers_held()):
            return UNBOOKED_UNSURE
        return ""

    def _by_number(self, numbered: dict[int, Card]) -> list[Finding]:
        """An idle card that jobs share is divided among them."""
        sharers = Counter(number for holding in self._old for number in set(holding.cards or ()))
        findings = []
        for tenant, _, numbers in self._old:
            idle = {
                number: numbered[number]
                for number in numbers or ()
                if number in numbered and self._is_idle(numbered[number])
            }
            cards = [(1 / sharers[n], min(_seconds(card), tenant.age)) for n, card in idle.items()]
            if cards:
                findings.append(Finding(tenant, cards, _holds_memory(idle.values())))
        return findings

    # What is left

    def _unjudged(self, left: float, ownerless: float) -> list[Unjudged]:
        """Any of the cards without a reading could be among the `left` booked ones."""
        cards = self._reading.cards
        doubts: dict[Optional[Doubt], float] = {Doubt.NO_READING: self._total - len(cards)}
        doubts.update(Counter(map(self._doubt, cards)))
        doubts[Doubt.NO_JOB] = ownerless
        unjudged = []
        for doubt in Doubt:
            if (gpus := min(doubts.get(doubt, 0), left)) > 0:
                unjudged.append(Unjudged(self._name, gpus, doubt))
                left -= gpus
        return unjudged

    def _doubt(self, card: Card) -> Optional[Doubt]:
        if card.busy is None:
            return Doubt.NO_UTILIZATION
        if card.busy or card.watched is None or card.watched >= self._idle_after:
            return None
        return Doubt.NOT_WATCHED if self._reading.listed else Doubt.NO_CLOCK


def _seconds(card: Card) -> float:
    return card.idle_seconds or 0


def _gpus(findings: Iterable[Finding]) -> float:
    return sum(finding.gpus for finding in findings)


def _holds_memory(cards: Iterable[Card]) -> Optional[bool]:
    return any_of(None if card.memory is None else card.memory >= HELD_MEMORY for card in cards)


def any_of(answers: Iterable[Optional[bool]]) -> Optional[bool]:
    """Like `any`, but unknown if only an unknown answer could make it true."""
    given = set(answers)
    if True in given:
        return True
    return None if None in given else False
