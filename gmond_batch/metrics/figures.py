"""The sums. Each result maps a stat's key to its value, and leaves out what is not known."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from operator import attrgetter
from typing import NamedTuple, Optional

from gmond_batch import limits
from gmond_batch.errors import LimitError
from gmond_batch.metrics.catalogue import STATS, Level
from gmond_batch.model import Cause, Job, JobState, Node, NodeState, Queue, Snapshot

Values = dict[str, float]
_Partial = dict[str, Optional[float]]


class Figures(NamedTuple):
    cluster: Values
    queues: dict[str, Values]
    #: Those with a running or pending job, the largest first.
    users: dict[str, Values]
    accounts: dict[str, Values]


def figures(snapshot: Snapshot) -> Figures:
    if len(snapshot.queues) > limits.QUEUES:
        raise LimitError(
            f"there are {len(snapshot.queues):,} queues; the limit is {limits.QUEUES:,}"
        )
    work = None if snapshot.jobs is None else _Work(snapshot.jobs, snapshot.taken)
    nodes = {node.name: node for node in snapshot.nodes or ()}
    return Figures(
        cluster=_known(_cluster(snapshot, work), Level.CLUSTER),
        queues={
            queue.name: _known(_queue(queue, snapshot, nodes, work), Level.QUEUE)
            for queue in sorted(snapshot.queues, key=attrgetter("name"))
        },
        users=_largest_first(work.users, Level.USER) if work else {},
        accounts=_largest_first(work.accounts, Level.ACCOUNT) if work else {},
    )


def _known(values: Mapping[str, Optional[float]], level: Level) -> Values:
    """The stats that a level has, in the catalogue's order."""
    return {
        key: value
        for key, stat in STATS.items()
        if (value := values.get(key)) is not None and level in stat.levels
    }


# Jobs


class _Kind(NamedTuple):
    """What alike jobs share. Summing kinds, not jobs, is what makes a large queue cheap."""

    state: JobState
    cause: Optional[Cause]
    queues: tuple[str, ...]
    user: str
    account: Optional[str]
    cpus: int
    gpus: Optional[float]
    tasks: int


class _Load:
    """The sums over the jobs of the cluster, a queue, a user or an account."""

    def __init__(self) -> None:
        self.sums: defaultdict[str, float] = defaultdict(int)
        self.gpus_known = True

    def add(self, kind: _Kind, records: int) -> None:
        jobs, sums = records * kind.tasks, self.sums
        sums[_STATE_KEYS[kind.state]] += jobs
        if kind.cause:
            sums[_CAUSE_KEYS[kind.cause]] += jobs
        if keys := _USE.get(kind.state):
            sums[keys[0]] += jobs * kind.cpus
            sums[keys[1]] += jobs * (kind.gpus or 0)
            self.gpus_known &= kind.gpus is not None

    def values(self) -> _Partial:
        keys = _JOB_KEYS + (("gpus_used", "gpus_pending") if self.gpus_known else ())
        return {key: self.sums[key] for key in keys}


_STATE_KEYS = {state: f"jobs_{state.value}" for state in JobState}
_CAUSE_KEYS = {cause: f"pending_{cause.value}" for cause in Cause}
_USE = {
    JobState.RUNNING: ("cpus_used", "gpus_used"),
    JobState.PENDING: ("cpus_pending", "gpus_pending"),
}
_JOB_KEYS = (*_STATE_KEYS.values(), *_CAUSE_KEYS.values(), "cpus_used", "cpus_pending")


class _Work:
    def __init__(self, jobs: Sequence[Job], now: float) -> None:
        self.cluster = _Load()
        self.queues: defaultdict[str, _Load] = defaultdict(_Load)
        self.users: defaultdict[str, _Load] = defaultdict(_Load)
        self.accounts: defaultdict[str, _Load] = defaultdict(_Load)
        for shared, records in Counter(map(attrgetter(*_Kind._fields), jobs)).items():
            kind = _Kind(*shared)
            loads = [self.cluster, *(self.queues[name] for name in kind.queues)]
            if kind.state in _USE:
                loads.append(self.users[kind.user])
                loads += [self.accounts[kind.account]] if kind.account else []
            for load in loads:
                load.add(kind, records)
        self.waits = _Waits(jobs, now)


