"""The users who held the most without using it, on a screen."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from typing import Optional

from rich.console import Console
from rich.text import Text

from gmond_batch.answers.waste.past import Held, Unused, WasteSince
from gmond_batch.views.terminal.listing import Column, Listing, Row
from gmond_batch.views.terminal.pen import UNKNOWN, Pen, counted
from gmond_batch.views.terminal.screen import hanging

_NARROWEST, _WIDEST = 60, 110
#: How many users a terminal shows, and for how many of them the worst jobs follow.
_MOST_USERS, _MOST_WITH_JOBS = 15, 5
_FIGURES = [
    Column(heading) for heading in ("idle GPU-h", "of", "unused CPU-h", "of", "unused GiB-h", "of")
]


def draw(
    pen: Pen, name: str, answer: WasteSince, console: Console, width: int, *, cut: bool
) -> Text:
    width = min(max(width, _NARROWEST), _WIDEST)
    period = f"  {_moment(answer.since)} to {_moment(answer.until)}"
    lines = [Text.assemble(pen.foreign(name, "bold"), period)]
    if answer.users:
        lines += [Text("The least that each user held and did not use, and their worst jobs.")]
    else:
        lines += [Text("No job was found in this period.")]
    users = [
        Row([pen.foreign(user.name), *_cells(user.unused, user.held)]) for user in answer.users
    ]
    jobs = [
        Row([pen.foreign(run.id), pen.foreign(user.name), *_cells(run.unused, run.held)])
        for user in answer.users[: _MOST_WITH_JOBS if cut else None]
        for run in user.worst
    ]
    names = [Column("", "name"), Column("user", "name")]
    listings = [
        (Listing("user", [names[0], *_FIGURES], users), _MOST_USERS if cut else None),
        (Listing("job", [*names, *_FIGURES], jobs), None),
    ]
    for listing, shown in listings:
        if listing.rows:
            lines += [Text(), *listing.lines(pen, console, width, shown)]
    if unseen := list(not_seen(answer)):
        lines += [Text(), Text("Not seen:", "bold")]
    for sentence in unseen:
        lines += hanging(Text("- "), pen.foreign(sentence), console, width)
    for line in lines:
        line.rstrip()
    return Text("\n", no_wrap=True).join(lines)


def not_seen(answer: WasteSince) -> Iterator[str]:
    """Say in whole sentences what the figures leave out."""
    held = answer.held
    for lack in answer.missing:
        yield lack.text
    yield from answer.failures
    if held.gpu_hours and not answer.has_archive:
        yield (
            "What any GPU did: there is no archive. The collector keeps one where gmetad is set; "
            "on other hosts, set archive to http://HOST:PORT of its listen port."
        )
    elif held.gpu_hours_unseen:
        share = _share(held.gpu_hours_unseen, held.gpu_hours, "GPU-hours")
        yield f"{share}: the archive has no reading that is surely the job's."
    if held.runs_of_unknown_gpus:
        runs = counted(held.runs_of_unknown_gpus, "run")
        yield f"The GPUs of {runs}: the scheduler's history does not tell whether there were any."
    if held.cpu_hours_unseen:
        share = _share(held.cpu_hours_unseen, held.cpu_hours, "CPU-hours")
        yield f"{share}: the scheduler has no CPU time that covers the whole job."
    if held.memory_gib_hours_unseen:
        share = _share(held.memory_gib_hours_unseen, held.memory_gib_hours, "GiB-hours")
        yield f"{share}: the scheduler has no peak of memory that covers the whole job."


def _cells(unused: Unused, held: Held) -> Sequence[Text]:
    gpu_hours = None if held.runs_of_unknown_gpus and not held.gpu_hours else held.gpu_hours
    totals = gpu_hours, held.cpu_hours, held.memory_gib_hours
    return [Text(_hours(figure)) for pair in zip(unused, totals) for figure in pair]


def _share(part: float, whole: float, unit: str) -> str:
    return f"{_hours(part)} of {_hours(whole)} {unit}"


def _hours(figure: Optional[float]) -> str:
    if figure is None:
        return UNKNOWN
    if 0 < figure < 0.05:
        return "<0.1"
    return f"{figure:,.1f}" if 0 < figure < 1000 else f"{figure:,.0f}"


def _moment(epoch: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(epoch))
