"""What the templates can call. Most of it is the wording of the terminal's views."""

from __future__ import annotations

import re
import time
from collections.abc import Collection
from typing import Any, Optional
from urllib.parse import quote, urlencode

from flask import request, url_for
from jinja2 import Environment, StrictUndefined
from markupsafe import Markup, escape

from gmond_batch.answers.job import ending
from gmond_batch.answers.job.record import server_of
from gmond_batch.metrics.catalogue import COLOURS
from gmond_batch.metrics.stat import Colour
from gmond_batch.metrics.topics.gpus import ANY
from gmond_batch.system import hostlist, words
from gmond_batch.system.text import printable
from gmond_batch.views import job as job_words
from gmond_batch.views import why
from gmond_batch.views.nodes import phrases
from gmond_batch.views.status import data, sentences, totals
from gmond_batch.views.terminal import pen
from gmond_batch.views.waste import present
from gmond_batch.web import arguments, shapes

#: A word that may be a job's id or a node's name. It does not end in a full stop.
_WORD = re.compile(r"(\w(?:[\w.-]*\w)?(?:\[[\d,-]+\])?)")


def install(environment: Environment) -> None:
    environment.undefined = StrictUndefined
    environment.finalize = _as_printable
    environment.trim_blocks = environment.lstrip_blocks = True
    environment.filters.update(
        bar_parts=totals.shares,
        clock=clock,
        count=words.count,
        duration=pen.duration,
        figure=figure,
        fold=hostlist.fold,
        hours=hours,
        linked=linked,
        percent=job_words.percent,
        size=size,
    )
    environment.globals.update(
        ANY_TYPE=ANY,
        Colour=Colour,
        LONGEST_HOSTS=arguments.LONGEST_HOSTS,
        colour_of=colour_of,
        ending=ending,
        here=here,
        job_words=job_words,
        kind_of=lambda concern: data.KINDS[type(concern)],
        phrases=phrases,
        sentences=sentences,
        server_of=server_of,
        shapes=shapes,
        total_words=totals,
        waste_words=present,
        why_words=why,
    )


def _as_printable(value: Any) -> Any:
    """Spell out control characters, such as those that turn the direction of writing."""
    if value is None:
        return pen.UNKNOWN
    return printable(value) if type(value) is str else value


def figure(number: Optional[float]) -> str:
    return pen.UNKNOWN if number is None else words.figure(number)


def hours(number: Optional[float]) -> str:
    if number is None:
        return pen.UNKNOWN
    return "<0.1" if 0 < number < 0.05 else f"{number:,.1f}"


def size(octets: Optional[float]) -> str:
    return pen.UNKNOWN if octets is None else words.size(octets)


def clock(epoch: Optional[float], form: str = "%Y-%m-%d %H:%M") -> str:
    return pen.UNKNOWN if epoch is None else time.strftime(form, time.localtime(epoch))


def colour_of(stat: str) -> str:
    """Return the class that draws in the colour of a stat such as `nodes_down`."""
    return COLOURS.get(stat, Colour.SET_ASIDE).name.lower()


def here(**changes: Any) -> str:
    """Return this page's address with other arguments. An empty value removes one."""
    merged = {**request.args.to_dict(), "token": None, **changes}
    query = urlencode({key: value for key, value in merged.items() if value})
    return quote(request.script_root + request.path) + (f"?{query}" if query else "")


def linked(text: str, nodes: Collection[str] = (), jobs: Collection[str] = ()) -> Markup:
    """Escape a text, and make a link of each word that is one of these nodes or jobs."""
    pieces = []
    for piece in _WORD.split(printable(text)):
        url = _address_of(piece, nodes, jobs)
        pieces.append(Markup('<a href="{}">{}</a>').format(url, piece) if url else escape(piece))
    return Markup().join(pieces)


def _address_of(word: str, nodes: Collection[str], jobs: Collection[str]) -> Optional[str]:
    if word in nodes:
        return url_for("nodes.one", name=word)
    if word in jobs:
        return url_for("jobs.one", job_id=word)
    first_of_range = re.sub(r"\[(\d+).*", r"\1", word)
    return url_for("nodes.many", hosts=word) if first_of_range in nodes else None
