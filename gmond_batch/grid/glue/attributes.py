"""The attributes of each kind of entry. One that is not known is left out, so no 0 stands in."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import NamedTuple, Optional, Union

from gmond_batch.grid.glue.accelerators import Counts, Gpus
from gmond_batch.grid.glue.static import Entry, Kind
from gmond_batch.limits import MIB
from gmond_batch.model import Limits, Node, Queue, Snapshot

Values = Mapping[str, Union[int, str, None]]

#: The numbers that stand for "no limit".
I32, U32, U64 = 2**31 - 1, 2**32 - 1, 2**64 - 1
#: A queue's state, by whether it accepts jobs and whether it starts them.
_STATES = {
    (True, True): "Production",
    (True, False): "Queueing",
    (False, True): "Draining",
    (False, False): "Closed",
}


class _Cpus(NamedTuple):
    total: int
    free: int


class View:
    """A Snapshot in GLUE's terms. `gpus` is `None` without GLUE 2.1."""

    def __init__(
        self, snapshot: Snapshot, began: float, interface_off: bool, gpus: Optional[Counts]
    ) -> None:
        self._version = snapshot.version or None
        self._queues = {queue.name: queue for queue in snapshot.queues}
        self._nodes = [node for node in snapshot.nodes or () if node.state.in_service]
        self._created = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(began))
        self._interface_off = interface_off
        self._gpus = gpus
        self._known: dict[tuple[Kind, Optional[str]], dict[str, Union[int, str]]] = {}

    def values(self, entry: Entry) -> dict[str, Union[int, str]]:
        # A queue has a share for each VO, and all get the same values.
        key = entry.kind, entry.queue
        if key not in self._known:
            make = self._ce if entry.kind is Kind.CE else self._share
            values = make(self._queues.get(entry.queue)) if entry.queue else self._manager()
            self._known[key] = {name: value for name, value in values.items() if value is not None}
        return self._known[key]

    def _ce(self, queue: Optional[Queue]) -> Values:
        cpus = self._cpus(queue) if queue else None
        return {
            "GlueCEInfoLRMSVersion": self._version,
            "GlueCEInfoTotalCPUs": cpus and cpus.total,
            "GlueCEPolicyAssignedJobSlots": cpus and cpus.total,
            "GlueCEStateFreeCPUs": cpus and cpus.free,
            **(_ce_policy(queue.limits) if queue and queue.limits else {}),
            "GlueCEStateStatus": self._state(queue),
        }

    def _manager(self) -> Values:
        gpus = Gpus(0, 0) if self._gpus is None else self._gpus_of(self._nodes)
        return {
            "GLUE2ManagerProductVersion": self._version,
            "GLUE2EntityCreationTime": self._created,
            "GLUE2ComputingManagerTotalAcceleratorSlots": gpus and f"GPU:{gpus.free + gpus.used}",
            "GLUE2ComputingManagerUsedAcceleratorSlots": gpus and f"GPU:{gpus.used}",
        }

    def _share(self, queue: Optional[Queue]) -> Values:
        gpus = self._gpus_of(self._nodes_of(queue)) if queue else None
        return {
            **(_share_policy(queue.limits) if queue and queue.limits else {}),
            "GLUE2ComputingShareServingState": self._state(queue).lower(),
            "GLUE2EntityCreationTime": self._created,
            "GLUE2ComputingShareFreeAcceleratorSlots": gpus and f"GPU:{gpus.free}",
            "GLUE2ComputingShareUsedAcceleratorSlots": gpus and f"GPU:{gpus.used}",
        }

    def _state(self, queue: Optional[Queue]) -> str:
        if queue is None or self._interface_off:
            return "Draining"
        return _STATES[bool(queue.enabled), bool(queue.started)]

    def _nodes_of(self, queue: Queue) -> list[Node]:
        if queue.nodes is None:
            return self._nodes
        members = set(queue.nodes)
        return [node for node in self._nodes if node.name in members]

    def _cpus(self, queue: Queue) -> _Cpus:
        nodes = self._nodes_of(queue)
        total, free = sum(node.cpus for node in nodes), sum(node.cpus_free for node in nodes)
        if slots := queue.slots:
            # The queue's own slots and its hosts' limits both bind.
            return _Cpus(min(total, max(slots.total - slots.manual, 0)), min(free, slots.available))
        return _Cpus(total, free)

    def _gpus_of(self, nodes: list[Node]) -> Optional[Gpus]:
        if self._gpus is None:
            return None
        counts = [self._gpus.get(node.name, Gpus(0, 0)) for node in nodes]
        if None in counts:
            return None
        return Gpus(sum(c.free for c in counts if c), sum(c.used for c in counts if c))


def _ce_policy(limits: Limits) -> Values:
    """Return a queue's limits as attributes of GLUE 1.

    There "Max" is what a job gets without asking, and "MaxObtainable" the true maximum.
    """
    return {
        "GlueCEPolicyMaxCPUTime": _limit(limits.default_cpu_time, I32, 60),
        "GlueCEPolicyMaxObtainableCPUTime": _limit(limits.max_cpu_time, I32, 60),
        "GlueCEPolicyMaxTotalJobs": _limit(limits.max_jobs, I32),
        "GlueCEPolicyPriority": _limit(limits.priority, I32),
        "GlueCEPolicyMaxRunningJobs": _limit(limits.max_running, I32),
        "GlueCEPolicyMaxWaitingJobs": _limit(_waiting(limits), I32),
        "GlueCEPolicyMaxWallClockTime": _limit(limits.default_wall_time, I32, 60),
        "GlueCEPolicyMaxObtainableWallClockTime": _limit(limits.max_wall_time, I32, 60),
        "GlueCEPolicyMaxSlotsPerJob": _limit(limits.max_cpus, I32),
    }


def _share_policy(limits: Limits) -> Values:
    running, waiting = limits.max_running, _waiting(limits)
    if running is None:
        running = waiting = limits.max_jobs
    return {
        "GLUE2ComputingShareDefaultCPUTime": _limit(limits.default_cpu_time, U64),
        "GLUE2ComputingShareMaxCPUTime": _limit(limits.max_cpu_time, U64),
        "GLUE2ComputingShareDefaultWallTime": _limit(limits.default_wall_time, U64),
        "GLUE2ComputingShareMaxWallTime": _limit(limits.max_wall_time, U64),
        "GLUE2ComputingShareMaxSlotsPerJob": _limit(limits.max_cpus, U32),
        "GLUE2ComputingShareMaxRunningJobs": _limit(running, U32),
        "GLUE2ComputingShareMaxTotalJobs": _limit(limits.max_jobs, U32),
        "GLUE2ComputingShareMaxWaitingJobs": _limit(waiting, U32),
        "GLUE2ComputingShareMaxMainMemory": _limit(limits.max_memory, U64, MIB),
        "GLUE2ComputingShareMaxVirtualMemory": _limit(limits.max_virtual_memory, U64, MIB),
    }


def _waiting(limits: Limits) -> Optional[int]:
    if limits.max_jobs is None or limits.max_running is None:
        return None
    return max(limits.max_jobs - limits.max_running, 0)


def _limit(value: Optional[int], undefined: int, unit: int = 1) -> int:
    return undefined if value is None else min(value // unit, undefined)
