"""Memory, where the scheduler books it."""

from __future__ import annotations

from gmond_batch.metrics.stat import CLUSTER, Colour, Series, Stat
from gmond_batch.metrics.subject import Found, Subject, total

# fmt: off
STATS = [
    Stat("memory_total", "bytes", "Configured memory",
         series=Series("configured_memory_bytes"), core=CLUSTER),
    Stat("memory_used", "bytes", "Memory booked for jobs",
         colour=Colour.WORKING, series=Series("used_memory_bytes"), core=CLUSTER),
]
# fmt: on


def compute(subject: Subject) -> Found:
    # A node that has never reported has no memory to add.
    sized = [node for node in subject.nodes or () if node.memory is not None]
    if not sized:
        return {}
    return {"memory_total": total(sized, "memory"), "memory_used": total(sized, "memory_used")}
