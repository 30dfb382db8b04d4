"""Whether the scheduler's numbers for a node's cards can be trusted to say which job has which."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gmond_batch.readings.bookings import Holding
from gmond_batch.readings.readings import CardReading, NodeReading

NOT_TOLD = "the scheduler does not tell which job has which card"
TURNED_OFF = "card_order is none"
ORDER_UNKNOWN = "nothing proves the order of the scheduler's card numbers; set card_order"
NO_MINORS = "the node publishes no minor numbers"
NOT_THE_NODES = "the scheduler's card numbers are not the node's; see card_order"
HELD_TWICE = "two jobs are said to hold the same card"
UNBOOKED_BUSY = "a card that is not booked was seen busy; see card_order"
UNBOOKED_UNSURE = "a card that is not booked may be in use"


class Numbering(NamedTuple):
    #: The node's cards, by the scheduler's numbers for them.
    cards: Mapping[int, CardReading]
    #: Why the numbers are of no use; empty if they can be trusted.
    distrust: str = ""
    #: Whether the order seems wrong, as a card is busy now that nobody is said to hold.
    unbooked_busy: bool = False


def numbering(reading: NodeReading, total: int, held: Sequence[Holding], order: str) -> Numbering:
    """Number a node's cards. `total` is the node's count of cards, with or without a reading."""
    by_minor = order == "minor" and not reading.listed
    if order == "none":
        return Numbering({}, TURNED_OFF)
    is_unproved = order == "auto" and not reading.listed and not reading.order_proved
    reordered = any(card.minor not in (None, card.number) for card in reading.cards)
    if is_unproved and (reordered or reading.order_proved is False):
        return Numbering({}, ORDER_UNKNOWN)
    if by_minor and any(card.minor is None for card in reading.cards):
        return Numbering({}, NO_MINORS)
    if not held or any(holding.cards is None for holding in held):
        return Numbering({}, NOT_TOLD)

    cards = {(card.minor or 0) if by_minor else card.number: card for card in reading.cards}
    booked = {number for holding in held for number in holding.cards or ()}
    if len(booked - cards.keys()) > total - len(reading.cards):
        return Numbering({}, NOT_THE_NODES)
    # Cards that the scheduler lists itself have a mode in which several jobs get the same one.
    whole = [number for h in held if (h.gpus or 0) >= 1 for number in h.cards or ()]
    if len(whole) > len(set(whole)) and not reading.listed:
        return Numbering({}, HELD_TWICE)

    # A wrong order shows only as a busy card that is not booked, and a full node has none.
    if is_unproved and len(booked) >= total:
        return Numbering({}, ORDER_UNKNOWN)

    # Any card that no job is said to hold could be the one that a suspect really uses.
    unbooked = [cards[number] for number in cards.keys() - booked]
    busy = any(card.busy for card in unbooked)
    if busy or reading.misnumbered:
        # Listed cards cannot be in another order, so a busy one casts no doubt on later readings.
        return Numbering({}, UNBOOKED_BUSY, busy and not reading.listed)
    if sum(card.busy is False for card in unbooked) < total - len(booked):
        return Numbering({}, UNBOOKED_UNSURE)
    return Numbering(cards)
