"""Write samples in Prometheus' text format. Each level, such as queue, has its own names."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from prometheus_client import CollectorRegistry, Metric, generate_latest
from prometheus_client.registry import Collector

from gmond_batch.metrics import names
from gmond_batch.metrics.stat import Level, Sample, Series, Stat
from gmond_batch.system.text import printable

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
    """Return a stat's series at a level, fully named. Only a card's name has the backend in it."""
    series = stat.series or Series(stat.key)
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
                # The reason for a card's health is a label of the health's own series.
                if sample.level is Level.CARD and sample.stat.key != "health_reason":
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
    """Return the labels that say what a sample is about."""
    if sample.level is Level.CARD:
        return {"gpu": sample.subject} if sample.subject else {}
    if sample.level not in _SUBJECTS:
        return {"scheduler": sample.backend}
    # A label must be UTF-8, and `metrics` prints it to a terminal.
    subject = sample.subject if sample.subject.isprintable() else names.safe(sample.subject)
    return {"scheduler": sample.backend, sample.level.value: subject}
