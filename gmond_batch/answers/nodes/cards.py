"""A node's cards, from what the scheduler lists and what the node itself publishes."""

from __future__ import annotations

from typing import NamedTuple, Optional

from gmond_batch.model import Gpu, Node
from gmond_batch.model.cards import CardHealth, NodeCards


class Card(NamedTuple):
    #: nvidia-smi's number for it.
    number: int
    model: Optional[str] = None
    #: The share of the time that it is busy, as a fraction of 1.
    utilization: Optional[float] = None
    memory_used: Optional[float] = None
    memory_total: Optional[float] = None
    celsius: Optional[float] = None
    watts: Optional[float] = None
    watts_limit: Optional[float] = None
    #: Whether a compute process runs on it.
    computing: Optional[bool] = None
    health: Optional[CardHealth] = None
    #: What is wrong with it, in words that follow "card 2".
    health_reason: str = ""


def card_of(gpu: Gpu) -> Card:
    figures = {key: value for key, value in gpu.readings.items() if not isinstance(value, str)}
    model = gpu.readings.get("type")
    return Card(
        number=gpu.index,
        model=None if model is None else str(model),
        utilization=None if gpu.utilization is None else gpu.utilization / 100,
        memory_used=figures.get("fb_memory"),
        memory_total=figures.get("mem_total"),
        celsius=figures.get("temp"),
        watts=figures.get("power_usage_report"),
        watts_limit=figures.get("power_man_limit"),
        computing=gpu.computing,
        health=gpu.health,
        health_reason=gpu.health_reason,
    )


def cards_of(node: Node, published: Optional[NodeCards]) -> tuple[Card, ...]:
    """Return the cards that the node publishes, else those that the scheduler lists."""
    gpus = node.cards if published is None else published.cards
    return tuple(card_of(gpu) for gpu in sorted(gpus, key=lambda gpu: gpu.index))
