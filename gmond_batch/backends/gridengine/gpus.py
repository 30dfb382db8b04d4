"""GPUs that are set on a queue or on `global`. `hosts` counts the GPUs that are set on a host.

A job needs room at each of the three levels that has an amount.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, Optional

from gmond_batch.backends.gridengine.config import Amounts, signed
from gmond_batch.backends.gridengine.hosts import ExecHost, Instance
from gmond_batch.backends.parsing.xmlstream import elements
from gmond_batch.model import GpuCount, Node, Queue, Snapshot


class Left(NamedTuple):
    """The GPUs that a job could get in a queue instance: the least that any level has left."""

    amount: float
    #: Whether that is what the instance itself has left. If not, a tighter level hides its figure.
    is_own: bool


#: By queue and host.
RemainingGpus = Mapping[tuple[str, str], Left]


def parse(pieces: Iterable[bytes], gpu: str) -> RemainingGpus:
    """Read `qstat -F GPU -xml`."""
    found = {}
    for instance in elements(pieces, "job_info", "Queue-List", "qstat"):
        queue, _, host = instance.findtext("name", "").partition("@")
        for resource in instance.iterchildren("resource"):
            if resource.get("name") == gpu:
                is_own = resource.get("type", "").startswith("q")
                found[queue, host] = Left(signed(resource.text or ""), is_own)
    return found


def contradict(lefts: RemainingGpus, amounts: Amounts, hosts: Sequence[ExecHost]) -> bool:
    """Whether qstat disagrees with what qconf last said, as after a change to a queue."""
    if not lefts:
        return False
    busy = {(each.queue, host.name) for host in hosts for each in host.instances if each.used}
    return any(
        left.amount > amounts.get(key, -1) or (left.amount < amounts[key] and key not in busy)
        for key, left in lefts.items()
        if left.is_own
    )


def with_queues(
    snapshot: Snapshot, hosts: Sequence[ExecHost], amounts: Amounts, lefts: RemainingGpus
) -> Snapshot:
    """Add the amounts that queue instances have. A host with none of its own has their sum."""
    nodes = []
    by_queue = defaultdict(list)
    for host, node in zip(hosts, snapshot.nodes or ()):
        shares = {}
        for instance in host.instances:
            key = instance.queue, host.name
            shares[instance.queue] = _share(node, instance, amounts.get(key), lefts.get(key))
            by_queue[instance.queue].append(shares[instance.queue])
        nodes.append(_node(node, list(shares.values())))
    queues = []
    for queue in snapshot.queues:
        total = _sum(share.total for share in by_queue[queue.name])
        free = _sum(share.free for share in by_queue[queue.name])
        known = total is not None and free is not None
        queues.append(replace(queue, gpus=GpuCount(total or 0, 0, free or 0)) if known else queue)
    return replace(snapshot, nodes=nodes, queues=queues)


class _Share(NamedTuple):
    """The GPUs that one queue can use on one host."""

    total: Optional[float]
    #: Known only where the instance's own figure shows.
    used: Optional[float]
    free: Optional[float]


def _share(node: Node, instance: Instance, amount: Optional[float], left: Optional[Left]) -> _Share:
    is_usable = node.state.in_service and not instance.state
    if amount is None:
        return _Share(node.gpus, 0, node.gpus_free if is_usable else 0)
    if amount == 0:
        return _Share(0, 0, 0)
    free = None if left is None else max(left.amount, 0)
    return _Share(
        total=min(amount, node.gpus) if node.gpus else amount,
        used=max(amount - left.amount, 0) if left and left.is_own else None,
        free=free if is_usable else 0,
    )


def _node(node: Node, shares: Sequence[_Share]) -> Node:
    free = _sum(share.free for share in shares)
    if node.gpus == 0:
        total, used = _sum(s.total for s in shares), _sum(s.used for s in shares)
        return replace(node, gpus=total, gpus_used=used, gpus_free=free)
    if free is None or node.gpus_free is None:
        return replace(node, gpus_free=None)
    return replace(node, gpus_free=min(free, node.gpus_free))


def with_global(snapshot: Snapshot, total: float, left: float) -> Snapshot:
    """Apply the cell's own amount. Where no host or queue has any, it is all that there is."""
    nodes = {node.name: node for node in snapshot.nodes or ()}
    is_alone = not any(node.gpus for node in nodes.values())
    used, left = max(total - left, 0), max(left, 0)

    def count(members: Sequence[Node], is_open: bool) -> Optional[GpuCount]:
        if is_alone:
            return GpuCount(total, used, left if is_open else 0)
        cards = _sum(node.gpus for node in members)
        # What a host has left is hidden only while the cell has less.
        free = sum(left if node.gpus_free is None else node.gpus_free for node in members)
        return None if cards is None else GpuCount(cards, used, min(free, left))

    def capped(queue: Queue) -> Queue:
        if not queue.nodes:
            return queue
        if queue.gpus and not is_alone:
            return replace(queue, gpus=queue.gpus._replace(free=min(queue.gpus.free, left)))
        return replace(queue, gpus=count([nodes[n] for n in queue.nodes], bool(queue.started)))

    listed = list(nodes.values())
    whole = count(listed, any(queue.started for queue in snapshot.queues))
    if is_alone:
        listed = [replace(node, gpus=None, gpus_used=None, gpus_free=None) for node in listed]
    return replace(snapshot, nodes=listed, queues=list(map(capped, snapshot.queues)), gpus=whole)


def _sum(amounts: Iterable[Optional[float]]) -> Optional[float]:
    """Add up amounts. The sum is unknown if one of them is."""
    total: float = 0
    for amount in amounts:
        if amount is None:
            return None
        total += amount
    return total
