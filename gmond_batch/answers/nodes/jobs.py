"""The jobs on each node, and when their time limits will have emptied it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence
from enum import Enum
from typing import NamedTuple, Optional

from gmond_batch.backends import Backend
from gmond_batch.model import Job, JobState, Node, NodeState, Snapshot
from gmond_batch.system import durations

_YEAR = 365 * durations.DAY


class NodeJob(NamedTuple):
    """A job on a node. `cpus`, `gpus` and `memory` are the whole job's, on all of its nodes."""

    #: As the scheduler's commands take it, with the index of an array's task.
    id: str
    user: str
    state: JobState
    name: Optional[str]
    node_count: int
    cpus: int
    gpus: Optional[float]
    memory: Optional[int]
    started: Optional[int]
    time_limit: Optional[int]
    #: When its time limit runs out. The clock of a suspended job stands still, so it has none.
    ends_by: Optional[int]
    #: The scheduler's numbers for the cards that it holds on this node, if those are known.
    cards: Optional[tuple[int, ...]] = None


class PlannedJob(NamedTuple):
    """A pending job that the scheduler plans to start on a node."""

    id: str
    start: int


class Empty(str, Enum):
    """What is known of when a node will have no jobs."""

    NOW = "now"
    #: Every job has a time limit, and `empty_by` is the last of their ends.
    BY_LIMITS = "by_limits"
    #: Its last jobs have ended, and the scheduler is cleaning up after them.
    EXITING = "exiting"
    NO_LIMIT = "no_limit"
    SUSPENDED = "suspended"
    UNKNOWN = "unknown"


class JobsByHost:
    """The jobs of one Snapshot on some hosts, sorted out in a single pass.

    With `locate`, the scheduler is asked which cards they hold, where the poll does not tell.
    """

    def __init__(
        self, backend: Backend, snapshot: Snapshot, hosts: Collection[str], *, locate: bool = False
    ) -> None:
        self._backend = backend
        self._is_known = snapshot.jobs is not None and snapshot.jobs_failure is None
        self._jobs: defaultdict[str, list[NodeJob]] = defaultdict(list)
        self._planned: dict[str, PlannedJob] = {}
        wanted = set(hosts)
        present = []
        known_jobs = snapshot.jobs if self._is_known else None
        for job in known_jobs or ():
            if job.state is not JobState.PENDING:
                if not wanted.isdisjoint(job.hosts):
                    present.append(job)
            elif job.planned_start is not None:
                self._note_plan(job, job.planned_start, wanted)
        if locate:
            present = _with_placements(backend, present)
        for job in present:
            self._note_job(job, wanted)

    def _note_job(self, job: Job, wanted: set[str]) -> None:
        hosts = set(job.hosts)
        cards = {place.host: place.cards for place in job.placements or ()}
        # A scheduler may give a job without a limit one of a year.
        limit = job.time_limit if job.time_limit and job.time_limit < _YEAR else None
        whole = NodeJob(
            id=self._id(job),
            user=job.user,
            state=job.state,
            name=job.name,
            node_count=len(hosts),
            cpus=job.cpus,
            gpus=job.gpus,
            memory=job.memory,
            started=job.started,
            time_limit=limit,
            ends_by=None if limit is None else _ends_by(job, limit),
        )
        for host in hosts & wanted:
            self._jobs[host].append(whole._replace(cards=cards[host]) if host in cards else whole)

    def _note_plan(self, job: Job, start: int, wanted: set[str]) -> None:
        for host in wanted.intersection(job.planned_hosts):
            if host not in self._planned or start < self._planned[host].start:
                self._planned[host] = PlannedJob(self._id(job), start)

    def planned_on(self, host: str) -> Optional[PlannedJob]:
        """Return the job that is planned to start there first."""
        return self._planned.get(host)

    def on(self, host: str) -> Optional[tuple[NodeJob, ...]]:
        """Return a host's jobs, the oldest first, or `None` if not all jobs can be seen."""
        if not self._is_known:
            return None
        jobs = self._jobs.get(host, ())
        return tuple(sorted(jobs, key=lambda job: (job.started or 0, len(job.id), job.id)))

    def _id(self, job: Job) -> str:
        return self._backend.task_id.format(id=job.id, task=job.task) if job.task else job.id


def _with_placements(backend: Backend, jobs: Sequence[Job]) -> list[Job]:
    unplaced = [job for job in jobs if job.gpus and job.placements is None]
    located = backend.locate(unplaced) if unplaced else {}
    return [job._replace(placements=located.get(job, job.placements)) for job in jobs]


def _ends_by(job: Job, limit: int) -> Optional[int]:
    if job.state is not JobState.RUNNING:
        return None
    if job.ends_by is not None:
        return job.ends_by
    return None if job.started is None else job.started + limit


def when_empty(
    node: Node, jobs: Optional[Sequence[NodeJob]], *, may_lack_jobs: bool
) -> tuple[Empty, Optional[int]]:
    """Tell what is known of when a node's present jobs will have ended, and by which time."""
    if not jobs:
        has_work = node.cpus_used > 0 or node.state in (NodeState.BUSY, NodeState.DRAINING)
        return (Empty.UNKNOWN if has_work else Empty.NOW), None
    if may_lack_jobs and sum(job.cpus for job in jobs if job.node_count == 1) < node.cpus_used:
        return Empty.UNKNOWN, None
    staying = [job for job in jobs if job.state is not JobState.EXITING]
    if not staying:
        return Empty.EXITING, None
    if any(job.time_limit is None for job in staying):
        return Empty.NO_LIMIT, None
    if any(job.state is JobState.SUSPENDED for job in staying):
        return Empty.SUSPENDED, None
    ends = [job.ends_by for job in staying if job.ends_by is not None]
    if len(ends) < len(staying):
        return Empty.UNKNOWN, None
    return Empty.BY_LIMITS, max(ends)
