"""What a batch system holds at one moment, in terms that fit every scheduler.

`None` always means "not known". Times are epoch seconds, durations seconds and sizes bytes.
A CPU is whatever the scheduler hands out: a slot.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import NamedTuple, Optional


class JobState(str, Enum):
    RUNNING = "running"
    PENDING = "pending"
    SUSPENDED = "suspended"
    EXITING = "exiting"


class Cause(str, Enum):
    """Why a pending job has not started."""

    CAPACITY = "capacity"
    POLICY = "policy"
    HELD = "held"
    BROKEN = "broken"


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


class Job(NamedTuple):
    """A job, an array task, or several alike tasks of an array. Sizes are those of one task."""

    #: Without the server's name or a task index. The tasks of an array share it.
    id: str
    state: JobState
    user: str
    #: Several for a job that may start in any of them; none if it names none.
    queues: tuple[str, ...]
    cpus: int
    gpus: Optional[float] = 0
    #: How many tasks this record stands for.
    tasks: int = 1
    #: Set for pending jobs only.
    cause: Optional[Cause] = None
    #: The index, if this is a single task of an array.
    task: Optional[str] = None
    #: The scheduler's own number for this task, where each has one.
    serial: Optional[str] = None
    name: Optional[str] = None
    account: Optional[str] = None
    node_count: Optional[int] = None
    #: Where it runs, each host once. May be expanded only when iterated.
    hosts: Iterable[str] = ()
    submitted: Optional[int] = None
    #: Since when it could have started.
    eligible: Optional[int] = None
    started: Optional[int] = None
    time_limit: Optional[int] = None
    memory: Optional[int] = None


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

    @property
    def cpus_active(self) -> int:
        """All CPUs of a node in service, the busy ones of a draining node, else none."""
        if self.state.in_service:
            return self.cpus
        return min(self.cpus, self.cpus_used) if self.state is NodeState.DRAINING else 0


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
    #: Out of use for a while, and until someone steps in.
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


@dataclass(frozen=True)
class Snapshot:
    """The result of one poll. A part is `None` if it was not asked for or cannot be seen."""

    taken: float
    #: Of the server, or of the GPU driver.
    version: Optional[str] = None
    jobs: Optional[Sequence[Job]] = None
    nodes: Optional[Sequence[Node]] = None
    queues: Sequence[Queue] = ()
    reservations: Optional[Sequence[Reservation]] = None
    #: The cards of this host.
    cards: Optional[Sequence[Gpu]] = None
    #: Records that could not be read.
    skipped: int = 0
    #: Why `jobs` is `None` although they were asked for.
    jobs_error: Optional[str] = None
    #: Why `reservations` is `None` although they were asked for.
    reservations_error: Optional[str] = None
    #: Anything else that the administrator should know, a line each.
    warnings: tuple[str, ...] = ()

    def queue(self, name: str) -> Queue:
        """The queue of that name; raises `KeyError` if there is none."""
        return {queue.name: queue for queue in self.queues}[name]

    @property
    def active_nodes(self) -> Optional[list[Node]]:
        """The nodes that are in service or still finish their jobs."""
        if self.nodes is None:
            return None
        return [n for n in self.nodes if n.state.in_service or n.state is NodeState.DRAINING]

    @property
    def cpus_used(self) -> Optional[int]:
        """The slots that are booked on all nodes."""
        return None if self.nodes is None else sum(node.cpus_used for node in self.nodes)

    def reserved(self, queue: Optional[str] = None) -> Optional[ReservedSlots]:
        """The reserved slots that a queue may use, or those of the whole cluster."""
        if self.reservations is None:
            return None
        usable = [r for r in self.reservations if queue is None or queue in r.queues]
        total, free = sum(r.total for r in usable), sum(r.free for r in usable)
        return ReservedSlots(total, total - free, free)

    def without_gpus(self, why: str) -> Snapshot:
        """The same with every count of GPUs unknown, and a warning."""
        return replace(
            self,
            jobs=self.jobs and [job._replace(gpus=None) for job in self.jobs],
            nodes=self.nodes
            and [replace(node, gpus=None, gpus_used=None, gpus_free=None) for node in self.nodes],
            warnings=(*self.warnings, why),
        )
