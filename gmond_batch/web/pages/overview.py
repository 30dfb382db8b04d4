"""The front page: what needs a person, the totals, the map of the nodes and the queues."""

from __future__ import annotations

from flask import Blueprint, Response

from gmond_batch.answers.status import Status, concerns
from gmond_batch.views.status import data
from gmond_batch.web.pages.reply import reply
from gmond_batch.web.visit import Visit

blueprint = Blueprint("overview", __name__)


@blueprint.get("/")
def front() -> Response:
    visit = Visit.current()
    status = visit.status()
    return reply(
        "overview.html",
        lambda: data.as_object([status]),
        status=status,
        nodes=visit.mapped_nodes(),
        named_jobs=_named_jobs(status),
    )


def _named_jobs(status: Status) -> set[str]:
    """Return the jobs that the status names, for links."""
    found: set[str] = set()
    for concern in status.concerns:
        if isinstance(concern, concerns.FaultyGpus):
            found.update(job for node in concern.nodes for job in node.jobs or ())
    return found
