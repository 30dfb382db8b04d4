"""GPUs: configured, booked, free and asked for, in all and by type."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Optional

from gmond_batch.metrics.stat import CLUSTER, WITH_OWNERS, WITH_QUEUES, Colour, Level, Series, Stat
from gmond_batch.metrics.subject import Found, Subject, total
from gmond_batch.metrics.topics.capacity import percent, remainder, withheld
from gmond_batch.model import JobState

#: The type of the cards and the requests that name none.
ANY = "any"
_QUEUES_AND_TYPES = (*WITH_QUEUES, Level.GPU_TYPE)
_OWNERS_AND_TYPES = (*WITH_OWNERS, Level.GPU_TYPE)


def _state(state: str) -> Series:
    return Series("gpus", "GPUs by state", ("state", state))


# These have digits, as some schedulers hand out a part of a card.
# fmt: off
STATS = [
    Stat("gpus_total", "GPUs", "Configured GPUs", _QUEUES_AND_TYPES, digits=3,
         series=Series("configured_gpus"), core=WITH_QUEUES),
    Stat("gpus_used", "GPUs", "GPUs booked for jobs", _OWNERS_AND_TYPES, digits=3,
         colour=Colour.WORKING, series=_state("used"), core=WITH_QUEUES),
    Stat("gpus_free", "GPUs", "Unbooked GPUs on nodes in service", _QUEUES_AND_TYPES, digits=3,
         colour=Colour.FREE, series=_state("free"), core=WITH_QUEUES),
    Stat("gpus_unavailable", "GPUs", "GPUs that are neither used nor free", digits=3,
         colour=Colour.SET_ASIDE, series=_state("unavailable"), core=CLUSTER),
    Stat("gpus_pending", "GPUs", "GPUs that pending jobs ask for", _OWNERS_AND_TYPES, digits=3,
         series=Series("pending_gpus"), core=WITH_QUEUES),
    Stat("gpus_stranded", "GPUs", "Free GPUs with no CPU or too little memory beside them",
         digits=3, colour=Colour.BLOCKED, series=Series("stranded_gpus"), core=CLUSTER),
    Stat("gpus_withheld", "GPUs", "Free GPUs that a reservation or maintenance holds now",
         _QUEUES_AND_TYPES, digits=3, colour=Colour.BLOCKED, series=Series("withheld_gpus")),
    Stat("gpus_utilization", "%", "Booked GPUs over configured ones", digits=3,
         colour=Colour.WORKING, series=Series("gpu_utilization_ratio", over=100)),
]
# fmt: on


def compute(subject: Subject) -> Found:
    if subject.level is Level.GPU_TYPE:
        return _of_type(subject)
    found = {
        "gpus_total": subject.total("gpus"),
        "gpus_free": subject.total("gpus_free"),
        "gpus_withheld": withheld(subject, "gpus_withheld"),
    }
    if subject.load and subject.load.gpus is not None:
        found["gpus_used"] = subject.load.gpus[JobState.RUNNING]
        found["gpus_pending"] = subject.load.gpus[JobState.PENDING]
    pool = subject.queue.gpus if subject.queue else None
    if subject.level is Level.CLUSTER:
        pool = subject.snapshot.gpus
    if pool:
        found.update(gpus_total=pool.total, gpus_free=pool.free)
    if subject.level is Level.CLUSTER:
        used = found["gpus_used"] = pool.used if pool else subject.total("gpus_used")
        found["gpus_unavailable"] = remainder(found["gpus_total"], used, found["gpus_free"])
        found["gpus_utilization"] = percent(used, found["gpus_total"])
        found["gpus_stranded"] = subject.total("gpus_stranded")
        # Without an active job, only the nodes show whether the backend counts GPUs at all.
        if found["gpus_total"] is None and subject.load and not subject.load.users:
            found["gpus_pending"] = None
    return found


def _of_type(subject: Subject) -> Found:
    nodes = subject.snapshot.nodes or ()
    found = {}
    for part, attribute in {"total": "gpus", "used": "gpus_used", "free": "gpus_free"}.items():
        typed = [(kind.name, getattr(kind, part)) for node in nodes for kind in node.gpu_types]
        found[f"gpus_{part}"] = _share(subject.name, typed, total(nodes, attribute))
    typed = [pair for node in nodes for pair in node.gpu_types_withheld]
    found["gpus_withheld"] = _share(subject.name, typed, total(nodes, "gpus_withheld"))
    if subject.jobs is not None:
        typed = [(name, count * job.tasks) for job in subject.jobs for name, count in job.gpu_types]
        asked = sum((job.gpus or 0) * job.tasks for job in subject.jobs)
        found["gpus_pending"] = _share(subject.name, typed, asked)
    return found


def _share(
    name: str, typed: Sequence[tuple[str, float]], whole: Optional[float]
) -> Optional[float]:
    """One type's part of a whole. `ANY` gets what the other types leave."""
    if whole is None:
        return None
    if name == ANY:
        return max(whole - sum(count for other, count in typed if other != ANY), 0)
    return sum(count for other, count in typed if other == name)
