"""Weigh a job's size against the slots. It must fit one, or one for each parallel node."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Optional

from gmond_batch.backends.htcondor.slots import Slot
from gmond_batch.backends.why.request import CPU, GPU, MEMORY, Chunk, Host, Request, Stock, amounts
from gmond_batch.limits import MIB
from gmond_batch.model import Job, Node


class Size(NamedTuple):
    cpus: int
    gpus: Optional[float]
    memory: Optional[int]
    #: The slots that share those amounts equally.
    slots: int

    @classmethod
    def of(cls, job: Job) -> Size:
        return cls(job.cpus, job.gpus, job.memory, job.node_count or 1)


def request(size: Size) -> Request:
    total = amounts({GPU: size.gpus, CPU: size.cpus, MEMORY: size.memory})
    if size.slots == 1:
        return Request(total=total, most_nodes=1)
    each = tuple((resource, amount / size.slots) for resource, amount in total)
    return Request(total=total, chunks=(Chunk(size.slots, each),))


def hosts(slots: Sequence[Slot], nodes: Sequence[Node]) -> Iterator[tuple[Slot, Host]]:
    """Pair each static or partitionable slot with what it has. Backfill slots repeat others."""
    by_name = {node.name: node for node in nodes}
    live = {slot.machine for slot in slots if not slot.absent}
    configured = [slot for slot in slots if not (slot.dynamic or slot.backfill)]
    configured = [slot for slot in configured if not (slot.absent and slot.machine in live)]
    shared = {machine for machine, n in Counter(s.machine for s in configured).items() if n > 1}
    for position, slot in enumerate(configured):
        name = slot.machine
        if name in shared:
            name = slot.ad.get("name") or f"slot {position} on {name}"
        stocks = {
            CPU: _stock(slot, slot.total.cpus, slot.size.cpus),
            GPU: _stock(slot, slot.total.gpus, slot.size.gpus),
            MEMORY: _stock(slot, slot.total.memory * MIB, slot.size.memory * MIB),
        }
        # A drain ends, and an owner leaves, so only a machine that is gone is out of service.
        yield slot, Host(name, stocks, not slot.absent, node=by_name.get(slot.machine))


def _stock(slot: Slot, total: float, left: float) -> Stock:
    if slot.absent:
        return Stock(total, 0, 0)
    used = total if slot.claimed else max(total - left, 0)
    return Stock(total, used, left if slot.available else 0)
