"""Turn the nodes' readings into the cards and faults that a Snapshot carries."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Optional, Union

from gmond_batch.model import Gpu, Node
from gmond_batch.model.cards import CardHealth, NodeCards
from gmond_batch.readings.readings import CardReading, Readings

_MOST_CARDS = 256
#: The reasons for a card whose node publishes its health and no words.
_PLAIN_REASONS = {CardHealth.DEGRADED: "is degraded", CardHealth.FAULTY: "is faulty"}


def node_cards(nodes: Sequence[Node], readings: Readings) -> Optional[dict[str, NodeCards]]:
    if not readings.from_ganglia:
        return None
    found = {}
    for node in nodes:
        reading = readings.nodes.get(node.name)
        if reading is None:
            continue
        cards = tuple(map(_gpu, reading.cards))
        # Under MIG the scheduler counts instances, so the node's own count comes first.
        count = min(reading.card_count or int(node.gpus or 0), _MOST_CARDS)
        if reading.poll_fails and count:
            found[node.name] = NodeCards(cards, poll_fails=True, faulty=tuple(range(count)))
        elif cards:
            faulty = tuple(card.index for card in cards if card.health is CardHealth.FAULTY)
            found[node.name] = NodeCards(cards, faulty=faulty)
    return found


def _gpu(card: CardReading) -> Gpu:
    readings: dict[str, Union[float, str, None]] = {
        "type": card.product or None,
        "minor": card.minor,
        "fb_memory": card.memory,
        "mem_total": card.memory_size,
        "temp": card.temperature,
        "power_usage_report": card.power,
        "idle_seconds": card.idle_seconds,
    }
    return Gpu(
        card.number,
        utilization=card.utilization,
        readings={key: value for key, value in readings.items() if value is not None},
        health=card.health,
        health_reason=(card.health_reason or _PLAIN_REASONS[card.health]) if card.health else "",
    )
