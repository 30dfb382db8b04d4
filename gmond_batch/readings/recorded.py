"""The form in which a recording keeps the nodes' readings. A key that it lacks is unknown."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any, Optional

from gmond_batch.errors import ReplyError
from gmond_batch.model.cards import CardHealth
from gmond_batch.model.waste import Doubt
from gmond_batch.readings.readings import BusyCount, CardReading, NodeReading, Readings

#: The name of their reply in a recording.
REPLY = "readings"
FORMAT = 1


def encode(readings: Readings) -> bytes:
    nodes = {
        name: {**reading._asdict(), "cards": [card._asdict() for card in reading.cards]}
        for name, reading in readings.nodes.items()
    }
    unmatched = {name: doubt.name for name, doubt in readings.unmatched.items()}
    data = {"format": FORMAT, **vars(readings), "nodes": nodes, "unmatched": unmatched}
    del data["names"]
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


def _reading(data: Mapping[str, Any]) -> NodeReading:
    cards = tuple(map(_card, data.get("cards", ())))
    numbers = [card.number for card in cards]
    if numbers != sorted(set(numbers)):
        raise ValueError("a node's cards are not each listed once, in order")
    return NodeReading(
        cards=cards,
        card_count=_count(data, "card_count"),
        cpus_busy=_number(data, "cpus_busy"),
        listed=bool(data.get("listed")),
        misnumbered=bool(data.get("misnumbered")),
        order_proved=_switch(data, "order_proved"),
        poll_fails=bool(data.get("poll_fails")),
        cpus=_count(data, "cpus"),
        memory=_number(data, "memory"),
        memory_used=_number(data, "memory_used"),
    )


def _card(data: Mapping[str, Any]) -> CardReading:
    health, count = _count(data, "health"), data.get("busy_count")
    return CardReading(
        number=_count(data, "number") or 0,
        busy=_switch(data, "busy"),
        idle_seconds=_number(data, "idle_seconds"),
        watched=_number(data, "watched"),
        minor=_count(data, "minor"),
        memory=_number(data, "memory"),
        busy_count=_busy_count(dict(zip(BusyCount._fields, count))) if count else None,
        health=None if health is None else CardHealth(health),
        health_reason=str(data.get("health_reason", "")),
        utilization=_number(data, "utilization"),
        product=str(data.get("product", "")),
        memory_size=_number(data, "memory_size"),
        temperature=_number(data, "temperature"),
        power=_number(data, "power"),
    )


def _busy_count(data: Mapping[str, Any]) -> BusyCount:
    seconds, age = _number(data, "seconds"), _number(data, "age")
    return BusyCount(seconds or 0, age or 0, _number(data, "unbroken"))


def _switch(data: Mapping[str, Any], key: str) -> Optional[bool]:
    return None if data.get(key) is None else bool(data[key])


def _number(data: Mapping[str, Any], key: str) -> Optional[float]:
    value = data.get(key)
    if value is not None and not 0 <= value < 1e18:
        raise ValueError(f"{key} is out of range")
    return None if value is None else float(value)


def _count(data: Mapping[str, Any], key: str) -> Optional[int]:
    value = _number(data, key)
    return None if value is None else int(value)
