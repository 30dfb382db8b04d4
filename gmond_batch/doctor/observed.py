"""What a running gmond shows."""

from __future__ import annotations

import contextlib
import socket
import time
import zlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Optional

from lxml import etree

from gmond_batch import limits
from gmond_batch.ganglia.conf import Channel, GmondConf
from gmond_batch.setup import Fault

_TIMEOUT = 30
_MOST_BYTES = 4 * limits.REPLY_BYTES


class Reading(NamedTuple):
    value: str
    #: Seconds since it arrived, and whether that is longer than it promised.
    age: int
    stale: bool


class Host(NamedTuple):
    name: str
    ip: str
    readings: dict[str, Reading]


class Address(NamedTuple):
    host: str
    port: int
    #: Whether it is that of the gmond whose configuration we have.
    own: bool


def heard(gmond: GmondConf) -> list[Channel]:
    """The send channels that lead to this same gmond. Many listen, yet send only to another."""
    if gmond.buffer is None:
        return []
    ports = {channel.number("port") for channel in gmond.tree.all("udp_recv_channel")}
    return [c for c in gmond.channels if c.port in ports and (c.multicast or _is_local(c.host))]


def address(gmond: GmondConf) -> Optional[Address]:
    """Where to read what is sent by this configuration: here, or else at its receiver."""
    own = heard(gmond)
    for server in gmond.tree.all("tcp_accept_channel") if own else ():
        return Address(server.get("bind") or "localhost", server.number("port") or 8649, own=True)
    others = (c for c in gmond.channels if not c.multicast and c not in own)
    return next((Address(channel.host, channel.port, own=False) for channel in others), None)


def hosts(source: Address, restart: str) -> list[Host]:
    where = f"{source.host} port {source.port}"
    if not source.own:
        restart = f"start the gmond that receives at {where}, and let this host read its XML"
    parser = etree.XMLParser(resolve_entities=False, no_network=True)
    try:
        # All of it first, since gmond receives nothing until it has been read.
        answer = b"".join(_receive(source.host, source.port))
        if answer.startswith(b"\x1f\x8b"):  # gzip_output
            answer = zlib.decompressobj(wbits=31).decompress(answer, _MOST_BYTES)
        tree = etree.fromstring(answer, parser)
    except (OSError, UnicodeError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise Fault(f"cannot read gmond at {where}: {cause}", restart) from None
    except etree.XMLSyntaxError as error:
        raise Fault(
            f"gmond's XML at {where} is empty or malformed (line {error.lineno})",
            f"check its acl, or stop whatever sends the metric on that line, then {restart}",
        ) from None
    return [
        Host(each.get("NAME", ""), each.get("IP", ""), dict(map(_reading, each.iterfind("METRIC"))))
        for each in tree.iter("HOST")
    ]


def this_host(found: Sequence[Host], gmond: GmondConf) -> list[Host]:
    """gmond names a host by its address, which on a cluster's own network gives another name."""
    ours = (gmond.globals.get("override_hostname") or socket.gethostname()).partition(".")[0]
    named = [host for host in found if host.name.partition(".")[0] == ours]
    return named or [host for host in found if _is_local(host.ip, socket.AI_NUMERICHOST)]


def _is_local(host: str, flags: int = 0) -> bool:
    """Only an address of this host can be bound."""
    with contextlib.suppress(OSError, UnicodeError):
        for family, kind, *_, found in socket.getaddrinfo(host, 0, 0, socket.SOCK_DGRAM, 0, flags):
            with contextlib.suppress(OSError), socket.socket(family, kind) as probe:
                probe.bind(found)
                return True
    return False


def _receive(host: str, port: int) -> Iterator[bytes]:
    deadline, size = time.monotonic() + _TIMEOUT, 0
    with socket.create_connection((host, port), _TIMEOUT) as connection:
        while piece := connection.recv(1 << 20):
            size += len(piece)
            if size > _MOST_BYTES or time.monotonic() > deadline:
                raise OSError("its answer does not end")
            yield piece


def _reading(metric: etree._Element) -> tuple[str, Reading]:
    age, tmax, dmax = (_number(metric.get(key, "")) for key in ("TN", "TMAX", "DMAX"))
    # Ganglia itself takes four times TMAX for dead.
    return metric.get("NAME", ""), Reading(metric.get("VAL", ""), age, age > (dmax or 4 * tmax))


def _number(text: str) -> int:
    return int(text) if text.isdecimal() else 0
