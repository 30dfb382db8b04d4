"""Serve the cluster, its nodes and its jobs as pages for a browser.

Typed at a terminal, it prints an address with a token, whose holder sees what you would see.
`gmond-batch install --web` runs it behind Apache instead.
"""

from __future__ import annotations

import argparse
import contextlib
import logging
import re
import signal
import socket
import sys
from functools import partial
from pathlib import Path
from typing import Optional, Union

from gmond_batch import backends
from gmond_batch.cli import PROGRAM, options
from gmond_batch.errors import Error, SettingError
from gmond_batch.ganglia import conf
from gmond_batch.settings import PAGES, SETTINGS, WASTE, Settings, split_address
from gmond_batch.setup.ganglia_web import frontend
from gmond_batch.web import server
from gmond_batch.web.app import create_app
from gmond_batch.web.cluster import Cluster
from gmond_batch.web.door import ProxyDoor, TokenDoor, read_secret
from gmond_batch.web.links import GangliaWeb

EXAMPLE = "gmond-batch web --demo\ngmond-batch web --address 127.0.0.1:8080"

_HOST, _PORT = "127.0.0.1", 9781


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    where = parser.add_mutually_exclusive_group().add_argument
    where("--address", metavar="HOST:PORT", type=_address, help=f"listen there [{_HOST}:{_PORT}]")
    where("--socket", metavar="PATH", help="listen on this Unix socket, for a web server's proxy")
    add("--prefix", metavar="PATH", type=_prefix, default="", help="serve under a path: /batch")
    add("--secret-file", metavar="FILE", help="trust X-Batch-User on the socket with this secret")
    shown = [*options.ASKING, "refresh_rate", *options.settings_in(WASTE, PAGES)]
    options.add_settings(parser, shown, also=SETTINGS)


def _address(text: str) -> tuple[str, int]:
    """Read `HOST:PORT`, `HOST` or `:PORT`. Port 0 is any free port."""
    try:
        host, port = split_address(text.removesuffix(":0") or _HOST)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return host or _HOST, 0 if text.endswith(":0") else port or _PORT


def _prefix(text: str) -> str:
    if not re.fullmatch(r"(/[\w.-]+)*/?", text, re.ASCII):
        raise argparse.ArgumentTypeError(f"{text!r} is not a path such as /batch")
    return text.rstrip("/")


def run(args: argparse.Namespace) -> int:
    if args.secret_file and not args.socket:
        raise SettingError("--secret-file needs --socket: on a port, no name is trusted")
    settings = options.settings_of(args)
    secret = read_secret(args.secret_file) if args.secret_file else None
    options.leave_root(args.user)
    schedulers = options.chosen_schedulers(settings)
    clusters = {
        name: Cluster(name, partial(_connect, name, backend.settings))
        for name, backend in schedulers.items()
    }
    door: Union[ProxyDoor, TokenDoor]
    if args.socket:
        listener, door = server.on_socket(args.socket), ProxyDoor(secret, settings.web_admins)
    else:
        listener = server.on_port(*args.address or (_HOST, _PORT))
        door = TokenDoor(next(iter(schedulers.values())).runner.user)
        print(f"Open {_origin(listener)}{args.prefix}/?token={door.token}", flush=True)
    logging.basicConfig(format=f"{PROGRAM}: %(message)s")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    server.serve(create_app(clusters, door, _ganglia(args, settings)), listener, args.prefix)
    return 0


def _connect(name: str, settings: Settings) -> backends.Backend:
    return backends.connect(settings.with_params({"backend": name}))[name]


def _origin(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    if host in ("0.0.0.0", "::"):
        host = socket.gethostname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _ganglia(args: argparse.Namespace, settings: Settings) -> Optional[GangliaWeb]:
    """Find the ganglia-web to link to. A recording's hosts are in none."""
    url = settings.ganglia_url
    with contextlib.suppress(Error):
        if not (url or settings.is_recorded) and frontend.find(Path("/")):
            url = "/ganglia/" if args.socket else "http://localhost/ganglia/"
    if not url:
        return None
    try:
        return GangliaWeb(url, conf.read(settings.gmond_conf).cluster)
    except Error:
        return GangliaWeb(url, "unspecified")
