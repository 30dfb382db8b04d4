"""The job that a question is about."""

from __future__ import annotations

from typing import NamedTuple

from gmond_batch.backends.slurm.why.inquiry import Inquiry, Record
from gmond_batch.model import Job


class Subject(NamedTuple):
    job: Job
    #: What squeue says of it beyond a poll's fields.
    row: Record
    #: The part of its reason that is to be explained. That of an array can have several.
    reason: str
    inquiry: Inquiry

    @property
    def name(self) -> str:
        """Its id, as scontrol takes it."""
        return f"{self.job.id}_{self.job.task}" if self.job.task else self.job.id

    def update(self, change: str) -> str:
        return f"scontrol update JobId={self.name} {change}"

    def shorten_to(self, seconds: float) -> str:
        command = self.update(f"TimeLimit={int(seconds // 60)}")
        return f"If that is time enough, lower its time limit: {command}"
