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
        self._by_serial = {}
        for job in jobs:
            if job.state is JobState.PENDING:
                self._families[job.id].append(job)
                self._by_serial[job.serial] = job

    def named_by(self, item: Item, serial: Optional[str] = None) -> list[Job]:
        """Given the `serial` of the record that waits, only those that all its tasks wait for."""
        named = ids.find_listed(ids.JobId(item.job, item.task), self._families.get(item.job, ()))
        waiter = self._by_serial.get(serial) if serial and item.kind == "aftercorr" else None
        if waiter and waiter.task:
            return ids.find_listed(ids.JobId(item.job, waiter.task), named)
        if waiter and waiter.indices:
            return [job for job in named if job.indices == waiter.indices]
        return named
