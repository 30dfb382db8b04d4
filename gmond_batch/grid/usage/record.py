"""What is reported about a run, in whatever format."""

from __future__ import annotations

import re
from enum import Enum
from typing import NamedTuple

from gmond_batch.backends.slurm.history.accounting import FinishedRun
from gmond_batch.grid.usage import log
from gmond_batch.grid.usage.config import ProbeConfig
from gmond_batch.grid.usage.identity import Identity
from gmond_batch.system.durations import DAY

#: The longest time that Gratia believes of a job.
LIMIT_MS = 60 * DAY * 1000


class Usage(NamedTuple):
    cpus: int
    user_ms: int
    system_ms: int
    wall_ms: int


class Record(NamedTuple):
    run: FinishedRun
    usage: Usage
    identity: Identity
    global_id: str
    grid: str


class Fate(str, Enum):
    """What has become of a record. The ledger stores these words."""

    PENDING = "pending"
    DELIVERED = "delivered"
    REFUSED = "refused"
    #: It has no VO, and waits for one.
    QUARANTINED = "quarantined"
    SUPPRESSED = "suppressed"


def make(run: FinishedRun, config: ProbeConfig, identity: Identity) -> Record:
    cluster = re.sub(r"[^A-Za-z0-9_]", "", config.cluster or run.cluster)
    # Gratia's meter looks for certinfo only if it has a user.
    local = config.local_without_certinfo and run.user and not identity.credential
    global_id = f"slurm:{config.database}{cluster}.{run.job}"
    return Record(run, clamp(run), identity, global_id, "Local" if local else config.grid)


def clamp(run: FinishedRun) -> Usage:
    """A run's figures after Gratia's six rules. Each rule that applies logs a warning."""

    def corrected(figure: str, fault: str, value: int, shown: str = "") -> int:
        shown = shown or f"{value / 1000:.2f} s"
        log.warning("job %s: %s is %s; reporting %s", run.job, figure, fault, shown)
        return value

    cpus = run.cpus or 0
    if cpus < 1:
        cpus = corrected("the CPU count", "unknown or below 1", 1, "1")
    times = []
    for figure, spent in (("user CPU time", run.user_ms), ("system CPU time", run.system_ms)):
        if spent is None or spent < 0:
            spent = corrected(figure, "unknown or negative", 0)
        elif spent > LIMIT_MS * cpus:
            spent = corrected(figure, "over 60 days a CPU", 0)
        times.append(spent)
    wall = (run.wall or 0) * 1000
    if wall <= 0:
        wall = corrected("wall time", "unknown or 0", sum(times) // cpus)
    if wall > LIMIT_MS:
        wall = corrected("wall time", "over 60 days", LIMIT_MS)
    if wall < sum(times) // cpus:
        wall = corrected("wall time", "too short for the CPU time", sum(times) // cpus)
    return Usage(cpus, times[0], times[1], wall)


def fate(who: Identity, grid: str, config: ProbeConfig) -> Fate:
    """Whether the site wants a record sent."""
    if config.suppress_local and grid.lower() == "local":
        return Fate.SUPPRESSED
    # With roles, it is the map or the group that gives a local user a DN.
    if config.suppress_without_dn and not who.dn and not (who.awaits_map and config.group_to_role):
        return Fate.SUPPRESSED
    if who.awaits_map:
        return Fate.QUARANTINED
    if who.vo not in ("", "Unknown"):
        return Fate.PENDING
    if config.suppress_without_vo:
        return Fate.SUPPRESSED
    return Fate.QUARANTINED if config.quarantine_without_vo else Fate.PENDING
