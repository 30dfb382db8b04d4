"""What is free on a node, and whether that is as much as someone asks for."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable
from typing import NamedTuple, Optional

from gmond_batch.errors import SettingError
from gmond_batch.model import Node
from gmond_batch.system import words


class TypeRoom(NamedTuple):
    """A node's GPUs of one type."""

    name: str
    total: float
    free: float


class Room(NamedTuple):
    """What any job could get on a node: unbooked, and withheld by no reservation."""

    cpus: int
    gpus: Optional[float]
    memory: Optional[int]
    gpu_types: tuple[TypeRoom, ...] = ()
    #: The part of `gpus` that has no CPU or too little memory beside it.
    gpus_stranded: Optional[float] = None


class Request(NamedTuple):
    """The least that a node must have free. Every job needs a CPU."""

    cpus: int = 1
    gpus: float = 0
    gpu_type: Optional[str] = None
    memory: int = 0

    def is_met(self, room: Room, types: Collection[str]) -> Optional[bool]:
        """Tell whether there is that much, or `None` if a figure is not known.

        `types` are the scheduler's names for `gpu_type`, from `matching_types`.
        """
        gpus = room.gpus
        if self.gpu_type:
            gpus = max((kind.free for kind in room.gpu_types if kind.name in types), default=0)
        if room.gpus_stranded and not self.memory:
            gpus = 0
        pairs = [(self.cpus, room.cpus), (self.gpus, gpus), (self.memory, room.memory)]
        if any(free is not None and free < wanted for wanted, free in pairs):
            return False
        return None if any(wanted and free is None for wanted, free in pairs) else True


def room_on(node: Node) -> Room:
    cpus = max(node.cpus_free - (node.cpus_withheld or 0), 0)
    gpus = stranded = None
    if node.gpus_free is not None:
        gpus = max(node.gpus_free - (node.gpus_withheld or 0), 0)
        stranded = gpus if cpus == 0 or node.gpus_stranded else 0
    memory = node.memory_left
    is_all_withheld = node.withheld and not node.reserved_part
    if not node.state.in_service or is_all_withheld:
        memory = None if node.memory is None else 0
    withheld = Counter(dict(node.gpu_types_withheld))
    types = (TypeRoom(t.name, t.total, max(t.free - withheld[t.name], 0)) for t in node.gpu_types)
    return Room(cpus, gpus, memory, tuple(types), stranded)


def matching_types(typed: str, nodes: Iterable[Node]) -> set[str]:
    """Return the GPU types that a person means: "a100" also finds "NVIDIA A100-SXM4-40GB"."""
    known = sorted({kind.name for node in nodes for kind in node.gpu_types})
    exact = {name for name in known if name.lower() == typed.lower()}
    as_word = re.compile(rf"(?<![a-z0-9]){re.escape(typed.lower())}(?![a-z0-9])")
    found = exact or {name for name in known if as_word.search(name.lower())}
    if not found:
        others = f"only {words.listed(known)}" if known else "and the scheduler names no types"
        raise SettingError(f"--gpus: no node has the type {typed!r}, {others}")
    return found
