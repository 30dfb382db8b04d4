"""A topic computes its stats for a subject: the cluster, or a queue, user, account or the like."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Callable, NamedTuple, Optional

from gmond_batch.metrics.stat import Level, Stat
from gmond_batch.model import Cause, Job, JobState, Node, Queue, Snapshot

#: Values by the key of their stat. `None` means that one is not known.
Found = Mapping[str, Optional[float]]


class Load:
    """The sums over some jobs, by state. `gpus` is `None` if a job's are not known."""

    def __init__(self) -> None:
        self.jobs: defaultdict[JobState, int] = defaultdict(int)
        self.causes: defaultdict[Optional[Cause], int] = defaultdict(int)
        self.cpus: defaultdict[JobState, int] = defaultdict(int)
        self.gpus: Optional[defaultdict[JobState, float]] = defaultdict(int)
        #: For the cluster: how many users have an active job.
        self.users = 0

    def add(
        self, jobs: int, state: JobState, cause: Optional[Cause], cpus: int, gpus: Optional[float]
    ) -> None:
        self.jobs[state] += jobs
        self.causes[cause] += jobs
        self.cpus[state] += jobs * cpus
        if gpus is None and state in ACTIVE:
            self.gpus = None
        elif gpus and self.gpus is not None:
            self.gpus[state] += jobs * gpus


#: The states in which a job makes its user and account active.
ACTIVE = (JobState.RUNNING, JobState.PENDING)


class Loads:
    """The loads of the cluster, and of each queue, user and account."""

    def __init__(self, jobs: Iterable[Job]) -> None:
        self.cluster = Load()
        self.queues: defaultdict[str, Load] = defaultdict(Load)
        self.users: defaultdict[str, Load] = defaultdict(Load)
        self.accounts: defaultdict[str, Load] = defaultdict(Load)
        # Counting alike jobs first runs in C, and leaves a fraction of them to the loop below.
        profile = attrgetter("state", "cause", "cpus", "gpus", "tasks", "queues", "user", "account")
        for shared, records in Counter(map(profile, jobs)).items():
            state, cause, cpus, gpus, tasks, queues, user, account = shared
            loads = [self.cluster, *map(self.queues.__getitem__, queues)]
            if state in ACTIVE:
                loads.append(self.users[user])
                if account:
                    loads.append(self.accounts[account])
            for load in loads:
                load.add(records * tasks, state, cause, cpus, gpus)
        self.cluster.users = len(self.users)


@dataclass(frozen=True)
class Subject:
    """What a topic's `compute` is given: the cluster, or one queue, user, GPU type or the like."""

    level: Level
    #: The name of the queue, user or other part. It is empty for the cluster.
    name: str
    snapshot: Snapshot
    #: The sums over its jobs, for the cluster, a queue, a user or an account.
    load: Optional[Load] = None
    #: Its jobs, for the cluster and a queue. For a GPU type or a licence: the pending jobs that
    #: ask for any GPU, or for any licence.
    jobs: Optional[Sequence[Job]] = None
    #: Its nodes, for the cluster and for a queue that owns some.
    nodes: Optional[Sequence[Node]] = None
    queue: Optional[Queue] = None

    def total(self, attribute: str) -> Optional[float]:
        """The sum of an attribute over its nodes."""
        return None if self.nodes is None else total(self.nodes, attribute)


def total(nodes: Iterable[Node], attribute: str) -> Optional[float]:
    """Sum an attribute over nodes. The sum is unknown if one node's value is."""
    values = list(map(attrgetter(attribute), nodes))
    return None if None in values else sum(values)


class Topic(NamedTuple):
    """Some stats, and the function that computes them for a subject at one of their levels."""

    stats: Sequence[Stat]
    compute: Callable[[Subject], Found]
