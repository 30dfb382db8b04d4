"""Host lists such as `node[001-003,007],gpu1`, as Slurm, pdsh and clush write them."""

from __future__ import annotations

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from gmond_batch import limits
from gmond_batch.errors import LimitError, ReplyError

_ITEM = re.compile(r"(?:[^\s,\[\]]|\[[^\[\]]*\])+")
_SPAN = re.compile(r"([0-9]{1,20})(?:-([0-9]{1,20}))?")
_NUMBERED = re.compile(r"(.*?)([0-9]{1,9})")


class HostList:
    """A host list that is expanded only when it is iterated, which most polls never do."""

    __slots__ = ("text",)

    def __init__(self, text: str) -> None:
        self.text = text

    def __iter__(self) -> Iterator[str]:
        return iter(expand(self.text))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, HostList) and other.text == self.text

    def __hash__(self) -> int:
        return hash(self.text)

    def __repr__(self) -> str:
        return f"HostList({self.text!r})"


def expand(text: str) -> list[str]:
    """List the hosts' names, in the order of `scontrol show hostnames`."""
    if "[" not in text and "]" not in text:
        return text.replace(",", " ").split()
    hosts: list[str] = []
    try:
        if _ITEM.sub("", text).strip(", \t\n"):
            raise ValueError("its brackets do not match")
        for item in _ITEM.findall(text):
            hosts += _expand_item(item, limits.HOSTS - len(hosts))
    except ValueError as error:
        raise ReplyError(f"cannot read the host list {text[:60]!r}: {error}") from None
    return hosts


def _expand_item(item: str, room: int) -> Iterator[str]:
    """Expand one name with its brackets. Raises `LimitError` for more than `room` hosts."""
    parts = re.split(r"\[(.*?)\]", item, flags=re.DOTALL)
    brackets = [[_span(span) for span in part.split(",")] for part in parts[1::2]]
    size = math.prod(sum(span.stop - span.start for span, _ in spans) for spans in brackets)
    if size > room or size * len(item.partition("[")[0]) > 256 * limits.HOSTS:
        raise LimitError(f"a host list names more than {limits.HOSTS:,} hosts")
    pieces = [
        [f"{text}{number:0{width}}" for span, width in spans for number in span]
        for text, spans in zip(parts[::2], brackets)
    ]
    *leading, last = pieces or [[""]]
    # As in Slurm, the last bracket varies fastest, then the first, then the second, and so on.
    heads = ("".join(reversed(head)) for head in itertools.product(*reversed(leading)))
    return (head + tail + parts[-1] for head in heads for tail in last)


def _span(text: str) -> tuple[range, int]:
    """The numbers of `007-012`, and the width to which they are padded."""
    match = _SPAN.fullmatch(text)
    if not match:
        raise ValueError(f"{text[:40]!r} is not a number or a range")
    first, last = match[1], match[2] or match[1]
    span = range(int(first), int(last) + 1)
    if span.stop <= span.start:
        raise ValueError(f"{text} runs backwards")
    return span, len(first)


def fold(names: Iterable[str]) -> str:
    """Write names as a host list. Only a final number is folded, as every tool reads that."""
    return ",".join(pattern(stem, runs) for stem, runs in numbered_runs(names).items())


def numbered_runs(names: Iterable[str]) -> dict[str, list[list[str]]]:
    """Group names by the stem before their final number, and the numbers into consecutive runs.

    A name without a number is a stem whose number is the empty string.
    """
    numbers: defaultdict[str, list[str]] = defaultdict(list)
    for name in sorted(set(names)):
        match = _NUMBERED.fullmatch(name)
        stem, digits = match.groups() if match else (name, "")
        numbers[stem].append(digits)
    found: dict[str, list[list[str]]] = {}
    for stem, endings in numbers.items():
        runs = found[stem] = []
        for digits in sorted(endings, key=lambda digits: (len(digits), digits)):
            if runs and _follows(digits, runs[-1]):
                runs[-1].append(digits)
            else:
                runs.append([digits])
    return found


def _follows(digits: str, run: Sequence[str]) -> bool:
    """Whether a number continues a run. A range is padded to the width of its first number."""
    return bool(run[0]) and digits == str(int(run[-1]) + 1).zfill(len(run[0]))


def pattern(stem: str, runs: Sequence[Sequence[str]]) -> str:
    """Write one stem with its runs of numbers, as in `node[001-003,007]`."""
    if runs[0] == [""] and len(runs) > 1:
        return f"{stem},{pattern(stem, runs[1:])}"
    if len(runs) == 1 and len(runs[0]) == 1:
        return stem + runs[0][0]
    spans = (run[0] if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs)
    return f"{stem}[{','.join(spans)}]"
