"""Who holds what they do not use, on one screen."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Optional

from rich.console import Console
from rich.text import Text

from gmond_batch.answers.waste.present import NoCards, WasteNow
from gmond_batch.metrics.stat import Colour
from gmond_batch.model import Job
from gmond_batch.model.waste import Doubt, Unjudged
from gmond_batch.system.durations import HOUR
from gmond_batch.views.terminal.listing import Column, Listing, Row
from gmond_batch.views.terminal.pen import Pen, counted, duration, number, style, tinted
from gmond_batch.views.terminal.screen import hanging

_NARROWEST, _WIDEST = 60, 110
#: The rows that a list keeps on the smallest terminal.
_FEWEST_ROWS = 3
_MOST_HOSTS = 3
MEMORY = {True: "held", False: "untouched", None: "?"}
_ADVICE = {
    Doubt.UNMATCHED: "see host_suffix",
    Doubt.OTHER_CLUSTER: "see ganglia_clusters",
    Doubt.NO_READING: "does a collector there publish its cards?",
    Doubt.NOT_WATCHED: "the collector keeps that clock, and so does --watch",
}
_NO_CARDS = {
    NoCards.NO_GMETAD: "the GPUs and the nodes' CPUs: set gmetad, such as with --gmetad localhost",
    NoCards.NO_BOOKINGS: "the GPUs: the scheduler does not say on which nodes they are booked",
    NoCards.JOBS_HIDDEN: "the GPUs and the nodes' CPUs: the scheduler hides the nodes' other jobs",
}


def draw(
    pen: Pen, name: str, answer: WasteNow, console: Console, width: int, height: Optional[int]
) -> Text:
    """Draw the screen. With a `height`, the lists are cut to fit it, and the worst rows stay."""
    width = min(max(width, _NARROWEST), _WIDEST)

    head = [line for text in _head(pen, name, answer) for line in text.wrap(console, width)]
    foot = list(_not_judged(pen, answer, console, width, whole=height is None))
    lists = (_idle_jobs(pen, answer), _shared_nodes(pen, answer), _low_cpu(pen, answer))
    listings = [listing for listing in lists if listing.rows]
    lines = head
    for done, listing in enumerate(listings):
        shown = None
        if height is not None:
            later = sum(2 + min(len(each.rows), _FEWEST_ROWS) for each in listings[done + 1 :])
            shown = max(height - len(lines) - len(foot) - later - 2, _FEWEST_ROWS)
        lines += [Text(), *listing.lines(pen, console, width, shown)]
    lines += foot
    for line in lines:
        line.rstrip()
    return Text("\n", no_wrap=True).join(lines)


def _head(pen: Pen, name: str, answer: WasteNow) -> list[Text]:
    waste = answer.waste
    moment = time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(answer.taken))
    subject = f"{name}, jobs of {', '.join(answer.owners)}" if answer.owners else name
    lines = [Text.assemble(pen.foreign(subject, "bold"), f"  {moment}")]
    sentences = [Text(sentence) for sentence in headlines(answer)]
    if waste.gpus_wasted and answer.gpus_used:
        sentences[0].stylize(style(Colour.BROKEN), 0, len(number(waste.gpus_wasted)))
    return lines + sentences


def headlines(answer: WasteNow) -> Iterator[str]:
    """Sum up the waste of GPUs and of CPUs, as far as each is known."""
    waste = answer.waste
    if waste.gpus_wasted is not None and answer.gpus_used:
        hours = sum(idle.gpu_seconds for idle in waste.jobs) / HOUR
        hours += sum(node.gpus_wasted * node.idle_seconds for node in waste.shared) / HOUR
        lost = f": {hours:.1f} GPU-hours lost" if waste.gpus_wasted else ""
        yield (
            f"{number(waste.gpus_wasted)} of {number(answer.gpus_used)} booked GPUs were found "
            f"idle for {duration(waste.idle_after)} or more{lost}."
        )
    elif answer.gpus_used == 0:
        yield "These jobs hold no GPU." if answer.owners else "No GPU is booked."
    if waste.cpus_wasted is not None:
        yield f"{waste.cpus_wasted:.0f} booked CPUs are not busy now."


def _idle_jobs(pen: Pen, answer: WasteNow) -> Listing:
    names = [Column(heading, "name") for heading in ("", "user", "hosts")]
    figures = [Column(heading) for heading in ("GPUs", "idle", "for", "memory", "GPU-hours")]
    rows = [
        Row(
            [
                *_who(pen, answer, idle.job, idle.hosts),
                Text(number(idle.gpus)),
                tinted(number(idle.gpus_wasted), Colour.BROKEN, idle.gpus_wasted),
                Text(duration(idle.idle_seconds)),
                Text(MEMORY[idle.holds_memory]),
                Text(f"{idle.gpu_seconds / HOUR:.1f}"),
            ]
        )
        for idle in answer.waste.jobs
    ]
    return Listing("job with idle GPUs", names + figures, rows)


def _shared_nodes(pen: Pen, answer: WasteNow) -> Listing:
    columns = [Column("", "name"), Column("booked"), Column("idle"), Column("for")]
    rows = [
        Row(
            [
                pen.foreign(node.host),
                Text(number(node.gpus)),
                tinted(number(node.gpus_wasted), Colour.BROKEN, node.gpus_wasted),
                Text(duration(node.idle_seconds)),
                pen.foreign(", ".join(f"{answer.label(job)} ({job.user})" for job in node.jobs)),
            ]
        )
        for node in answer.waste.shared
    ]
    return Listing("shared node", [*columns, Column("held by one or more of", "name")], rows)


def _low_cpu(pen: Pen, answer: WasteNow) -> Listing:
    names = [Column(heading, "name") for heading in ("", "user", "hosts")]
    figures = [Column(heading) for heading in ("CPUs", "busy", "use", "over")]
    rows = [
        Row(
            [
                *_who(pen, answer, low.job, low.hosts),
                Text(number(low.job.cpus)),
                Text(f"{low.cpus_busy:.1f}"),
                Text(f"{low.cpus_busy / low.job.cpus:.0%}"),
                Text("its run" if low.whole_run else "last sample"),
            ]
        )
        for low in answer.waste.low_cpu
    ]
    return Listing("job with low CPU use", names + figures, rows)


def _who(pen: Pen, answer: WasteNow, job: Job, hosts: Sequence[str]) -> list[Text]:
    return [pen.foreign(text) for text in (answer.label(job), job.user, _first_hosts(hosts))]


def _first_hosts(hosts: Sequence[str], most: Optional[int] = _MOST_HOSTS) -> str:
    """Join the first `most` hosts, and count the rest."""
    more = len(hosts) - len(hosts[:most])
    return " ".join(hosts[:most]) + (f" +{more}" if more else "")


def _not_judged(
    pen: Pen, answer: WasteNow, console: Console, width: int, *, whole: bool
) -> Iterator[Text]:
    reasons = list(reasons_unjudged(answer, None if whole else _MOST_HOSTS))
    if reasons:
        yield Text()
        yield Text("Not judged:", "bold")
    for reason in reasons:
        yield from hanging(Text("- "), pen.foreign(reason), console, width)


def notes(answer: WasteNow) -> list[str]:
    """Say why readings are missing."""
    failures = [f"{part}: {why}" for part, why in answer.failures]
    return [*failures, _NO_CARDS[answer.no_cards]] if answer.no_cards else failures


def reasons_unjudged(answer: WasteNow, most_hosts: Optional[int]) -> Iterator[str]:
    waste = answer.waste
    yield from notes(answer)
    by_doubt: defaultdict[Doubt, list[Unjudged]] = defaultdict(list)
    for entry in waste.unjudged:
        by_doubt[entry.doubt].append(entry)
    for doubt, entries in by_doubt.items():
        gpus = counted(sum(entry.gpus for entry in entries), "GPU")
        hosts = _first_hosts([entry.host for entry in entries], most_hosts)
        advice = f"; {_ADVICE[doubt]}" if doubt in _ADVICE else ""
        yield f"{gpus} on {hosts}: {doubt.value}{advice}"
    for why in dict.fromkeys(node.why for node in waste.shared):
        hosts = _first_hosts([node.host for node in waste.shared if node.why == why], most_hosts)
        yield f"which job it is on {hosts}: {why}"
    if answer.cpu_jobs_unjudged:
        jobs = counted(answer.cpu_jobs_unjudged, "job")
        yield f"CPU use of {jobs}: no figure from the scheduler, and nodes shared or not read"
    if answer.young_jobs:
        yield f"{counted(answer.young_jobs, 'job')} younger than {duration(waste.idle_after)}"
