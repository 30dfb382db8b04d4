"""Totals as a table for people, as CSV and as JSON."""

from __future__ import annotations

import csv
import io
import json
import re
import time
from typing import Any, Optional

from gmond_batch.answers.totals import Row, Totals
from gmond_batch.system.text import printable

_UNKNOWN = "-"
#: Each column's heading, in two lines.
_HEADINGS = (
    "\njobs",
    "CPU\nhours",
    "GPU\nhours",
    "share of\ncluster",
    "share\nof use",
    "CPU\neffic.",
    "median\nwait",
    "\nfailed",
)
#: Where a spreadsheet would begin a formula. In some locales it begins a cell at a semicolon.
_FORMULA = re.compile(r"""(?:^|(?<=;))(?=[\s"]*[-=+@])""")


def as_table(totals: Totals) -> str:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False)
    table.add_column(f"\n{totals.by}")
    for heading in _HEADINGS:
        table.add_column(heading, justify="right")
    for row in (*totals.rows, totals.total):
        table.add_row(Text(printable(row.name) or "(none)"), *_cells(row))
    text = io.StringIO()
    # No name or figure is ever cut to fit a terminal.
    Console(file=text, width=10_000, color_system=None).print(table)
    since, until = (_date(moment) for moment in (totals.since, totals.until))
    lines = [f"From {since} to {until} UTC", "", *text.getvalue().splitlines()]
    return "".join(f"{line.rstrip()}\n" for line in lines)


def as_csv(totals: Totals) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow([totals.by, *Row._fields[1:]])
    for row in (*totals.rows, totals.total):
        name = _FORMULA.sub("'", printable(row.name))
        writer.writerow([name, *_figures(row).values()])
    return text.getvalue()


def as_json(totals: Totals) -> str:
    content = {
        "format": 1,
        "by": totals.by,
        "since": totals.since,
        "until": totals.until,
        "complete": not totals.hidden,
        "rows": [{"name": row.name, **_figures(row)} for row in totals.rows],
        "total": _figures(totals.total),
    }
    return json.dumps(content, indent=2) + "\n"


FORMATS = {"table": as_table, "csv": as_csv, "json": as_json}


def _figures(row: Row) -> dict[str, Any]:
    figures: dict[str, Any] = row._asdict()
    del figures["name"]
    return {key: None if value is None else round(value, 6) for key, value in figures.items()}


def _cells(row: Row) -> list[str]:
    return [
        f"{row.jobs:,}",
        _hours(row.cpu_hours),
        _hours(row.gpu_hours),
        _percent(row.share_of_cluster),
        _percent(row.share_of_use),
        _percent(row.cpu_efficiency),
        _span(row.median_wait_seconds),
        f"{row.failed:,}",
    ]


def _hours(hours: Optional[float]) -> str:
    if hours is None:
        return _UNKNOWN
    return "<0.01" if 0 < hours < 0.005 else f"{hours:,.2f}"


def _percent(share: Optional[float]) -> str:
    if share is None:
        return _UNKNOWN
    return "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}"


def _span(seconds: Optional[float]) -> str:
    if seconds is None:
        return _UNKNOWN
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days:
        return f"{days}d {hours:02}h"
    if hours:
        return f"{hours}h {minutes:02}m"
    return f"{minutes}m {rest:02}s" if minutes else f"{rest}s"


def _date(moment: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.gmtime(moment))
