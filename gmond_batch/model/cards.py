"""GPU cards: what each one reports, and whether it is sound."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple, Optional


class CardHealth(IntEnum):
    """The values of `gpuN_health`."""

    #: The driver reports no fault.
    SOUND = 0
    #: The card wants attention, but jobs may go on.
    DEGRADED = 1
    FAULTY = 2


@dataclass(frozen=True)
class Gpu:
    """One card. A scheduler knows little more than `allocated`; the driver knows the rest."""

    index: int
    allocated: Optional[bool] = None
    #: Whether a compute process runs on it.
    computing: Optional[bool] = None
    #: Percent of the time that the processor, and the memory, were busy.
    utilization: Optional[float] = None
    memory_utilization: Optional[float] = None
    #: Every other reading that the card gives, by the keys of `metrics.cards`.
    readings: Mapping[str, float | str] = field(default_factory=dict)
    health: Optional[CardHealth] = None
    #: What is wrong with a card that is not sound, in words that follow "card 2": "needs a reset".
    health_reason: str = ""


class NodeCards(NamedTuple):
    """What one node publishes about its cards, as the head node reads it from gmetad."""

    #: The cards that have a fresh reading.
    cards: tuple[Gpu, ...] = ()
    #: Whether the node's own `nvidia` poll fails, which is how a lost card shows.
    poll_fails: bool = False
    #: The indexes of the faulty cards. If the poll fails, these are all the node's cards.
    faulty: tuple[int, ...] = ()


class GangliaName(NamedTuple):
    """The cluster and the host under which gmetad lists one of the scheduler's nodes."""

    cluster: str
    name: str


class DeviceOrder(NamedTuple):
    """The order in which a scheduler's configuration numbers one node's cards."""

    #: Whether it takes the driver's order, which is nvidia-smi's.
    by_index: bool = False
    #: Otherwise, the minor number of the device file that each of its numbers stands for.
    minors: tuple[int, ...] = ()
