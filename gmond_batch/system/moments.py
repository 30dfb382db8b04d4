"""The ends of a period as people type them: a date, an epoch second, or a span before now."""

from __future__ import annotations

import argparse
import contextlib
import re
from datetime import datetime, timedelta, timezone
from typing import NamedTuple, Optional

from gmond_batch.errors import SettingError
from gmond_batch.system import durations
from gmond_batch.system.durations import DAY

#: For help texts and errors.
EXAMPLES = "30m, 12h, 7d, today, yesterday, 2026-03-01, 2026-03-01T12:00 or 1772323200"
#: A period that names no beginning is this long.
DEFAULT_DAYS = 31

_DAYS_BACK = {"today": 0, "yesterday": 1}


class Moment(NamedTuple):
    """A moment as it was typed. Exactly one field is set."""

    seconds_ago: Optional[int] = None
    #: The midnight that began today, or so many days before it.
    days_back: Optional[int] = None
    date: Optional[datetime] = None

    def at(self, now: int, *, utc: bool = False) -> int:
        """The epoch second. A date without an offset is in local time, unless `utc` is set."""
        if self.seconds_ago is not None:
            return max(now - self.seconds_ago, 0)
        zone = timezone.utc if utc else None
        date = self.date
        if date is None:
            midnight = datetime.fromtimestamp(now, zone).replace(hour=0, minute=0, second=0)
            date = midnight - timedelta(days=self.days_back or 0)
        return max(int(date.replace(tzinfo=date.tzinfo or zone).timestamp()), 0)


def parse(text: str) -> Optional[Moment]:
    """Read a moment in any of the forms of `EXAMPLES`, or return `None`."""
    text = text.strip().lower()
    if text == "now":
        return Moment(seconds_ago=0)
    if text in _DAYS_BACK:
        return Moment(days_back=_DAYS_BACK[text])
    if re.fullmatch(r"[0-9]{9,10}", text):
        return Moment(date=datetime.fromtimestamp(int(text), timezone.utc))
    # Eight digits are more likely a date without its dashes than a number of seconds.
    if re.fullmatch(r"[0-9]{8,}", text):
        return None
    # `fromisoformat` would take an offset right after a day for the time of day.
    text = re.sub(r"^([0-9-]{10}) ?(z|utc)$", r"\1t00:00z", text)
    with contextlib.suppress(ValueError):
        if re.match(r"(19[7-9][0-9]|2[0-9]{3})-[0-9]{2}-[0-9]{2}($|[t ])", text):
            return Moment(date=datetime.fromisoformat(re.sub(" ?(z|utc)$", "+00:00", text)))
        span = durations.parse(text.removeprefix("now-").removesuffix(" ago"))
        return Moment(seconds_ago=round(span))
    return None


def typed(text: str) -> Moment:
    """Read a moment, or refuse it. This is an argparse `type`."""
    moment = parse(text)
    if moment is None:
        raise argparse.ArgumentTypeError(f"{text[:40]!r} is not a time such as {EXAMPLES}")
    return moment


def period(
    since: Optional[Moment],
    until: Optional[Moment],
    now: int,
    *,
    length: int = DEFAULT_DAYS * DAY,
    utc: bool = False,
) -> tuple[int, int]:
    """Return both ends in epoch seconds. Without `since`, the period has that length.

    An open end lies a day ahead, as the scheduler's clock may be ahead of ours.
    """
    last = now + DAY if until is None else until.at(now, utc=utc)
    first = min(last, now) - length if since is None else since.at(now, utc=utc)
    if first >= min(last, now + 1):
        raise SettingError("--since must lie in the past, and before --until")
    return first, last
