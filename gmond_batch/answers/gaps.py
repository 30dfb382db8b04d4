"""What a poll had to leave out. `status`, `check` and `nodes` all say so."""

from __future__ import annotations

from gmond_batch.model import Snapshot


def gaps_of(snapshot: Snapshot) -> tuple[str, ...]:
    """Return a line for each query that failed, and one for the records that were unreadable."""
    gaps = [f"{part}: {cause}" for part, cause in snapshot.errors.items()]
    if snapshot.reservations_error and not gaps:
        gaps.append(snapshot.reservations_error)
    if snapshot.skipped:
        gaps.append(f"records that could not be read are left out: {snapshot.skipped}")
    return tuple(gaps)


def warnings_of(snapshot: Snapshot) -> tuple[str, ...]:
    """Return the backend's own warnings, and then the gaps."""
    return (*snapshot.warnings, *gaps_of(snapshot))
