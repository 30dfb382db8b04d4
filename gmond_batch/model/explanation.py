"""The answer to why a job waits."""

from __future__ import annotations

from enum import Enum
from typing import NamedTuple, Optional

from gmond_batch.model.jobs import Cause


class Standing(str, Enum):
    """A job's state, or why it has none."""

    PENDING = "pending"
    RUNNING = "running"
    SUSPENDED = "suspended"
    EXITING = "exiting"
    ENDED = "ended"
    #: Not listed, by a scheduler that hides other users' jobs.
    HIDDEN = "hidden"
    UNKNOWN = "unknown"


class Shortage(NamedTuple):
    """The figures of a blocker: a job asks for more of a resource than some hosts have free."""

    #: "cpu", "memory" (in bytes), "gpu", "gpu:TYPE", "license:NAME", or the scheduler's own name.
    resource: str
    asked: float
    #: The sum over `hosts`. A licence has no hosts.
    free: float
    hosts: tuple[str, ...] = ()


class Explanation(NamedTuple):
    """The answer about one job, or about several alike ones. Its texts are whole sentences."""

    id: str
    state: Standing
    summary: str
    user: Optional[str] = None
    queues: tuple[str, ...] = ()
    #: Set for pending jobs only.
    cause: Optional[Cause] = None
    #: Why it waits or how it ended, in the scheduler's own words and in ours.
    reason: Optional[str] = None
    meaning: Optional[str] = None
    blockers: tuple[str, ...] = ()
    place: Optional[str] = None
    #: The planned or the earliest start, and the same in words.
    start: Optional[int] = None
    forecast: Optional[str] = None
    advice: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    #: The ids of the other jobs that have this very answer.
    alike: tuple[str, ...] = ()
    #: The ids of the other jobs that its blockers name.
    mentions: tuple[str, ...] = ()
    #: The commands with which sentences of `advice` end, quoted for a shell.
    commands: tuple[str, ...] = ()
    shortages: tuple[Shortage, ...] = ()
    #: Whether a blocker or the scheduler's plan is known. If not, the answer is "cannot tell".
    proved: bool = True
    #: Whether all that is known to block the job passes with time.
    passes: bool = False
    #: The job's name, and how many pending tasks the answer is about.
    name: Optional[str] = None
    tasks: int = 1

    @property
    def found(self) -> bool:
        return self.state not in (Standing.HIDDEN, Standing.UNKNOWN)
