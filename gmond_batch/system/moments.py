"""The ends of a period as people type them: a date, an epoch second, or a span before now."""

from __future__ import annotations

import contextlib
import re
from datetime import datetime, timezone
from typing import NamedTuple, Optional

from gmond_batch.errors import SettingError
from gmond_batch.system.durations import DAY

#: A bare "m" is missing: it could be minutes or months.
_UNITS = {
    "S|SECS?|SECONDS?": 1,
    "MINS?|MINUTES?": 60,
    "H|HOURS?": 3600,
    "D|DAYS?": DAY,
    "W|WEEKS?": 7 * DAY,
}
_SPAN = re.compile(r"(?:NOW-)?([0-9]{1,6}(?:\.[0-9]{1,6})?) ?([A-Z]+)(?: AGO)?")
#: A period that names no beginning is this long.
DEFAULT_DAYS = 31


class Moment(NamedTuple):
    seconds: int
    #: Whether they count back from now, rather than on from the epoch.
    ago: bool = False

    def at(self, now: int) -> int:
        return max(now - self.seconds if self.ago else self.seconds, 0)


def parse(text: str) -> Optional[Moment]:
    text = text.strip().upper()
    if text == "NOW":
        return Moment(0, ago=True)
    # Eight digits or fewer are more likely a date than a second in 1970.
    if re.fullmatch(r"[0-9]{9,10}", text):
        return Moment(int(text))
    if span := _SPAN.fullmatch(text):
        for names, seconds in _UNITS.items():
            if re.fullmatch(names, span[2]):
                return Moment(round(float(span[1]) * seconds), ago=True)
    if re.match(r"[0-9]{4}-[0-9]{2}-[0-9]{2}($|[T ])", text):
        with contextlib.suppress(ValueError):
            moment = datetime.fromisoformat(re.sub(" ?(Z|UTC)$", "+00:00", text))
            return Moment(int(moment.replace(tzinfo=moment.tzinfo or timezone.utc).timestamp()))
    return None


def period(since: Optional[Moment], until: Optional[Moment], now: int) -> tuple[int, int]:
    """In epoch seconds. An open end lies a day ahead, as Slurm's clock may be ahead of ours."""
    last = now + DAY if until is None else until.at(now)
    first = min(last, now) - DEFAULT_DAYS * DAY if since is None else since.at(now)
    if first >= min(last, now + 1):
        raise SettingError("--since must lie in the past, and before --until")
    return first, last
