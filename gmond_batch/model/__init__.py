"""The state of a batch system at one moment, in terms that fit every scheduler.

`None` always means "not known". Times are epoch seconds, durations seconds and sizes bytes.
A CPU is whatever the scheduler hands out: a slot.
"""

from gmond_batch.model.cards import Gpu
from gmond_batch.model.explanation import Explanation
from gmond_batch.model.jobs import Cause, CpuUse, EndedJob, Job, JobEnd, JobState, Placement
from gmond_batch.model.nodes import GpuCount, GpuType, Node, NodeState
from gmond_batch.model.queues import Limits, Queue, Reservation, ReservedSlots, Slots
from gmond_batch.model.server import Caller, License, Server, Share
from gmond_batch.model.snapshot import Snapshot

__all__ = [
    "Caller",
    "Cause",
    "CpuUse",
    "EndedJob",
    "Explanation",
    "Gpu",
    "GpuCount",
    "GpuType",
    "Job",
    "JobEnd",
    "JobState",
    "License",
    "Limits",
    "Node",
    "NodeState",
    "Placement",
    "Queue",
    "Reservation",
    "ReservedSlots",
    "Server",
    "Share",
    "Slots",
    "Snapshot",
]
