"""The nodes' readings, from Ganglia and from the scheduler's own list of nodes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Optional

from gmond_batch.backends.idle import is_busy
from gmond_batch.model import Gpu, Node, NodeState, Snapshot
from gmond_batch.model.waste import Doubt
from gmond_batch.readings import hosts
from gmond_batch.readings.history import History, timed
from gmond_batch.readings.hosts import Dump
from gmond_batch.readings.readings import Card, Reading, Readings


def listed(snapshot: Snapshot, history: History) -> dict[str, Reading]:
    """Sample the cards that the scheduler lists. A node that is down keeps its last readings."""
    readings = {
        node.name: Reading(
            () if node.state is NodeState.DOWN else tuple(map(_card, node.cards)), listed=True
        )
        for node in snapshot.nodes or ()
        if node.cards
    }
    return timed(readings, history.listed, snapshot.taken)


def _card(gpu: Gpu) -> Card:
    memory = gpu.readings.get("fb_memory")
    card = Card(gpu.index, memory=None if isinstance(memory, str) else memory)
    if gpu.utilization is None:
        return card
    # The scheduler does not tell of processes, but a card that it has given out may have one.
    return card._replace(busy=is_busy(gpu.utilization, computing=gpu.allocated))


def joined(
    nodes: Sequence[Node],
    own: Mapping[str, Reading],
    dump: Optional[Dump],
    history: History,
    taken: float,
    suffix: str,
) -> Readings:
    """The readings of the nodes that have bookings. `own` are those that the scheduler lists."""
    matched, doubts = hosts.match(nodes, dump.hosts if dump else (), suffix)
    if dump and not dump.error:
        history.ambiguous = {name for name, doubt in doubts.items() if doubt is Doubt.AMBIGUOUS}
    # The other host of that name may be in the part of a dump that is missing.
    matched = {name: found for name, found in matched.items() if name not in history.ambiguous}
    if matched:
        matched = timed(matched, history.dumped, taken)
    readings, unmatched = {}, {}
    for node in nodes:
        if not node.cpus_used and not node.gpus_used:
            continue
        if reading := _better(matched.get(node.name), own.get(node.name)):
            readings[node.name] = reading._replace(
                cards=reading.cards if node.gpus_used else (),
                misnumbered=history.distrusts(node.name, taken),
            )
        elif dump and not dump.error:  # Else its host may be in the part that is missing.
            unmatched[node.name] = doubts[node.name]
    from_ganglia = bool(dump and (dump.hosts or not dump.error))
    error = dump.error if dump else None
    return Readings(taken, readings, unmatched, from_ganglia, bool(own), error, history.suspended)


def _better(dumped: Optional[Reading], own: Optional[Reading]) -> Optional[Reading]:
    """A node's own clock is best. Then comes the scheduler's list, which is sampled more often."""
    if dumped is None or own is None:
        return dumped or own
    if any(card.idle_seconds is not None and card.watched is None for card in dumped.cards):
        return dumped
    return own._replace(cpus_busy=dumped.cpus_busy)
