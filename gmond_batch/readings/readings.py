"""What the nodes measure, as the head node reads it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Optional

from gmond_batch.model.cards import CardHealth, GangliaName
from gmond_batch.model.waste import Doubt


class BusyCount(NamedTuple):
    """A sample of a card's `gpuN_busy_seconds`."""

    seconds: float
    #: How many seconds before the readings it was taken.
    age: float
    #: For how long the count had then gone on without a gap or a restart, if that is told.
    unbroken: Optional[float] = None


class CardReading(NamedTuple):
    """A card that has some fresh reading."""

    number: int
    #: `None` if it gives no utilisation.
    busy: Optional[bool] = None
    idle_seconds: Optional[float] = None
    #: For how long the head node has kept its idle clock. `None` if its own node keeps it.
    watched: Optional[float] = None
    minor: Optional[int] = None
    #: The bytes in use.
    memory: Optional[float] = None
    busy_count: Optional[BusyCount] = None
    health: Optional[CardHealth] = None
    health_reason: str = ""
    # The rest is only shown.
    utilization: Optional[float] = None
    product: str = ""
    memory_size: Optional[float] = None
    temperature: Optional[float] = None
    power: Optional[float] = None

    @property
    def idle_for(self) -> float:
        """The seconds for which it is known to have been idle."""
        return self.idle_seconds or 0


class NodeReading(NamedTuple):
    """Those of one node's figures that are fresh."""

    cards: tuple[CardReading, ...] = ()
    #: How many cards it says it has.
    card_count: Optional[int] = None
    cpus_busy: Optional[float] = None
    #: Whether the cards come from the scheduler's list of nodes rather than from Ganglia.
    listed: bool = False
    #: Whether a card that was not booked has lately been seen busy.
    misnumbered: bool = False
    #: Whether the scheduler's configuration proves that its card numbers are nvidia-smi's indexes.
    #: `None` if there was none to ask, as in a recording that lacks it.
    order_proved: Optional[bool] = None
    #: Whether its own `nvidia` poll fails.
    poll_fails: bool = False
    cpus: Optional[int] = None
    memory: Optional[float] = None
    memory_used: Optional[float] = None


@dataclass(frozen=True)
class Readings:
    """The readings of all nodes at one time, by the scheduler's names for them."""

    #: When they were asked for.
    taken: float
    nodes: Mapping[str, NodeReading] = field(default_factory=dict)
    unmatched: Mapping[str, Doubt] = field(default_factory=dict)
    #: Whether Ganglia, and the scheduler's list of nodes, gave any.
    from_ganglia: bool = False
    from_scheduler: bool = False
    #: Why Ganglia's are missing, or some of them.
    error: Optional[str] = None
    #: When each run of a job was last seen suspended.
    suspended: Mapping[str, float] = field(default_factory=dict)
    #: Where Ganglia lists each node. A recording does not keep these.
    names: Mapping[str, GangliaName] = field(default_factory=dict, compare=False)
