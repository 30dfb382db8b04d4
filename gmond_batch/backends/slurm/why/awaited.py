"""Slurm's text of a job's dependencies."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple, Optional

from gmond_batch.backends.why import ids
from gmond_batch.model import Job, JobState

#: As in `afterok:12_*(unfulfilled)` and `after:7+10(failed)`.
_ITEM = re.compile(
    r"([a-z_]+)(?::(\d{1,10})(?:_(?:(\d{1,10})|\*))?(?:\+(\d{1,9}))?)?(?:\((\w+)\))?", re.ASCII
)


class Item(NamedTuple):
    """One dependency that is not met. A singleton names no job."""

    kind: str
    job: str
    task: Optional[str]
    minutes_later: int
    failed: bool

    @property
    def name(self) -> str:
        return f"{self.job}_{self.task}" if self.task else self.job


def items(text: str) -> list[Item]:
    return [
        Item(kind, job, task or None, int(delay or 0), state == "failed")
        for kind, job, task, delay, state in _ITEM.findall(text)
        if state != "fulfilled"
    ]


def needs_only_one(text: str) -> bool:
    return "?" in text


class Pending:
    """Finds the pending records that a dependency names."""

    def __init__(self, jobs: Iterable[Job]) -> None:
        self._families = defaultdict(list)
        for job in jobs:
            if job.state is JobState.PENDING:
                self._families[job.id].append(job)

    def named_by(self, item: Item) -> list[Job]:
        return ids.find_listed(ids.JobId(item.job, item.task), self._families.get(item.job, ()))
