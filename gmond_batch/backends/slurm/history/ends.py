"""The states in which a Slurm job, or one run of it, ends."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple, Optional

from gmond_batch.model import JobEnd
from gmond_batch.model.history import KilledBy


class EndState(NamedTuple):
    #: `None` if the job itself goes on.
    end: Optional[JobEnd]
    #: What sacct's `--state` calls it. Empty for a state that only squeue shows.
    code: str = ""
    killed_by: Optional[KilledBy] = None
    #: Whether the job stopped by itself, so that its exit code is its script's.
    by_itself: bool = False
    #: Whether Slurm may put the job back in the queue.
    may_requeue: bool = False


END_STATES = {
    "COMPLETED": EndState(JobEnd.COMPLETED, "CD", by_itself=True),
    "FAILED": EndState(JobEnd.FAILED, "F", by_itself=True),
    "OUT_OF_MEMORY": EndState(JobEnd.FAILED, "OOM", KilledBy.MEMORY),
    "NODE_FAIL": EndState(JobEnd.FAILED, "NF", KilledBy.NODE, may_requeue=True),
    "BOOT_FAIL": EndState(JobEnd.FAILED, "BF", KilledBy.NODE),
    "LAUNCH_FAILED": EndState(JobEnd.FAILED),
    "TIMEOUT": EndState(JobEnd.TIMEOUT, "TO", KilledBy.TIME),
    "DEADLINE": EndState(JobEnd.TIMEOUT, "DL", KilledBy.LIMIT),
    "CANCELLED": EndState(JobEnd.CANCELLED, "CA"),
    "PREEMPTED": EndState(JobEnd.CANCELLED, "PR", KilledBy.PREEMPTION, may_requeue=True),
    # The job has started on another cluster of the federation.
    "REVOKED": EndState(None),
}
#: The database also ends a row in these states. To squeue, such a job is pending or running.
ROW_END_STATES = {
    **END_STATES,
    "REQUEUED": EndState(JobEnd.CANCELLED, "RQ", may_requeue=True),
    "RESIZING": EndState(None, "RS", by_itself=True),
}


@lru_cache(maxsize=1024)
def end_reason(state: str, exit_code: Optional[str]) -> str:
    """Say how a job ended, as in "FAILED, exit status 3".

    sacct and 24.11's squeue print `3:0`, the exit status and the signal. 22.05's squeue prints the
    wait status, 768.
    """
    match = re.fullmatch(r"([0-9]{1,10})(?::([0-9]{1,3}))?", exit_code or "")
    if state != "FAILED" or not match:
        return state
    code, signal = map(int, match.groups()) if match[2] else divmod(int(match[1]), 256)
    if 0 < code < 256 and not signal:
        return f"{state}, exit status {code}"
    # Anything else is one of Slurm's own error numbers.
    return f"{state}, signal {signal & 0x7F}" if signal and not code else state
