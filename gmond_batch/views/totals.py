"""Totals as a table for people, as CSV and as JSON."""

from __future__ import annotations

import csv
import io
import json
import time
from collections.abc import Sequence
from typing import Any, Callable, NamedTuple, Optional

from gmond_batch.answers.totals import GPU_TYPE, Row, Totals
from gmond_batch.model.history import MissingKind
from gmond_batch.system import durations
from gmond_batch.system.text import printable, spreadsheet_cell


def _hours(hours: float) -> str:
    return "<0.01" if 0 < hours < 0.005 else f"{hours:,.2f}"


def _percent(share: float) -> str:
    return "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}"


def _span(seconds: float) -> str:
    return durations.span(seconds, compact=True)


class _Column(NamedTuple):
    #: A heading has two lines.
    heading: str
    field: str
    write: Callable[[float], str] = "{:,}".format

    def cell(self, row: Row) -> str:
        value = getattr(row, self.field)
        return "-" if value is None else self.write(value)


_CPUS = (
    _Column("CPU\nhours", "cpu_hours", _hours),
    _Column("of all\nCPUs", "share_of_cluster", _percent),
    _Column("share\nof use", "share_of_use", _percent),
    _Column("CPU\neffic.", "cpu_efficiency", _percent),
    _Column("memory\neffic.", "memory_efficiency", _percent),
)
_GPUS = (
    _Column("GPU\nhours", "gpu_hours", _hours),
    _Column("of all\nGPUs", "gpu_share_of_cluster", _percent),
    _Column("GPU\nuse", "gpu_utilization", _percent),
)
_JOBS = (
    _Column("\njobs", "jobs"),
    _Column("\nfailed", "failed"),
    _Column("gave\nup", "gave_up"),
    _Column("median\nwait", "median_wait_seconds", _span),
    _Column("90th pct.\nwait", "p90_wait_seconds", _span),
)


def as_table(totals: Totals, width: int = 80) -> str:
    """Draw one table if it fits the width, else one of hours and one of jobs. Nothing is cut."""
    hours = _CPUS if totals.total.gpu_hours == 0 else _CPUS + _GPUS
    lines = _table(totals, hours + _JOBS)
    if max(map(len, lines)) > width:
        lines = [*_table(totals, hours), "", *_table(totals, _JOBS)]
    since, until = time.localtime(totals.since), time.localtime(totals.until)
    title = time.strftime("From %Y-%m-%d %H:%M", since) + time.strftime(" to %F %H:%M %Z", until)
    notes = ["", *map(printable, totals.notes)] if totals.notes else []
    return "".join(f"{line}\n" for line in (title, "", *lines, *notes))


def as_csv(totals: Totals) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow([*totals.by, *_figures(totals.total)])
    for row in (*totals.rows, totals.total):
        names = [spreadsheet_cell(name) for name in row.names or _total_names(totals)]
        writer.writerow([*names, *_figures(row).values()])
    return text.getvalue()


def as_json(totals: Totals) -> str:
    content = {
        "format": 1,
        "by": ",".join(totals.by),
        "since": totals.since,
        "until": totals.until,
        "complete": totals.complete,
        "missing": [{**lack._asdict(), "kind": lack.kind.value} for lack in totals.missing],
        "notes": list(totals.notes),
        "rows": [
            {"name": "/".join(row.names), **dict(zip(totals.by, row.names)), **_figures(row)}
            for row in totals.rows
        ],
        "total": _figures(totals.total),
    }
    return json.dumps(content, indent=2) + "\n"


def _table(totals: Totals, columns: Sequence[_Column]) -> list[str]:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False)
    for grouping in totals.by:
        table.add_column(f"\n{grouping}")
    for column in columns:
        table.add_column(column.heading, justify="right")
    for row in (*totals.rows, totals.total):
        names = list(map(_name, totals.by, row.names)) or _total_names(totals)
        table.add_row(*map(Text, names), *(column.cell(row) for column in columns))
    text = io.StringIO()
    Console(file=text, width=10_000, color_system=None).print(table)
    return [line.rstrip() for line in text.getvalue().splitlines()]


def _name(grouping: str, name: str) -> str:
    return printable(name) or ("(unknown)" if grouping == GPU_TYPE else "(none)")


def _total_names(totals: Totals) -> list[str]:
    name = "total" if totals.complete else "incomplete total"
    if any(lack.kind is MissingKind.HIDDEN for lack in totals.missing):
        name = "total of visible jobs"
    return [name, *[""] * (len(totals.by) - 1)]


def _figures(row: Row) -> dict[str, Optional[float]]:
    figures: dict[str, Any] = row._asdict()
    del figures["names"]
    return {key: None if value is None else round(value, 6) for key, value in figures.items()}
