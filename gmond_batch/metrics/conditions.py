"""Conditions on stats, such as `nodes_down>10%` and `queue_*_wait_oldest>2h`."""

from __future__ import annotations

import difflib
import operator
import re
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from typing import NamedTuple, Optional

from gmond_batch.errors import SettingError
from gmond_batch.metrics.cards import CARD_STATS, HOST_STATS
from gmond_batch.metrics.catalogue import STATS
from gmond_batch.metrics.stat import Sample
from gmond_batch.metrics.topics import slots
from gmond_batch.system import durations

_OPERATORS = {
    ">": operator.gt,
    ">=": operator.ge,
    "<": operator.lt,
    "<=": operator.le,
    "=": operator.eq,
    "==": operator.eq,
    "!=": operator.ne,
}
_CONDITION = re.compile(
    r"(?P<pattern>[\w.*-]{1,300})\s*(?P<comparison>[<>!=]=|[<>=])\s*"
    r"(?P<number>-?(?:\d{1,20}\.?\d*|\.\d+)(?:e[+-]?\d\d?)?)\s*(?P<unit>%|[A-Za-z]{0,10})",
    re.ASCII,
)


class Condition(NamedTuple):
    text: str
    #: A metric's name, with or without `batch_BACKEND_`. A `*` stands for any text.
    pattern: str
    comparison: str
    number: float
    #: Empty, `%`, or a unit of time.
    unit: str

    def matches(self, sample: Sample) -> bool:
        """Whether the pattern matches a sample."""
        # `gpu*_temp` is not about `gpu0_shutdown_temp`.
        key = self.pattern.removeprefix("gpu*_")
        if key != self.pattern and not fnmatchcase(sample.stat.key, key):
            return False
        spellings = (short_name(sample), sample.name, sample.name.removeprefix("batch_"))
        return any(fnmatchcase(name, self.pattern) for name in spellings)


class Comparison(NamedTuple):
    """A condition, applied to one sample."""

    condition: Condition
    sample: Sample
    value: float
    #: In the sample's own unit.
    threshold: float

    @property
    def holds(self) -> bool:
        return bool(_OPERATORS[self.condition.comparison](self.value, self.threshold))


def parse(texts: Iterable[str]) -> list[Condition]:
    """Parse texts that each hold one or more conditions, separated by commas."""
    return [_condition(part.strip()) for text in texts for part in text.split(",")]


def _condition(text: str) -> Condition:
    match = _CONDITION.fullmatch(text)
    if not match:
        raise SettingError(f"{text!r} is not a condition such as 'nodes_offline>0'")
    pattern, comparison, number, unit = match.groups()
    keys = [*STATS, *CARD_STATS, *HOST_STATS, *(stat.key for stat in slots.STATS.values())]
    if not pattern.endswith("*") and not any(f"_{pattern}".endswith(f"_{key}") for key in keys):
        ending = "_".join(pattern.lower().split("_")[-2:])
        close = difflib.get_close_matches(ending, keys, n=1)
        hint = f" (did you mean {close[0]}?)" if close else ""
        raise SettingError(f"{text}: there is no stat {pattern}{hint}")
    if unit not in ("", "%"):
        _seconds_in(unit, text)
    return Condition(text, pattern, comparison, float(number), unit)


def _seconds_in(unit: str, condition: str) -> float:
    try:
        return durations.parse(f"1{unit}")
    except ValueError:
        raise SettingError(f"{condition}: {unit!r} is neither % nor a unit of time") from None


def compare(condition: Condition, samples: Mapping[str, Sample]) -> Iterator[Comparison]:
    """Apply a condition to each numeric sample that it matches. `samples` is keyed by name."""
    for sample in filter(condition.matches, samples.values()):
        if not isinstance(sample.value, str):
            threshold = _threshold(condition, sample, samples)
            if threshold is not None:
                yield Comparison(condition, sample, sample.value, threshold)


def _threshold(
    condition: Condition, sample: Sample, samples: Mapping[str, Sample]
) -> Optional[float]:
    """Convert a condition's number to the sample's unit. `None` if a total for `%` is unknown."""
    stat, unit = sample.stat, condition.unit
    if not unit or unit == stat.unit:
        return condition.number
    if unit != "%" and stat.unit == "seconds":
        return condition.number * _seconds_in(unit, condition.text)
    whole = f"{stat.key.partition('_')[0]}_total"
    if unit != "%" or whole not in STATS:
        raise SettingError(f"{condition.text}: {stat.key} cannot be given in {unit}")
    total = samples.get(sample.name.removesuffix(stat.key) + whole)
    return None if total is None else condition.number * float(total.value) / 100


def short_name(sample: Sample) -> str:
    return sample.name.removeprefix(f"batch_{sample.backend}_")
