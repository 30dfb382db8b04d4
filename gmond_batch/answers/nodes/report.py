"""Gather what a Snapshot holds about one node."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple, Optional

from gmond_batch.answers.nodes.cards import Card, cards_of
from gmond_batch.answers.nodes.jobs import Empty, JobsByHost, NodeJob, PlannedJob, when_empty
from gmond_batch.answers.nodes.past import Past
from gmond_batch.answers.nodes.room import Room, room_on
from gmond_batch.backends import Backend
from gmond_batch.metrics.failing import failing_hosts
from gmond_batch.model import Node, NodeState, Snapshot
from gmond_batch.model.cards import NodeCards
from gmond_batch.model.nodes import Window


class NodeReport(NamedTuple):
    """All that `nodes` shows of one node."""

    name: str
    state: NodeState
    #: Why it is not in service, since when, and who took it out.
    reason: str
    since: Optional[int]
    by: str
    #: `None` where queues own no nodes.
    queues: Optional[tuple[str, ...]]
    #: Whether each of its queues accepts no jobs, or starts none.
    queues_closed: bool
    cpus: int
    cpus_used: int
    cpus_withheld: Optional[int]
    gpus: Optional[float]
    gpus_used: Optional[float]
    gpus_withheld: Optional[float]
    memory: Optional[int]
    memory_used: Optional[int]
    free: Room
    #: `None` if not all jobs can be seen.
    jobs: Optional[tuple[NodeJob, ...]]
    empty: Empty
    empty_by: Optional[int]
    #: Its reservations and maintenance windows, now and to come, the earliest first.
    windows: Optional[tuple[Window, ...]]
    planned_job: Optional[PlannedJob]
    #: When the next window or planned job begins there.
    free_until: Optional[int]
    #: Its cards with their readings, where the node or the scheduler gives any.
    cards: tuple[Card, ...]
    #: The indexes of its faulty cards: all of them if it cannot read them, `None` without readings.
    faulty_gpus: Optional[tuple[int, ...]]
    cards_unreadable: bool
    #: Whether job after job fails there. `None` if the ended jobs cannot be seen.
    failing: Optional[bool]
    #: How its jobs of the last day ended. It is asked for only where one node is shown in detail.
    past: Optional[Past] = None


class Reporter:
    """Indexes a Snapshot once, so that each of thousands of nodes is quick to report."""

    def __init__(self, backend: Backend, snapshot: Snapshot, hosts: Collection[str]) -> None:
        self._snapshot = snapshot
        self._jobs = JobsByHost(backend, snapshot, hosts)
        self._windows = _windows_by_host(snapshot)
        self._queues = _queues_by_host(snapshot)
        self._closed = {queue.name for queue in snapshot.queues if queue.is_open is False}
        self._all_queues_own_nodes = all(queue.nodes is not None for queue in snapshot.queues)
        self._failing = failing_hosts(snapshot)

    def report(self, node: Node) -> NodeReport:
        now = int(self._snapshot.taken)
        present, planned = self._jobs.on(node.name), self._jobs.planned_on(node.name)
        empty, empty_by = when_empty(node, present, may_lack_jobs=self._snapshot.skipped > 0)
        own_windows = None if self._windows is None else tuple(self._windows.get(node.name, ()))
        starts = [window.start for window in own_windows or () if window.start > now]
        if planned:
            starts.append(max(planned.start, now))
        published = (self._snapshot.node_cards or {}).get(node.name)
        queues = None if self._queues is None else tuple(self._queues.get(node.name, ()))
        return NodeReport(
            name=node.name,
            state=node.state,
            reason=node.reason,
            since=node.out_since,
            by=node.out_by,
            queues=queues,
            queues_closed=self._are_closed(queues),
            cpus=node.cpus,
            cpus_used=node.cpus_used,
            cpus_withheld=node.cpus_withheld,
            gpus=node.gpus,
            gpus_used=node.gpus_used,
            gpus_withheld=node.gpus_withheld,
            memory=node.memory,
            memory_used=node.memory_used,
            free=room_on(node),
            jobs=present,
            empty=empty,
            empty_by=empty_by,
            windows=own_windows,
            planned_job=planned,
            free_until=min(starts, default=None),
            cards=cards_of(node, published),
            faulty_gpus=_faulty_gpus(node, published),
            cards_unreadable=published is not None and published.poll_fails,
            failing=None if self._failing is None else node.name in self._failing,
        )

    def _are_closed(self, queues: Optional[tuple[str, ...]]) -> bool:
        return bool(queues) and self._all_queues_own_nodes and self._closed.issuperset(queues or ())


def _windows_by_host(snapshot: Snapshot) -> Optional[dict[str, list[Window]]]:
    if snapshot.windows is None:
        return None
    found = defaultdict(list)
    for window in sorted(snapshot.windows, key=lambda window: window.start):
        if window.end is None or window.end > snapshot.taken:
            for host in window.hosts:
                found[host].append(window)
    return found


def _queues_by_host(snapshot: Snapshot) -> Optional[dict[str, list[str]]]:
    if all(queue.nodes is None for queue in snapshot.queues):
        return None
    found = defaultdict(list)
    for queue in snapshot.queues:
        for host in queue.nodes or ():
            found[host].append(queue.name)
    return found


def _faulty_gpus(node: Node, published: Optional[NodeCards]) -> Optional[tuple[int, ...]]:
    if published is None:
        return () if node.gpus == 0 else None
    knows_health = published.faulty or any(card.health is not None for card in published.cards)
    return published.faulty if knows_health else None
