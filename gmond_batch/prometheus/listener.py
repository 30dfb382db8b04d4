"""Serve /metrics over HTTP. A scrape reads the last poll, and never reaches the scheduler."""

from __future__ import annotations

import contextlib
import io
import socket
import threading
import time
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any, Callable, Optional

from gmond_batch.errors import failing_to
from gmond_batch.metrics.stat import Sample
from gmond_batch.prometheus.exposition import Exposition
from gmond_batch.settings import split_address
from gmond_batch.system.clock import pause

#: Past this many connections the oldest is closed, so that slow clients lock nobody out.
MOST_CLIENTS = 32
#: Threads share the interpreter with the polls, so requests are taken no faster than this.
REQUESTS_A_SECOND = 50
#: Seconds for which a client may be silent, or take to read the reply.
CLIENT_TIMEOUT = 30
#: The most bytes of a request's line and headers together.
LONGEST_REQUEST = 8192

#: A further path of the port. It takes the URL's query, and returns a status and JSON.
JsonRoute = Callable[[str], tuple[HTTPStatus, bytes]]
_TEXT = "text/plain; version=0.0.4; charset=utf-8"


class Listener:
    def __init__(self, address: str, refresh_rate: float, routes: Mapping[str, JsonRoute]) -> None:
        self.routes = routes
        self._address = address
        self._exposition = Exposition()
        self._socket: Optional[socket.socket] = None
        self._clients: dict[socket.socket, None] = {}
        self._refresh_rate = refresh_rate
        self._noted = time.monotonic()

    def open(self) -> None:
        """Start to listen. Raises `errors.Error`, for instance if the port is in use."""
        if self._socket is None:
            with failing_to("listen on", self._address):
                self._socket = _listening(*split_address(self._address))
            threading.Thread(target=self._keep_accepting, args=[self._socket], daemon=True).start()

    def show(self, backend: str, samples: Sequence[Sample]) -> None:
        self._exposition.note(backend, samples)
        self._noted = time.monotonic()
        self.open()

    def close(self) -> None:
        """Do nothing: the port is freed when the process ends."""

    def text(self) -> Optional[bytes]:
        """Return the page, or `None` if the collector has stalled and its figures may be stale."""
        if time.monotonic() - self._noted > 3 * self._refresh_rate + 10:
            return None
        return self._exposition.text()

    def _keep_accepting(self, listening: socket.socket) -> None:
        while True:
            pause(1 / REQUESTS_A_SECOND)
            # The system can be out of descriptors or threads for a while.
            with contextlib.suppress(OSError, RuntimeError):
                client, address = listening.accept()
                threading.Thread(target=self._serve, args=[client, address], daemon=True).start()
                for oldest in list(self._clients)[:-MOST_CLIENTS]:
                    oldest.shutdown(socket.SHUT_RDWR)

    def _serve(self, client: socket.socket, address: Any) -> None:
        self._clients[client] = None
        # An exception that left this thread would end the collector, and no client may do that.
        with client, contextlib.suppress(Exception):
            _Handler(client, address, self)  # type: ignore[arg-type]
        del self._clients[client]


def _listening(host: str, port: Optional[int]) -> socket.socket:
    if not host and socket.has_dualstack_ipv6():
        return socket.create_server(("", port), family=socket.AF_INET6, dualstack_ipv6=True)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listening = socket.socket(family)
    try:
        listening.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listening.bind((host, port))
        listening.listen()
    except OSError:
        listening.close()
        raise
    return listening


class _Handler(BaseHTTPRequestHandler):
    server: Listener  # type: ignore[assignment]
    timeout = CLIENT_TIMEOUT

    def handle(self) -> None:
        """Read one request's head, within the limit, and let the library parse only that."""
        head = b""
        while len(head) <= LONGEST_REQUEST:
            line = self.rfile.readline(LONGEST_REQUEST + 1 - len(head))
            head += line
            if not line.strip():
                break
        if len(head) > LONGEST_REQUEST:
            self.wfile.write(b"HTTP/1.0 431 Request Header Fields Too Large\r\n\r\n")
            return
        with self.rfile:
            self.rfile = io.BytesIO(head)
            self.handle_one_request()

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        if path in self.server.routes:
            self._reply(*self.server.routes[path](query), "application/json")
        elif path != "/metrics":
            self._reply(HTTPStatus.NOT_FOUND, b"The figures are at /metrics.\n")
        elif (text := self.server.text()) is None:
            self._reply(HTTPStatus.SERVICE_UNAVAILABLE, b"The collector has stalled.\n")
        else:
            self._reply(HTTPStatus.OK, text)

    do_HEAD = do_GET

    def version_string(self) -> str:
        return "gmond-batch"

    def log_message(self, format: str, *args: Any) -> None:
        """Log nothing, since clients' words do not belong in our log."""

    def _reply(self, status: HTTPStatus, body: bytes, content_type: str = _TEXT) -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)
