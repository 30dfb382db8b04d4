"""OpenPBS's times. Its clients name no zone, so they are run with TZ=UTC."""

from __future__ import annotations

import re
from datetime import datetime, timezone

from gmond_batch.backends.parsing.values import natural

_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_TIME = re.compile(r"\w{3} (\w{3}) +(\d\d?) (\d\d):(\d\d):(\d\d) (\d{4})", re.A)


def epoch(text: str) -> int:
    """Read `Fri Dec 25 04:00:45 2026`, or seconds. `strptime` is slow, and follows the locale."""
    match = _TIME.fullmatch(text)
    if not match:
        return natural(text)
    day, hour, minute, second, year = map(int, match.groups()[1:])
    month = _MONTHS.index(match[1]) + 1
    return int(datetime(year, month, day, hour, minute, second, tzinfo=timezone.utc).timestamp())
