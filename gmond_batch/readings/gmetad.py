"""Fetching the XML that gmetad, or gmond, sends to whoever connects."""

from __future__ import annotations

import contextlib
import socket
import time
from collections.abc import Generator, Sequence

from gmond_batch.errors import CommandError, Error, LimitError, ReplyError, failing_to
from gmond_batch.limits import MIB
from gmond_batch.model import Node
from gmond_batch.readings.hosts import Dump, match
from gmond_batch.settings import Settings, split_address

PORT = 8651
#: The most that one dump may take. A shorter `timeout` counts too.
SECONDS, BYTES = 30, 512 * MIB
_PIECE_BYTES = 1 << 18


def read(settings: Settings) -> Dump:
    """One dump from the address in `gmetad`. A failure is its `error`."""
    from gmond_batch.readings import dump

    host, port = split_address(settings.gmetad)
    host, port = host or "localhost", port or PORT
    pieces = _download(host, port, min(settings.timeout, SECONDS))
    with contextlib.closing(pieces):
        return dump.parse(pieces, _label(host, port))


def answers_here(port: int = PORT) -> bool:
    """Whether this host serves Ganglia's XML on gmetad's port."""
    pieces, start = _download("127.0.0.1", port, 3), b""
    with contextlib.closing(pieces), contextlib.suppress(Error):
        for piece in pieces:
            start += piece
            if b"GANGLIA_XML" in start or len(start) > _PIECE_BYTES:
                break
    return b"GANGLIA_XML" in start


def unmatched(nodes: Sequence[Node], settings: Settings) -> dict[str, str]:
    """The nodes with GPUs that have no host in Ganglia, each with why. Raises `errors.Error`."""
    hosts, error = read(settings)
    if error:
        raise ReplyError(error)
    doubts = match(nodes, hosts, settings.host_suffix).doubts
    return {
        node.name: doubts[node.name].value for node in nodes if node.gpus and node.name in doubts
    }


def _download(host: str, port: int, seconds: float) -> Generator[bytes, None, None]:
    label, deadline, size = _label(host, port), time.monotonic() + seconds, 0
    late = CommandError(f"{label} did not send its XML within {seconds:g} s")
    try:
        with failing_to("connect to", label, CommandError):
            connection = socket.create_connection((host, port), seconds)
    except UnicodeError:
        raise CommandError(f"cannot connect to {label}: that is no host name") from None
    with connection, failing_to("read from", label, CommandError):
        while (left := deadline - time.monotonic()) > 0:
            connection.settimeout(left)
            try:
                piece = connection.recv(_PIECE_BYTES)
            except socket.timeout:
                break
            if not piece and not size:
                raise ReplyError(f"{label} sent nothing; is this host among its trusted_hosts?")
            if not piece:
                return
            size += len(piece)
            if size > BYTES:
                raise LimitError(f"{label} sent more than {BYTES // MIB} MiB")
            yield piece
    raise late


def _label(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
