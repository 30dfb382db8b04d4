"""A Snapshot narrowed to some queues, or to some users' jobs."""

from __future__ import annotations

import dataclasses
from typing import NamedTuple, Optional

from gmond_batch.metrics.sums import Sums, sums
from gmond_batch.model import Job, Snapshot
from gmond_batch.model.waste import Waste


class Focus(NamedTuple):
    queues: tuple[str, ...] = ()
    owners: tuple[str, ...] = ()

    @property
    def is_narrow(self) -> bool:
        return bool(self.queues or self.owners)

    def caption(self, queue_word: str) -> str:
        parts = [f"{queue_word} {','.join(self.queues)}"] if self.queues else []
        parts += [f"jobs of {','.join(self.owners)}"] if self.owners else []
        return ", ".join(parts)

    def narrowed(self, snapshot: Snapshot, whole: Sums) -> tuple[Snapshot, Sums]:
        """Queues narrow the jobs, and the nodes where they own some. Owners narrow the jobs."""
        if not self.is_narrow:
            return snapshot, whole
        queues = [
            queue for queue in snapshot.queues if not self.queues or queue.name in self.queues
        ]
        nodes, gpus = snapshot.nodes, snapshot.gpus
        if self.queues and nodes is not None and all(q.nodes is not None for q in queues):
            members = {name for queue in queues for name in queue.nodes or ()}
            nodes = [node for node in nodes if node.name in members]
            gpus = queues[0].gpus if len(queues) == 1 else None
        # An ended job names no queue.
        ended = None if self.queues else snapshot.ended
        part = dataclasses.replace(
            snapshot,
            jobs=snapshot.jobs and [job for job in snapshot.jobs if self._has(job)],
            ended=ended and [job for job in ended if job.user in self.owners],
            nodes=nodes,
            gpus=gpus,
            queues=queues,
            waste=self._waste(snapshot.waste),
        )
        # Only all users' jobs tell that a node fails.
        names = {node.name for node in nodes or ()}
        failing = {host: jobs for host, jobs in whole.failing.items() if host in names}
        return part, dataclasses.replace(sums(part), failing=failing)

    def _has(self, job: Job) -> bool:
        in_queue = not self.queues or any(name in self.queues for name in job.queues)
        return in_queue and (not self.owners or job.user in self.owners)

    def _waste(self, waste: Optional[Waste]) -> Optional[Waste]:
        return waste and dataclasses.replace(
            waste,
            jobs=tuple(idle for idle in waste.jobs if self._has(idle.job)),
            shared=tuple(node for node in waste.shared if all(map(self._has, node.jobs))),
        )


#: The whole cluster.
EVERYTHING = Focus()
