"""The answer of `nodes`: each node's state, what is free there, its jobs, and when it is empty."""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Optional

from gmond_batch.answers.gaps import warnings_of
from gmond_batch.answers.nodes.jobs import JobsByHost
from gmond_batch.answers.nodes.past import past_of
from gmond_batch.answers.nodes.report import NodeReport, Reporter
from gmond_batch.answers.nodes.room import Request, matching_types, room_on
from gmond_batch.answers.nodes.selection import named_nodes, natural_order
from gmond_batch.backends import Backend, Scope
from gmond_batch.errors import Error
from gmond_batch.model import Node, Snapshot
from gmond_batch.system import words

__all__ = ["SCOPE", "NodeList", "NodeReport", "Request", "nodes_of", "with_details"]

#: What a poll must ask for.
SCOPE = Scope(limits=True, hosts=True, extras=False, plans=True)


class NodeList(NamedTuple):
    """The chosen nodes of one scheduler."""

    backend: str
    version: Optional[str]
    taken: float
    queue_word: str
    #: In the order of their names.
    nodes: tuple[NodeReport, ...]
    #: What a node had to have free to be listed.
    request: Optional[Request]
    #: Whether hosts or queues were named.
    is_narrowed: bool
    #: Whether the scheduler's reservations and its jobs could both be read.
    knows_plans: bool
    #: Why jobs are missing, and what else the poll or the selection had to leave out.
    errors: tuple[str, ...]
    warnings: tuple[str, ...]

    def alike(self) -> list[list[NodeReport]]:
        """Group the nodes that can share a line, as a list would show the same of each."""
        groups: defaultdict[tuple[object, ...], list[NodeReport]] = defaultdict(list)
        for node in self.nodes:
            ids = tuple((job.id, job.user) for job in node.jobs or ())
            windows = tuple(window.name for window in node.windows or ())
            size = (node.cpus, node.gpus, node.memory, node.free)
            work = (ids, node.empty, node.empty_by, windows, node.planned_job)
            sick = tuple((card.number, card.health_reason) for card in node.cards if card.health)
            trouble = (node.reason, node.queues_closed, node.failing, node.cards_unreadable, sick)
            groups[node.state, size, work, trouble].append(node)
        return list(groups.values())


def nodes_of(
    name: str,
    backend: Backend,
    snapshot: Snapshot,
    *,
    hosts: Sequence[str] = (),
    queues: Sequence[str] = (),
    request: Optional[Request] = None,
) -> NodeList:
    """List a Snapshot's nodes that pass every filter given, and ask the scheduler nothing."""
    if snapshot.nodes is None:
        causes = "; ".join(warnings_of(snapshot, backend.settings))
        raise Error(f"{backend.title} shows no nodes" + (f": {causes}" if causes else ""))
    warnings = list(warnings_of(snapshot, backend.settings))
    chosen = named_nodes(snapshot.nodes, hosts)[0] if hosts else list(snapshot.nodes)
    if queues:
        chosen = _in_queues(chosen, snapshot, queues, warnings)
    if request is not None:
        chosen = _with_room(chosen, snapshot.nodes, request, warnings)
    chosen.sort(key=lambda node: natural_order(node.name))
    reporter = Reporter(backend, snapshot, [node.name for node in chosen])
    return NodeList(
        backend=name,
        version=snapshot.version,
        taken=snapshot.taken,
        queue_word=backend.queue_word,
        nodes=tuple(map(reporter.report, chosen)),
        request=request,
        is_narrowed=bool(hosts or queues),
        knows_plans=snapshot.windows is not None and snapshot.jobs_failure is None,
        errors=(snapshot.jobs_error,) if snapshot.jobs_error else (),
        warnings=tuple(warnings),
    )


def with_details(answer: NodeList, backend: Backend, snapshot: Snapshot) -> NodeList:
    """Complete a list of one node: ask which cards its jobs hold, and how its last jobs ended."""
    (node,) = answer.nodes
    warnings = answer.warnings
    try:
        jobs = JobsByHost(backend, snapshot, [node.name], locate=True).on(node.name)
    except Error as error:
        jobs, warnings = node.jobs, (*warnings, f"card numbers: {error}")
    node = node._replace(jobs=jobs, past=past_of(backend, node.name, snapshot.taken))
    return answer._replace(nodes=(node,), warnings=warnings)


def _in_queues(
    nodes: list[Node], snapshot: Snapshot, names: Sequence[str], warnings: list[str]
) -> list[Node]:
    """Keep the queues' nodes, each with no more free CPUs than those queues can book there."""
    bookable: defaultdict[str, int] = defaultdict(int)
    for queue in snapshot.queues:
        if queue.name not in names:
            continue
        if queue.is_open is False:
            warnings.append(f"{queue.name} is closed: it accepts no jobs, or starts none")
        if queue.nodes is None:
            warnings.append(f"{queue.name} has no nodes of its own, so it narrows nothing")
            return nodes
        for host in queue.nodes:
            bookable[host] += (queue.cpus_free_on or {}).get(host, sys.maxsize)
    return [
        replace(node, cpus_free=min(node.cpus_free, bookable[node.name]))
        for node in nodes
        if node.name in bookable
    ]


def _with_room(
    nodes: list[Node], all_nodes: Sequence[Node], request: Request, warnings: list[str]
) -> list[Node]:
    """Keep the nodes that have `request` free, and warn of those where that is not known."""
    types = matching_types(request.gpu_type, all_nodes) if request.gpu_type else set()
    verdicts = [(node, request.is_met(room_on(node), types)) for node in nodes]
    if unjudged := sum(verdict is None for _, verdict in verdicts):
        count = words.count(unjudged, "node")
        warnings.append(f"{count} left out, as the scheduler does not tell all that is free there")
    return [node for node, verdict in verdicts if verdict]
