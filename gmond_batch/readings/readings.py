"""What the nodes measure, and the form in which a recording keeps it."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Optional

from gmond_batch.errors import ReplyError
from gmond_batch.model.waste import Doubt

#: The name of their reply in a recording.
REPLY = "readings"
FORMAT = 1


class Card(NamedTuple):
    """A card that has some fresh reading."""

    number: int
    #: `None` if it gives no utilisation.
    busy: Optional[bool] = None
    idle_seconds: Optional[float] = None
    #: For how long the head node has kept its clock. `None` if its own node keeps it.
    watched: Optional[float] = None
    minor: Optional[int] = None
    #: The bytes in use.
    memory: Optional[float] = None

    @property
    def idle_for(self) -> float:
        """The seconds for which it is known to have been idle."""
        return self.idle_seconds or 0


class Reading(NamedTuple):
    """Those of one host's figures that are fresh."""

    cards: tuple[Card, ...] = ()
    #: How many cards it says it has.
    card_count: Optional[int] = None
    cpus_busy: Optional[float] = None
    #: Whether the cards come from the scheduler's list of nodes rather than from Ganglia.
    listed: bool = False
    #: Whether a card that was not booked has lately been seen busy.
    misnumbered: bool = False


@dataclass(frozen=True)
class Readings:
    """By the scheduler's names for the nodes."""

    #: When they were asked for.
    taken: float
    nodes: Mapping[str, Reading] = field(default_factory=dict)
    unmatched: Mapping[str, Doubt] = field(default_factory=dict)
    #: Whether Ganglia, and the scheduler's list of nodes, gave any.
    from_ganglia: bool = False
    from_scheduler: bool = False
    #: Why Ganglia's are missing, or some of them.
    error: Optional[str] = None
    #: When each run of a job was last seen suspended.
    suspended: Mapping[str, float] = field(default_factory=dict)


def encode(readings: Readings) -> bytes:
    nodes = {
        name: {**reading._asdict(), "cards": [card._asdict() for card in reading.cards]}
        for name, reading in readings.nodes.items()
    }
    unmatched = {name: doubt.name for name, doubt in readings.unmatched.items()}
    data = {"format": FORMAT, **vars(readings), "nodes": nodes, "unmatched": unmatched}
    return json.dumps(data, indent=1).encode() + b"\n"


def decode(reply: bytes) -> Readings:
    try:
        data = json.loads(reply)
        if data["format"] != FORMAT:
            raise ValueError(f"their format is {data['format']!r}, not {FORMAT}")
        suspended = data.get("suspended", {})
        return Readings(
            taken=_number(data, "taken") or 0,
            nodes={name: _reading(node) for name, node in data["nodes"].items()},
            unmatched={name: Doubt[doubt] for name, doubt in data.get("unmatched", {}).items()},
            from_ganglia=bool(data.get("from_ganglia")),
            from_scheduler=bool(data.get("from_scheduler")),
            error=str(data["error"]) if data.get("error") else None,
            suspended={run: _number(suspended, run) or 0 for run in suspended},
        )
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise ReplyError(f"the recorded readings are damaged: {error!r:.100}") from None


def _reading(data: Mapping[str, Any]) -> Reading:
    cards = tuple(map(_card, data.get("cards", ())))
    numbers = [card.number for card in cards]
    if numbers != sorted(set(numbers)):
        raise ValueError("a node's cards are not each listed once, in order")
    return Reading(
        cards=cards,
        card_count=_count(data, "card_count"),
        cpus_busy=_number(data, "cpus_busy"),
        listed=bool(data.get("listed")),
        misnumbered=bool(data.get("misnumbered")),
    )


def _card(data: Mapping[str, Any]) -> Card:
    return Card(
        number=_count(data, "number") or 0,
        busy=None if data.get("busy") is None else bool(data["busy"]),
        idle_seconds=_number(data, "idle_seconds"),
        watched=_number(data, "watched"),
        minor=_count(data, "minor"),
        memory=_number(data, "memory"),
    )


def _number(data: Mapping[str, Any], key: str) -> Optional[float]:
    value = data.get(key)
    if value is not None and not 0 <= value < 1e18:
        raise ValueError(f"{key} is out of range")
    return None if value is None else float(value)


def _count(data: Mapping[str, Any], key: str) -> Optional[int]:
    value = _number(data, key)
    return None if value is None else int(value)
