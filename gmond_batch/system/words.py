"""Format figures, times and lists for use in a sentence."""

from __future__ import annotations

import time
from collections.abc import Sequence

from gmond_batch.system.durations import DAY, span

#: Schedulers put the end of what has no end a year ahead. Beyond this, a time means "never".
HORIZON = 180 * DAY


def figure(number: float) -> str:
    """Format a number with at most two decimals, as in "1,024" and "2.5"."""
    return f"{number:,.2f}".rstrip("0").rstrip(".")


def count(number: float, noun: str) -> str:
    """Format a number with its noun, as in "1 CPU" and "1,024 CPUs"."""
    return f"{figure(number)} {noun}" if number == 1 else f"{figure(number)} {noun}s"


def size(octets: float) -> str:
    """Format bytes, as in "500 MiB" and "62.5 GiB"."""
    for unit, power in (("TiB", 40), ("GiB", 30)):
        if octets >= 2**power:
            return f"{figure(round(octets / 2**power, 1))} {unit}"
    return f"{figure(round(octets / 2**20))} MiB"


def moment(epoch: float, now: float) -> str:
    """Format a local time and how far off it is: "2026-03-01 17:30 UTC (in 2 h)"."""
    distance = f"in {span(epoch - now)}" if epoch > now else f"{span(now - epoch)} ago"
    try:
        return f"{time.strftime('%Y-%m-%d %H:%M %Z', time.localtime(epoch))} ({distance})"
    except (OverflowError, OSError):
        return "a time beyond the calendar"


def listed(items: Sequence[str], most: int = 6, word: str = "and") -> str:
    """Join items, as in "a, b and c", or "a, b and 40 more"."""
    if len(items) > most:
        items = [*items[: most - 1], f"{len(items) - most + 1:,} more"]
    if len(items) < 2:
        return "".join(items)
    return f"{', '.join(items[:-1])} {word} {items[-1]}"


def sentence(text: str) -> str:
    """Give a phrase a capital letter and a full stop."""
    return f"{text[:1].upper()}{text[1:]}."
