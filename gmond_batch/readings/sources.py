"""Gather the nodes' readings, from Ganglia and from the scheduler's own list of nodes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Optional

from gmond_batch.backends import Backend
from gmond_batch.backends.idle import is_busy
from gmond_batch.ganglia.dump import Dump
from gmond_batch.model import Gpu, Node, NodeState, Snapshot
from gmond_batch.model.cards import DeviceOrder, GangliaName
from gmond_batch.model.waste import Doubt
from gmond_batch.readings import gmetad
from gmond_batch.readings.readings import BusyCount, CardReading, NodeReading, Readings
from gmond_batch.readings.remembered import Remembered, timed


def listed(snapshot: Snapshot, remembered: Remembered) -> dict[str, NodeReading]:
    """Sample the cards that the scheduler lists. Those of a node that is down are out of date."""
    readings = {}
    for node in snapshot.nodes or ():
        if not node.cards:
            continue
        cards = () if node.state is NodeState.DOWN else node.cards
        clock = remembered.busy_clocks[node.name]
        loads = {str(gpu.index): gpu.utilization for gpu in cards if gpu.utilization is not None}
        clock.note(loads, snapshot.taken)
        counts = {key: BusyCount(clock.seconds[key], 0, clock.watched) for key in loads}
        found = tuple(_card(gpu, counts.get(str(gpu.index))) for gpu in cards)
        readings[node.name] = NodeReading(found, listed=True)
    return timed(readings, remembered.listed, snapshot.taken)


def _card(gpu: Gpu, count: Optional[BusyCount]) -> CardReading:
    memory = gpu.readings.get("fb_memory")
    card = CardReading(gpu.index, memory=None if isinstance(memory, str) else memory)
    if gpu.utilization is None:
        return card
    # The scheduler does not tell of processes, but a card that it has given out may have one.
    busy = is_busy(gpu.utilization, computing=gpu.allocated)
    return card._replace(busy=busy, busy_count=count, utilization=gpu.utilization)


def joined(
    nodes: Sequence[Node],
    from_scheduler: Mapping[str, NodeReading],
    dump: Optional[Dump],
    remembered: Remembered,
    taken: float,
    backend: Backend,
) -> Readings:
    """The readings of the nodes that have bookings or cards."""
    hosts, doubts = gmetad.match(nodes, dump, backend.settings) if dump else ({}, {})
    is_whole = dump is not None and not dump.failure
    if is_whole:
        remembered.ambiguous = {name for name in doubts if doubts[name] is Doubt.AMBIGUOUS}
    # The other host of that name may be in the part of a dump that is missing.
    hosts = {name: host for name, host in hosts.items() if name not in remembered.ambiguous}
    matched = {name: host.reading for name, host in hosts.items()}
    if matched:
        matched = timed(matched, remembered.dumped, taken)
    with_cards = [n for n in nodes if n.gpus_used and n.name in matched and matched[n.name].cards]
    orders = backend.device_orders(with_cards) if with_cards else None
    readings, unmatched = {}, {}
    for node in nodes:
        is_booked = bool(node.cpus_used or node.gpus_used)
        reading = _better(matched.get(node.name), from_scheduler.get(node.name))
        if reading and (is_booked or reading.cards or reading.poll_fails):
            proved = None if orders is None else _follows_index(orders.get(node.name), reading)
            misnumbered = remembered.distrusts(node.name, taken)
            readings[node.name] = reading._replace(misnumbered=misnumbered, order_proved=proved)
        elif is_booked and is_whole:  # Else its host may be in the part that is missing.
            unmatched[node.name] = doubts[node.name]
    return Readings(
        taken,
        readings,
        unmatched,
        from_ganglia=is_whole or bool(dump and dump.hosts),
        from_scheduler=bool(from_scheduler),
        error=dump.error if dump else None,
        suspended=remembered.suspended,
        names={node: GangliaName(host.cluster, host.name) for node, host in hosts.items()},
    )


def _follows_index(order: Optional[DeviceOrder], reading: NodeReading) -> bool:
    """Whether the scheduler's card N is nvidia-smi's card N.

    A job that is confined gets the Nth device file, and any other CUDA's card N. Only if those are
    the same card is it known which one the job uses.
    """
    if order is None:
        return False
    if order.by_index:
        return True
    minors = dict(enumerate(order.minors))
    return all(
        minors.get(card.number) == (card.number if card.minor is None else card.minor)
        for card in reading.cards
    )


def _better(
    dumped: Optional[NodeReading], from_list: Optional[NodeReading]
) -> Optional[NodeReading]:
    """Choose between a node's reading in Ganglia and that in the scheduler's list of nodes.

    Ganglia's wins if the node keeps its own idle time. Otherwise the scheduler's is better, as it
    is sampled more often.
    """
    if dumped is None or from_list is None:
        return dumped or from_list
    if any(card.idle_seconds is not None and card.watched is None for card in dumped.cards):
        return dumped
    # A card that gives no utilisation, as under MIG, may still tell its health.
    if any(card.health is not None for card in dumped.cards):
        return dumped
    return dumped._replace(cards=from_list.cards, card_count=None, listed=True)
