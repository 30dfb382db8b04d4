"""Slurm's compressed host lists, such as `node[001-003,007],gpu1`."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterator

from gmond_batch import limits
from gmond_batch.backends.values import natural
from gmond_batch.errors import LimitError, ReplyError

_PATTERN = re.compile(r"(?:[^\s,\[\]]|\[[^\[\]]*\])+")


class HostList:
    """Expanded only when it is iterated, which most polls never do."""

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
    """The names in the order of `scontrol show hostnames`."""
    if "[" not in text and "]" not in text:
        return text.replace(",", " ").split()
    hosts: list[str] = []
    try:
        if _PATTERN.sub("", text).strip(", \t\n"):
            raise ValueError("its brackets do not match")
        for pattern in _PATTERN.findall(text):
            hosts += _expand_pattern(pattern, limits.HOSTS - len(hosts))
    except ValueError as error:
        raise ReplyError(f"cannot read the host list {text[:60]!r}: {error}") from None
    return hosts


def _expand_pattern(pattern: str, room: int) -> Iterator[str]:
    parts = re.split(r"\[(.*?)\]", pattern, flags=re.DOTALL)
    brackets = [[_span(span) for span in part.split(",")] for part in parts[1::2]]
    size = math.prod(sum(span.stop - span.start for span, _ in spans) for spans in brackets)
    if size > room or size * len(pattern.partition("[")[0]) > 256 * limits.HOSTS:
        raise LimitError(f"a host list names more than {limits.HOSTS:,} hosts")
    pieces = [
        [f"{text}{number:0{width}}" for span, width in spans for number in span]
        for text, spans in zip(parts[::2], brackets)
    ]
    *leading, last = pieces or [[""]]
    # The last bracket varies fastest, but of the others it is the first.
    heads = ("".join(reversed(head)) for head in itertools.product(*reversed(leading)))
    return (head + tail + parts[-1] for head in heads for tail in last)


def _span(text: str) -> tuple[range, int]:
    """The numbers of `007-012`, and the width to which they are padded."""
    first, dash, last = text.partition("-")
    span = range(natural(first), natural(last if dash else first) + 1)
    if span.stop <= span.start:
        raise ValueError(f"{text} runs backwards")
    return span, len(first)
