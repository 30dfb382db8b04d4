"""What `why` asks of a scheduler. `Backend` inherits these methods, and each backend refines them.

They are for a person's question, and a poll calls none of them.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import ClassVar, Optional

from gmond_batch.backends.why import line
from gmond_batch.backends.why.evidence import Evidence
from gmond_batch.model import Job, Snapshot


class Witness:
    #: The scheduler's name in print, and what its users call a queue.
    title: ClassVar[str] = ""
    queue_word: ClassVar[str] = "queue"
    #: How the scheduler's commands take the id of an array's task, and of a whole array.
    task_id: ClassVar[str] = "{id}_{task}"
    array_id: ClassVar[str] = "{id}"
    #: For how many jobs of one question the scheduler is asked for evidence.
    most_inquiries: ClassVar[int] = 25

    def evidence(self, job: Job, snapshot: Snapshot) -> Evidence:
        """Ask what keeps a pending job waiting. May raise `errors.Error`."""
        return Evidence()

    def likeness(self, job: Job, snapshot: Snapshot) -> Optional[Hashable]:
        """A key that two jobs share only if their evidence is equal. It spares an inquiry."""
        return None

    def place(self, job: Job, snapshot: Snapshot) -> Optional[str]:
        """A sentence on the job's place among those that wait for room."""
        return line.place_by_age(job, snapshot, self.title, self.queue_word)

    def job_names(self, records: Sequence[Job], whole: bool) -> list[str]:
        """The ids by which commands act on these records of one job.

        `whole` tells that the records are all the pending tasks of the job.
        """
        first = records[0]
        if not any(job.task or job.indices or job.tasks > 1 for job in records):
            return [first.id]
        if whole or not all(job.task for job in records):
            return [self.array_id.format(id=first.id)]
        return [self.task_id.format(id=job.id, task=job.task) for job in records]
