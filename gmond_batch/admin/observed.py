"""What a running gmond shows."""

from __future__ import annotations

import socket
import time
from collections.abc import Iterator
from typing import NamedTuple

from lxml import etree

from gmond_batch import limits
from gmond_batch.admin import Fault
from gmond_batch.ganglia.conf import GmondConf

_TIMEOUT = 30


class Reading(NamedTuple):
    value: str
    #: Seconds since it arrived, and whether that is longer than it promised.
    age: int
    stale: bool


class Host(NamedTuple):
    name: str
    readings: dict[str, Reading]


def address(gmond: GmondConf) -> tuple[str, int]:
    """Where to read what is sent by this configuration: here, or else at its receiver."""
    unicast = [channel for channel in gmond.channels if not channel.multicast]
    for channel in gmond.tree.all("tcp_accept_channel"):
        if gmond.buffer is not None or not unicast:
            return channel.get("bind") or "localhost", channel.number("port") or 8649
    return (unicast[0].host, unicast[0].port) if unicast else ("localhost", 8649)


def hosts(host: str, port: int, restart: str) -> list[Host]:
    parser = etree.XMLParser(resolve_entities=False, no_network=True)
    try:
        # All of it first, since gmond receives nothing until it has been read.
        tree = etree.fromstring(b"".join(_receive(host, port)), parser)
    except OSError as error:
        cause = error.strerror or error
        raise Fault(f"cannot read gmond at {host} port {port}: {cause}", restart) from None
    except etree.XMLSyntaxError as error:
        raise Fault(
            f"gmond's XML at {host} port {port} is empty or malformed (line {error.lineno})",
            f"check its acl, or stop whatever sends the metric on that line, then {restart}",
        ) from None
    return [
        Host(each.get("NAME", ""), dict(map(_reading, each.iterfind("METRIC"))))
        for each in tree.iter("HOST")
    ]


def _receive(host: str, port: int) -> Iterator[bytes]:
    deadline, size = time.monotonic() + _TIMEOUT, 0
    with socket.create_connection((host, port), _TIMEOUT) as connection:
        while piece := connection.recv(1 << 20):
            size += len(piece)
            if size > 4 * limits.REPLY_BYTES or time.monotonic() > deadline:
                raise OSError("its answer does not end")
            yield piece


def _reading(metric: etree._Element) -> tuple[str, Reading]:
    age, tmax, dmax = (_number(metric.get(key, "")) for key in ("TN", "TMAX", "DMAX"))
    # Ganglia itself takes four times TMAX for dead.
    return metric.get("NAME", ""), Reading(metric.get("VAL", ""), age, age > (dmax or 4 * tmax))


def _number(text: str) -> int:
    return int(text) if text.isdecimal() else 0
