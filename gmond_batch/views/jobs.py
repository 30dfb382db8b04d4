"""The list of jobs, as a table for a person."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Sequence
from typing import Callable, NamedTuple, Optional

from gmond_batch.answers.job import ending
from gmond_batch.answers.job.record import JobRecord, cpu_efficiency, memory_efficiency
from gmond_batch.answers.jobs import JobList
from gmond_batch.model.archive import ENOUGH_COVERAGE
from gmond_batch.model.explanation import Standing
from gmond_batch.model.history import Allowance, Run
from gmond_batch.system import durations, hostlist, words
from gmond_batch.system.durations import DAY
from gmond_batch.system.text import printable
from gmond_batch.views.job import UNKNOWN, clock, first_indices, percent, table

#: A column of names is never cut to less than this.
_NARROWEST = 8
#: The id of the waiting tasks of an array can list thousands of indices.
_LONGEST_INDICES = 12


class Column(NamedTuple):
    heading: str
    side: str
    cell: Callable[[JobRecord], str]
    may_be_cut: bool = False


def as_text(answer: JobList, width: Optional[int] = None) -> str:
    """Draw a line for each job, and the totals. Without a width, no name is cut."""
    blocks = [_job_table(answer, width), [totals(answer)]]
    if answer.allowances:
        blocks.append(["Budgets and limits:", *table(allowance_rows(answer.allowances), "><<<")])
    return "\n\n".join("\n".join(block) for block in blocks if block)


def _job_table(answer: JobList, width: Optional[int]) -> list[str]:
    if not answer.jobs:
        return []
    columns = columns_of(answer)
    rows = [[column.heading for column in columns]]
    rows += [[printable(column.cell(job)) for column in columns] for job in answer.jobs]
    if width is not None:
        widths = _fitted([max(map(len, cells)) for cells in zip(*rows)], columns, width)
        rows = [[_cut(cell, room) for cell, room in zip(row, widths)] for row in rows]
    return table(rows, "".join(column.side for column in columns), indent="")


def columns_of(answer: JobList) -> list[Column]:
    runs = [job.last for job in answer.jobs]
    oldest = min((run.started for run in runs if run.started), default=answer.now)
    date = "%Y-%m-%d %H:%M" if oldest < answer.now - 300 * DAY else "%m-%d %H:%M"

    def started(job: JobRecord) -> str:
        return time.strftime(date, time.localtime(job.whole.started)) if job.last.started else "-"

    def ran_for(run: Run) -> str:
        known = run.wall_seconds
        return UNKNOWN if known is None else durations.span(known, compact=True)

    columns = [Column("job", "<", _short_id)]
    columns.append(Column("name", "<", lambda job: job.last.name or "-", may_be_cut=True))
    if len(answer.wanted.owners) != 1:
        columns.append(Column("user", "<", lambda job: job.last.user or UNKNOWN, may_be_cut=True))
    if len(answer.wanted.queues) != 1:
        columns.append(Column("queue", "<", lambda job: job.last.queue or "-", may_be_cut=True))
    columns += [
        Column("state", "<", ending.outcome),
        Column("started", "<", started),
        Column("time", ">", _once_started(ran_for)),
        Column("CPU", ">", _once_started(lambda run: percent(cpu_efficiency(run)))),
        Column("mem", ">", _once_started(_memory)),
    ]
    if any(run.gpus for run in runs):
        columns.append(Column("GPU", ">", _gpu_use))
    hosts = Column("nodes", "<", lambda job: hostlist.fold(job.last.hosts) or "-", may_be_cut=True)
    return [*columns, hosts]


def _short_id(job: JobRecord) -> str:
    indices = job.last.indices
    return job.id.replace(indices, first_indices(indices, _LONGEST_INDICES)) if indices else job.id


def _once_started(cell: Callable[[Run], str]) -> Callable[[JobRecord], str]:
    return lambda job: "-" if job.last.started is None else cell(job.whole)


def _gpu_use(job: JobRecord) -> str:
    """The mean use of a job's cards, marked as rough if much of the run was not seen."""
    if not job.last.gpus or job.last.started is None:
        return "-"
    is_rough = job.gpu_coverage is not None and job.gpu_coverage < ENOUGH_COVERAGE
    return ("~" if is_rough else "") + percent(job.gpu_utilization)


def _memory(run: Run) -> str:
    """The share of what was asked for, or the size if nothing was."""
    if run.memory_peak is not None and not run.memory_asked:
        return words.size(run.memory_peak).replace(" ", "").removesuffix("iB")
    return percent(memory_efficiency(run))


def _fitted(widths: list[int], columns: Sequence[Column], width: int) -> list[int]:
    cuttable = [i for i, column in enumerate(columns) if column.may_be_cut]
    for i in cuttable:
        widths[i] = min(widths[i], width)
    for _ in range(sum(widths) + 2 * (len(widths) - 1) - width):
        widest = max(cuttable, key=widths.__getitem__)
        if widths[widest] > _NARROWEST:
            widths[widest] -= 1
    return widths


def _cut(text: str, room: int) -> str:
    return text if len(text) <= room else text[: room - 1] + "~"


def totals(answer: JobList) -> str:
    wanted = answer.wanted
    whose = f" of {words.listed(wanted.owners)}" if wanted.owners else ""
    where = f" in {words.listed(wanted.queues, word='or')}" if wanted.queues else ""
    if wanted.nodes:
        where += f" on {hostlist.fold(wanted.nodes)}"
    when = f"since {clock(wanted.since)}"
    if wanted.until == wanted.since:
        when = f"at {clock(wanted.since)}"
    elif wanted.until is not None:
        when = f"from {clock(wanted.since)} to {clock(wanted.until)}"
    when += time.strftime(" %Z", time.localtime(wanted.since))
    noun = "failed job" if wanted.failed else "job"
    if not answer.jobs:
        known = "" if answer.complete else " known"
        return printable(f"No{known} {noun}{whose}{where} {when}.")
    counts: Counter[str] = Counter()
    for job in answer.jobs:
        end = job.last.end if job.state is Standing.ENDED else None
        counts[(end or job.state).value] += job.last.tasks
    kinds = [f"{n:,} {kind.replace('timeout', 'timed out')}" for kind, n in counts.most_common()]
    total = words.count(sum(counts.values()), noun)
    return printable(f"{total}{whose}{where} {when}: {words.listed(kinds, most=9)}.")


def allowance_rows(allowances: Sequence[Allowance]) -> list[list[str]]:
    """Return the cells of the table of budgets and limits, headings first."""
    rows = [["left", "of", "for", "setting"]]
    for each in allowances:
        if each.unit == "bytes":
            left, limit = words.size(each.left), f"{words.size(each.limit)} of memory"
        else:
            unit = each.unit.removesuffix("s") if each.limit == 1 else each.unit
            left, limit = words.figure(each.left), f"{words.figure(each.limit)} {unit}"
        rows.append([left, printable(limit), printable(each.holder), printable(each.setting)])
    return rows
