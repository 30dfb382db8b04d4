"""Users and accounts: how many there are, which are published, and their fair share."""

from __future__ import annotations

from collections.abc import Mapping

from gmond_batch.metrics.stat import CLUSTER, Colour, Level, Series, Stat
from gmond_batch.metrics.subject import Found, Subject

_ACCOUNT = (Level.ACCOUNT,)

# fmt: off
STATS = [
    Stat("users_active", "users", "Users with a running or pending job",
         series=Series("active_users"), core=CLUSTER),
    Stat("share_allowed", "%", "Fair share of the account", _ACCOUNT, digits=4,
         colour=Colour.FREE, series=Series("allowed_share_ratio", over=100)),
    Stat("share_used", "%", "Effective usage of the account", _ACCOUNT, digits=4,
         colour=Colour.WORKING, series=Series("used_share_ratio", over=100)),
]
# fmt: on


def compute(subject: Subject) -> Found:
    if subject.level is Level.ACCOUNT:
        share = (subject.snapshot.shares or {}).get(subject.name)
        return {"share_allowed": share.allowed, "share_used": share.used} if share else {}
    return {"users_active": subject.load.users} if subject.load else {}


def largest(owners: Mapping[str, dict[str, float]], count: int) -> dict[str, dict[str, float]]:
    """The `count` users or accounts with the most CPUs, and as many with the most GPUs.

    `owners` has the values of each, ordered by CPUs as in `Sums`.
    """
    with_gpus = [name for name, values in owners.items() if values.get("gpus_used")]
    with_gpus.sort(key=lambda name: owners[name]["gpus_used"], reverse=True)
    return {name: owners[name] for name in [*list(owners)[:count], *with_gpus[:count]]}
