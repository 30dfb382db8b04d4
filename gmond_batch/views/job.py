"""The answer about one job, as text for a person."""

from __future__ import annotations

import itertools
import math
import statistics
import time
from collections.abc import Iterator, Sequence
from typing import Optional

from gmond_batch.answers.job import ending
from gmond_batch.answers.job.array import ArraySummary
from gmond_batch.answers.job.record import JobRecord
from gmond_batch.answers.job.report import JobReport
from gmond_batch.answers.job.use import Use
from gmond_batch.answers.job.watched import Watched
from gmond_batch.model.explanation import Standing
from gmond_batch.model.history import Resource, Run
from gmond_batch.system import durations, words
from gmond_batch.system.text import printable, wrapped
from gmond_batch.views import why

UNKNOWN = "?"
_INDENT = 13
#: How many earlier runs and cards fit on the screen, and how many characters in a line of it.
_MOST_RUNS = _MOST_CARDS = 8
_LONGEST_INDICES = _LONGEST_COURSE = 50
_BLOCKS = " ▁▂▃▄▅▆▇█"
_USED_AS = {Resource.CPUS: " on average", Resource.GPUS: " on average", Resource.MEMORY: " at most"}


def as_text(report: JobReport, width: Optional[int] = None) -> str:
    """Draw the answer. Without a width, no line is wrapped."""
    is_only_waiting = report.waiting and report.state is Standing.PENDING and not report.array
    blocks = []
    if not is_only_waiting:
        blocks.append([line for text in report.summary for line in wrapped(text, "", width)])
    if report.waiting:
        blocks.append([why.as_text(report.waiting, width)])
    if report.array:
        blocks += [table(task_rows(report.array), "<><"), table(spread_rows(report.array), "<>>>>")]
    blocks.append(table(use_rows(report.use), "<<<><"))
    if report.watched:
        blocks += [_card_table(report.watched), list(_course_lines(report.watched))]
    blocks.append(list(_labelled_lines(report, width)))
    return "\n\n".join("\n".join(block) for block in blocks if block)


def amount(resource: Resource, number: Optional[float]) -> str:
    """Write an amount of a resource with its unit."""
    if number is None:
        return UNKNOWN
    if resource is Resource.TIME:
        return durations.span(number)
    if resource is Resource.MEMORY:
        return words.size(number)
    return "<0.01" if 0 < number < 0.005 else words.figure(number)


def percent(share: Optional[float]) -> str:
    if share is None:
        return UNKNOWN
    return "<1%" if 0 < share < 0.005 else f"{share:.0%}"


def table(rows: Sequence[Sequence[str]], alignment: str, indent: str = "  ") -> list[str]:
    """Lay cells out in columns. `alignment` has a "<" or a ">" for each column."""
    widths = [max(map(len, column)) for column in zip(*rows)]
    lines = (
        "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, alignment, widths))
        for row in rows
    )
    return [(indent + line).rstrip() for line in lines]


def use_rows(uses: Sequence[Use]) -> list[list[str]]:
    """Return the cells of the table of asked against used, headings first."""
    rows = [["", "asked", "used", "share", "source"]]
    for row in uses:
        used = amount(row.resource, row.used)
        if row.used is not None:
            used += _USED_AS.get(row.resource, "")
        asked = "-" if row.asked is None else amount(row.resource, row.asked)
        share = "" if row.share is None else percent(row.share)
        rows.append([resource_name(row.resource), asked, used, share, row.source or "not measured"])
    return rows if uses else []


def task_rows(array: ArraySummary) -> list[list[str]]:
    """Return the cells of the table of an array's tasks by their end, headings first."""
    rows = [["", "tasks", "indices"]]
    for group in array.groups:
        indices = first_indices(group.indices, _LONGEST_INDICES)
        rows.append([printable(group.outcome), f"{group.tasks:,}", printable(indices)])
    return rows


def first_indices(text: str, most: int) -> str:
    """Cut a list such as "1,4-9,12" after the last comma that fits."""
    kept, comma, _ = text[:most].rpartition(",")
    return f"{kept},..." if comma and len(text) > most else text


def spread_rows(array: ArraySummary) -> list[list[str]]:
    """Return the cells of the table of what an array's tasks used, headings first."""
    rows = [["Each task", "asked", "least", "median", "most"]]
    for spread in array.spreads:
        asked = "-" if spread.asked is None else amount(spread.resource, spread.asked)
        figures = (spread.least, spread.median, spread.most)
        rows.append(
            [resource_name(spread.resource), asked, *(amount(spread.resource, n) for n in figures)]
        )
    return rows if array.spreads else []


