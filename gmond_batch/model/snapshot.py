"""The Snapshot: all that one poll found."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Optional

from gmond_batch.errors import Error, JobsHidden, SettingError
from gmond_batch.model.cards import GangliaName, Gpu, NodeCards
from gmond_batch.model.jobs import EndedJob, Job
from gmond_batch.model.nodes import GpuCount, Node, NodeState, Window
from gmond_batch.model.queues import Queue, Reservation, ReservedSlots
from gmond_batch.model.server import License, Server, Share
from gmond_batch.model.waste import Waste


@dataclass(frozen=True)
class Snapshot:
    """The result of one poll. A part is `None` if it was not asked for or cannot be seen."""

    taken: float
    #: Of the server, or of the GPU driver.
    version: Optional[str] = None
    jobs: Optional[Sequence[Job]] = None
    nodes: Optional[Sequence[Node]] = None
    queues: Sequence[Queue] = ()
    reservations: Optional[Sequence[Reservation]] = None
    #: The cards of this host.
    cards: Optional[Sequence[Gpu]] = None
    #: Records that could not be read.
    skipped: int = 0
    #: Why `jobs` is `None`, or lacks some, although they were asked for: `JobsHidden`, a
    #: `SettingError` for a client that filters them, or any other `Error` for an outage.
    jobs_failure: Optional[Error] = None
    #: Why `reservations` is `None` although they were asked for.
    reservations_error: Optional[str] = None
    #: Anything else that the administrator should know, a line each.
    warnings: tuple[str, ...] = ()
    #: Why each optional part that failed did so, by the part's name. The rest stands.
    errors: Mapping[str, str] = field(default_factory=dict)
    #: The jobs that ended in the last `ended_within` seconds; the scheduler lists no older ones.
    ended: Optional[Sequence[EndedJob]] = None
    ended_within: float = 300
    server: Optional[Server] = None
    licenses: Optional[Sequence[License]] = None
    #: By account.
    shares: Optional[Mapping[str, Share]] = None
    waste: Optional[Waste] = None
    #: The cluster's GPUs, where they are not the sums over its nodes.
    gpus: Optional[GpuCount] = None
    #: The reservations and maintenance windows that are in force or planned.
    windows: Optional[Sequence[Window]] = None
    #: What the nodes publish about their cards, by the node's name. Needs `gmetad`.
    node_cards: Optional[Mapping[str, NodeCards]] = None
    #: How many jobs were requeued lately, after a run of which the end is not known.
    unexplained_requeues: int = 0
    #: Where Ganglia lists each node that it has, by the node's name. Needs `gmetad`.
    ganglia_hosts: Optional[Mapping[str, GangliaName]] = None

    @property
    def jobs_error(self) -> Optional[str]:
        """The message of `jobs_failure`."""
        return None if self.jobs_failure is None else str(self.jobs_failure)

    @property
    def jobs_outage(self) -> bool:
        """Whether jobs are missing because a server fails, and not because they are hidden."""
        failure = self.jobs_failure
        return failure is not None and not isinstance(failure, (JobsHidden, SettingError))

    def queue(self, name: str) -> Queue:
        """The queue of that name; raises `KeyError` if there is none."""
        return {queue.name: queue for queue in self.queues}[name]

    @property
    def active_nodes(self) -> Optional[list[Node]]:
        """The nodes that are in service or still finish their jobs."""
        if self.nodes is None:
            return None
        return [n for n in self.nodes if n.state.in_service or n.state is NodeState.DRAINING]

    @property
    def cpus_used(self) -> Optional[int]:
        """The slots that are booked on all nodes."""
        return None if self.nodes is None else sum(node.cpus_used for node in self.nodes)

    def reserved(self, queue: Optional[str] = None) -> Optional[ReservedSlots]:
        """The reserved slots that a queue may use, or those of the whole cluster."""
        if self.reservations is None:
            return None
        usable = [r for r in self.reservations if queue is None or queue in r.queues]
        total, free = sum(r.total for r in usable), sum(r.free for r in usable)
        return ReservedSlots(total, total - free, free)

    def without_gpus(self, why: str) -> Snapshot:
        """Return a copy in which every count of GPUs is unknown, with `why` as a warning."""
        jobs, nodes = self.jobs, self.nodes
        if jobs:
            jobs = [job._replace(gpus=None, gpu_types=()) for job in jobs]
        if nodes:
            nodes = [
                replace(node, gpus=None, gpus_used=None, gpus_free=None, gpu_types=())
                for node in nodes
            ]
        return replace(
            self,
            jobs=jobs,
            nodes=nodes,
            queues=[replace(queue, gpus=None) for queue in self.queues],
            gpus=None,
            warnings=(*self.warnings, why),
        )
