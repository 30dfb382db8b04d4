"""sinfo's table, with a row for each node and partition, as nodes and queues."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple, Optional

from gmond_batch.backends.records import Memo, Tally
from gmond_batch.backends.slurm import table, tres
from gmond_batch.backends.values import natural
from gmond_batch.commands import Reply
from gmond_batch.limits import MIB
from gmond_batch.model import Node, NodeState, Queue

REQUIRED = ("NodeList", "PartitionName", "CPUsState")
_OTHERS = ("Available", "Memory", "AllocMem", "Gres", "GresUsed", "Reason")
FIELDS = (*REQUIRED, "StateComplete", *_OTHERS)
#: Slurm 20.11 has no StateComplete.
OLD_FIELDS = (*REQUIRED, "StateLong", *_OTHERS)

_DOWN = {"down", "fail", "failing", "failg", "error", "unknown", "unk", "inval", "invalid_reg"}
_CLOSED = {"drain", "draining", "drained", "future"}
_ASLEEP = {"powered_down", "powering_down", "powering_up"}
_WITH_JOBS = {"allocated", "mixed", "completing", "draining"}
#: StateLong's suffixes, as StateComplete's flags.
_MARKS = {"*": "not_responding", "~": "powered_down", "%": "powering_down", "#": "powering_up"}

#: Whether a partition in this state accepts jobs, and whether it starts them.
_AVAILABLE = {
    "up": (True, True),
    "down": (True, False),
    "drain": (False, True),
    "inact": (False, False),
    "inactive": (False, False),
}


class _Row(NamedTuple):
    node: Optional[Node]
    partition: str
    available: str


def parse(reply: Reply, tally: Tally) -> tuple[list[Node], list[Queue]]:
    nodes: dict[str, Node] = {}
    gpus = Memo(tres.gres_gpus)

    def read(row: Mapping[str, str]) -> _Row:
        name = row["NodeList"]
        if name and name not in nodes:
            nodes[name] = _node(row, gpus)
        return _Row(nodes.get(name), row["PartitionName"], row.get("Available", ""))

    members: dict[str, dict[str, None]] = {}
    available = {}
    for row in tally.parse(read, table.rows(reply, REQUIRED)):
        available[row.partition] = row.available
        members.setdefault(row.partition, {}).update({row.node.name: None} if row.node else {})
    queues = [_queue(name, available[name], hosts) for name, hosts in members.items() if name]
    return list(nodes.values()), queues


def _queue(name: str, available: str, hosts: Iterable[str]) -> Queue:
    enabled, started = _AVAILABLE.get(available, (None, None))
    return Queue(name, enabled, started, nodes=tuple(hosts))


def _node(row: Mapping[str, str], gpus_in: Memo[str, int]) -> Node:
    used, _, _, total = map(natural, row["CPUsState"].split("/"))
    memory, memory_used = (_bytes(row.get(field)) for field in ("Memory", "AllocMem"))
    flags = _flags(row.get("StateComplete") or row["StateLong"])
    silent = "not_responding" in flags and not flags & _ASLEEP
    state = NodeState.of(
        down=silent or bool(flags & _DOWN),
        closed=bool(flags & _CLOSED),
        # A suspended job keeps only its memory and GPUs.
        has_jobs=bool(used or memory_used or flags & _WITH_JOBS),
    )
    gpus = gpus_used = gpus_free = None
    if "Gres" in row and "GresUsed" in row:
        gpus, gpus_used = gpus_in[row["Gres"]], gpus_in[row["GresUsed"]]
        gpus_free = max(gpus - gpus_used, 0) if state.in_service else 0
    reason = row.get("Reason", "none")
    return Node(
        name=row["NodeList"],
        state=state,
        cpus=total,
        cpus_used=used,
        cpus_free=max(total - used, 0) if state.in_service else 0,
        gpus=gpus,
        gpus_used=gpus_used,
        gpus_free=gpus_free,
        memory=memory,
        memory_used=memory_used,
        reason="" if reason == "none" else reason,
    )


def _flags(state: str) -> set[str]:
    words = set(re.findall(r"[a-z_]+", state.lower()))
    if not words:
        raise ValueError(f"{state[:40]!r} is not a node state")
    return words | {flag for mark, flag in _MARKS.items() if mark in state}


def _bytes(megabytes: Optional[str]) -> Optional[int]:
    return None if megabytes is None else natural(megabytes) * MIB
