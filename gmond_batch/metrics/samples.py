"""A Snapshot's figures under their names, the most important first."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Optional

from gmond_batch.metrics import names
from gmond_batch.metrics.cards import card_samples
from gmond_batch.metrics.catalogue import STATS
from gmond_batch.metrics.stat import Level, Sample
from gmond_batch.metrics.sums import Sums, sums
from gmond_batch.metrics.topics import owners, slots
from gmond_batch.model import Snapshot
from gmond_batch.settings import Settings

#: The most decimal places that a value is shown with.
_MOST_DIGITS = 9


def samples(
    backend: str, snapshot: Snapshot, settings: Settings, summed: Optional[Sums] = None
) -> list[Sample]:
    """Name every figure of a Snapshot. Pass its sums as `summed` if they are at hand."""
    summed = summed or sums(snapshot)
    found = named(backend, Level.CLUSTER, summed.cluster)
    for level, subjects in [
        (Level.QUEUE, summed.queues),
        (Level.GPU_TYPE, summed.gpu_types),
        (Level.LICENSE, summed.licenses),
        (Level.USER, owners.largest(summed.users, settings.top_users)),
        (Level.ACCOUNT, owners.largest(summed.accounts, settings.top_accounts)),
    ]:
        for subject, values in subjects.items():
            found += named(backend, level, values, subject)
    found += card_samples(backend, snapshot)
    if settings.sge_queue_names:
        found += slots.samples(backend, snapshot)
    return found


def named(
    backend: str, level: Level, values: Mapping[str, float], subject: str = ""
) -> list[Sample]:
    """Turn one subject's values into samples, with their full names and rounded for Ganglia."""
    prefix = names.prefix(backend, level, subject)
    found = []
    for key, value in values.items():
        stat = STATS[key]
        shown = value if isinstance(value, int) else round(value, _places(value, stat.digits))
        exact = None if shown == value else value
        found.append(Sample(prefix + key, shown, stat, backend, level, subject, exact))
    return found


def blanks(backend: str, level: Level) -> list[Sample]:
    """A sample for each name that a level can have. Their values mean nothing."""
    return named(backend, level, {key: 0 for key, stat in STATS.items() if level in stat.levels})


def as_text(value: float | str, digits: int = 3) -> str:
    """A value as Ganglia and the terminal show it, without zeros after its last digit."""
    if isinstance(value, str):
        return value
    if value == int(value):
        return str(int(value))
    text = f"{value:.{_places(value, digits)}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def _places(value: float, digits: int) -> int:
    """Return `digits`, or more decimal places if a small value would otherwise show as 0."""
    if not 0 < abs(value) < 1:
        return digits
    return max(digits, min(-math.floor(math.log10(abs(value))), _MOST_DIGITS))
