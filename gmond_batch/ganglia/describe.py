"""Samples in Ganglia's terms: pushed metrics, and descriptors for those that gmond registers."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence

from gmond_batch.ganglia.wire import Kind, Metric
from gmond_batch.metrics.catalogue import Level, Sample
from gmond_batch.metrics.samples import as_text


def pushed(samples: Iterable[Sample], interval: float, lifetime: float) -> Iterator[Metric]:
    tmax, dmax = max(60, math.ceil(2 * interval)), math.ceil(lifetime)
    for sample in samples:
        stat = sample.stat
        kind = Kind(stat.type, stat.unit, stat.slope, tmax, dmax, _groups(sample), stat.meaning)
        yield Metric(sample.name, as_text(sample.value), kind)


def descriptor(sample: Sample) -> dict[str, str]:
    """What the module tells gmond. Every number is a double, since only that can be NaN."""
    text = isinstance(sample.value, str)
    return {
        "name": sample.name,
        "description": sample.stat.meaning,
        "value_type": "string" if text else "double",
        # Never %g, with which gmond prints NaN as 0.
        "format": "%s" if text else "%.3f" if _may_be_fractional(sample) else "%.0f",
        "units": sample.stat.unit,
        "slope": sample.stat.slope,
        "groups": _groups(sample),
    }


def _may_be_fractional(sample: Sample) -> bool:
    return isinstance(sample.value, float) or sample.stat.key.startswith(("gpus_", "poll_seconds"))


def worth_registering(samples: Sequence[Sample], room: int) -> list[Sample]:
    """Health, then the clusters' totals, then whole queues, as far as there is room.

    A card's figures are never among them: one host's NaN would blank the cluster's sum.
    """
    chosen = [s for level in (Level.HEALTH, Level.CLUSTER) for s in samples if s.level is level]
    del chosen[room:]
    of_queues = (sample for sample in samples if sample.level is Level.QUEUE)
    for _, group in itertools.groupby(of_queues, lambda sample: (sample.backend, sample.subject)):
        queue = list(group)
        if len(chosen) + len(queue) > room:
            break
        chosen += queue
    return chosen


def _groups(sample: Sample) -> str:
    """ganglia-web folds a host's page by group, so each queue gets its own."""
    if sample.stat.group:
        return sample.stat.group
    if sample.level in (Level.HEALTH, Level.CLUSTER):
        return "batch"
    if sample.level is Level.QUEUE:
        return sample.name.removesuffix(f"_{sample.stat.key}")
    return f"batch_{sample.backend}_{sample.level.value}s"
