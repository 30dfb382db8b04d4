"""The search box, which leads to a job, a node, or the jobs of a user, a queue or a name."""

from __future__ import annotations

from typing import Any, Optional

from flask import Blueprint, redirect, request, url_for
from werkzeug import Response
from werkzeug.exceptions import BadRequest, Forbidden, NotFound

from gmond_batch.answers.nodes.selection import named_nodes
from gmond_batch.errors import Error
from gmond_batch.model import Snapshot
from gmond_batch.web import arguments
from gmond_batch.web.visit import Visit

blueprint = Blueprint("search", __name__)


@blueprint.get("/search")
def search() -> Response:
    """Redirect to the page that a word names.

    Only the word's form and the visitor's part of the poll decide, so nothing hidden is told.
    """
    visit, word = Visit.current(), arguments.text("q")
    form = request.args.get("format")
    if not word:
        return redirect(url_for("overview.front", format=form))
    if url := _of_nodes(visit, word, form):
        return redirect(url)
    if arguments.is_job_id(word):
        return redirect(url_for("jobs.one", job_id=word, format=form))
    field = _field_of(visit.snapshot(), word)
    if visit.sight.is_anonymous:
        raise Forbidden(f"No node {word!r} is shown. Only a visitor who is signed in finds jobs.")
    if field:
        query: dict[str, Any] = {field: word, "format": form}
        return redirect(url_for("jobs.many", **query))
    raise NotFound(f"{word!r} is no job, user or node.")


def _field_of(snapshot: Snapshot, word: str) -> Optional[str]:
    """Return the filter of the jobs that fits a word. An unknown name may be a past job's user."""
    jobs = snapshot.jobs or ()
    if any(job.user == word for job in jobs):
        return "owner"
    if any(queue.name == word for queue in snapshot.queues):
        return "queue"
    if any(job.name == word for job in jobs):
        return "name"
    return "owner" if arguments.is_name(word) else None


def _of_nodes(visit: Visit, word: str, form: Optional[str]) -> Optional[str]:
    try:
        nodes = named_nodes(visit.snapshot().nodes or (), arguments.hosts("q", patterns=True))[0]
    except (Error, BadRequest):
        return None
    if len(nodes) == 1:
        return url_for("nodes.one", name=nodes[0].name, format=form)
    return url_for("nodes.many", hosts=word, format=form) if nodes else None
