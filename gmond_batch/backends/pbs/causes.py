"""Why a queued job has not started."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Optional

from gmond_batch.backends.parsing.records import Memo
from gmond_batch.backends.pbs.blocks import Record
from gmond_batch.backends.pbs.queues import queue
from gmond_batch.model import Cause

#: For each cause, a regular expression that is searched for in a job's comment. The first wins.
Table = Sequence[tuple[Cause, str]]

#: The comments that Torque and OpenPBS share.
COMMON: Table = [(Cause.BROKEN, "^Can Never Run"), (Cause.POLICY, r"\blimits?\b")]


class Causes:
    def __init__(self, queues: Iterable[Record], table: Table) -> None:
        self._reasons = Memo(_reason)
        self._idle_queues = {q.name for q in map(queue, queues) if q.routing or not q.started}
        self._comments = Memo(partial(from_comment, table))

    def of(self, queue_name: str, comment: Optional[str], *, throttled: bool = False) -> Cause:
        """Return the cause for a job in state Q. `throttled` means that its array's limit binds."""
        cause = self._comments[comment] or Cause.CAPACITY
        if cause is Cause.CAPACITY and (throttled or queue_name in self._idle_queues):
            return Cause.POLICY
        return cause

    def reason(self, job: Mapping[str, str]) -> Optional[str]:
        """Return a pending job's comment, or else the attribute that holds it back."""
        comment = self._reasons[job.get("comment")]
        # A job that is held keeps the scheduler's last comment, which then no longer applies.
        if job["job_state"] not in ("H", "W") or (comment and not comment.startswith("Not Run")):
            return comment
        holds = job.get("Hold_Types", "n")
        if "after" in job.get("depend", "") and holds == "s":
            return f"depend = {job['depend']}"
        return f"job_state = {job['job_state']}" if holds in ("n", "") else f"Hold_Types = {holds}"


def from_comment(table: Table, comment: Optional[str]) -> Optional[Cause]:
    reason = _reason(comment) or ""
    return next((cause for cause, pattern in table if re.search(pattern, reason, re.I)), None)


def _reason(comment: Optional[str]) -> Optional[str]:
    # A job that was requeued keeps the comment of its run, with the names of its nodes.
    if not comment or comment.startswith(("Job run", "Job started", "Job Array Began")):
        return None
    return comment.strip()
