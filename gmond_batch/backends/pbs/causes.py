"""Why a queued job has not started."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Optional

from gmond_batch.backends.pbs.blocks import Record
from gmond_batch.backends.pbs.queues import queue
from gmond_batch.backends.records import Memo
from gmond_batch.model import Cause


class Causes:
    def __init__(self, queues: Iterable[Record]) -> None:
        self._idle_queues = {q.name for q in map(queue, queues) if q.routing or not q.started}
        self._comments = Memo(_from_comment)

    def of(self, queue_name: str, comment: Optional[str], *, throttled: bool = False) -> Cause:
        """The cause for a job in state Q. `throttled` is by its array's own limit."""
        cause = self._comments[comment]
        if cause is Cause.CAPACITY and (throttled or queue_name in self._idle_queues):
            return Cause.POLICY
        return cause


def _from_comment(comment: Optional[str]) -> Cause:
    # A job that was requeued keeps the comment of its run, with the names of its nodes.
    if not comment or comment.startswith(("Job run", "Job started")):
        return Cause.CAPACITY
    if comment.startswith("Can Never Run"):
        return Cause.BROKEN
    return Cause.POLICY if re.search(r"(?i)\blimits?\b", comment) else Cause.CAPACITY
