"""Turn samples into metrics to push, and into descriptors for gmond to register."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence

from gmond_batch.ganglia.wire import Metadata, Metric
from gmond_batch.metrics.samples import as_text
from gmond_batch.metrics.stat import Level, Sample


def pushed(samples: Iterable[Sample], interval: float, lifetime: float) -> Iterator[Metric]:
    """Turn samples into metrics that gmond drops after `lifetime` seconds."""
    tmax, dmax = max(60, math.ceil(2 * interval)), math.ceil(lifetime)
    for sample in samples:
        stat = sample.stat
        kind = Metadata(stat.type, stat.unit, stat.slope, tmax, dmax, _groups(sample), stat.meaning)
        yield Metric(sample.name, as_text(sample.value, _digits(sample)), kind)


def unknown(samples: Iterable[Sample], interval: float, lifetime: float) -> Iterator[Metric]:
    """Make a NaN for each sample. Its type is double, since no other can be NaN."""
    nans = (s._replace(value="nan", stat=s.stat._replace(type="double")) for s in samples)
    return pushed(nans, interval, lifetime)


def descriptor(sample: Sample) -> dict[str, str]:
    """Describe a metric to gmond. Every number is a double, since only that can be NaN."""
    text = isinstance(sample.value, str)
    return {
        "name": sample.name,
        "description": sample.stat.meaning,
        "value_type": "string" if text else "double",
        # Never %g, with which gmond prints NaN as 0.
        "format": "%s" if text else f"%.{_digits(sample)}f",
        "units": sample.stat.unit,
        "slope": sample.stat.slope,
        "groups": _groups(sample),
    }


def _digits(sample: Sample) -> int:
    """Choose the decimals to print. A stat that declares none may still get a fraction."""
    return sample.stat.digits or (3 if isinstance(sample.value, float) else 0)


def worth_registering(samples: Sequence[Sample], room: int) -> list[Sample]:
    """Choose at most `room` samples for gmond to register.

    First come the core stats of health and of the clusters, then those of each queue for which all
    fit, then the other stats of the chosen ones.

    A card's figures are never among them: one host's NaN would blank the cluster's sum.
    """
    totals = [s for level in (Level.HEALTH, Level.CLUSTER) for s in samples if s.level is level]
    of_queues = [sample for sample in samples if sample.level is Level.QUEUE]
    chosen = list(filter(_is_core, totals))[:room]
    for _, group in itertools.groupby(filter(_is_core, of_queues), _subject):
        queue = list(group)
        if len(chosen) + len(queue) > room:
            break
        chosen += queue
    subjects = set(map(_subject, chosen))
    others = [s for s in totals + of_queues if not _is_core(s) and _subject(s) in subjects]
    return chosen + others[: room - len(chosen)]


def _is_core(sample: Sample) -> bool:
    return sample.level in sample.stat.core


def _subject(sample: Sample) -> tuple[str, str]:
    return sample.backend, sample.subject


def _groups(sample: Sample) -> str:
    """Choose a metric's groups. ganglia-web folds a page by group, so each queue has its own."""
    if sample.stat.group:
        return sample.stat.group
    if sample.level in (Level.HEALTH, Level.CLUSTER):
        return "batch"
    if sample.level is Level.QUEUE:
        return sample.name.removesuffix(f"_{sample.stat.key}")
    return f"batch_{sample.backend}_{sample.level.value}s"
