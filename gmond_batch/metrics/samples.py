"""A Snapshot's figures under their names, the most important first."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import islice

from gmond_batch.metrics import names
from gmond_batch.metrics.cards import card_samples
from gmond_batch.metrics.catalogue import SLOT_STATS, STATS, Level, Sample
from gmond_batch.metrics.figures import figures
from gmond_batch.model import Snapshot
from gmond_batch.settings import Settings

_ALL_QUEUES = "globalstatistics"


def samples(backend: str, snapshot: Snapshot, settings: Settings) -> list[Sample]:
    cluster, queues, users, accounts = figures(snapshot)
    found = named(backend, Level.CLUSTER, cluster)
    for level, subjects, most in [
        (Level.QUEUE, queues, None),
        (Level.USER, users, settings.top_users),
        (Level.ACCOUNT, accounts, settings.top_accounts),
    ]:
        for subject, values in islice(subjects.items(), most):
            found += named(backend, level, values, subject)
    found += card_samples(backend, snapshot)
    if settings.sge_queue_names:
        found += _slot_aliases(backend, snapshot)
    return found


def named(
    backend: str, level: Level, values: Mapping[str, float], subject: str = ""
) -> list[Sample]:
    prefix = names.prefix(backend, level, subject)
    return [
        Sample(prefix + key, value, STATS[key], backend, level, subject)
        for key, value in values.items()
    ]


def blanks(backend: str, level: Level) -> list[Sample]:
    """A sample for each name that a level can have. Their values mean nothing."""
    return named(backend, level, {key: 0 for key, stat in STATS.items() if level in stat.levels})


def _slot_aliases(backend: str, snapshot: Snapshot) -> Iterator[Sample]:
    """The names of the Open Grid Scheduler module, with its plain sums over the queues."""
    counted = {queue.name: queue.slots for queue in snapshot.queues if queue.slots}
    for field, stat in SLOT_STATS.items():
        if counted and field != "reserved":
            total = sum(getattr(slots, field) for slots in counted.values())
            yield Sample(f"sge_queue_{_ALL_QUEUES}_{stat.key}", total, stat, backend, Level.ALIAS)
    for queue, slots in sorted(counted.items()):
        prefix = f"sge_queue_{names.safe(queue, taken=[_ALL_QUEUES])}_"
        for field, stat in SLOT_STATS.items():
            yield Sample(
                prefix + stat.key, getattr(slots, field), stat, backend, Level.ALIAS, queue
            )


def as_text(value: float | str) -> str:
    """A value as Ganglia and the terminal show it: whole numbers have no fraction."""
    if isinstance(value, str):
        return value
    return str(int(value)) if value == int(value) else f"{value:.3f}".rstrip("0").rstrip(".")
