"""The stats that need the nodes' readings: what is booked and not used, and faulty cards."""

from __future__ import annotations

from typing import Callable, Optional

from gmond_batch.metrics.stat import WITH_OWNERS, Colour, Level, Series, Stat
from gmond_batch.metrics.subject import Found, Subject
from gmond_batch.model import Job, Snapshot
from gmond_batch.model.waste import GMETAD, Waste

# fmt: off
STATS = [
    Stat("gpus_wasted", "GPUs", "Booked GPUs that have long been idle while their job ran",
         WITH_OWNERS, digits=3, colour=Colour.BROKEN, series=Series("wasted_gpus")),
    Stat("gpus_unjudged", "GPUs", "Booked GPUs with no fresh reading, or under MIG", digits=3,
         colour=Colour.SET_ASIDE, series=Series("unjudged_gpus")),
    Stat("cpus_wasted", "CPUs", "Booked CPUs less the busy ones, node by node", digits=3,
         colour=Colour.BROKEN, series=Series("wasted_cpus")),
    Stat("gpus_faulty", "GPUs", "GPUs that report a fault, or whose node cannot read its cards",
         colour=Colour.BROKEN, series=Series("faulty_gpus")),
]
# fmt: on

_BELONGS: dict[Level, Callable[[Job, str], bool]] = {
    Level.QUEUE: lambda job, name: name in job.queues,
    Level.USER: lambda job, name: name == job.user,
    Level.ACCOUNT: lambda job, name: name == job.account,
}


def compute(subject: Subject) -> Found:
    waste = subject.snapshot.waste
    if subject.level is not Level.CLUSTER:
        return {"gpus_wasted": _part(waste, subject)} if waste else {}
    if waste is None:
        return {"gpus_faulty": _faulty(subject.snapshot)}
    return {
        "gpus_faulty": _faulty(subject.snapshot),
        "gpus_wasted": waste.gpus_wasted,
        "gpus_unjudged": waste.gpus_unjudged,
        "cpus_wasted": waste.cpus_wasted,
    }


def _faulty(snapshot: Snapshot) -> Optional[int]:
    """Count the faulty cards. It is 0 only if gmetad was read whole and some card has a health."""
    nodes = (snapshot.node_cards or {}).values()
    if count := sum(len(node.faulty) for node in nodes):
        return count
    knows_health = any(card.health is not None for node in nodes for card in node.cards)
    return 0 if knows_health and GMETAD not in snapshot.errors else None


def _part(waste: Waste, subject: Subject) -> Optional[float]:
    """Count the wasted GPUs of a queue, a user or an account.

    A shared node's idle cards count only if all its jobs belong to that one.
    """
    if not waste.cards_read:
        return None
    belongs, name = _BELONGS[subject.level], subject.name
    named = [idle for idle in waste.jobs if belongs(idle.job, name)]
    shared = [node for node in waste.shared if all(belongs(job, name) for job in node.jobs)]
    return sum(idle.gpus_wasted for idle in named) + sum(node.gpus_wasted for node in shared)
