"""Durations, as people type them and as we print them."""

from __future__ import annotations

import re

MINUTE = 60
HOUR = 60 * MINUTE
DAY = 24 * HOUR
WEEK = 7 * DAY

#: For help texts and errors.
EXAMPLES = "90, 30s, 30m, 12h or 7d"

_TYPED_UNITS = {
    **dict.fromkeys(["", "s", "sec", "secs", "second", "seconds"], 1),
    **dict.fromkeys(["m", "min", "mins", "minute", "minutes"], MINUTE),
    **dict.fromkeys(["h", "hr", "hrs", "hour", "hours"], HOUR),
    **dict.fromkeys(["d", "day", "days"], DAY),
    **dict.fromkeys(["w", "week", "weeks"], WEEK),
}
_TYPED = re.compile(r"([0-9]{1,12}(?:\.[0-9]{1,12})?|\.[0-9]{1,12}) ?([a-z]*)")
_PRINTED_UNITS = (("d", DAY), ("h", HOUR), ("min", MINUTE))


def parse(text: str) -> float:
    """Return the seconds of `90`, `30s`, `30m`, `30min`, `12h` or `7d`, or raise `ValueError`."""
    match = _TYPED.fullmatch(text.strip().lower())
    if not match or match[2] not in _TYPED_UNITS:
        raise ValueError(f"{text[:40]!r} is not a duration such as {EXAMPLES}")
    return float(match[1]) * _TYPED_UNITS[match[2]]


def span(seconds: float, *, compact: bool = False) -> str:
    """Format a duration in its two largest units: "1 h 5 min", or "1h05m" for a table."""
    rest = max(int(seconds), 0)
    if rest < MINUTE:
        return f"{rest}s" if compact else f"{rest} s"
    parts: list[tuple[int, str]] = []
    for unit, length in _PRINTED_UNITS:
        number, rest = divmod(rest, length)
        if number or parts:
            parts.append((number, unit))
    if compact:
        number, unit = parts[0]
        text = f"{number}{unit[0]}"
        if len(parts) > 1:
            number, unit = parts[1]
            text += f"{number:02}{unit[0]}"
        return text
    return " ".join(f"{number} {unit}" for number, unit in parts[:2] if number)


def rough(seconds: float) -> str:
    """Format a duration in the largest unit of which it has at least two: "90m", "30h", "3d"."""
    for unit, length in _PRINTED_UNITS:
        if seconds >= 2 * length:
            return f"{int(seconds // length)}{unit[0]}"
    return f"{max(int(seconds), 0)}s"
