"""The period of a report, the period before it, and their local days."""

from __future__ import annotations

from datetime import date, datetime, time, timedelta
from typing import NamedTuple, Optional

from gmond_batch.errors import SettingError
from gmond_batch.system.durations import DAY

#: The longest period of a report.
MOST_DAYS = 1_100


class Period(NamedTuple):
    """From `since` up to `until`, in epoch seconds."""

    since: int
    until: int

    @classmethod
    def month_of(cls, day: date) -> Period:
        first = day.replace(day=1)
        return cls(midnight(first), midnight((first + timedelta(days=31)).replace(day=1)))

    @property
    def seconds(self) -> int:
        return self.until - self.since

    @property
    def first_day(self) -> date:
        return date.fromtimestamp(self.since)

    @property
    def last_day(self) -> date:
        return date.fromtimestamp(self.until - 1)

    @property
    def is_month(self) -> bool:
        return self == Period.month_of(self.first_day)

    @property
    def whole_days(self) -> Optional[int]:
        """How many days it has, if it runs from midnight to midnight."""
        day_after = self.last_day + timedelta(days=1)
        if self != (midnight(self.first_day), midnight(day_after)):
            return None
        return (day_after - self.first_day).days

    def days(self) -> list[Period]:
        """Cut it at each local midnight. A day on which the clocks change is not 24 hours long."""
        count = (self.last_day - self.first_day).days
        midnights = (midnight(self.first_day + timedelta(days=n + 1)) for n in range(count))
        edges = sorted({self.since, *midnights, self.until})
        return [Period(*ends) for ends in zip(edges, edges[1:])]

    def before(self) -> Period:
        """The month before a month, as many days before whole days, or else as many seconds."""
        if self.is_month:
            return Period.month_of(self.first_day - timedelta(days=1))
        if days := self.whole_days:
            return Period(midnight(self.first_day - timedelta(days=days)), self.since)
        return Period(self.since - self.seconds, self.since)


def midnight(day: date) -> int:
    """When a local day begins."""
    return int(datetime.combine(day, time()).timestamp())


def so_far(asked: Period, now: int) -> tuple[Period, Period]:
    """Return the part of a period that has passed, and the same part of the period before."""
    period = Period(asked.since, min(asked.until, now))
    if period.seconds <= 0:
        raise SettingError("that period has not begun yet")
    if asked.seconds > MOST_DAYS * DAY:
        raise SettingError(f"a report covers at most {MOST_DAYS:,} days")
    before = asked.before()
    if period != asked:
        passed = datetime.fromtimestamp(now) - datetime.fromtimestamp(asked.since)
        same_point = int((datetime.fromtimestamp(before.since) + passed).timestamp())
        before = Period(before.since, min(same_point, before.until))
    return period, before
