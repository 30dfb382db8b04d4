"""The search box, which leads to a job, a node or a user's jobs."""

from __future__ import annotations

from typing import Optional

from flask import Blueprint, redirect, request, url_for
from werkzeug import Response
from werkzeug.exceptions import BadRequest, NotFound

from gmond_batch.answers.nodes.selection import named_nodes
from gmond_batch.errors import Error
from gmond_batch.web import arguments
from gmond_batch.web.visit import Visit

blueprint = Blueprint("search", __name__)


@blueprint.get("/search")
def search() -> Response:
    """Lead on by the word's shape and the visitor's own nodes, so that nothing hidden is told."""
    visit, word = Visit.current(), arguments.text("q")
    form = request.args.get("format")
    if not word:
        return redirect(url_for("overview.front", format=form))
    if url := _of_nodes(visit, word, form):
        return redirect(url)
    if arguments.is_job_id(word):
        return redirect(url_for("jobs.one", job_id=word, format=form))
    if arguments.is_name(word):
        return redirect(url_for("jobs.many", owner=word, format=form))
    raise NotFound(f"{word!r} is no job, user or node.")


def _of_nodes(visit: Visit, word: str, form: Optional[str]) -> Optional[str]:
    try:
        nodes = named_nodes(visit.snapshot().nodes or (), arguments.hosts("q", patterns=True))[0]
    except (Error, BadRequest):
        return None
    if len(nodes) == 1:
        return url_for("nodes.one", name=nodes[0].name, format=form)
    return url_for("nodes.many", hosts=word, format=form) if nodes else None
