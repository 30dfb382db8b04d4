"""The states in which a Slurm job, or one run of it, ends."""

from __future__ import annotations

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
