"""Numbers as schedulers write them. Each parser raises `ValueError` for anything else."""

from __future__ import annotations

import re
from typing import Callable, Optional, TypeVar

V = TypeVar("V")

_DURATION = re.compile(r"(?:(\d{1,9})-)?(?:(?:(\d{1,9}):)?(\d{1,9}):)?(\d{1,12})(?:\.\d*)?", re.A)
_RANGE = re.compile(r"(\d{1,12})(?:-(\d{1,12})(?::(\d{1,12}))?)?", re.A)


def natural(text: str) -> int:
    """A count. Unlike `int`, this refuses signs, underscores and absurd lengths."""
    if text.isdigit() and text.isascii() and len(text) <= 20:
        return int(text)
    raise ValueError(f"{text[:40]!r} is not a count")


def duration(text: str) -> int:
    """The whole seconds of `[D-][[H:]M:]S`."""
    match = _DURATION.fullmatch(text)
    if not match:
        raise ValueError(f"{text[:40]!r} is not a duration")
    days, hours, minutes, seconds = (int(part or 0) for part in match.groups())
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds


def range_size(text: str) -> int:
    """How many numbers `1,4-9,13-20:2` stands for, without listing them."""
    size = 0
    for part in text.split(","):
        match = _RANGE.fullmatch(part)
        if not match:
            raise ValueError(f"{part[:40]!r} is not a range")
        first, last, step = int(match[1]), int(match[2] or match[1]), int(match[3] or 1)
        if last < first or step == 0:
            raise ValueError(f"{part!r} is an empty range")
        size += (last - first) // step + 1
    return size


def or_none(parse: Callable[[str], V], text: Optional[str]) -> Optional[V]:
    """Parse an optional field. If it is absent or unreadable, its record is still of use."""
    try:
        return parse(text) if text else None
    except ValueError:
        return None
