"""The one line of a Nagios plugin: a state, what led to it, and performance data."""

from __future__ import annotations

from collections.abc import Sequence

from gmond_batch.answers.check import (
    Breach,
    CardFault,
    Check,
    FailedPoll,
    NoValue,
    PartialPoll,
    Problem,
    State,
)
from gmond_batch.metrics.conditions import short_name
from gmond_batch.metrics.samples import as_text
from gmond_batch.metrics.stat import Sample
from gmond_batch.system import words
from gmond_batch.system.text import printable

_MOST_FAULTS = 3
_LONGEST_REASON = 120
_MOST_PROBLEMS = 5
#: The stats that are always in the performance data. With these, the line stays
#: within the 1,024 bytes of an old NRPE.
_PERFORMANCE = {
    *("jobs_running", "jobs_pending", "pending_broken", "wait_oldest"),
    *("cpus_used", "cpus_free", "gpus_used", "gpus_free"),
    *("nodes_down", "nodes_offline", "nodes_draining"),
    *("gpu_num", "gpu_use_num", "poll_seconds", "poll_partial"),
}
_MOST_COMPARED = 30
_UNITS = {"seconds": "s", "%": "%", "bytes": "B"}
#: Each comparison as a range of Nagios, which lists the good values, or after an @ the bad ones.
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


def line(check: Check, remark: str = "") -> str:
    """Draw the line. A `remark` follows the problems, and changes no state."""
    texts = [_problem(problem) for problem in check.problems[:_MOST_PROBLEMS]]
    if len(check.problems) > _MOST_PROBLEMS:
        texts.append(f"and {len(check.problems) - _MOST_PROBLEMS} more")
    text = ", ".join(texts) or _summary(check.samples)
    if remark:
        text += f" ({remark})"
    # Nagios takes a "|" for the start of the performance data.
    text = printable(text).replace("|", "/")
    data = _performance(check)
    return f"BATCH {check.state.name} - {text}" + (f" | {data}" if data else "")


def _problem(problem: Problem) -> str:
    if isinstance(problem, Breach):
        return _breach(problem)
    if isinstance(problem, FailedPoll):
        return f"{problem.backend}: {problem.message}"
    if isinstance(problem, PartialPoll):
        more = f" (and {len(problem.gaps) - 1} more)" if len(problem.gaps) > 1 else ""
        return f"{problem.backend}'s poll is partial: {problem.gaps[0]}{more}"
    if isinstance(problem, NoValue):
        return f"{problem.pattern} has no value"
    return problem.message


def _breach(breach: Breach) -> str:
    sample, condition = breach.comparison.sample, breach.comparison.condition
    limit = condition.text.removeprefix(condition.pattern).replace(" ", "")
    text = f"{sample.backend} {short_name(sample)} is {as_text(sample.value)} ({limit})"
    faults = [_fault(fault) for fault in breach.faults]
    return f"{text}: {words.listed(faults, _MOST_FAULTS)}" if faults else text


def _fault(fault: CardFault) -> str:
    if fault.card is None:
        return f"{fault.host} cannot read its cards"
    card = f"card {fault.card} {fault.reason[:_LONGEST_REASON] or 'is faulty'}"
    return f"{fault.host} {card}" if fault.host else card


def _summary(samples: Sequence[Sample]) -> str:
    parts: dict[str, list[str]] = {sample.backend: [] for sample in samples}
    for sample in samples:
        if meaning := _SUMMARY.get(short_name(sample)):
            parts[sample.backend].append(f"{as_text(sample.value)} {meaning}")
    return ", ".join(f"{backend}: {', '.join(said)}" for backend, said in parts.items())


def _performance(check: Check) -> str:
    samples = check.samples
    ranges: dict[tuple[State, str], str] = {}
    for state, each in check.comparisons:
        if each.threshold >= 0:
            text = _RANGES[each.condition.comparison].format(as_text(each.threshold))
            ranges.setdefault((state, each.sample.name), text)
    named = sorted({each.sample.name for _, each in check.comparisons})
    wanted = set(named[:_MOST_COMPARED])
    several = len({sample.backend for sample in samples}) > 1
    items = []
    for sample in samples:
        if sample.name in wanted or short_name(sample) in _PERFORMANCE:
            label = sample.name.removeprefix("batch_") if several else short_name(sample)
            value = as_text(sample.value, sample.stat.digits) + _UNITS.get(sample.stat.unit, "")
            warning = ranges.get((State.WARNING, sample.name), "")
            critical = ranges.get((State.CRITICAL, sample.name), "")
            items.append(f"{label}={value};{warning};{critical};0")
    return " ".join(items)
