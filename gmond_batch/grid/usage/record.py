"""What is reported about a run, in whatever format."""

from __future__ import annotations

import re
from enum import Enum
from typing import NamedTuple

from gmond_batch.grid.usage import DAY, log
from gmond_batch.grid.usage.config import ProbeConfig
from gmond_batch.grid.usage.identity import Identity
from gmond_batch.model.runs import Run

#: The longest time that Gratia believes of a job.
LIMIT_MS = 60 * DAY * 1000


class Usage(NamedTuple):
    cpus: int
    user_ms: int
    system_ms: int
    wall_ms: int


class Record(NamedTuple):
    run: Run
    usage: Usage
    identity: Identity
    global_id: str
    grid: str


class Fate(str, Enum):
    """What has become of a record. The ledger stores these words."""

    PENDING = "pending"
    DELIVERED = "delivered"
    REFUSED = "refused"
    QUARANTINED = "quarantined"
    SUPPRESSED = "suppressed"


def make(run: Run, config: ProbeConfig, identity: Identity) -> Record:
    cluster = re.sub(r"[^A-Za-z0-9_]", "", config.cluster or run.cluster)
    # The old meter looks for certinfo only if it has a user.
    local = config.local_without_certinfo and run.user and not identity.credential
    global_id = f"slurm:{config.database}{cluster}.{run.job}"
    return Record(run, clamp(run), identity, global_id, "Local" if local else config.grid)


def clamp(run: Run) -> Usage:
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


def fate(record: Record, config: ProbeConfig) -> Fate:
    """Whether the site wants a record sent."""
    without_vo = record.identity.vo in ("", "Unknown")
    if (
        (config.suppress_local and record.grid.lower() == "local")
        or (config.suppress_without_dn and not record.identity.dn)
        or (config.suppress_without_vo and without_vo)
    ):
        return Fate.SUPPRESSED
    return Fate.QUARANTINED if config.quarantine_without_vo and without_vo else Fate.PENDING
