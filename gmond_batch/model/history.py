"""What a scheduler remembers of its jobs, and what it cannot tell."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple, Optional

from gmond_batch.model.jobs import JobEnd, JobState


class HistoryQuery(NamedTuple):
    """Which runs are wanted: those that overlap the period and match every filter that is set."""

    #: `None` is as far back as the scheduler remembers, and needs `job`.
    since: Optional[int] = None
    #: The first second after the period. `None` is now.
    until: Optional[int] = None
    #: A job's bare number. It matches all tasks of an array, and every attempt. Only with this
    #: filter does the answer also have a `Run` for what is still pending.
    job: Optional[str] = None
    owner: Optional[str] = None
    account: Optional[str] = None
    queue: Optional[str] = None
    host: Optional[str] = None
    #: Another cluster of the same database, for a scheduler that has such.
    cluster: Optional[str] = None
    #: Whether the caller has polled, so that a backend need not poll for the runs that go on.
    polled: bool = False


class KilledBy(str, Enum):
    MEMORY = "memory"
    TIME = "time"
    NODE = "node"
    PREEMPTION = "preemption"
    #: A limit other than the job's own time and memory, such as its account's budget.
    LIMIT = "limit"
    OWNER = "owner"
    OTHER_USER = "other_user"


class Measurement(NamedTuple):
    """How a run's use was measured, which decides what may be advised from it."""

    #: The source of each figure in the scheduler's words, such as "sacct TotalCPU".
    cpu_source: str = ""
    memory_source: str = ""
    #: Seconds between the samples of a figure, where what happens between two samples is lost.
    cpu_sampled_every: Optional[int] = None
    memory_sampled_every: Optional[int] = None
    #: Whether the memory figure includes the file cache.
    counts_cache: bool = False
    #: Whether it is virtual memory, which a job may reserve and never touch.
    is_virtual: bool = False
    #: Whether processes may have gone uncounted, such as ranks that ssh started on other nodes.
    partial: bool = False
    #: For how many seconds a running job had run when its CPU time was read, if that was earlier.
    cpu_measured_after: Optional[int] = None


class FailedStep(NamedTuple):
    """A program that a job launched through the scheduler, and that did not complete."""

    #: As the scheduler writes it, such as "12.0".
    id: str
    exit_code: Optional[int] = None
    signal: Optional[int] = None
    out_of_memory: bool = False
    #: The step's own limit, if that was less than the job's memory.
    memory_asked: Optional[int] = None


