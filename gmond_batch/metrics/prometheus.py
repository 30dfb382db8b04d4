"""Samples in Prometheus' text format.

Stats share a name only if they are parts of one whole. A whole, and each level, has a name of its
own, so `sum(batch_jobs)` is the number of jobs.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, Optional

from prometheus_client import CollectorRegistry, Metric, generate_latest
from prometheus_client.registry import Collector

from gmond_batch.metrics import names
from gmond_batch.metrics.cards import MEGABYTE
from gmond_batch.metrics.catalogue import Level, Sample
from gmond_batch.model import Cause, JobState, NodeState


class _Series(NamedTuple):
    """Where a stat goes. Without a `meaning`, the stat's own is used."""

    name: str
    meaning: str = ""
    label: Optional[tuple[str, str]] = None
    #: What one of the stat's unit is in the base unit.
    times: float = 1
    over: int = 1


def _parts(
    prefix: str, name: str, meaning: str, label: str, parts: Sequence[str]
) -> dict[str, _Series]:
    return {f"{prefix}_{part}": _Series(name, meaning, (label, part)) for part in parts}


_USES = ("used", "free", "unavailable")

#: A stat that is not here keeps its key as its name.
_SCHEDULER = {
    **_parts("jobs", "jobs", "Jobs by state", "state", [s.value for s in JobState]),
    **_parts("pending", "pending_jobs", "Pending jobs by cause", "cause", [c.value for c in Cause]),
    **_parts("nodes", "nodes", "Hosts by state", "state", [s.value for s in NodeState]),
    **_parts("cpus", "cpus", "CPUs by state", "state", _USES),
    **_parts("gpus", "gpus", "GPUs by state", "state", _USES),
    **_parts("reserved", "reserved_cpus", "Reserved slots by state", "state", ["used", "free"]),
    # Prometheus keeps `_total` for counters.
    "nodes_total": _Series("configured_nodes"),
    "cpus_total": _Series("configured_cpus"),
    "gpus_total": _Series("configured_gpus"),
    "reserved_total": _Series("configured_reserved_cpus"),
    "memory_total": _Series("configured_memory_bytes"),
    "memory_used": _Series("used_memory_bytes"),
    "cpus_pending": _Series("pending_cpus"),
    "cpus_active": _Series("active_cpus"),
    "cpus_working": _Series("working_cpus"),
    "gpus_pending": _Series("pending_gpus"),
    "gpus_stranded": _Series("stranded_gpus"),
    "users_active": _Series("active_users"),
    "state_open": _Series("open"),
    "wait_oldest": _Series("wait_oldest_seconds"),
    "wait_median": _Series("wait_median_seconds"),
    "wait_p90": _Series("wait_p90_seconds"),
    "poll_age": _Series("poll_age_seconds"),
    "poll_seconds": _Series("poll_duration_seconds"),
    "poll_skipped": _Series("poll_skipped_records"),
}

_CARD = {
    "num": _Series("cards"),
    "use_num": _Series("busy_cards"),
    "util": _Series("utilization_ratio", over=100),
    "mem_util": _Series("memory_utilization_ratio", over=100),
    "encoder_util": _Series("encoder_utilization_ratio", over=100),
    "decoder_util": _Series("decoder_utilization_ratio", over=100),
    "fan": _Series("fan_speed_ratio", over=100),
    "power_violation_report": _Series("power_capped_ratio", over=100),
    "fb_memory": _Series("memory_used_bytes", times=MEGABYTE["fb_memory"]),
    "mem_total": _Series("memory_size_bytes", times=MEGABYTE["mem_total"]),
    "bar1_memory": _Series("bar1_used_bytes", times=MEGABYTE["bar1_memory"]),
    "bar1_max_memory": _Series("bar1_size_bytes", times=MEGABYTE["bar1_max_memory"]),
    "temp": _Series("temperature_celsius"),
    "shutdown_temp": _Series("shutdown_temperature_celsius"),
    "slowdown_temp": _Series("slowdown_temperature_celsius"),
    "graphics_clock_report": _Series("graphics_clock_hertz", times=1e6),
    "sm_clock_report": _Series("sm_clock_hertz", times=1e6),
    "mem_clock_report": _Series("memory_clock_hertz", times=1e6),
    "max_graphics_clock": _Series("max_graphics_clock_hertz", times=1e6),
    "max_sm_clock": _Series("max_sm_clock_hertz", times=1e6),
    "max_mem_clock": _Series("max_memory_clock_hertz", times=1e6),
    "power_usage_report": _Series("power_watts"),
    "power_man_limit": _Series("power_limit_watts"),
    "ecc_sb_error": _Series("corrected_errors_total"),
    "ecc_db_error": _Series("uncorrected_errors_total"),
}

_SUBJECTS = (Level.QUEUE, Level.USER, Level.ACCOUNT)
_SHARED = "; what several queues share counts in each"


def render(samples: Sequence[Sample]) -> str:
    registry = CollectorRegistry()
    registry.register(_Families(samples))
    return generate_latest(registry).decode()


class _Families(Collector):
    def __init__(self, samples: Sequence[Sample]) -> None:
        self._families: dict[str, Metric] = {}
        texts: defaultdict[tuple[str, str], dict[str, str]] = defaultdict(dict)
        for sample in samples:
            if isinstance(sample.value, str):
                if sample.level is Level.CARD:
                    texts[sample.backend, sample.subject][sample.stat.key] = sample.value
            elif sample.level is not Level.ALIAS:
                self._add_number(sample, sample.value)
        for (backend, index), labels in texts.items():
            if index:
                self._add(f"{backend}_card_info", "What each card is", {"gpu": index, **labels}, 1)
            else:
                self._add(f"{backend}_driver_info", "The version of the driver", labels, 1)

    def collect(self) -> Iterator[Metric]:
        return iter(self._families.values())

    def _add_number(self, sample: Sample, value: float) -> None:
        table = _CARD if sample.level is Level.CARD else _SCHEDULER
        series = table.get(sample.stat.key) or _Series(sample.stat.key)
        prefix, labels = _scope(sample)
        meaning = series.meaning or sample.stat.meaning
        if sample.level in _SUBJECTS:
            meaning += f", for each {sample.level.value}"
        if sample.level is Level.QUEUE and sample.stat.unit not in ("", "seconds"):
            meaning += _SHARED
        labels.update([series.label] if series.label else [])
        self._add(prefix + series.name, meaning, labels, value * series.times / series.over)

    def _add(self, name: str, meaning: str, labels: Mapping[str, str], value: float) -> None:
        name = f"batch_{name}"
        if name not in self._families:
            kind = "counter" if name.endswith("_total") else "gauge"
            self._families[name] = Metric(name.removesuffix("_total"), meaning, kind)
        self._families[name].add_sample(name, dict(labels), value)


def _scope(sample: Sample) -> tuple[str, dict[str, str]]:
    """What a sample's name begins with, and the labels that say what it is about."""
    if sample.level is Level.CARD:
        return f"{sample.backend}_", {"gpu": sample.subject} if sample.subject else {}
    labels = {"scheduler": sample.backend}
    if sample.level not in _SUBJECTS:
        return "", labels
    # A label must be UTF-8, and `metrics` prints it to a terminal.
    subject = sample.subject if sample.subject.isprintable() else names.safe(sample.subject)
    return f"{sample.level.value}_", {**labels, sample.level.value: subject}
