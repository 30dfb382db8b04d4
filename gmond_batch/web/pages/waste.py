"""What is booked and not used: now, or over a period."""

from __future__ import annotations

from flask import Blueprint, Response

from gmond_batch.answers.waste.present import waste_now
from gmond_batch.views.waste import data
from gmond_batch.web import arguments
from gmond_batch.web.pages.reply import reply
from gmond_batch.web.visit import Visit

blueprint = Blueprint("waste", __name__)


@blueprint.get("/waste")
def waste() -> Response:
    visit = Visit.current()
    visit.need_name()
    owners = arguments.names("owner")
    if visit.sight.hides.jobs and visit.sight.user:
        owners = (visit.sight.user,)
    snapshot = visit.snapshot()
    answer = visit.work_out(("waste", owners), lambda backend: waste_now(backend, snapshot, owners))
    return reply("waste.html", lambda: data.now_object({visit.backend_name: answer}), answer=answer)
