"""A period's report as one HTML page, with no script and nothing to fetch.

Mail clients drop SVG, CSS variables and often the whole style sheet. So the page is made of tables,
its charts are coloured cells, and the style sheet only refines it: dark, narrow, and on paper.
"""

from __future__ import annotations

from typing import Any, Optional

from jinja2 import Environment, PackageLoader, StrictUndefined

from gmond_batch import __version__
from gmond_batch.answers.report import PeriodReport
from gmond_batch.metrics.stat import Colour
from gmond_batch.system import durations, words
from gmond_batch.system.text import printable
from gmond_batch.views.report import chart, phrases
from gmond_batch.views.waste.past import not_seen

#: How many users the table of waste names, unless all are asked for.
_MOST_WASTERS = 10


def as_html(
    report: PeriodReport, title: Optional[str] = None, *, cut: bool = True, is_demo: bool = False
) -> str:
    """Draw the page in ASCII, so that it reads the same whatever charset a mail declares."""
    environment = Environment(
        loader=PackageLoader(__name__),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_inert,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.globals.update(Colour=Colour, chart=chart, say=phrases)
    environment.filters.update(
        change=phrases.change,
        count=words.count,
        hours=phrases.hours,
        number="{:,}".format,
        percent=phrases.percent,
        span=lambda seconds: None if seconds is None else durations.span(seconds),
    )
    wasters = [user for user in report.waste.users if any(user.unused)]
    page = environment.get_template("report.html").render(
        report=report,
        title=title,
        is_demo=is_demo,
        version=__version__,
        wasters=wasters[: _MOST_WASTERS if cut else None],
        all_wasters=len(wasters),
        not_seen=list(not_seen(report.waste._replace(missing=(), failures=()))),
    )
    return page.encode("ascii", "xmlcharrefreplace").decode()


def _inert(value: Any) -> Any:
    """Prepare a value for the page: "?" for `None`, and control characters spelt out."""
    if value is None:
        return phrases.UNKNOWN
    return printable(value) if type(value) is str else value
