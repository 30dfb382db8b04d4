"""Decide which of a node's cards count for which job. A card in doubt counts for none."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from gmond_batch.model import Node
from gmond_batch.readings import numbering
from gmond_batch.readings.bookings import Holding
from gmond_batch.readings.node import is_miscounted
from gmond_batch.readings.readings import CardReading, NodeReading


class Tie(NamedTuple):
    """The cards of one job on one node."""

    holding: Holding
    cards: Sequence[CardReading]
    #: If this is not 0, the job holds only so many of `cards`, and no other job holds any.
    only: int = 0


def ties(node: Node, reading: NodeReading, held: Sequence[Holding], order: str) -> list[Tie]:
    """Match a node's cards to its jobs. `order` is the `card_order` setting."""
    if not reading.cards or not held or is_miscounted(node, reading):
        return []
    total = int(node.gpus or 0)
    count = held[0].gpus or 0
    is_sole = len(held) == 1 and count == node.gpus_used and count >= 1 and count == int(count)
    if is_sole and count == total:
        return [Tie(held[0], reading.cards)]
    numbers = numbering.numbering(reading, total, held, order)
    if not numbers.distrust:
        return _by_number(numbers, held)
    # With the order proved, a busy card that is not booked is someone else's work.
    has_intruder = numbers.distrust == numbering.UNBOOKED_BUSY and (
        reading.order_proved or reading.listed or order != "auto"
    )
    if is_sole and len(reading.cards) == total and not has_intruder:
        return [Tie(held[0], reading.cards, only=int(count))]
    return []


def _by_number(numbers: numbering.Numbering, held: Sequence[Holding]) -> list[Tie]:
    """Match cards by their numbers. A card that jobs share, or may share, counts for none."""
    booked = [number for holding in held for number in holding.cards or ()]
    return [
        Tie(
            holding,
            [
                numbers.cards[number]
                for number in holding.cards
                if number in numbers.cards and booked.count(number) == 1
            ],
        )
        for holding in held
        if holding.cards and len(holding.cards) == holding.gpus
    ]
