"""The table of one host's cards."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Optional

from rich.text import Text

from gmond_batch.answers.nodes.cards import Card
from gmond_batch.metrics.stat import Colour
from gmond_batch.model.cards import CardHealth
from gmond_batch.views.terminal.listing import Column, Listing, Row
from gmond_batch.views.terminal.pen import UNKNOWN, Pen, size, style, tinted

_BAR = 10
_IN_USE = {True: "yes", False: "no", None: UNKNOWN}
_HEALTH_COLOURS = {CardHealth.DEGRADED: Colour.WAITING, CardHealth.FAULTY: Colour.BROKEN}


def table(pen: Pen, cards: Sequence[Card]) -> Listing:
    """The column "In use" is left out if no card tells."""
    headings = ["Busy", "Memory", "Temp", "Watts"]
    if any(card.computing is not None for card in cards):
        headings.append("In use")
    columns = [Column("", "name"), Column("", "bar"), *map(Column, headings)]
    return Listing("card", columns, [Row(_cells(pen, card)[: len(columns)]) for card in cards])


def health_label(health: CardHealth, width: int) -> Text:
    """Draw "Faulty" or "Degraded" as the label of a line."""
    return Text(health.name.capitalize().ljust(width), f"bold {style(_HEALTH_COLOURS[health])}")


def _cells(pen: Pen, card: Card) -> list[Text]:
    busy = None if card.utilization is None else round(100 * card.utilization)
    shares = [] if busy is None else [(busy, Colour.WORKING), (100 - busy, Colour.FREE)]
    return [
        pen.foreign(f"{card.number} {card.model or ''}"),
        pen.bar(shares, _BAR),
        tinted(_whole(busy, "%"), Colour.WORKING, busy),
        Text(f"{size(card.memory_used)}/{size(card.memory_total)}"),
        Text(_whole(card.celsius, "C")),
        Text(f"{_whole(card.watts)}/{_whole(card.watts_limit)}"),
        Text(_IN_USE[card.computing]),
    ]


def _whole(value: Optional[float], unit: str = "") -> str:
    return UNKNOWN if value is None else f"{int(value)}{unit}"
