"""How many GPUs a run held, and of what type, when its row does not say.

A row lacks its GPUs if their type was not tracked, if tracking began later, or if the job took
shards. So a row without GPUs means 0 only where that can be proved.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Optional

from gmond_batch.backends.parsing.records import Memo
from gmond_batch.backends.slurm.history.controller import Controller, NodeGpus
from gmond_batch.errors import Error
from gmond_batch.model.history import ClusterSize
from gmond_batch.system import hostlist


class UnnamedGpus:
    def __init__(self, controller: Controller, sizes: Sequence[ClusterSize]) -> None:
        self._controller = controller
        self._tracked = [(size.since, size.until) for size in sizes if size.gpus is not None]
        self._counts = Memo(self._count)
        #: For a host list, the type of its GPUs if all have the same.
        self.types = Memo(self._type)

    def of(self, hosts: str, started: int, shards: int) -> Optional[float]:
        """The GPUs of a run whose row has none, but may have shards."""
        for since, until in self._tracked:
            if since <= started <= until:
                return self._counts[hosts, shards, True]
        return self._counts[hosts, shards, False]

    def _count(self, run: tuple[str, int, bool]) -> Optional[float]:
        hosts, shards, tracked = run
        nodes = [self._nodes.get(host) for host in hostlist.expand(hosts)]
        divisions = {node.shards_per_card if node else 0 for node in nodes}
        if shards:
            return shards / max(divisions) if len(divisions) == 1 and any(divisions) else None
        if any(divisions) and not self._tracks_shards:
            return None
        if tracked or self._has_no_gpus or (nodes and all(n and not n.cards for n in nodes)):
            return 0
        return None

    def _type(self, hosts: str) -> str:
        nodes = (self._nodes.get(host) for host in hostlist.expand(hosts))
        types = {node.type if node else "" for node in nodes}
        return types.pop() if len(types) == 1 else ""

    @cached_property
    def _nodes(self) -> dict[str, NodeGpus]:
        try:
            return self._controller.node_gpus()
        except Error:
            return {}

    @cached_property
    def _has_no_gpus(self) -> bool:
        return bool(self._nodes) and not any(node.cards for node in self._nodes.values())

    @cached_property
    def _tracks_shards(self) -> bool:
        try:
            settings = self._controller.settings
        except Error:
            return False
        shared = [name for name in ("shard", "mps") if settings.lists("GresTypes", name)]
        return all(settings.lists("AccountingStorageTRES", f"gres/{name}") for name in shared)
