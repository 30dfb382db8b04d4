"""The sums in the shape that release 1.0 gave them. The work is done in `sums`."""

from __future__ import annotations

from typing import NamedTuple

from gmond_batch.metrics.sums import Values, sums
from gmond_batch.model import Snapshot

__all__ = ["Figures", "Values", "figures"]


class Figures(NamedTuple):
    cluster: Values
    queues: dict[str, Values]
    #: Those with a running or pending job, the largest first.
    users: dict[str, Values]
    accounts: dict[str, Values]


def figures(snapshot: Snapshot) -> Figures:
    found = sums(snapshot)
    return Figures(found.cluster, found.queues, found.users, found.accounts)
