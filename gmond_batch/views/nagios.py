"""The one line of a Nagios plugin: a state, what led to it, and performance data."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from enum import IntEnum
from typing import NamedTuple, Optional

from gmond_batch.metrics.conditions import Comparison, short_name
from gmond_batch.metrics.samples import as_text
from gmond_batch.metrics.stat import Sample
from gmond_batch.system.text import printable


class State(IntEnum):
    """The exit status."""

    OK = 0
    WARNING = 1
    CRITICAL = 2
    UNKNOWN = 3


class Problem(NamedTuple):
    state: State
    text: str


#: The worst first. A condition that cannot be checked must not hide behind a warning.
_SEVERITY = (State.CRITICAL, State.UNKNOWN, State.WARNING)
_MOST_PROBLEMS = 5
#: With these, the line stays within the 1,024 bytes of an old NRPE.
_PERFORMANCE = {
    *("jobs_running", "jobs_pending", "pending_broken", "wait_oldest"),
    *("cpus_used", "cpus_free", "gpus_used", "gpus_free"),
    *("nodes_down", "nodes_offline", "nodes_draining"),
    *("gpu_num", "gpu_use_num", "poll_seconds"),
}
_MOST_COMPARED = 30
_UNITS = {"seconds": "s", "%": "%", "bytes": "B"}
#: A range says which values are fine, unless it begins with @.
_RANGES = {
    ">": "{0}",
    ">=": "@{0}:",
    "<": "{0}:",
    "<=": "@~:{0}",
    "=": "@{0}:{0}",
    "==": "@{0}:{0}",
    "!=": "{0}:{0}",
}
_SUMMARY = {
    "jobs_running": "jobs running",
    "jobs_pending": "pending",
    "nodes_total": "nodes",
    "nodes_down": "down",
    "gpu_num": "cards",
    "gpu_use_num": "in use",
}


def state_of(problems: Iterable[Problem]) -> State:
    return min((problem.state for problem in problems), key=_SEVERITY.index, default=State.OK)


def line(
    problems: Sequence[Problem],
    samples: Sequence[Sample] = (),
    compared: Optional[Mapping[State, Sequence[Comparison]]] = None,
) -> str:
    worst_first = sorted(problems, key=lambda problem: _SEVERITY.index(problem.state))
    texts = [problem.text for problem in worst_first[:_MOST_PROBLEMS]]
    if len(problems) > _MOST_PROBLEMS:
        texts.append(f"and {len(problems) - _MOST_PROBLEMS} more")
    # A bar would start the performance data.
    text = printable(", ".join(texts) or _summary(samples)).replace("|", "/")
    data = _performance(samples, compared or {})
    return f"BATCH {state_of(problems).name} - {text}" + (f" | {data}" if data else "")


def breach(comparison: Comparison) -> str:
    sample, condition = comparison.sample, comparison.condition
    limit = condition.text.removeprefix(condition.pattern).replace(" ", "")
    return f"{sample.backend} {short_name(sample)} is {as_text(sample.value)} ({limit})"


def _summary(samples: Sequence[Sample]) -> str:
    parts: dict[str, list[str]] = {sample.backend: [] for sample in samples}
    for sample in samples:
        if words := _SUMMARY.get(short_name(sample)):
            parts[sample.backend].append(f"{as_text(sample.value)} {words}")
    return ", ".join(f"{backend}: {', '.join(said)}" for backend, said in parts.items())


def _performance(samples: Sequence[Sample], compared: Mapping[State, Sequence[Comparison]]) -> str:
    ranges = {
        (state, each.sample.name): _RANGES[each.condition.comparison].format(
            as_text(each.threshold)
        )
        for state, comparisons in compared.items()
        for each in reversed(comparisons)
        if each.threshold >= 0
    }
    named = sorted({each.sample.name for found in compared.values() for each in found})
    wanted = set(named[:_MOST_COMPARED])
    several = len({sample.backend for sample in samples}) > 1
    items = []
    for sample in samples:
        if sample.name in wanted or short_name(sample) in _PERFORMANCE:
            label = sample.name.removeprefix("batch_") if several else short_name(sample)
            value = as_text(sample.value, sample.stat.digits) + _UNITS.get(sample.stat.unit, "")
            warning, critical = (
                ranges.get((s, sample.name), "") for s in (State.WARNING, State.CRITICAL)
            )
            items.append(f"{label}={value};{warning};{critical};0")
    return " ".join(items)
