"""Unfinished jobs, and jobs that have just ended."""

from __future__ import annotations

from collections.abc import Iterable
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


class Placement(NamedTuple):
    """The GPUs that a running job holds on one host."""

    host: str
    gpus: float
    #: Which cards, by the scheduler's own numbers, if it tells.
    cards: Optional[tuple[int, ...]] = None


class CpuUse(NamedTuple):
    """What the scheduler has measured of a running job, both as of one moment."""

    cpu_time: int
    wall_time: int


class Job(NamedTuple):
    """A job, an array task, or several alike tasks of an array. Sizes are those of one task."""

    #: Without the server's name or a task index. The tasks of an array share it.
    id: str
    state: JobState
    user: str
    #: The queues in which it runs or may start. A pending job can name several, or none.
    queues: tuple[str, ...]
    cpus: int
    gpus: Optional[float] = None
    #: How many tasks this record stands for.
    tasks: int = 1
    #: Why a pending job has not started.
    cause: Optional[Cause] = None
    #: The index, if this is a single task of an array.
    task: Optional[str] = None
    #: The scheduler's own number for this task, where each has one. Where several servers number
    #: their own jobs, it begins with `SERVER#`.
    serial: Optional[str] = None
    name: Optional[str] = None
    account: Optional[str] = None
    node_count: Optional[int] = None
    #: Where it runs, each host once. It may be a `HostList`, which is expanded when iterated.
    hosts: Iterable[str] = ()
    submitted: Optional[int] = None
    #: Since when it could have started.
    eligible: Optional[int] = None
    started: Optional[int] = None
    time_limit: Optional[int] = None
    memory: Optional[int] = None
    #: Why it waits, in the scheduler's own words.
    reason: Optional[str] = None
    #: The GPUs that a pending job asks for by type, as pairs of type and count.
    gpu_types: tuple[tuple[str, float], ...] = ()
    #: The licences that a pending job asks for, as pairs of name and seats.
    licenses: tuple[tuple[str, int], ...] = ()
    #: Where a running job's GPUs are, if the list of jobs tells. Else see `Backend.locate`.
    placements: Optional[tuple[Placement, ...]] = None
    cpu_use: Optional[CpuUse] = None
    #: Which tasks of an array a record of several stands for, as in "1,4-9,13-20:2".
    indices: Optional[str] = None
    #: When and where the scheduler has planned to start a pending job, if it tells.
    planned_start: Optional[int] = None
    planned_hosts: Iterable[str] = ()
    #: The reservation that it runs in, or asks for.
    reservation: Optional[str] = None
    #: When a running job's time limit runs out, if the scheduler tells. A suspension delays that.
    ends_by: Optional[int] = None


def server_in(serial: Optional[str]) -> str:
    """Return the server that numbered a job, or an empty text where there is only one."""
    return (serial or "").rpartition("#")[0]


class JobEnd(str, Enum):
    COMPLETED = "completed"
    #: A non-zero exit, a signal, lack of memory, or a failure of the node or of the launch.
    FAILED = "failed"
    TIMEOUT = "timeout"
    #: By a person, or to make room for another job.
    CANCELLED = "cancelled"


class EndedJob(NamedTuple):
    """A job that has ended, and that the scheduler still lists."""

    id: str
    end: JobEnd
    user: str
    ended: int
    submitted: Optional[int] = None
    #: `None` if it never started.
    started: Optional[int] = None
    #: Where it ran, if that was on one host.
    host: Optional[str] = None
    tasks: int = 1
    task: Optional[str] = None
    #: How it ended, in the scheduler's own words.
    reason: Optional[str] = None
    #: Whether only this run ended, and the job is among the unfinished ones again.
    requeued: bool = False
