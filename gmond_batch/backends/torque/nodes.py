"""Torque's nodes, and their cards."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple, Optional, Union

from gmond_batch.backends.parsing.values import natural
from gmond_batch.backends.pbs.blocks import Record
from gmond_batch.backends.pbs.values import epoch
from gmond_batch.backends.torque import slots
from gmond_batch.limits import MIB
from gmond_batch.model import Gpu, GpuType, Node, NodeState

_DOWN = {"down", "state-unknown", "unknown"}
#: Torque calls a node down that it has itself put into one of these, to save energy.
_ASLEEP = {"Standby", "Suspend", "Sleep", "Hibernate", "Shutdown"}
_FULL = {"job-exclusive", "job-sharing"}
_ALLOCATED = {"Unallocated": False, "Unavailable": False, "Exclusive": True, "Shared": True}
_CARD = re.compile(r"gpu\[(\d{1,9})\]=")
_NUMBER = re.compile(r"([0-9]{1,12}(?:\.[0-9]{1,12})?) *(?:%|C|Mi?B)?")
#: For each of a card's `readings`, Torque's name for it, and what its figure is multiplied by.
_READINGS = {
    "fb_memory": ("gpu_memory_used", MIB),
    "mem_total": ("gpu_memory_total", MIB),
    "temp": ("gpu_temperature", 1),
    "fan": ("gpu_fan_speed", 1),
    "ecc_sb_error": ("gpu_single_bit_ecc_errors", 1),
    "ecc_db_error": ("gpu_double_bit_ecc_errors", 1),
}


class TorqueNode(NamedTuple):
    """A node whose use of GPUs may only become known with the job list."""

    node: Node
    #: How many of its cards it would give to jobs.
    gpus_offered: int
    #: The product name of its cards, if they are all alike.
    product: Optional[str] = None
    properties: tuple[str, ...] = ()

    def with_jobs(self, cards_held: Optional[Mapping[str, Collection[str]]]) -> Node:
        node, used = self.node, self.node.gpus_used
        if not node.gpus:
            return dataclasses.replace(node, gpus_free=0)
        if used is None and cards_held is not None:
            items = cards_held.get(node.name, ())
            used = min(sum(slots.placement(item).slots for item in items), node.gpus)
        if used is None:
            return dataclasses.replace(node, gpus_free=None if self.gpus_offered else 0)
        free = max(self.gpus_offered - used, 0)
        types = (GpuType(self.product, node.gpus, used, free),) if self.product else node.gpu_types
        return dataclasses.replace(node, gpus_used=used, gpus_free=free, gpu_types=types)


def host(record: Record, *, with_readings: bool = False) -> TorqueNode:
    """With `with_readings`, its cards get all that they report, and not only their load."""
    values = record.attributes
    if not record.name:
        raise KeyError("name")
    words = {word.strip() for word in values["state"].split(",")}
    if values.get("power_state") in _ASLEEP:
        words -= _DOWN
    cpus, used = natural(values["np"]), slots.booked(values.get("jobs", ""))
    state = NodeState.of(down=bool(words & _DOWN), closed="offline" in words, has_jobs=used > 0)
    # Any other word bars new jobs. A node that is merely full has stranded its GPUs.
    is_open = words <= {"free", *_FULL} if used >= cpus else words <= {"free"}
    readings = _readings(values.get("gpu_status", ""))
    cards = tuple(_card(index, readings[index], with_readings) for index in sorted(readings))
    gpus = max(natural(values.get("gpus") or "0"), len(cards))
    broken = sum(card.get("gpu_state") == "Unavailable" for card in readings.values())
    # A node that is down keeps its last readings, even once its jobs are gone.
    current = () if state is NodeState.DOWN else cards
    known = [card.allocated for card in current if card.allocated is not None]
    gpus_used = sum(known) if len(known) == gpus or not used else None
    products = {_product(card) for card in readings.values()}
    is_mixed = len(products) > 1 and gpus_used is not None
    node = Node(
        name=record.name,
        state=state,
        cpus=cpus,
        cpus_used=used,
        cpus_free=max(cpus - used, 0) if is_open else 0,
        gpus=gpus,
        gpus_used=gpus_used,
        reason=values.get("note", ""),
        cards=cards,
        gpu_types=_types(readings.values(), state, is_open) if is_mixed else (),
        out_since=_last_heard(values) if state is NodeState.DOWN else None,
        aliases=_aliases(record),
    )
    product = products.pop() if len(products) == 1 else None
    properties = tuple(values.get("properties", "").replace(",", " ").split())
    return TorqueNode(node, gpus - broken if is_open else 0, product, properties)


def _status(values: Mapping[str, str], key: str) -> str:
    """A field of what the node's own daemon last reported. PBSQuery may have split that."""
    _, _, rest = f",{values.get('status', '')}".partition(f",{key}=")
    return rest.partition(",")[0] or values.get(f"status.{key}", "")


def _last_heard(values: Mapping[str, str]) -> Optional[int]:
    # A node that its health check has marked down goes on reporting.
    if _status(values, "message").upper().startswith("ERROR"):
        return None
    return epoch(_status(values, "rectime"))


def _aliases(record: Record) -> tuple[str, ...]:
    """The name that the host gives itself, which is the second word of its `uname`."""
    words = _status(record.attributes, "uname").split()
    return (words[1],) if len(words) > 1 and words[1] != record.name else ()


def _product(card: Mapping[str, str]) -> str:
    return "_".join(card.get("gpu_product_name", "").split())


def _types(
    cards: Collection[Mapping[str, str]], state: NodeState, is_open: bool
) -> tuple[GpuType, ...]:
    types = []
    for name in sorted(set(map(_product, cards)) - {""}):
        words = [card.get("gpu_state", "") for card in cards if _product(card) == name]
        used = 0 if state is NodeState.DOWN else sum(_ALLOCATED.get(w, False) for w in words)
        free = len(words) - used - words.count("Unavailable") if is_open else 0
        types.append(GpuType(name, len(words), used, free))
    return tuple(types)


def _readings(status: str) -> dict[int, dict[str, str]]:
    """`gpu[1]=key=value;key=value,gpu[0]=...,driver_ver=...`, by index."""
    parts = _CARD.split(status)
    return {
        int(index): dict(pair.split("=", 1) for pair in re.split("[;,]", text) if "=" in pair)
        for index, text in zip(parts[1::2], parts[2::2])
    }


def _card(index: int, said: Mapping[str, str], with_readings: bool) -> Gpu:
    return Gpu(
        index=index,
        allocated=_ALLOCATED.get(said.get("gpu_state", "")),
        utilization=_number(said.get("gpu_utilization", "")),
        memory_utilization=_number(said.get("gpu_memory_utilization", "")),
        readings=dict(_other_readings(said)) if with_readings else {},
    )


def _other_readings(said: Mapping[str, str]) -> Iterator[tuple[str, Union[float, str]]]:
    if product := said.get("gpu_product_name"):
        yield "type", product
    for key, (name, unit) in _READINGS.items():
        if (figure := _number(said.get(name, ""))) is not None:
            yield key, figure * unit


def _number(text: str) -> Optional[float]:
    """Read the figure of `35 %`, `35%` or `5375 MB`. A card that cannot tell says `N/A`."""
    match = _NUMBER.fullmatch(text.strip())
    return float(match[1]) if match else None
