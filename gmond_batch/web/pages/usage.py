"""Who used the cluster in a period."""

from __future__ import annotations

import json

from flask import Blueprint, Response

from gmond_batch.answers.totals import GROUPINGS, Selection, Totals, total_up
from gmond_batch.backends import Backend
from gmond_batch.views import totals as totals_view
from gmond_batch.web import arguments
from gmond_batch.web.pages.reply import reply
from gmond_batch.web.visit import Visit

blueprint = Blueprint("usage", __name__)

#: The longest period of a total.
MOST_DAYS = 366
_GROUPINGS = (*GROUPINGS, "account,user")


@blueprint.get("/usage")
def usage() -> Response:
    visit = Visit.current()
    visit.need_name()
    by, period = arguments.choice("by", _GROUPINGS), arguments.period(visit.now, "7d", MOST_DAYS)
    filters = (arguments.names("owner"), arguments.names("account"), arguments.names("queue"))

    def answer(backend: Backend) -> Totals:
        return total_up(backend, by.split(","), Selection(*period.ends(visit.now), *filters))

    question, is_own = ("usage", by, period, filters), visit.visitor.name in filters[0]
    totals = visit.ask(question, answer, totals=True, personal=is_own)
    page = arguments.Page(totals.rows)
    return reply(
        "usage.html",
        lambda: {
            **json.loads(totals_view.as_json(totals._replace(rows=page.rows))),
            **page.as_object(),
        },
        totals=totals,
        page=page,
        groupings=_GROUPINGS,
    )
