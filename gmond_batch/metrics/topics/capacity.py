"""Sums that the topics of CPUs and GPUs share. This file declares no stat."""

from __future__ import annotations

from typing import Optional

from gmond_batch.metrics.subject import Subject


def remainder(
    whole: Optional[float], used: Optional[float], free: Optional[float]
) -> Optional[float]:
    """Return what is neither used nor free, if all three figures are known."""
    if whole is None or used is None or free is None:
        return None
    return max(whole - used - free, 0)


def percent(part: Optional[float], whole: Optional[float]) -> Optional[float]:
    return 100 * part / whole if part is not None and whole else None


def withheld(subject: Subject, attribute: str) -> Optional[float]:
    """Sum the nodes' `cpus_withheld` or `gpus_withheld`, if the scheduler has reservations."""
    everywhere = subject.snapshot.nodes
    if not everywhere or subject.nodes is None:
        return None
    # A queue with no nodes withholds 0 only where other queues' nodes tell.
    if not subject.nodes and all(node.withheld is None for node in everywhere):
        return None
    return subject.total(attribute)
