"""Decide what needs a person, and in which order."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple, Optional, Union

from gmond_batch.answers.nodes.cards import Card, cards_of
from gmond_batch.answers.nodes.jobs import JobsByHost
from gmond_batch.backends import Backend
from gmond_batch.metrics.sums import Sums, Values
from gmond_batch.model import Caller, Cause, EndedJob, Job, Node, NodeState, Snapshot
from gmond_batch.model.cards import CardHealth
from gmond_batch.model.nodes import Window
from gmond_batch.system import durations

#: A poll that takes this many seconds is slow.
SLOW_POLL = 5
#: The values from which the server's stats are signs of strain.
STRAIN = {
    "server_threads": 128,
    "server_backlog": 100,
    "accounting_backlog": 1000,
    "cycle_main": 5,
    "cycle_backfill": 60,
    "server_duty": 95,
}
#: Maintenance is announced this long before it starts.
NOTICE = durations.WEEK
_MOST_CALLERS = 3
_WORST_FIRST = (NodeState.DOWN, NodeState.OFFLINE, NodeState.DRAINING)


class FaultyNode(NamedTuple):
    host: str
    state: NodeState
    #: The cards that report a fault. There are none if the node cannot read its cards at all.
    cards: tuple[Card, ...]
    poll_fails: bool
    #: The ids of the jobs on the node, or `None` if jobs cannot be seen.
    jobs: Optional[tuple[str, ...]]
    #: The command that drains the node, while it still takes jobs.
    drain_command: Optional[Sequence[str]]


class FaultyGpus(NamedTuple):
    """The nodes with a faulty card. Those that still take jobs come first."""

    nodes: tuple[FaultyNode, ...]


class FailingNodes(NamedTuple):
    """The nodes on which job after job fails."""

    hosts: tuple[str, ...]
    jobs: int
    users: int
    last_failure: int
    #: The command that drains the node, if there is only one and it still takes jobs.
    drain_command: Optional[Sequence[str]]


class SlowServer(NamedTuple):
    #: Set only if the poll itself was slow.
    poll_seconds: Optional[float]
    #: The stats that have reached their value in `STRAIN`.
    strain: Mapping[str, float]
    callers: tuple[Caller, ...]


class NodeGroup(NamedTuple):
    """Nodes that have the same state for the same reason."""

    hosts: tuple[str, ...]
    state: NodeState
    reason: str
    by: str
    #: When the first and the last of them left service.
    earliest: Optional[int]
    latest: Optional[int]


class NodesNotInService(NamedTuple):
    """The nodes that are down, then the other ones. In each part the newest come first."""

    groups: tuple[NodeGroup, ...]


class BrokenGroup(NamedTuple):
    reason: Optional[str]
    ids: tuple[str, ...]


class BrokenJobs(NamedTuple):
    #: Each task of an array counts.
    jobs: int
    groups: tuple[BrokenGroup, ...]


class WastedGpus(NamedTuple):
    gpus: float
    idle_after: float


class Maintenance(NamedTuple):
    """The maintenance windows that are in force or start within `NOTICE`, the next one first."""

    windows: tuple[Window, ...]


Concern = Union[
    FaultyGpus, FailingNodes, SlowServer, NodesNotInService, BrokenJobs, WastedGpus, Maintenance
]


def concerns_of(
    backend: Backend, whole: Snapshot, sums: Sums, shown: Snapshot, poll_seconds: float
) -> Iterator[Concern]:
    """Yield what needs a person, the most urgent first.

    `shown` is the part of the `whole` Snapshot that the user asked about, and `sums` are the sums
    of the whole.
    """
    nodes = {node.name: node for node in shown.nodes or ()}
    found = (
        _faulty(backend, whole, nodes),
        _failing(backend, sums.failing, nodes),
        _slow(whole, sums.cluster, poll_seconds),
        _not_in_service(nodes.values()),
        _broken(shown.jobs or ()),
        _wasted(shown),
        _maintenance(shown, nodes),
    )
    return (concern for concern in found if concern is not None)


def _faulty(backend: Backend, whole: Snapshot, nodes: Mapping[str, Node]) -> Optional[FaultyGpus]:
    published = whole.node_cards or {}
    hosts = [
        name for name, own in published.items() if name in nodes and (own.faulty or own.poll_fails)
    ]
    if not hosts:
        return None
    jobs = JobsByHost(backend, whole, hosts)
    found = []
    for host in sorted(hosts, key=lambda name: (not nodes[name].state.in_service, name)):
        node, present = nodes[host], jobs.on(host)
        cards = cards_of(node, published[host])
        reason = "nvidia-smi fails" if published[host].poll_fails else "faulty GPU"
        found.append(
            FaultyNode(
                host=host,
                state=node.state,
                cards=tuple(card for card in cards if card.health is CardHealth.FAULTY),
                poll_fails=published[host].poll_fails,
                jobs=None if present is None else tuple(job.id for job in present),
                drain_command=_drain_command(backend, node, reason),
            )
        )
    return FaultyGpus(tuple(found))


def _drain_command(backend: Backend, node: Node, reason: str) -> Optional[list[str]]:
    return backend.drain_command(node.name, reason) if node.state.in_service else None


def _failing(
    backend: Backend, failing: Mapping[str, Sequence[EndedJob]], nodes: Mapping[str, Node]
) -> Optional[FailingNodes]:
    hosts = tuple(host for host in failing if host in nodes)
    if not hosts:
        return None
    jobs = [job for host in hosts for job in failing[host]]
    command = None
    if len(hosts) == 1:
        command = _drain_command(backend, nodes[hosts[0]], "fails every job")
    users = {job.user for job in jobs}
    return FailingNodes(hosts, len(jobs), len(users), max(job.ended for job in jobs), command)


def _slow(snapshot: Snapshot, cluster: Values, poll_seconds: float) -> Optional[SlowServer]:
    strain = {key: cluster[key] for key, least in STRAIN.items() if cluster.get(key, 0) >= least}
    is_slow = poll_seconds >= SLOW_POLL
    if not strain and not is_slow:
        return None
    callers = snapshot.server.callers[:_MOST_CALLERS] if snapshot.server else ()
    return SlowServer(poll_seconds if is_slow else None, strain, callers)


def _not_in_service(nodes: Collection[Node]) -> Optional[NodesNotInService]:
    alike: defaultdict[tuple[NodeState, str, str], list[Node]] = defaultdict(list)
    for node in nodes:
        if not node.state.in_service:
            alike[node.state, node.reason, node.out_by].append(node)
    groups = []
    for (state, reason, by), members in alike.items():
        hosts = tuple(sorted(node.name for node in members))
        times = [node.out_since for node in members if node.out_since is not None]
        earliest, latest = min(times, default=None), max(times, default=None)
        groups.append(NodeGroup(hosts, state, reason, by, earliest, latest))
    return NodesNotInService(tuple(sorted(groups, key=_urgency))) if groups else None


def _urgency(group: NodeGroup) -> tuple[bool, float, int, int, str]:
    """A sort key: nodes that are down come first, and then those that left service last."""
    is_down = group.state is NodeState.DOWN
    # A node that went down by itself often has no time on record, and then counts as the newest.
    untimed = float("inf") if is_down else 0
    latest = untimed if group.latest is None else group.latest
    rank = _WORST_FIRST.index(group.state)
    return not is_down, -latest, rank, -len(group.hosts), group.hosts[0]


def _broken(jobs: Sequence[Job]) -> Optional[BrokenJobs]:
    broken = [job for job in jobs if job.cause is Cause.BROKEN]
    if not broken:
        return None
    by_reason: defaultdict[Optional[str], dict[str, None]] = defaultdict(dict)
    for job in sorted(broken, key=lambda job: (len(job.id), job.id)):
        by_reason[job.reason][job.id] = None
    groups = (BrokenGroup(reason, tuple(ids)) for reason, ids in by_reason.items())
    return BrokenJobs(sum(job.tasks for job in broken), tuple(groups))


def _wasted(snapshot: Snapshot) -> Optional[WastedGpus]:
    waste = snapshot.waste
    if waste is None or not waste.gpus_wasted:
        return None
    return WastedGpus(waste.gpus_wasted, waste.idle_after)


def _maintenance(snapshot: Snapshot, nodes: Collection[str]) -> Optional[Maintenance]:
    # A window that withholds something now is named beside those figures instead.
    named = {window.name for window in withholding(snapshot)}
    windows = [
        window
        for window in _windows_on(snapshot, nodes)
        if window.maintenance
        and window.start <= snapshot.taken + NOTICE
        and (window.start > snapshot.taken or window.name not in named)
    ]
    return Maintenance(tuple(windows)) if windows else None


def withholding(snapshot: Snapshot) -> tuple[Window, ...]:
    """Return the windows in force, each with its hosts on which CPUs or GPUs are withheld."""
    hosts = {n.name for n in snapshot.nodes or () if n.cpus_withheld or n.gpus_withheld}
    return tuple(w for w in _windows_on(snapshot, hosts) if w.start <= snapshot.taken)


def _windows_on(snapshot: Snapshot, hosts: Collection[str]) -> list[Window]:
    """Return the windows on any of these hosts that have not ended, each with only those hosts."""
    found = []
    for window in sorted(snapshot.windows or (), key=lambda window: window.start):
        affected = tuple(host for host in window.hosts if host in hosts)
        if affected and (window.end is None or window.end > snapshot.taken):
            found.append(window._replace(hosts=affected))
    return found
