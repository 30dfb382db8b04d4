"""Samples in Prometheus' text format. Each level has names of its own."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from prometheus_client import CollectorRegistry, Metric, generate_latest
from prometheus_client.registry import Collector

from gmond_batch.metrics import names
from gmond_batch.metrics.cards import MEGABYTE
from gmond_batch.metrics.stat import Level, Sample, Series
from gmond_batch.text import printable

_CARD = {
    "num": Series("cards"),
    "use_num": Series("busy_cards"),
    "util": Series("utilization_ratio", over=100),
    "mem_util": Series("memory_utilization_ratio", over=100),
    "encoder_util": Series("encoder_utilization_ratio", over=100),
    "decoder_util": Series("decoder_utilization_ratio", over=100),
    "fan": Series("fan_speed_ratio", over=100),
    "power_violation_report": Series("power_capped_ratio", over=100),
    "fb_memory": Series("memory_used_bytes", times=MEGABYTE["fb_memory"]),
    "mem_total": Series("memory_size_bytes", times=MEGABYTE["mem_total"]),
    "bar1_memory": Series("bar1_used_bytes", times=MEGABYTE["bar1_memory"]),
    "bar1_max_memory": Series("bar1_size_bytes", times=MEGABYTE["bar1_max_memory"]),
    "temp": Series("temperature_celsius"),
    "shutdown_temp": Series("shutdown_temperature_celsius"),
    "slowdown_temp": Series("slowdown_temperature_celsius"),
    "graphics_clock_report": Series("graphics_clock_hertz", times=1e6),
    "sm_clock_report": Series("sm_clock_hertz", times=1e6),
    "mem_clock_report": Series("memory_clock_hertz", times=1e6),
    "max_graphics_clock": Series("max_graphics_clock_hertz", times=1e6),
    "max_sm_clock": Series("max_sm_clock_hertz", times=1e6),
    "max_mem_clock": Series("max_memory_clock_hertz", times=1e6),
    "power_usage_report": Series("power_watts"),
    "power_man_limit": Series("power_limit_watts"),
    "ecc_sb_error": Series("corrected_errors_total"),
    "ecc_db_error": Series("uncorrected_errors_total"),
}

#: The levels whose subject is a label, and what their help text ends in.
_SUBJECTS = {
    Level.QUEUE: ", for each queue",
    Level.USER: ", for each user",
    Level.ACCOUNT: ", for each account",
    Level.GPU_TYPE: ", for each type",
    Level.LICENSE: ", for each licence",
    Level.NODE: "",
}
_SHARED = "; what several queues share counts in each"


def series_of(stat: Stat, level: Level, backend: str = "") -> Series:
    """A stat's series at a level, under its full name. Only a card's name has the backend in it."""
    series = stat.series or _CARD.get(stat.key) or Series(stat.key)
    if level is Level.CARD:
        return series._replace(name=f"batch_{backend}_{series.name}")
    scope = f"{level.value}_" if level in _SUBJECTS else ""
    return series._replace(name=f"batch_{scope}{series.name}")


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
                self._add_number(sample, sample.value if sample.exact is None else sample.exact)
        for (backend, index), labels in texts.items():
            if index:
                self._add(
                    f"batch_{backend}_card_info", "What each card is", {"gpu": index, **labels}, 1
                )
            else:
                self._add(f"batch_{backend}_driver_info", "The version of the driver", labels, 1)

    def collect(self) -> Iterator[Metric]:
        return iter(self._families.values())

    def _add_number(self, sample: Sample, value: float) -> None:
        series = series_of(sample.stat, sample.level, sample.backend)
        labels = _labels(sample)
        meaning = (series.meaning or sample.stat.meaning) + _SUBJECTS.get(sample.level, "")
        if sample.level is Level.QUEUE and sample.stat.unit not in ("", "seconds"):
            meaning += _SHARED
        if series.label:
            labels.update([series.label])
        labels.update((label, printable(text)) for label, text in sample.labels)
        self._add(series.name, meaning, labels, value * series.times / series.over)

    def _add(self, name: str, meaning: str, labels: Mapping[str, str], value: float) -> None:
        if name not in self._families:
            kind = "counter" if name.endswith("_total") else "gauge"
            self._families[name] = Metric(name.removesuffix("_total"), meaning, kind)
        self._families[name].add_sample(name, dict(labels), value)


def _labels(sample: Sample) -> dict[str, str]:
    """The labels that say what a sample is about."""
    if sample.level is Level.CARD:
        return {"gpu": sample.subject} if sample.subject else {}
    if sample.level not in _SUBJECTS:
        return {"scheduler": sample.backend}
    # A label must be UTF-8, and `metrics` prints it to a terminal.
    subject = sample.subject if sample.subject.isprintable() else names.safe(sample.subject)
    return {"scheduler": sample.backend, sample.level.value: subject}
