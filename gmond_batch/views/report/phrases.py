"""The words and figures of a report."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from datetime import date
from typing import Optional

from gmond_batch.answers.report import Gaps, PeriodReport
from gmond_batch.answers.report.endings import End
from gmond_batch.answers.report.fullness import Fullness, Resource
from gmond_batch.answers.report.periods import Period
from gmond_batch.answers.report.waits import Size
from gmond_batch.metrics.stat import Colour
from gmond_batch.system import words
from gmond_batch.system.durations import DAY

UNKNOWN = "?"
ENDS = {
    End.COMPLETED: ("Completed", Colour.FREE),
    End.FAILED: ("Failed with an error", Colour.BROKEN),
    End.OUT_OF_MEMORY: ("Ran out of memory", Colour.BROKEN),
    End.NODE_FAILED: ("Lost their node", Colour.BROKEN),
    End.OUT_OF_TIME: ("Ran out of time", Colour.WAITING),
    End.PREEMPTED: ("Preempted", Colour.BLOCKED),
    End.CANCELLED: ("Cancelled", Colour.SET_ASIDE),
    End.NEVER_STARTED: ("Never started", Colour.SET_ASIDE),
    End.UNKNOWN: ("End not recorded", Colour.SET_ASIDE),
}


def hours(figure: Optional[float]) -> str:
    if figure is None:
        return UNKNOWN
    if 0 < figure < 0.05:
        return "<0.1"
    return f"{figure:.1f}" if 0 < figure < 9.95 else f"{figure:,.0f}"


def percent(share: Optional[float]) -> str:
    """Format a share. Nothing is rounded to 0% or to 100%."""
    if share is None:
        return UNKNOWN
    if 0 < share <= 0.005:
        return "<1%"
    return ">99%" if 0.995 <= share < 0.99999 else f"{share:.0%}"


def change(fraction: Optional[float]) -> str:
    """Format a change against the period before, as in "▲ 12%", "same" or "new"."""
    if fraction is None:
        return ""
    if math.isinf(fraction):
        return "new"
    if abs(fraction) <= 0.005:
        return "same"
    if fraction >= 9:
        return f"▲ \N{MULTIPLICATION SIGN}{fraction + 1:,.0f}"
    return f"{'▲' if fraction > 0 else '▼'} {percent(abs(fraction))}"


def day(when: date) -> str:
    return f"{when.day} {when:%b %Y}"


def moment(epoch: int, *, zone: bool = False) -> str:
    clock = time.strftime("%H:%M %Z" if zone else "%H:%M", time.localtime(epoch))
    return f"{day(date.fromtimestamp(epoch))}, {clock}"


def period(span: Period) -> str:
    """As in "November 2026" or "3 to 9 Nov 2026". A last day that is named belongs to it."""
    first, last = span.first_day, span.last_day
    if span.is_month:
        return f"{first:%B %Y}"
    if not span.whole_days:
        return f"{moment(span.since)} to {moment(span.until)}"
    if first == last:
        return day(first)
    if first.year != last.year:
        return f"{day(first)} to {day(last)}"
    if first.month != last.month:
        return f"{first.day} {first:%b} to {day(last)}"
    return f"{first.day} to {day(last)}"


def before(report: PeriodReport) -> str:
    """What follows a figure of the period before, as in "52% in October"."""
    return f"in {report.before.first_day:%B}" if report.before.is_month else "before"


def unequal_lengths(report: PeriodReport) -> str:
    """Say how much of a change is due to the calendar, if any is."""
    now, earlier = report.period.seconds, report.before.seconds
    if abs(now / earlier - 1) < 0.01:
        return ""
    days = " and ".join(words.figure(round(seconds / DAY, 1)) for seconds in (now, earlier))
    direction = "more" if now > earlier else "fewer"
    return (
        f"The two periods have {days} days, so the same use gives "
        f"{percent(abs(now / earlier - 1))} {direction} hours."
    )


def gaps(lacking: Gaps, span: Period) -> Iterator[str]:
    if lacking.records_begin == span.until:
        yield "No job of that time is on record."
    elif lacking.records_begin:
        yield f"Nothing is on record before {moment(lacking.records_begin)}."
    for lack in lacking.missing:
        yield lack.cause


def resource(which: Resource) -> str:
    if not which.is_gpu:
        return "CPUs"
    if which.gpu_type is None:
        return "GPUs"
    return f"{which.gpu_type} GPUs" if which.gpu_type else "Other GPUs"


def unit(which: Resource) -> str:
    return "GPU" if which.is_gpu else "CPU"


def amount(fullness: Fullness) -> str:
    """How many the cluster had, as in "192" or "192 to 256"."""
    return " to ".join(dict.fromkeys(map(words.figure, fullness.amounts or ())))


def size(jobs: Size) -> str:
    noun = "GPU" if jobs.of_gpus else "CPU"
    if not jobs.least:
        return "size not known"
    if jobs.most is None:
        return f"over {jobs.least - 1} {noun}s"
    return f"1 {noun}" if jobs.most == 1 else f"{jobs.least} to {jobs.most} {noun}s"
