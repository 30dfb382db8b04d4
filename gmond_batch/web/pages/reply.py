"""Send an answer as a page, or as its JSON."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Callable

from flask import Response, g, jsonify, make_response, render_template, request

_HTML, _JSON = "text/html", "application/json"


def reply(template: str, data: Callable[[], Mapping[str, Any]], **context: Any) -> Response:
    """Reply with a page, or with JSON if that was asked for.

    `data` gives the JSON object, and `context` goes to the template.
    """
    visit = g.get("visit")
    if not wants_json():
        return make_response(render_template(template, visit=visit, **context))
    return jsonify({**data(), "age_seconds": visit and round(visit.age, 1)})


def wants_json() -> bool:
    if "format" in request.args:
        return request.args["format"].lower() == "json"
    return request.accept_mimetypes.best_match([_HTML, _JSON]) == _JSON
