"""Ask another host's collector for runs, over HTTP."""

from __future__ import annotations

import contextlib
import http.client
import json
from collections.abc import Iterator, Sequence
from urllib.parse import urlsplit

from gmond_batch import limits
from gmond_batch.errors import CommandError, LimitError, SettingError
from gmond_batch.readings.archive import wire
from gmond_batch.readings.archive.store import RunKey, Stored
from gmond_batch.system.text import printable

_MOST_BYTES = 32 * limits.MIB


def find(url: str, backend: str, keys: Sequence[RunKey], timeout: float) -> dict[RunKey, Stored]:
    """Fetch the runs' records, or raise `errors.Error`. No proxy or redirect is followed."""
    host, port = _address(url)
    found = {}
    for batch in _batches(keys):
        target = f"{wire.PATH}?{wire.query(backend, batch)}"
        found.update(wire.decode(_get(host, port, target, timeout)))
    return found


def _address(url: str) -> tuple[str, int]:
    with contextlib.suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme == "http" and parts.hostname and parts.port:
            return parts.hostname, parts.port
    raise SettingError("write the setting as http://HOST:PORT")


def _batches(keys: Sequence[RunKey]) -> Iterator[list[RunKey]]:
    batch: list[RunKey] = []
    size = 0
    for key in keys:
        length = len(f"{key.id}-{key.started},") + 2 * key.id.count("+")
        if len(batch) == wire.MOST_RUNS or size + length > wire.MOST_QUERY_BYTES:
            yield batch
            batch, size = [], 0
        batch.append(key)
        size += length
    if batch:
        yield batch


def _get(host: str, port: int, target: str, timeout: float) -> bytes:
    try:
        with contextlib.closing(http.client.HTTPConnection(host, port, timeout)) as connection:
            connection.request("GET", target)
            response = connection.getresponse()
            body = response.read(_MOST_BYTES + 1)
    except (OSError, UnicodeError) as error:
        raise CommandError(str(getattr(error, "strerror", None) or error)) from None
    except http.client.HTTPException:
        raise CommandError("it does not answer in HTTP") from None
    if len(body) > _MOST_BYTES:
        raise LimitError(f"it sent more than {_MOST_BYTES // limits.MIB} MiB")
    if response.status != http.HTTPStatus.OK:
        raise CommandError(_refusal(body) or f"it answers with status {response.status}")
    return body


def _refusal(body: bytes) -> str:
    try:
        return printable(str(json.loads(body)["error"])[:200])
    except (ValueError, LookupError, TypeError, RecursionError):
        return ""
