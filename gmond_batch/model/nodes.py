"""Hosts, and what is booked on them."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple, Optional

from gmond_batch.model.cards import Gpu


class NodeState(str, Enum):
    IDLE = "idle"
    BUSY = "busy"
    DRAINING = "draining"
    OFFLINE = "offline"
    DOWN = "down"

    @classmethod
    def of(cls, *, down: bool, closed: bool, has_jobs: bool) -> NodeState:
        """Return a node's state. `closed` is whether an administrator took it out of service."""
        if down:
            return cls.DOWN
        if closed:
            return cls.DRAINING if has_jobs else cls.OFFLINE
        return cls.BUSY if has_jobs else cls.IDLE

    @property
    def in_service(self) -> bool:
        return self in (NodeState.IDLE, NodeState.BUSY)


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


class ReservedPart(NamedTuple):
    """How much of a node's free CPUs and GPUs is reserved, where the rest is open to all."""

    cpus: int
    gpus: float = 0
    #: The reserved GPUs that have a type, as pairs of type and count.
    gpu_types: tuple[tuple[str, float], ...] = ()


class Window(NamedTuple):
    """A reservation or a maintenance window: a time for which hosts are set aside."""

    name: str
    start: int
    #: `None` if it has no end.
    end: Optional[int]
    hosts: tuple[str, ...]
    maintenance: bool = False


@dataclass(frozen=True)
class Node:
    """A host. `used` is booked; `free` is what another job could get now."""

    name: str
    state: NodeState
    cpus: int
    cpus_used: int
    cpus_free: int
    gpus: Optional[float] = None
    gpus_used: Optional[float] = None
    gpus_free: Optional[float] = None
    memory: Optional[int] = None
    memory_used: Optional[int] = None
    #: Why it is out of service, in the administrator's or the scheduler's words.
    reason: str = ""
    cards: tuple[Gpu, ...] = ()
    #: The memory that another job could get, where that is not `memory` less `memory_used`.
    memory_free: Optional[int] = None
    #: Its GPUs by type, for those that the scheduler knows by a type.
    gpu_types: tuple[GpuType, ...] = ()
    #: Whether a reservation or a maintenance window holds it now, or a part of it.
    withheld: Optional[bool] = None
    #: Since when it is out of service, and who took it out.
    out_since: Optional[int] = None
    out_by: str = ""
    #: Its other host names and its addresses.
    aliases: tuple[str, ...] = ()
    #: Whether a maintenance window holds it now, in service or not.
    maintenance: bool = False
    #: The part that is `withheld`, if that is not all of it.
    reserved_part: Optional[ReservedPart] = None
    #: The memory that the smallest job gets here if it asks for none.
    default_job_memory: Optional[int] = None

    @property
    def cpus_withheld(self) -> Optional[int]:
        """The free CPUs that a reservation or a maintenance window holds now."""
        if self.withheld is None:
            return None
        if self.reserved_part:
            return self.reserved_part.cpus
        return self.cpus_free if self.withheld else 0

    @property
    def gpus_withheld(self) -> Optional[float]:
        """The free GPUs that a reservation or a maintenance window holds now."""
        if self.withheld is None or self.gpus_free is None:
            return None
        if self.reserved_part:
            return self.reserved_part.gpus
        return self.gpus_free if self.withheld else 0

    @property
    def gpu_types_withheld(self) -> tuple[tuple[str, float], ...]:
        """The withheld GPUs that have a type, as pairs of type and count."""
        if self.reserved_part:
            return self.reserved_part.gpu_types
        return tuple((kind.name, kind.free) for kind in self.gpu_types) if self.withheld else ()

    @property
    def memory_left(self) -> Optional[int]:
        """The memory that is not booked, and not kept for the system."""
        if self.memory_free is not None:
            return self.memory_free
        if self.memory is None or self.memory_used is None:
            return None
        return max(self.memory - self.memory_used, 0)

    @property
    def gpus_stranded(self) -> Optional[float]:
        """The free GPUs beside which there is no CPU, or too little memory, for a job."""
        if self.gpus_free is None:
            return None
        left = self.memory_left if self.memory else None
        lacks_memory = left is not None and left < (self.default_job_memory or 1)
        return self.gpus_free if self.cpus_free == 0 or lacks_memory else 0

    @property
    def cpus_active(self) -> int:
        """All CPUs of a node in service, the busy ones of a draining node, else none."""
        if self.state.in_service:
            return self.cpus
        return min(self.cpus, self.cpus_used) if self.state is NodeState.DRAINING else 0
