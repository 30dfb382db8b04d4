"""Serve the pages with waitress, on a TCP port or on a Unix socket."""

from __future__ import annotations

import logging
import os
import socket
import stat
from typing import Any

from flask import Flask
from waitress.server import create_server

from gmond_batch.errors import SettingError, failing_to

#: The most bytes of a request's first line and headers. No request has a body.
REQUEST_BYTES = 16 * 1024
_THREADS = 16
_IDLE_SECONDS = 30


def on_port(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with failing_to("listen on", f"{host}:{port}", SettingError):
        return socket.create_server((host, port), family=family)


def on_socket(path: str) -> socket.socket:
    """Listen on a socket that only our user and our group can open."""
    listener = socket.socket(socket.AF_UNIX)
    with failing_to("listen on", path, SettingError):
        if os.path.lexists(path) and stat.S_ISSOCK(os.lstat(path).st_mode):
            with socket.socket(socket.AF_UNIX) as probe:
                if probe.connect_ex(path) != 0:
                    os.unlink(path)
        umask = os.umask(0o117)
        try:
            listener.bind(path)
        finally:
            os.umask(umask)
    listener.listen()
    return listener


def serve(app: Flask, listener: socket.socket, prefix: str) -> None:
    """Serve until the process is ended."""
    # waitress would log a line each time that a request has to wait for a thread.
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    limits: dict[str, Any] = {
        "max_request_header_size": REQUEST_BYTES,
        "max_request_body_size": 1,
        "channel_timeout": _IDLE_SECONDS,
        "cleanup_interval": _IDLE_SECONDS // 3,
        "threads": _THREADS,
    }
    create_server(app, sockets=[listener], url_prefix=prefix, ident="", **limits).run()
