"""Nodes and queues, and sinfo's table of them, which has a row for each node and partition."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple, Optional

from gmond_batch.backends.parsing.records import Tally
from gmond_batch.backends.parsing.values import natural, or_none
from gmond_batch.backends.slurm import gpus, table
from gmond_batch.limits import MIB
from gmond_batch.model import Node, NodeState, Queue
from gmond_batch.runner import Reply

REQUIRED = ("NodeList", "PartitionName", "CPUsState")
_OTHERS = (
    *("Available", "Memory", "AllocMem", "Gres", "GresUsed", "Reason"),
    *("User", "TimeStamp", "NodeHost", "NodeAddr", "Features"),
)
FIELDS = (*REQUIRED, "StateComplete", *_OTHERS)
#: Slurm 20.11 has no StateComplete.
OLD_FIELDS = (*REQUIRED, "StateLong", *_OTHERS)

_DOWN = {"down", "fail", "failing", "failg", "error", "unknown", "unk", "inval", "invalid_reg"}
_CLOSED = {"drain", "draining", "drained"}
_ASLEEP = {"power", "powered_down", "powering_down", "powering_up"}
_WITH_JOBS = {"allocated", "mixed", "completing", "draining"}
_MAINTENANCE = {"maintenance", "maint"}
_WITHHELD = {*_MAINTENANCE, "reserved"}
#: The suffixes of Slurm 20.11, as the flags of later releases.
_MARKS = {
    "*": "not_responding",
    "~": "powered_down",
    "%": "powering_down",
    "#": "powering_up",
    "$": "maintenance",
}

#: Whether a partition in this state accepts jobs, and whether it starts them.
_AVAILABLE = {
    "up": (True, True),
    "down": (True, False),
    "drain": (False, True),
    "inact": (False, False),
    "inactive": (False, False),
}


class Kept(NamedTuple):
    """What a node keeps for the system. Only scontrol tells."""

    cpus: int = 0
    megabytes: int = 0


class Listed(NamedTuple):
    """A node as sinfo or scontrol lists it."""

    name: str
    state: str
    cpus: int
    cpus_used: int
    megabytes: Optional[int]
    megabytes_used: Optional[int]
    gres: Optional[str]
    gres_used: Optional[str]
    kept: Kept
    reason: str
    #: When the reason was set, and by whom.
    since: Optional[int]
    by: str
    addresses: tuple[str, ...]
    #: Its available features, with commas between them, if they are known.
    features: Optional[str] = None
    #: How many CPUs each core counts as. Only scontrol tells.
    threads: int = 1
    #: Whether a time is set at which it returns to service.
    resumes: bool = False


class Cluster(NamedTuple):
    nodes: list[Node]
    queues: list[Queue]
    #: For each node with GPUs, how many of them jobs hold whole.
    whole_gpus: Mapping[str, int]
    listed: Mapping[str, Listed]


def cluster(listed: Mapping[str, Listed], queues: list[Queue]) -> Cluster:
    whole = {
        name: cards.whole
        for name, node in listed.items()
        if (cards := gpus.of_node(node.gres or "", node.gres_used or "", True)).total
    }
    return Cluster([_node(node) for node in listed.values()], queues, whole, listed)


def queue(name: str, state: str, hosts: Optional[tuple[str, ...]]) -> Queue:
    enabled, started = _AVAILABLE.get(state.lower(), (None, None))
    return Queue(name, enabled, started, nodes=hosts)


def checked(node: Listed) -> Optional[Listed]:
    """Return the node, or `None` for a FUTURE one. Raises `ValueError` if it cannot be read."""
    gpus.of_node(node.gres or "", node.gres_used or "", True)
    return None if "future" in state_flags(node.state) else node


def _node(listed: Listed) -> Node:
    flags, used = state_flags(listed.state), listed.cpus_used
    silent = "not_responding" in flags and not flags & _ASLEEP
    state = NodeState.of(
        down=silent or bool(flags & _DOWN),
        closed=bool(flags & _CLOSED),
        # A suspended job keeps only its memory and GPUs.
        has_jobs=bool(used or listed.megabytes_used or flags & _WITH_JOBS),
    )
    in_service = state.in_service
    # A job with --exclusive=topo blocks the other nodes of its segment.
    takes_jobs = in_service and "blocked" not in flags
    # With CPUs to spare it would be "mixed", so any that look idle are kept for the system.
    is_full = used > 0 and "allocated" in flags
    cpus_free = listed.cpus - listed.kept.cpus - used if takes_jobs and not is_full else 0
    cards = None
    if listed.gres is not None and listed.gres_used is not None:
        cards = gpus.of_node(listed.gres, listed.gres_used, takes_jobs)
    memory, memory_used = _bytes(listed.megabytes), _bytes(listed.megabytes_used)
    memory_free = None
    if listed.kept.megabytes and memory is not None and memory_used is not None:
        memory_free = max(memory - listed.kept.megabytes * MIB - memory_used, 0)
    return Node(
        name=listed.name,
        state=state,
        cpus=listed.cpus,
        cpus_used=used,
        cpus_free=max(cpus_free, 0),
        gpus=cards.total if cards else None,
        gpus_used=cards.used if cards else None,
        gpus_free=cards.free if cards else None,
        gpu_types=cards.types if cards else (),
        memory=memory,
        memory_used=memory_used,
        memory_free=memory_free,
        withheld=bool(flags & _WITHHELD),
        maintenance=bool(flags & _MAINTENANCE),
        reason=listed.reason,
        out_since=None if in_service else listed.since,
        out_by="" if in_service else listed.by,
        aliases=tuple(sorted({*listed.addresses} - {"", listed.name})),
    )


@lru_cache(maxsize=256)
def state_flags(state: str) -> frozenset[str]:
    words = frozenset(re.findall(r"[a-z_]+", state.lower()))
    if not words:
        raise ValueError(f"{state[:40]!r} is not a node state")
    return words | {flag for mark, flag in _MARKS.items() if mark in state}


def _bytes(megabytes: Optional[int]) -> Optional[int]:
    return None if megabytes is None else megabytes * MIB


# sinfo


def from_sinfo(reply: Reply, tally: Tally) -> tuple[dict[str, Listed], list[Queue]]:
    listed: dict[str, Listed] = {}
    members: dict[str, dict[str, None]] = {}
    states = {}

    def read(row: Mapping[str, str]) -> None:
        name, partition = row["NodeList"], row["PartitionName"]
        if name and name not in listed and (node := checked(_listed(row))):
            listed[name] = node
        states[partition] = row.get("Available", "")
        hosts = members.setdefault(partition, {})
        if name in listed:
            hosts[name] = None

    tally.parse(read, table.rows(reply, REQUIRED))
    return listed, [queue(n, states[n], tuple(hosts)) for n, hosts in members.items() if n]


def _listed(row: Mapping[str, str]) -> Listed:
    used, _, _, total = map(natural, row["CPUsState"].split("/"))
    reason, by = row.get("Reason", "none"), row.get("User", "Unknown")
    return Listed(
        name=row["NodeList"],
        state=row.get("StateComplete") or row["StateLong"],
        cpus=total,
        cpus_used=used,
        megabytes=natural(row["Memory"]) if "Memory" in row else None,
        megabytes_used=natural(row["AllocMem"]) if "AllocMem" in row else None,
        gres=row.get("Gres"),
        gres_used=row.get("GresUsed"),
        kept=Kept(),
        reason="" if reason == "none" else reason,
        since=or_none(natural, row.get("TimeStamp")),
        by="" if by == "Unknown" else by,
        addresses=(row.get("NodeHost", ""), row.get("NodeAddr", "")),
        features=row.get("Features"),
    )
