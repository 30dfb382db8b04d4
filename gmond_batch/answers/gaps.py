"""What a poll had to leave out. `status`, `check` and `nodes` all say so."""

from __future__ import annotations

from gmond_batch.model import Snapshot
from gmond_batch.model.waste import GMETAD, WASTE
from gmond_batch.settings import Settings


def gaps_of(snapshot: Snapshot) -> tuple[str, ...]:
    """Return a line for each query that failed, and one for the records that were unreadable."""
    gaps = [f"{part}: {cause}" for part, cause in snapshot.errors.items()]
    if snapshot.reservations_error and not gaps:
        gaps.append(snapshot.reservations_error)
    if snapshot.skipped:
        gaps.append(f"records that could not be read are left out: {snapshot.skipped}")
    return tuple(gaps)


def warnings_of(snapshot: Snapshot, settings: Settings) -> tuple[str, ...]:
    """Return the backend's own warnings, the gaps, and a line if gmetad's readings are late."""
    warnings = (*snapshot.warnings, *gaps_of(snapshot))
    expects_readings = settings.gmetad and not settings.is_recorded and snapshot.nodes is not None
    has_failed = GMETAD in snapshot.errors or WASTE in snapshot.errors
    if expects_readings and snapshot.node_cards is None and not has_failed:
        return (*warnings, "gmetad has not answered yet, so faulty and idle cards are not shown")
    return warnings
