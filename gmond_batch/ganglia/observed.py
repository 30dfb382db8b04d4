"""Find the gmond that receives our metrics, and see which hosts it shows them for."""

from __future__ import annotations

import contextlib
import math
import re
import socket
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Optional

from gmond_batch.ganglia import dump, sender
from gmond_batch.ganglia.conf import Channel, GmondConf
from gmond_batch.ganglia.dump import Dump, GangliaHost, MetricValue

#: gmetad leaves a host out of its sums once it has been silent for this many seconds.
_HOST_IS_DOWN = 80


class Address(NamedTuple):
    host: str
    port: int
    #: Whether this is the gmond whose configuration was read, and not one that it sends to.
    own: bool


def heard(gmond: GmondConf) -> list[Channel]:
    """List the send channels that lead back to this gmond. Many gmonds send only to another."""
    if gmond.buffer is None:
        return []
    ports = {channel.number("port") for channel in gmond.tree.all("udp_recv_channel")}
    return [c for c in gmond.channels if c.port in ports and (c.multicast or _is_local(c.host))]


def address(gmond: GmondConf) -> Optional[Address]:
    """Find the XML that shows what this gmond sends: its own, or else its receiver's."""
    server = next(gmond.tree.all("tcp_accept_channel"), None)
    if heard(gmond) and server:
        return Address(server.get("bind") or "localhost", server.number("port") or 8649, own=True)
    return next(iter(_receivers(gmond)), None)


def read_others(gmond: GmondConf, prefixes: Iterable[str], seconds: float) -> Dump:
    """Read the other hosts that are up, with their metrics whose names have these prefixes.

    A gmond that hears only itself knows no other host, so its receivers are asked first.
    """
    wanted = re.compile(f"(?:{'|'.join(map(re.escape, prefixes))}).*")
    found = Dump([], dump.Unreachable(f"{gmond.path} leads to no gmond that serves its XML"))
    for source in dict.fromkeys(filter(None, [*_receivers(gmond), address(gmond)])):
        found = dump.read(source.host, source.port, seconds, wanted)
        if not found.failure:
            break
    ours = {host.address for host in this_host(found.hosts, gmond)}
    others = (host for host in found.hosts if host.address not in ours)
    return found._replace(hosts=[host for host in others if (host.age or 0) <= _HOST_IS_DOWN])


def this_host(hosts: Sequence[GangliaHost], gmond: GmondConf) -> list[GangliaHost]:
    """Pick the hosts that have our name, or an address that we send from."""
    if gmond.spoof:
        ip, _, name = gmond.spoof.rpartition(":")
        addresses = {ip}
    else:
        addresses, name = sender.source_addresses(gmond.channels), socket.gethostname()
    return [
        host
        for host in hosts
        if host.address.removeprefix("::ffff:") in addresses or _same_name(host.name, name)
    ]


def is_stale(metric: MetricValue) -> bool:
    """Whether a value has expired. One that never does is stale after four times its TMAX."""
    return (metric.age or 0) > (metric.dmax or 4 * metric.tmax)


def number(host: GangliaHost, name: str) -> Optional[float]:
    """Return a metric's value, or `None` if it is missing, stale or NaN."""
    metric = host.metrics.get(name)
    try:
        value = float(metric.text) if metric and not is_stale(metric) else math.nan
    except ValueError:
        return None
    return None if math.isnan(value) else value


def publishes(host: GangliaHost, backend: str) -> bool:
    """Whether a collector of that backend runs on the host, even if its polls fail."""
    return number(host, f"batch_{backend}_poll_ok") is not None


def _receivers(gmond: GmondConf) -> list[Address]:
    own = heard(gmond)
    others = (c for c in gmond.channels if not c.multicast and c not in own)
    return [Address(channel.host, channel.port, own=False) for channel in others]


def _same_name(first: str, second: str) -> bool:
    """Compare two host names, of which one may lack its domain."""
    shorter, longer = sorted((first.lower(), second.lower()), key=len)
    return f"{longer}.".startswith(f"{shorter}.")


def _is_local(host: str) -> bool:
    """Whether a name is this host's. Only a local address can be bound."""
    with contextlib.suppress(OSError, UnicodeError):
        for family, kind, *_, found in socket.getaddrinfo(host, 0, 0, socket.SOCK_DGRAM):
            with contextlib.suppress(OSError), socket.socket(family, kind) as probe:
                probe.bind(found)
                return True
    return False
