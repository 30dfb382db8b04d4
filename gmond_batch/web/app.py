"""The Flask application: what every request goes through, and the error pages."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from typing import Any, Optional, Union

from flask import Flask, Response, g, make_response, request
from werkzeug.exceptions import HTTPException, MethodNotAllowed, NotFound

from gmond_batch.errors import Error, LimitError, SettingError
from gmond_batch.poller import describe
from gmond_batch.system import words
from gmond_batch.web import filters, pages
from gmond_batch.web.cluster import Busy, Cluster
from gmond_batch.web.door import ProxyDoor, TokenDoor
from gmond_batch.web.links import GangliaWeb
from gmond_batch.web.pages.reply import reply
from gmond_batch.web.visit import Visit

_POLICY = (
    "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Resource-Policy": "same-origin",
}
_METHODS = ("GET", "HEAD")

_log = logging.getLogger(__name__)


def create_app(
    clusters: Mapping[str, Cluster],
    door: Union[TokenDoor, ProxyDoor],
    ganglia: Optional[GangliaWeb] = None,
) -> Flask:
    """Make the application. A URL's `backend` chooses the cluster; the default is the first."""
    app = Flask(__package__)
    app.json.sort_keys = False  # type: ignore[attr-defined]
    filters.install(app.jinja_env)
    app.jinja_env.globals.update(backends=list(clusters), ganglia=ganglia)
    for blueprint in pages.BLUEPRINTS:
        app.register_blueprint(blueprint)

    @app.before_request
    def admit() -> None:
        if request.method not in _METHODS:
            raise MethodNotAllowed(_METHODS, "These pages only show things.")
        if request.endpoint == "static":
            return
        visitor = door.visitor(request)
        name = request.args.get("backend") or next(iter(clusters))
        if name not in clusters:
            raise NotFound(f"These pages show only {words.listed(list(clusters))}.")
        g.visit = Visit(clusters[name], visitor, ganglia)

    @app.url_defaults
    def keep_backend(endpoint: str, values: dict[str, Any]) -> None:
        if endpoint != "static" and request.args.get("backend") in clusters:
            values.setdefault("backend", request.args["backend"])

    @app.after_request
    def finish(response: Response) -> Response:
        response.headers.update(_HEADERS)
        if request.endpoint != "static":
            response.headers["Cache-Control"] = "no-store"
        door.remember(request, response)
        return response

    app.register_error_handler(Exception, _error_page)
    return app


def _error_page(error: Exception) -> Response:
    status, heading, cause = _explained(error)
    response = make_response(
        reply("error.html", lambda: {"error": cause}, heading=heading, cause=cause), status
    )
    if isinstance(error, MethodNotAllowed):
        response.headers["Allow"] = ", ".join(_METHODS)
    return response


def _explained(error: Exception) -> tuple[int, str, str]:
    """Return the status, the heading and the cause. `Sight` has already reworded a hidden cause."""
    if isinstance(error, HTTPException):
        return error.code or 400, error.name.capitalize(), error.description or ""
    if isinstance(error, Busy):
        return 503, "Busy", "Many other queries are waiting. Try again in a moment."
    if isinstance(error, (SettingError, LimitError)):
        return 400, "Bad request", f"{error}."
    if isinstance(error, Error):
        return 503, "No figures", f"{error}."
    _log.error("%s", describe(error))
    return 500, "Internal error", "The log of gmond-batch web tells where."
