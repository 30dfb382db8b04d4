"""Hosts and their cards."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple, Optional


class NodeState(str, Enum):
    IDLE = "idle"
    BUSY = "busy"
    DRAINING = "draining"
    OFFLINE = "offline"
    DOWN = "down"

    @classmethod
    def of(cls, *, down: bool, closed: bool, has_jobs: bool) -> NodeState:
        """The state of a node; `closed` is by an administrator's choice."""
        if down:
            return cls.DOWN
        if closed:
            return cls.DRAINING if has_jobs else cls.OFFLINE
        return cls.BUSY if has_jobs else cls.IDLE

    @property
    def in_service(self) -> bool:
        return self in (NodeState.IDLE, NodeState.BUSY)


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


class GpuCount(NamedTuple):
    total: float
    used: float
    free: float


class GpuType(NamedTuple):
    """A node's GPUs of one type, counted as the node's own totals are."""

    name: str
    total: float
    used: float
    free: float


@dataclass(frozen=True)
class Node:
    """A host. `used` is booked; `free` is what another job could get now."""

    name: str
    state: NodeState
    cpus: int
    cpus_used: int
    cpus_free: int
    gpus: Optional[float] = 0
    gpus_used: Optional[float] = 0
    gpus_free: Optional[float] = 0
    memory: Optional[int] = None
    memory_used: Optional[int] = None
    #: Why it is out of service, in the administrator's or the scheduler's words.
    reason: str = ""
    cards: tuple[Gpu, ...] = ()
    #: The memory that another job could get, where that is not `memory` less `memory_used`.
    memory_free: Optional[int] = None
    #: Those of its GPUs that the scheduler knows by a type.
    gpu_types: tuple[GpuType, ...] = ()
    #: Whether a reservation or a maintenance window holds it now.
    withheld: Optional[bool] = None
    #: Since when it is out of service, and who took it out.
    out_since: Optional[int] = None
    out_by: str = ""
    #: Its other host names and its addresses.
    aliases: tuple[str, ...] = ()
    #: Whether a maintenance window holds it now, in service or not.
    maintenance: bool = False

    @property
    def cpus_active(self) -> int:
        """All CPUs of a node in service, the busy ones of a draining node, else none."""
        if self.state.in_service:
            return self.cpus
        return min(self.cpus, self.cpus_used) if self.state is NodeState.DRAINING else 0
