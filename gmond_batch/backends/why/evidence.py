"""What a backend reports about a pending job. `verdict` turns it into the answer."""

from __future__ import annotations

from enum import Enum
from typing import NamedTuple, Optional

from gmond_batch.backends.why.request import Demand
from gmond_batch.model import Cause
from gmond_batch.model.explanation import Shortage

#: In a command, the jobs that the answer is about. As a word of its own it becomes one word for
#: each job. Inside a word, as in "JobId={jobs}", it becomes a list with commas.
JOBS = "{jobs}"


class Proof(Enum):
    """The only grounds on which a job is broken."""

    #: It would not fit even if all nodes in service were idle.
    SIZE = "size"
    #: It is over a limit even with nothing else counted against that limit.
    LIMIT = "limit"
    #: The scheduler says that it will not start the job as it is.
    SCHEDULER = "scheduler"
    #: It depends on a broken job.
    DEPENDENCY = "dependency"


class Source(str, Enum):
    """What a text may reveal beyond the job itself. Each value is a field of `Privacy`."""

    JOBS = "jobs"
    NODES = "nodes"
    QUEUES = "queues"
    RESERVATIONS = "reservations"
    OWNERS = "owners"


class Remedy(NamedTuple):
    """Something that a person can do. Waiting is no remedy: see `Finding.wait`."""

    #: A sentence without its full stop, such as "Release it".
    text: str
    #: The words of a command that removes the blocker. It runs as it stands, but for `JOBS`.
    command: tuple[str, ...] = ()


class Finding(NamedTuple):
    """One thing that is known to keep a job waiting."""

    #: `Cause.BROKEN` counts only with a `proof`.
    cause: Cause
    #: A phrase, such as "it is on hold".
    meaning: str
    #: Whole sentences, with the scheduler's own figures.
    blockers: tuple[str, ...] = ()
    remedies: tuple[Remedy, ...] = ()
    #: What to wait for, if time alone removes this blocker: "for its other tasks to end".
    wait: Optional[str] = None
    #: The time before which this blocker keeps the job from starting, if that is fixed.
    until: Optional[int] = None
    proof: Optional[Proof] = None
    shortages: tuple[Shortage, ...] = ()
    #: The ids of the other jobs that its blockers name.
    mentions: tuple[str, ...] = ()
    #: A visitor from whom one of these is hidden gets only the `meaning`.
    reveals: tuple[Source, ...] = tuple(Source)
    #: Whether the scheduler is known to go on planning a start that this blocker does not allow.
    voids_plan: bool = False


class Plan(NamedTuple):
    """A start that the scheduler itself has planned. An earliest start is `Finding.until`."""

    start: int
    #: Where, in the scheduler's notation.
    hosts: str = ""


class Evidence(NamedTuple):
    """All that an answer rests on, but for the place in line. No text names the job itself."""

    #: The scheduler's words, if it has better ones than `Job.reason`, and a phrase for them.
    reason: Optional[str] = None
    meaning: Optional[str] = None
    findings: tuple[Finding, ...] = ()
    #: What the job asks of the nodes. Each demand must be met. With none, no room is weighed.
    demands: tuple[Demand, ...] = ()
    #: Whatever else the job or its queue asks for, as phrases: "its constraint [a*2&b]".
    unweighed: tuple[str, ...] = ()
    #: Its seats by licence, if any one of these licences is enough.
    license_choices: tuple[tuple[str, int], ...] = ()
    plan: Optional[Plan] = None
    #: What could not be found out, as whole sentences.
    notes: tuple[str, ...] = ()
