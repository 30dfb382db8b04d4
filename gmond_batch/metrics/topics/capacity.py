"""What CPUs and GPUs have in common. This declares no stat of its own."""

from __future__ import annotations

from typing import Optional

from gmond_batch.metrics.subject import Subject, total


def remainder(
    whole: Optional[float], used: Optional[float], free: Optional[float]
) -> Optional[float]:
    if whole is None or used is None or free is None:
        return None
    return max(whole - used - free, 0)


def percent(part: Optional[float], whole: Optional[float]) -> Optional[float]:
    return 100 * part / whole if part is not None and whole else None


def withheld(subject: Subject, attribute: str) -> Optional[float]:
    """What is free on the nodes that a reservation holds, if the scheduler tells which they are."""
    everywhere = subject.snapshot.nodes
    if subject.nodes is None or not everywhere:
        return None
    # A queue with no nodes withholds 0 only where other queues' nodes tell.
    if None in [node.withheld for node in subject.nodes or everywhere]:
        return None
    if total(subject.nodes, attribute) is None:
        return None
    return total((node for node in subject.nodes if node.withheld), attribute)