def card_rows(watched: Watched) -> list[list[str]]:
    """Return the cells of the table of a run's cards, headings first."""
    rows = [["Card", "mean use", "idle", "memory at most", ""]]
    for host, use, unused in watched.cards:
        place = printable(host) if host else f"node {use.node + 1}"
        rows.append(
            [
                place if use.index is None else f"{place} gpu{use.index}",
                percent(use.utilization),
                durations.span(use.idle_seconds) if use.idle_seconds else "-",
                amount(Resource.MEMORY, use.memory_peak),
                "never used" if unused else "",
            ]
        )
    return rows if watched.cards else []


def blocks_of(shares: Sequence[Optional[float]], most: int = _LONGEST_COURSE) -> str:
    """Draw shares as a line of blocks. A blank is a share of 0, and a dot one that was not seen."""
    size = math.ceil(len(shares) / most) or 1
    line = ""
    for first in range(0, len(shares), size):
        seen = [share for share in shares[first : first + size] if share is not None]
        if not seen:
            line += "."
            continue
        eighths = math.ceil(round(8 * statistics.fmean(seen), 1))
        line += _BLOCKS[min(eighths, 8)]
    return line


def _card_table(watched: Watched) -> list[str]:
    rows = card_rows(watched)
    if len(rows) <= _MOST_CARDS + 1:
        return table(rows, "<>>><")
    laziest = sorted(watched.cards, key=lambda card: card.use.utilization or 0)[:_MOST_CARDS]
    lines = table(card_rows(watched._replace(cards=tuple(laziest))), "<>>><")
    return [*lines, f"  These are the least used of its {len(watched.cards):,} cards."]


def _course_lines(watched: Watched) -> Iterator[str]:
    for resource, shares, whole in watched.courses:
        scale = f" of {amount(resource, whole)}" if whole else ""
        yield f"{_lead(resource_name(resource))}|{blocks_of(shares)}|{scale}"


def resource_name(resource: Resource) -> str:
    return resource.value[0].upper() + resource.value[1:]


def _labelled_lines(report: JobReport, width: Optional[int]) -> Iterator[str]:
    for position, advice in enumerate(report.advice):
        lead = _lead("" if position else "Next time")
        if advice.line and width and len(lead + advice.sentence) > width:
            # The line must stay in one piece to be pasted.
            yield from wrapped(f"{advice.text}:", lead, width)
            yield from wrapped(advice.line, _lead(""), None)
        else:
            yield from wrapped(advice.sentence, lead, width)
    for label, texts in sections(report).items():
        for position, text in enumerate(texts):
            yield from wrapped(text, _lead("" if position else label), width)


def sections(report: JobReport) -> dict[str, list[str]]:
    """Return the sentences that follow the advice, by their label. Some labels have none."""
    seen = list(report.watched.findings) if report.watched else []
    of_job = _job_sections(report.records[0]) if report.records and not report.array else {}
    lacks = [lack.text for lack in report.missing]
    return {"Seen": seen, **of_job, "Note": [*report.notes, *lacks]}


def _job_sections(record: JobRecord) -> dict[str, list[str]]:
    run = record.whole
    earlier = record.attempts if record.state is Standing.PENDING else record.runs[:-1]
    runs = list(_earlier_lines(earlier))
    if len(runs) > _MOST_RUNS:
        runs[:-_MOST_RUNS] = [f"{words.count(len(runs) - _MOST_RUNS, 'run')} came before these."]
    facts = [run.queue and f"to {run.queue}", run.account and f"for the account {run.account}"]
    # A requeue or a resize can give a job a new time of submission.
    if first_submitted := record.runs[0].submitted:
        facts.insert(0, f"at {clock(first_submitted)}")
    submitted = " ".join(filter(None, facts))
    if run.submitted and run.started and all(each.resized for each in earlier):
        submitted += f"; it waited {durations.span(run.started - run.submitted)}"
    is_ended = record.state is Standing.ENDED
    return {
        "Earlier": runs,
        "Submitted": [submitted] if submitted and record.state is not Standing.PENDING else [],
        "Output": [run.output] if run.output and run.started is not None else [],
        "Recorded": [run.reason] if run.reason and is_ended else [],
    }


def _earlier_lines(runs: Sequence[Run]) -> Iterator[str]:
    numbers = itertools.count(1)
    for run in runs:
        when = f" at {clock(run.ended)}" if run.ended else ""
        if run.resized:
            size = words.count(run.cpus, "CPU") if run.cpus else "another size"
            if run.gpus:
                size += f" and {words.count(run.gpus, 'GPU')}"
            yield f"It had {size}{ending.on_hosts(run)}, until it was resized{when}."
            continue
        length = "" if run.wall_seconds is None else durations.span(run.wall_seconds)
        where = f"{length}{ending.on_hosts(run)}".strip()
        which = f"Run {next(numbers)}" + (f" ({where})" if where else "")
        yield f"{which} ended{when}. It {ending.long_end(run)}."


def clock(moment: float) -> str:
    """Write a moment in local time, to the minute."""
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(moment))


def _lead(label: str) -> str:
    return f"  {label}".ljust(_INDENT)
