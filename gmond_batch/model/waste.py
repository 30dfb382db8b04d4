"""What is booked and not used."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple, Optional

from gmond_batch.model.jobs import Job

#: The keys of `Snapshot.errors` for the parts of a poll that read and judge the nodes' readings.
GMETAD, CARD_NUMBERS, WASTE = "gmetad", "card numbers", "waste"
PARTS = (GMETAD, CARD_NUMBERS, WASTE)


class IdleJob(NamedTuple):
    """A job that holds idle cards. Each figure is the least that the readings allow."""

    job: Job
    #: Where its idle cards are.
    hosts: tuple[str, ...]
    #: The cards that it holds on all its hosts, and the idle ones among them.
    gpus: float
    gpus_wasted: float
    #: For how long all its idle cards have been idle while it ran.
    idle_seconds: float
    #: For each idle card, the job's share of it and its idle seconds; the longest first.
    spells: tuple[tuple[float, float], ...]
    #: Whether any idle card has memory in use.
    holds_memory: Optional[bool]

    @property
    def gpu_seconds(self) -> float:
        return sum(share * seconds for share, seconds in self.spells)


class SharedNode(NamedTuple):
    """Idle cards that are held by one or more of several jobs."""

    host: str
    #: The booked cards, and those idle ones that no `IdleJob` accounts for.
    gpus: float
    gpus_wasted: float
    idle_seconds: float
    jobs: tuple[Job, ...]
    #: Why the cards' numbers did not tell the jobs apart.
    why: str


class LowCpuJob(NamedTuple):
    """How many of its CPUs a job keeps busy. `Waste.low_cpu` has those that use few."""

    job: Job
    hosts: tuple[str, ...]
    cpus_busy: float
    #: Whether `cpus_busy` is the scheduler's mean over the run, and not gmond's last sample.
    whole_run: bool


class Doubt(str, Enum):
    """Why a node's booked cards were not judged."""

    UNMATCHED = "no Ganglia host has the node's name"
    AMBIGUOUS = "the node's name fits several Ganglia hosts, or another node's"
    OTHER_CLUSTER = "the only Ganglia host of that name is in another cluster"
    NO_READING = "no fresh reading"
    NO_UTILIZATION = "the card gives no utilisation, as under MIG"
    MISCOUNT = "the scheduler and the node count the cards differently, as under MIG"
    NO_CLOCK = "the node publishes no gpuN_idle_seconds, and has not been watched long enough"
    FAULTY = "the card reports a fault, so its job may be unable to use it"
    SHARED = "other users' jobs are on the node too, and its idle cards may be theirs"
    # These cards have a fresh reading, so they are not among `gpus_unjudged`.
    NOT_WATCHED = "idle now, but not watched long enough"
    NO_JOB = "idle, but no running job is known to hold them"


class Unjudged(NamedTuple):
    """Booked cards of one node of which it cannot be told whether they are wasted."""

    host: str
    gpus: float
    doubt: Doubt


@dataclass(frozen=True)
class Waste:
    """What the bookings and the hosts' own readings show together. The worst comes first."""

    idle_after: float
    #: Whether there was any source of the cards' readings.
    cards_read: bool = False
    jobs: tuple[IdleJob, ...] = ()
    shared: tuple[SharedNode, ...] = ()
    unjudged: tuple[Unjudged, ...] = ()
    cpus_wasted: Optional[float] = None
    low_cpu: tuple[LowCpuJob, ...] = ()
    #: The runs whose use of CPUs is known, low or not, as `readings.bookings.run_of` names them.
    cpu_judged: frozenset[str] = frozenset()

    @property
    def gpus_wasted(self) -> Optional[float]:
        if not self.cards_read:
            return None
        return sum(j.gpus_wasted for j in self.jobs) + sum(n.gpus_wasted for n in self.shared)

    @property
    def gpus_unjudged(self) -> Optional[float]:
        if not self.cards_read:
            return None
        read = (Doubt.NOT_WATCHED, Doubt.NO_JOB)
        return sum(node.gpus for node in self.unjudged if node.doubt not in read)
