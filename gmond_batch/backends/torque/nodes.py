"""Torque's nodes, and their cards."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Collection, Mapping
from typing import NamedTuple, Optional

from gmond_batch.backends.pbs.blocks import Record
from gmond_batch.backends.torque import slots
from gmond_batch.backends.values import natural
from gmond_batch.model import Gpu, Node, NodeState

_DOWN = {"down", "state-unknown", "unknown"}
#: Torque calls a node down that it has itself put into one of these, to save energy.
_ASLEEP = {"Standby", "Suspend", "Sleep", "Hibernate", "Shutdown"}
_FULL = {"job-exclusive", "job-sharing"}
_ALLOCATED = {"Unallocated": False, "Unavailable": False, "Exclusive": True, "Shared": True}
_CARD = re.compile(r"gpu\[(\d{1,9})\]=")


class Host(NamedTuple):
    """A node whose use of GPUs may only become known with the job list."""

    node: Node
    #: How many of its cards it would give to jobs.
    gpus_offered: int

    def with_jobs(self, cards_held: Optional[Mapping[str, Collection[str]]]) -> Node:
        node, used = self.node, self.node.gpus_used
        if used is None and cards_held is not None:
            items = cards_held.get(node.name, ())
            used = min(sum(slots.placement(item).slots for item in items), node.gpus or 0)
        if used is None:
            return dataclasses.replace(node, gpus_free=None if self.gpus_offered else 0)
        return dataclasses.replace(node, gpus_used=used, gpus_free=max(self.gpus_offered - used, 0))


def host(record: Record) -> Host:
    values = record.attributes
    if not record.name:
        raise KeyError("name")
    words = {word.strip() for word in values["state"].split(",")}
    if values.get("power_state") in _ASLEEP:
        words -= _DOWN
    cpus, used = natural(values["np"]), slots.booked(values.get("jobs", ""))
    state = NodeState.of(down=bool(words & _DOWN), closed="offline" in words, has_jobs=used > 0)
    # Any other word bars new jobs. A node that is merely full has stranded its GPUs.
    is_open = words <= {"free"} | (_FULL if used >= cpus else set())
    readings = _readings(values.get("gpu_status", ""))
    cards = tuple(_card(index, readings[index]) for index in sorted(readings))
    gpus = max(natural(values.get("gpus") or "0"), len(cards))
    broken = sum(card.get("gpu_state") == "Unavailable" for card in readings.values())
    # A node that is down keeps its last readings, even once its jobs are gone.
    current = () if state is NodeState.DOWN else cards
    known = [card.allocated for card in current if card.allocated is not None]
    node = Node(
        name=record.name,
        state=state,
        cpus=cpus,
        cpus_used=used,
        cpus_free=max(cpus - used, 0) if is_open else 0,
        gpus=gpus,
        gpus_used=sum(known) if len(known) == gpus or not used else None,
        reason=values.get("note", ""),
        cards=cards,
    )
    return Host(node, gpus - broken if is_open else 0)


def _readings(status: str) -> dict[int, dict[str, str]]:
    """`gpu[1]=key=value;key=value,gpu[0]=...,driver_ver=...`, by index."""
    parts = _CARD.split(status)
    return {
        int(index): dict(pair.split("=", 1) for pair in re.split("[;,]", text) if "=" in pair)
        for index, text in zip(parts[1::2], parts[2::2])
    }


def _card(index: int, readings: Mapping[str, str]) -> Gpu:
    return Gpu(
        index=index,
        allocated=_ALLOCATED.get(readings.get("gpu_state", "")),
        utilization=_percent(readings.get("gpu_utilization", "")),
        memory_utilization=_percent(readings.get("gpu_memory_utilization", "")),
    )


def _percent(text: str) -> Optional[float]:
    match = re.fullmatch(r"([0-9]{1,3}(?:\.[0-9]+)?) *%?", text.strip())
    return float(match[1]) if match else None
