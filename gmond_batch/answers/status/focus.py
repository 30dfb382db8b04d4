"""Narrow a Snapshot to some queues, or to some users' jobs."""

from __future__ import annotations

import dataclasses
from typing import NamedTuple, Optional

from gmond_batch.model import Job, Snapshot
from gmond_batch.model.waste import Waste


class Focus(NamedTuple):
    """The queues and the owners to show. An empty tuple stands for all of them."""

    queues: tuple[str, ...] = ()
    owners: tuple[str, ...] = ()

    @property
    def is_narrow(self) -> bool:
        return bool(self.queues or self.owners)

    def narrowed(self, snapshot: Snapshot) -> Snapshot:
        """Queues narrow the jobs, and the nodes where they own some. Owners narrow the jobs."""
        if not self.is_narrow:
            return snapshot
        queues = [q for q in snapshot.queues if not self.queues or q.name in self.queues]
        if self.owners:
            # A queue's own count of used slots covers every user.
            queues = [dataclasses.replace(queue, slots=None) for queue in queues]
        nodes, gpus = snapshot.nodes, snapshot.gpus
        if self.queues and nodes is not None and all(q.nodes is not None for q in queues):
            members = {name for queue in queues for name in queue.nodes or ()}
            nodes = [node for node in nodes if node.name in members]
            gpus = queues[0].gpus if len(queues) == 1 else None
        # An ended job names no queue.
        ended = None if self.queues else snapshot.ended
        return dataclasses.replace(
            snapshot,
            jobs=snapshot.jobs and [job for job in snapshot.jobs if self._includes(job)],
            ended=ended and [job for job in ended if job.user in self.owners],
            nodes=nodes,
            gpus=gpus,
            queues=queues,
            waste=self._waste(snapshot.waste),
        )

    def _includes(self, job: Job) -> bool:
        in_queue = not self.queues or any(name in self.queues for name in job.queues)
        return in_queue and (not self.owners or job.user in self.owners)

    def _waste(self, waste: Optional[Waste]) -> Optional[Waste]:
        return waste and dataclasses.replace(
            waste,
            jobs=tuple(idle for idle in waste.jobs if self._includes(idle.job)),
            shared=tuple(node for node in waste.shared if all(map(self._includes, node.jobs))),
        )


#: The whole cluster.
EVERYTHING = Focus()
