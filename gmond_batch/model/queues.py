"""Queues, with their limits and reservations."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Optional

from gmond_batch.model.nodes import GpuCount


@dataclass(frozen=True)
class Limits:
    """What a queue allows, with what it inherits from the server. `None` is no limit."""

    max_wall_time: Optional[int] = None
    default_wall_time: Optional[int] = None
    max_cpu_time: Optional[int] = None
    default_cpu_time: Optional[int] = None
    #: For one job.
    max_cpus: Optional[int] = None
    max_memory: Optional[int] = None
    max_virtual_memory: Optional[int] = None
    #: Jobs in the queue, and running jobs.
    max_jobs: Optional[int] = None
    max_running: Optional[int] = None
    priority: Optional[int] = None


class Slots(NamedTuple):
    """A queue's own count of its slots, where the scheduler keeps one."""

    used: int
    reserved: int
    available: int
    total: int
    #: The slots that are out of use for a while, and those that need an administrator.
    disabled: int
    manual: int


@dataclass(frozen=True)
class Queue:
    """A queue or partition."""

    name: str
    #: Whether it accepts jobs, and whether it starts them.
    enabled: Optional[bool] = None
    started: Optional[bool] = None
    routing: bool = False
    #: The hosts that it can use; `None` where queues own no nodes.
    nodes: Optional[tuple[str, ...]] = None
    slots: Optional[Slots] = None
    limits: Optional[Limits] = None
    #: Its settings in the scheduler's own words, for scripts.
    attributes: Mapping[str, str] = field(default_factory=dict)
    #: Its GPUs, where they are not the sums over its nodes.
    gpus: Optional[GpuCount] = None
    #: The most CPUs that it could still book on each of its nodes, where it has its own slots.
    cpus_free_on: Optional[Mapping[str, int]] = None

    @property
    def is_open(self) -> Optional[bool]:
        if self.enabled is None or self.started is None:
            return None
        return self.enabled and self.started


@dataclass(frozen=True)
class Reservation:
    """Slots kept for the short-deadline jobs of some queues, less those on nodes that are out."""

    name: str
    queues: tuple[str, ...]
    total: int
    free: int


class ReservedSlots(NamedTuple):
    total: int
    used: int
    free: int
