"""The collector's slot ads, as nodes.

A static slot is claimed whole. A partitionable one stays unclaimed and shrinks, as a dynamic slot
is cut from it for each job. Backfill slots offer the same CPUs again, so they add to no sum.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, Optional

from gmond_batch.backends.htcondor import cards, tables
from gmond_batch.backends.parsing.records import Tally
from gmond_batch.limits import MIB
from gmond_batch.model import GpuType, Node, NodeState
from gmond_batch.runner import Reply

SLOTS = tables.status_command(
    "slots",
    # The collector shows absent ads only to a constraint that names `Absent`. Absent dynamic
    # slots are those of jobs that have ended.
    ["-constraint", 'Absent =!= true || SlotType =!= "Dynamic"'],
    {
        "machine": "Machine",
        "type": "SlotType",
        "backfill": "BackfillSlot",
        "absent": "Absent",
        "state": "State",
        "cpus": "Cpus",
        "memory": "Memory",
        "gpus": "GPUs",
        "total_cpus": "TotalSlotCpus",
        "total_memory": "TotalSlotMemory",
        "total_gpus": "TotalSlotGPUs",
        "cards": "AssignedGPUs",
        "available_cards": "AvailableGPUs",
        # START = false and a peaceful shutdown both leave the state at Unclaimed.
        "refuses": 'unparse(Requirements) == "false" || Start =?= false',
        "drain_reason": tables.one_line("DrainReason"),
        "drained": "LastDrainStartTime",
        "heard": "LastHeardFrom",
        "address": "MyAddress",
        "name": "Name",
        "started": "DaemonStartTime",
        "all_heard": "UpdateSequenceNumber <= UpdatesTotal",
        "job": tables.one_line("GlobalJobId"),
        "weight": "unparse(SlotWeight)",
        # Glideins and cloud machines come when jobs wait for them.
        "transient": "(GLIDEIN_Site ?: AnnexName ?: EC2InstanceID) =!= undefined",
    },
)

_CLAIMED = ("Claimed", "Preempting")
_CLOSED = ("Drained", "Owner")
_ADDRESS = re.compile(r"<\[?([0-9A-Fa-f.:]+?)\]?:\d+[?>]")


class Size(NamedTuple):
    cpus: float
    gpus: float
    memory: float
    #: The GPUs, by the keys of `cards`.
    cards: Sequence[str]


class Slot(NamedTuple):
    machine: str
    dynamic: bool
    backfill: bool
    absent: bool
    claimed: bool
    #: Whether it would take a job now, and whether it was told to take none.
    available: bool
    closed: bool
    #: The slot's size now, and its size with no dynamic slot cut from it.
    size: Size
    total: Size
    ad: Mapping[str, str]


def parse(reply: Reply, tally: Tally) -> list[Slot]:
    return tally.parse(_slot, tables.status_rows(reply))


def nodes(slots: Iterable[Slot], devices: cards.Devices) -> list[Node]:
    machines = defaultdict(list)
    for slot in slots:
        machines[slot.machine].append(slot)
    return [_node(name, ads, devices.get(name, {})) for name, ads in machines.items()]


def _slot(ad: Mapping[str, str]) -> Slot:
    state, kind = ad["state"], ad.get("type")
    absent = ad.get("absent") == "true"
    closed = state in _CLOSED or ad.get("refuses") == "true"
    size = Size(
        cpus=_amount(ad["cpus"]),
        gpus=_amount(ad.get("gpus", "0")),
        memory=_amount(ad["memory"]),
        cards=cards.keys(ad.get("available_cards", "")),
    )
    total = Size(
        cpus=_amount(ad.get("total_cpus", ad["cpus"])),
        gpus=_amount(ad.get("total_gpus", ad.get("gpus", "0"))),
        memory=_amount(ad.get("total_memory", ad["memory"])),
        cards=cards.keys(ad.get("cards", "")),
    )
    return Slot(
        machine=ad["machine"],
        dynamic=kind == "Dynamic",
        backfill=ad.get("backfill") == "true",
        absent=absent,
        claimed=state in _CLAIMED and kind != "Partitionable" and not absent,
        # A schedd may claim a partitionable slot, to cut its own jobs' slots from what is left.
        available=(state == "Unclaimed" or kind == "Partitionable") and not (closed or absent),
        closed=closed,
        size=size,
        total=total,
        ad=ad,
    )


def _amount(value: str) -> float:
    found = tables.number(value)
    if found is None:
        raise ValueError(f"{value[:40]!r} is not an amount")
    return found


def _node(name: str, ads: Sequence[Slot], devices: Mapping[str, str]) -> Node:
    # Beside live slots, absent ones are those of an earlier configuration.
    live = [slot for slot in ads if not slot.absent]
    counted = [slot for slot in live or ads if not slot.backfill]
    configured = [slot for slot in counted if not slot.dynamic]
    total = _sum(slot.total for slot in configured)
    used = _sum(slot.size for slot in counted if slot.claimed)
    free = _sum(slot.size for slot in configured if slot.available)
    state = NodeState.of(
        down=not live,
        closed=bool(configured) and all(slot.closed for slot in configured),
        has_jobs=any(slot.claimed for slot in live),
    )
    ad = (configured or ads)[0].ad
    reason, since = _why_out(state, ad)
    return Node(
        name=name,
        state=state,
        cpus=round(total.cpus),
        cpus_used=round(used.cpus),
        cpus_free=round(free.cpus),
        gpus=total.gpus,
        gpus_used=used.gpus,
        gpus_free=free.gpus,
        memory=round(total.memory * MIB),
        memory_used=round(used.memory * MIB),
        memory_free=round(free.memory * MIB),
        gpu_types=_gpu_types(devices, total, used, free) if devices else (),
        reason=reason,
        out_since=since,
        aliases=_addresses(ad.get("address", "")),
    )


def _sum(sizes: Iterable[Size]) -> Size:
    cpus = gpus = memory = 0.0
    keys: list[str] = []
    for size in sizes:
        cpus += size.cpus
        gpus += size.gpus
        memory += size.memory
        keys += size.cards
    return Size(cpus, gpus, memory, keys)


def _gpu_types(devices: Mapping[str, str], *sizes: Size) -> tuple[GpuType, ...]:
    total, used, free = (Counter(map(devices.get, size.cards)) for size in sizes)
    return tuple(GpuType(name, total[name], used[name], free[name]) for name in total if name)


def _why_out(state: NodeState, ad: Mapping[str, str]) -> tuple[str, Optional[int]]:
    """Why a node is out of service, and since when."""
    if state.in_service:
        return "", None
    if state is NodeState.DOWN:
        return "absent", tables.whole_number(ad.get("heard"))
    if "drain_reason" in ad or ad["state"] == "Drained":
        return ad.get("drain_reason", "drained"), tables.whole_number(ad.get("drained"))
    return "in use by its owner" if ad["state"] == "Owner" else "starts no jobs", None


def _addresses(contact: str) -> tuple[str, ...]:
    """The address in a contact such as "<192.0.2.7:9618?sock=startd>", unless it is loopback."""
    match = _ADDRESS.match(contact)
    return (match[1],) if match and not match[1].startswith(("127.", "::1")) else ()