class Run(NamedTuple):
    """One attempt of one job. A job that ended without starting has one, with no start."""

    #: The job's bare number. The tasks of an array share it.
    id: str
    user: str
    #: The index of an array's task.
    task: Optional[str] = None
    #: How many tasks this record stands for, and which: those that ended together unstarted.
    tasks: int = 1
    indices: Optional[str] = None
    #: The scheduler's own number for this task, where each has one.
    serial: Optional[str] = None
    name: Optional[str] = None
    account: Optional[str] = None
    queue: Optional[str] = None
    #: Where it ran, each host once. May be expanded only when iterated.
    hosts: Iterable[str] = ()

    submitted: Optional[int] = None
    #: Since when it could have started.
    eligible: Optional[int] = None
    started: Optional[int] = None
    #: `None` while it runs.
    ended: Optional[int] = None
    #: Without the time for which it was suspended.
    wall_seconds: Optional[int] = None

    #: `None` while it runs, and where the scheduler does not tell.
    end: Optional[JobEnd] = None
    killed_by: Optional[KilledBy] = None
    #: The name of the user who cancelled it.
    cancelled_by: Optional[str] = None
    #: The script's own exit code, and the signal that ended it.
    exit_code: Optional[int] = None
    signal: Optional[int] = None
    #: How it ended, in the scheduler's own words.
    reason: Optional[str] = None
    #: What else is known of its end, as a phrase: "its output file could not be opened".
    detail: Optional[str] = None
    #: Whether the job went back into the queue after this run.
    requeued: bool = False
    #: Where its standard output went.
    output: Optional[str] = None

    # What it asked for, or was given. Sizes are those of the whole job.
    time_limit: Optional[int] = None
    node_count: Optional[int] = None
    cpus: Optional[int] = None
    memory_asked: Optional[int] = None
    gpus: Optional[float] = None
    #: Those of `gpus` that have a type, as pairs of type and count.
    gpu_types: tuple[tuple[str, float], ...] = ()

    # What it used.
    cpu_seconds: Optional[float] = None
    memory_peak: Optional[int] = None
    #: The mean over the run and its cards, as a fraction, where the scheduler measures that.
    gpu_utilization: Optional[float] = None
    measurement: Measurement = Measurement()

    #: The state of a run that has not ended. With `None` it is running if it has a start.
    state: Optional[JobState] = None
    #: The names under which it made its requests, where a scheduler has several, as in
    #: `(("memory", "h_vmem"),)`. Only `Backend.directive` reads them.
    request_names: tuple[tuple[str, str], ...] = ()
    #: Whether the job went on with another size. The next `Run` is the rest of the same attempt.
    resized: bool = False
    #: The part of `wall_seconds` inside the query's period. It is set only for a run that was
    #: suspended and crosses an end of the period.
    wall_in_period: Optional[int] = None
    #: The steps that failed while the job's script went on, or that made it fail.
    failed_steps: tuple[FailedStep, ...] = ()
    #: Whether the scheduler launched several processes for it at once, each with its own CPUs.
    has_parallel_tasks: bool = False
    #: The job whose part this is and the part's number, where each part has its own request.
    part: Optional[tuple[str, int]] = None
    #: For a resource, the options that it may have used and that the advised one must replace.
    rival_options: tuple[tuple[Resource, str], ...] = ()
    #: How many CPUs it asked for, where `cpus` can be more: whole cores, or whole nodes.
    cpus_asked: Optional[int] = None
    #: What another of its steps may have held at the time of `memory_peak`.
    memory_beside_peak: int = 0


class Resource(str, Enum):
    """What a job script asks for."""

    TIME = "time"
    CPUS = "CPUs"
    MEMORY = "memory"
    GPUS = "GPUs"
    #: The indices of an array's tasks.
    TASKS = "tasks"


class Allowance(NamedTuple):
    """A budget or a limit that applies to a user, and how much of it is taken."""

    #: Whom it binds, as in "account chem" or "user1 in QOS normal".
    holder: str
    #: The scheduler's name for it, as in "GrpTRESMins cpu".
    setting: str
    #: What it counts, in the plural: "CPU hours", "running jobs", or "bytes" for memory.
    unit: str
    limit: float
    used: float
    #: Whether use adds up over time, as in a budget. Else it is freed when a job ends.
    is_budget: bool = False

    @property
    def left(self) -> float:
        return max(self.limit - self.used, 0)


class MissingKind(str, Enum):
    PURGED = "purged"
    HIDDEN = "hidden"
    NOT_KEPT = "not kept"
    NOT_YET_WRITTEN = "not yet written"
    UNREADABLE = "unreadable"


class Missing(NamedTuple):
    """A reason why a history may lack runs."""

    kind: MissingKind
    #: What is missing and why, as a whole sentence.
    cause: str
    #: The setting or command that would supply it, as a whole sentence.
    remedy: Optional[str] = None
    #: Whether whole jobs may be missing, and not only the earlier runs of jobs that are there.
    lacks_jobs: bool = True

    @property
    def text(self) -> str:
        """The cause, followed by the remedy if there is one."""
        return f"{self.cause} {self.remedy}" if self.remedy else self.cause


class ClusterSize(NamedTuple):
    """What a cluster had for a time, whether its nodes were up or not."""

    since: int
    until: int
    cpus: int
    gpus: Optional[float] = None
    gpu_types: tuple[tuple[str, float], ...] = ()


@dataclass
class History:
    """The answer to a `HistoryQuery`. Read `runs` once: only then is `missing` whole."""

    #: The runs of one job come oldest first.
    runs: Iterable[Run] = ()
    missing: list[Missing] = field(default_factory=list)
    #: The cluster through the period, oldest first. `None` if the scheduler never records that.
    sizes: Optional[list[ClusterSize]] = None
