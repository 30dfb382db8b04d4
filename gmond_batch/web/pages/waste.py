"""What is booked and not used: now, or over a period."""

from __future__ import annotations

from flask import Blueprint, Response

from gmond_batch.answers.totals import Selection
from gmond_batch.answers.waste.past import WasteSince, waste_since
from gmond_batch.answers.waste.present import waste_now
from gmond_batch.backends import Backend
from gmond_batch.errors import Error
from gmond_batch.views.waste import data, past
from gmond_batch.web import arguments
from gmond_batch.web.pages.reply import reply
from gmond_batch.web.pages.usage import MOST_DAYS
from gmond_batch.web.visit import Visit

blueprint = Blueprint("waste", __name__)


@blueprint.get("/waste")
def waste() -> Response:
    visit = Visit.current()
    visit.need_name()
    owners = arguments.names("owner")
    if arguments.text("since") or arguments.text("until"):
        return _over_period(visit, owners)
    if visit.sight.hides.jobs and visit.sight.user:
        owners = (visit.sight.user,)
    if visit.jobs_error:
        raise Error(visit.jobs_error)
    snapshot = visit.snapshot()
    answer = visit.work_out(("waste", owners), lambda backend: waste_now(backend, snapshot, owners))
    return reply("waste.html", lambda: data.now_object({visit.backend_name: answer}), answer=answer)


def _over_period(visit: Visit, owners: tuple[str, ...]) -> Response:
    period = arguments.period(visit.now, "7d", MOST_DAYS)

    def ask(backend: Backend) -> WasteSince:
        return waste_since(backend, Selection(*period.ends(visit.now), owners))

    is_own = visit.visitor.name in owners
    answer = visit.ask(("waste", period, owners), ask, totals=True, personal=is_own)
    page = arguments.Page(answer.users)
    shown = {visit.backend_name: answer._replace(users=tuple(page.rows))}
    return reply(
        "waste_since.html",
        lambda: {**data.since_object(shown), **page.as_object()},
        answer=answer,
        page=page,
        not_seen=list(past.not_seen(answer)),
    )
