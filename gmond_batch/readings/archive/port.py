"""Answer a request for runs on the collector's `listen` port. It lists nothing."""

from __future__ import annotations

import json
from collections.abc import Sequence
from http import HTTPStatus

from gmond_batch.errors import Error
from gmond_batch.readings.archive import store, wire
from gmond_batch.readings.archive.keeper import Keeper


def answer(query: str, keepers: Sequence[Keeper]) -> tuple[HTTPStatus, bytes]:
    """The status and the JSON for a query string. Any thread may call this."""
    try:
        backend, keys = wire.parse_query(query)
    except ValueError as error:
        return _refusal(HTTPStatus.BAD_REQUEST, str(error))
    keeper = next((each for each in keepers if each.backend_name == backend), None)
    if keeper is None or keeper.path is None:
        return _refusal(HTTPStatus.NOT_FOUND, "this collector keeps no archive of that scheduler")
    if keeper.is_public is None:
        return _refusal(HTTPStatus.SERVICE_UNAVAILABLE, "the collector has not opened its archive")
    if not keeper.is_public:
        return _refusal(HTTPStatus.FORBIDDEN, "the scheduler hides jobs, so the archive is private")
    try:
        return HTTPStatus.OK, wire.encode(store.find(keeper.path, backend, keys))
    except Error:
        return _refusal(HTTPStatus.SERVICE_UNAVAILABLE, "the collector cannot read its archive")


def _refusal(status: HTTPStatus, why: str) -> tuple[HTTPStatus, bytes]:
    return status, json.dumps({"error": why}).encode() + b"\n"
