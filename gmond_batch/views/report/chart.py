"""The columns and the axis of a chart of how full a resource was."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date
from itertools import groupby
from typing import NamedTuple, Optional

from gmond_batch.answers.report.fullness import Fill, Fullness
from gmond_batch.views.report import phrases

#: The height of a full column, in pixels.
HEIGHT = 72
#: The most days for which each has its date, its figure, and a column of its own.
_MOST_DATED, _MOST_NUMBERED, _MOST_COLUMNS = 10, 32, 92


class Column(NamedTuple):
    #: In pixels. `None` is unknown.
    height: Optional[int]
    figure: str
    tip: str


class Chart(NamedTuple):
    columns: list[Column]
    #: Each label, and how many columns it spans.
    axis: list[tuple[str, int]]
    #: Whether a full column is all that the cluster had. If not, it is the highest figure.
    shows_shares: bool
    is_weekly: bool

    @property
    def is_numbered(self) -> bool:
        return len(self.columns) <= _MOST_NUMBERED

    @property
    def is_dense(self) -> bool:
        """Whether a phone has no room for the figures."""
        return len(self.columns) > _MOST_DATED


def of(fullness: Fullness) -> Chart:
    is_weekly = len(fullness.days) > _MOST_COLUMNS
    fills = fullness.weeks if is_weekly else fullness.days
    shows_shares = any(fill.share is not None for fill in fills)
    highest = max(fill.mean or 0 for fill in fills) or 1

    def column(fill: Fill) -> Column:
        when = phrases.period(fill.period)
        value = fill.share if shows_shares else fill.mean
        if value is None:
            return Column(None, phrases.UNKNOWN, f"{when}: not known")
        fraction = min(value if shows_shares else value / highest, 1)
        # Any use at all gets a pixel.
        height = max(round(HEIGHT * fraction), 1) if value > 0 else 0
        figure = phrases.percent(value) if shows_shares else phrases.hours(value)
        return Column(height, figure.removesuffix("%"), f"{when}: {figure}")

    days = [fill.period.first_day for fill in fills]
    return Chart([*map(column, fills)], _axis(days, is_weekly), shows_shares, is_weekly)


def _axis(days: Sequence[date], is_weekly: bool) -> list[tuple[str, int]]:
    """Label each day, each week, each month or each year: whichever there is room for."""
    if len(days) <= _MOST_DATED:
        return [(f"{day:%a} {day.day}", 1) for day in days]
    if not is_weekly:
        weeks = [list(week) for _, week in groupby(days, lambda day: day.isocalendar()[:2])]
        labels = [(f"{week[0].day} {week[0]:%b}", len(week)) for week in weeks]
    else:
        form = "%b" if len(days) <= 54 else "%Y"
        labels = [(name, len(list(run))) for name, run in groupby(f"{day:{form}}" for day in days)]
    # A label needs two columns, and a fifteenth of the chart's width.
    narrowest = max(len(days) / 15, 2)
    return [(name if span >= narrowest else "", span) for name, span in labels]
