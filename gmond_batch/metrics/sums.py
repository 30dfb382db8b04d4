"""Every topic's stats for every subject of a Snapshot. They are made once a poll."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Optional

from gmond_batch import limits
from gmond_batch.errors import LimitError
from gmond_batch.metrics.failing import failing_hosts
from gmond_batch.metrics.stat import Level
from gmond_batch.metrics.subject import Load, Loads, Subject, Topic
from gmond_batch.metrics.topics import TOPICS
from gmond_batch.metrics.topics.gpus import ANY
from gmond_batch.model import EndedJob, Job, JobState, Snapshot

__all__ = ["Sums", "sums"]

#: Values by the key of their stat. An unknown value is left out.
Values = dict[str, float]


@dataclass(frozen=True)
class Sums:
    cluster: Values
    queues: dict[str, Values]
    #: The users and accounts with a running or pending job, the largest first.
    users: dict[str, Values]
    accounts: dict[str, Values]
    gpu_types: dict[str, Values]
    licenses: dict[str, Values]
    #: The hosts that `nodes_failing` counts, each with its failed jobs, the latest first.
    failing: dict[str, list[EndedJob]]


def sums(snapshot: Snapshot, topics: Sequence[Topic] = TOPICS) -> Sums:
    """Compute the topics' stats for the cluster, and for each queue, user and other subject."""
    if len(snapshot.queues) > limits.QUEUES:
        raise LimitError(
            f"there are {len(snapshot.queues):,} queues; the limit is {limits.QUEUES:,}"
        )
    loads = None if snapshot.jobs is None else Loads(snapshot.jobs)
    load = loads.cluster if loads else None
    cluster = Subject(Level.CLUSTER, "", snapshot, load, snapshot.jobs, snapshot.nodes)

    def each(level: Level, subjects: Iterable[Subject]) -> dict[str, Values]:
        chosen = _at_level(topics, level)
        return {subject.name: _values(subject, chosen) for subject in subjects}

    queues = each(Level.QUEUE, _queues(snapshot, loads))
    users, accounts = (loads.users, loads.accounts) if loads else ({}, {})
    return Sums(
        cluster=each(Level.CLUSTER, [cluster])[""],
        queues={name: _without_needless_gpu_stats(values) for name, values in queues.items()},
        users=each(Level.USER, _owners(Level.USER, users, snapshot)),
        accounts=each(Level.ACCOUNT, _owners(Level.ACCOUNT, accounts, snapshot)),
        gpu_types=each(Level.GPU_TYPE, _gpu_types(snapshot, load)),
        licenses=each(Level.LICENSE, _licenses(snapshot)),
        failing=failing_hosts(snapshot) or {},
    )


def _at_level(topics: Sequence[Topic], level: Level) -> list[Topic]:
    """Narrow the topics to the stats that exist at a level."""
    cut = (t._replace(stats=[stat for stat in t.stats if level in stat.levels]) for t in topics)
    return [topic for topic in cut if topic.stats]


def _values(subject: Subject, topics: Sequence[Topic]) -> Values:
    values = {}
    for topic in topics:
        found = topic.compute(subject)
        for stat in topic.stats:
            if (value := found.get(stat.key)) is not None:
                values[stat.key] = value
    return values


def _without_needless_gpu_stats(values: Values) -> Values:
    """A queue has GPU stats only if it has GPUs, or jobs that ask for some."""
    if any(values.get(key) for key in ("gpus_total", "gpus_used", "gpus_pending")):
        return values
    return {key: value for key, value in values.items() if not key.startswith("gpus_")}


def _queues(snapshot: Snapshot, loads: Optional[Loads]) -> Iterator[Subject]:
    hosts = {node.name: node for node in snapshot.nodes or ()}
    jobs: defaultdict[str, list[Job]] = defaultdict(list)
    for job in snapshot.jobs or ():
        for name in job.queues:
            jobs[name].append(job)
    for queue in sorted(snapshot.queues, key=attrgetter("name")):
        nodes = None
        if queue.nodes is not None and snapshot.nodes is not None:
            nodes = [hosts[name] for name in queue.nodes if name in hosts]
        load, own = (loads.queues[queue.name], jobs[queue.name]) if loads else (None, None)
        yield Subject(Level.QUEUE, queue.name, snapshot, load, own, nodes, queue)


def _owners(level: Level, loads: Mapping[str, Load], snapshot: Snapshot) -> list[Subject]:
    """Users or accounts, the largest first."""

    def size(name: str) -> tuple[float, float, float, str]:
        cpus, gpus = loads[name].cpus, loads[name].gpus
        running = JobState.RUNNING
        return (-cpus[running], -gpus[running] if gpus else 0, -cpus[JobState.PENDING], name)

    return [Subject(level, name, snapshot, loads[name]) for name in sorted(loads, key=size)]


def _gpu_types(snapshot: Snapshot, load: Optional[Load]) -> list[Subject]:
    """The types that the scheduler names, and then `ANY`; none if it names none."""
    names = {kind.name for node in snapshot.nodes or () for kind in node.gpu_types}
    if not names:
        return []
    asking = None
    if load and load.gpus is not None:
        asking = _pending(filter(attrgetter("gpus"), snapshot.jobs or ()))
        # A request for a type that no node has must count somewhere, too.
        names.update(name for job in asking for name, _ in job.gpu_types)
    ordered = [*sorted(names - {ANY}), ANY]
    return [Subject(Level.GPU_TYPE, name, snapshot, jobs=asking) for name in ordered]


def _licenses(snapshot: Snapshot) -> list[Subject]:
    if not snapshot.licenses:
        return []
    asking = None
    if snapshot.jobs is not None:
        asking = _pending(filter(attrgetter("licenses"), snapshot.jobs))
    names = sorted(each.name for each in snapshot.licenses)
    return [Subject(Level.LICENSE, name, snapshot, jobs=asking) for name in names]


def _pending(jobs: Iterable[Job]) -> list[Job]:
    pending = JobState.PENDING
    return [job for job in jobs if job.state is pending]