class _Waits:
    """How long the jobs that only lack room have been waiting."""

    def __init__(self, jobs: Sequence[Job], now: float) -> None:
        self._now = now
        self._tasks_since: defaultdict[int, int] = defaultdict(int)
        self._oldest: dict[str, int] = {}
        self._untimed: set[Optional[str]] = set()
        for_room = Cause.CAPACITY
        waiting = [job for job in jobs if job.cause is for_room]
        oldest: dict[tuple[str, ...], int] = {}
        for job in waiting:
            since = job.eligible or job.submitted
            if since is None:
                self._untimed.update([None, *job.queues])
                continue
            self._tasks_since[since] += job.tasks
            if since <= oldest.get(job.queues, since):
                oldest[job.queues] = since
        for queues, since in sorted(oldest.items(), key=lambda item: -item[1]):
            self._oldest.update(dict.fromkeys(queues, since))

    def of_cluster(self) -> _Partial:
        if None in self._untimed and not self._tasks_since:
            return {}
        ranks = {"wait_median": 50, "wait_p90": 90, "wait_oldest": 100}
        if not self._tasks_since:
            return dict.fromkeys(ranks, 0)
        moments = sorted(self._tasks_since, reverse=True)
        tasks = list(accumulate(map(self._tasks_since.__getitem__, moments)))
        return {
            key: self._wait(moments[bisect_left(tasks, -(-tasks[-1] * percent // 100))])
            for key, percent in ranks.items()
        }

    def of_queue(self, name: str) -> _Partial:
        if name in self._oldest:
            return {"wait_oldest": self._wait(self._oldest[name])}
        return {} if name in self._untimed else {"wait_oldest": 0}

    def _wait(self, since: int) -> int:
        return max(int(self._now) - since, 0)


def _largest_first(loads: Mapping[str, _Load], level: Level) -> dict[str, Values]:
    def size(name: str) -> tuple[float, float, float, str]:
        sums = loads[name].sums
        return (-sums["cpus_used"], -sums["gpus_used"], -sums["cpus_pending"], name)

    return {name: _known(loads[name].values(), level) for name in sorted(loads, key=size)}


# Nodes


def _total(nodes: Iterable[Node], attribute: str) -> Optional[float]:
    values = list(map(attrgetter(attribute), nodes))
    return None if None in values else sum(values)


def _capacity(nodes: Sequence[Node]) -> _Partial:
    return {
        "cpus_total": _total(nodes, "cpus"),
        "cpus_free": _total(nodes, "cpus_free"),
        "gpus_total": _total(nodes, "gpus"),
        "gpus_free": _total(nodes, "gpus_free"),
    }


def _machine(nodes: Sequence[Node]) -> _Partial:
    values = _capacity(nodes)
    for resource in ("cpus", "gpus"):
        used = values[f"{resource}_used"] = _total(nodes, f"{resource}_used")
        total, free = values[f"{resource}_total"], values[f"{resource}_free"]
        if total is not None and used is not None and free is not None:
            values[f"{resource}_unavailable"] = max(total - used - free, 0)
    values["cpus_active"] = _total(nodes, "cpus_active")
    values["cpus_working"] = sum(min(node.cpus_used, node.cpus_active) for node in nodes)
    if values["gpus_free"] is not None:
        values["gpus_stranded"] = _total(filter(_is_full, nodes), "gpus_free")
    # A node that has never reported has no memory to add.
    if sized := [node for node in nodes if node.memory is not None]:
        values["memory_total"] = _total(sized, "memory")
        values["memory_used"] = _total(sized, "memory_used")
    states = Counter(node.state for node in nodes)
    values["nodes_total"] = len(nodes)
    values.update({f"nodes_{state.value}": states[state] for state in NodeState})
    return values


def _is_full(node: Node) -> bool:
    return node.cpus_free == 0 or 0 < (node.memory or 0) <= (node.memory_used or 0)


# Both


def _cluster(snapshot: Snapshot, work: Optional[_Work]) -> _Partial:
    values = _reserved(snapshot, None)
    if work:
        values.update(work.cluster.values() | work.waits.of_cluster())
        values["users_active"] = len(work.users)
        # What the cluster uses is what its nodes have booked, not what running jobs hold.
        values["cpus_used"] = values["gpus_used"] = None
    if snapshot.nodes is not None:
        values.update(_machine(snapshot.nodes))
    if snapshot.reservations is not None or snapshot.reservations_error:
        values["maui_ok"] = int(snapshot.reservations is not None)
    return values


def _queue(
    queue: Queue, snapshot: Snapshot, nodes: Mapping[str, Node], work: Optional[_Work]
) -> _Partial:
    values = _reserved(snapshot, queue.name)
    values["state_open"] = None if queue.is_open is None else int(queue.is_open)
    if work:
        values.update(work.queues[queue.name].values() | work.waits.of_queue(queue.name))
    if queue.nodes is not None and snapshot.nodes is not None:
        values.update(_capacity([nodes[name] for name in queue.nodes if name in nodes]))
    if slots := queue.slots:
        values.update(cpus_total=slots.total, cpus_used=slots.used, cpus_free=slots.available)
    if not any(values.get(key) for key in ("gpus_total", "gpus_used", "gpus_pending")):
        return {key: value for key, value in values.items() if not key.startswith("gpus_")}
    return values


def _reserved(snapshot: Snapshot, queue: Optional[str]) -> _Partial:
    slots = snapshot.reserved(queue)
    return {f"reserved_{key}": value for key, value in slots._asdict().items()} if slots else {}
