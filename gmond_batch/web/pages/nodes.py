"""The list of nodes, and the page of one."""

from __future__ import annotations

import math
from functools import partial
from typing import Optional

from flask import Blueprint, Response
from werkzeug.exceptions import NotFound

from gmond_batch.answers.nodes import Request, with_details
from gmond_batch.model import NodeState
from gmond_batch.views.nodes import data
from gmond_batch.web import arguments
from gmond_batch.web.pages.reply import reply
from gmond_batch.web.visit import Visit

blueprint = Blueprint("nodes", __name__)

_STATES = ("", *(state.value for state in NodeState))
_GIB = 2**30


@blueprint.get("/nodes")
def many() -> Response:
    visit, state = Visit.current(), arguments.choice("state", _STATES)
    queues = arguments.names("queue")
    answer = visit.nodes(arguments.hosts("hosts", patterns=True), queues, _request())
    page = arguments.Page([node for node in answer.nodes if state in ("", node.state.value)])
    snapshot = visit.snapshot()
    return reply(
        "nodes.html",
        lambda: {**data.as_object([answer._replace(nodes=tuple(page.rows))]), **page.as_object()},
        answer=answer,
        page=page,
        states=_STATES[1:],
        queues=[queue.name for queue in snapshot.queues],
        gpu_types=sorted({kind.name for node in snapshot.nodes or () for kind in node.gpu_types}),
    )


def _request() -> Optional[Request]:
    """Return what a node must have free. Naming a type of GPU asks for one card."""
    cpus, gpus, memory = map(arguments.number, ("cpus", "gpus", "memory"))
    gpu_type = arguments.text("gputype") or None
    if not (cpus or gpus or memory or gpu_type):
        return None
    if gpu_type and not gpus:
        gpus = 1
    return Request(max(math.ceil(cpus), 1), gpus, gpu_type, round(memory * _GIB))


@blueprint.get("/node/<path:name>")
def one(name: str) -> Response:
    visit = Visit.current()
    answer = visit.nodes((name,)) if arguments.is_name(name) or name in visit.node_names() else None
    if answer is None or len(answer.nodes) != 1:
        raise NotFound(f"{visit.title} shows no node {name[:60]!r}.")
    if not visit.sight.is_anonymous:
        name = answer.nodes[0].name
        detailed = partial(with_details, answer, snapshot=visit.snapshot_for(name))
        answer = visit.ask(("node", name), detailed, can_spare_history=True)
    return reply("node.html", lambda: data.as_object([answer]), answer=answer, node=answer.nodes[0])
