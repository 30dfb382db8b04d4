"""CPUs: configured, booked, free and asked for."""

from __future__ import annotations

from gmond_batch.metrics.stat import CLUSTER, WITH_OWNERS, WITH_QUEUES, Colour, Level, Series, Stat
from gmond_batch.metrics.subject import Found, Subject
from gmond_batch.metrics.topics.capacity import percent, remainder, withheld
from gmond_batch.model import JobState


def _state(state: str) -> Series:
    return Series("cpus", "CPUs by state", ("state", state))


# fmt: off
STATS = [
    Stat("cpus_total", "CPUs", "Configured CPUs", WITH_QUEUES,
         series=Series("configured_cpus"), core=WITH_QUEUES),
    Stat("cpus_used", "CPUs", "CPUs booked for jobs", WITH_OWNERS,
         colour=Colour.WORKING, series=_state("used"), core=WITH_QUEUES),
    Stat("cpus_free", "CPUs", "Unbooked CPUs on nodes that would take another job", WITH_QUEUES,
         colour=Colour.FREE, series=_state("free"), core=WITH_QUEUES),
    Stat("cpus_unavailable", "CPUs", "CPUs that are neither used nor free",
         colour=Colour.SET_ASIDE, series=_state("unavailable"), core=CLUSTER),
    Stat("cpus_pending", "CPUs", "CPUs that pending jobs ask for", WITH_OWNERS,
         series=Series("pending_cpus"), core=WITH_QUEUES),
    Stat("cpus_active", "CPUs", "CPUs of nodes in service, and busy CPUs of draining nodes",
         series=Series("active_cpus"), core=CLUSTER),
    Stat("cpus_working", "CPUs", "Active CPUs that are booked",
         series=Series("working_cpus"), core=CLUSTER),
    Stat("cpus_withheld", "CPUs", "Free CPUs that a reservation or maintenance holds now",
         WITH_QUEUES, colour=Colour.BLOCKED, series=Series("withheld_cpus")),
    Stat("cpus_utilization", "%", "Booked CPUs over configured ones", digits=3,
         colour=Colour.WORKING, series=Series("cpu_utilization_ratio", over=100)),
]
# fmt: on


def compute(subject: Subject) -> Found:
    found = {
        "cpus_total": subject.total("cpus"),
        "cpus_free": subject.total("cpus_free"),
        "cpus_withheld": withheld(subject, "cpus_withheld"),
    }
    if load := subject.load:
        found["cpus_used"] = load.cpus[JobState.RUNNING]
        found["cpus_pending"] = load.cpus[JobState.PENDING]
    if subject.queue and (slots := subject.queue.slots):
        found.update(cpus_total=slots.total, cpus_used=slots.used, cpus_free=slots.available)
    if subject.level is Level.CLUSTER:
        # What the cluster uses is what its nodes have booked, not what running jobs hold.
        used = found["cpus_used"] = subject.total("cpus_used")
        found["cpus_unavailable"] = remainder(found["cpus_total"], used, found["cpus_free"])
        found["cpus_utilization"] = percent(used, found["cpus_total"])
        found["cpus_active"] = subject.total("cpus_active")
        if subject.nodes is not None:
            found["cpus_working"] = sum(min(n.cpus_used, n.cpus_active) for n in subject.nodes)
    return found
