"""Send metrics to gmond's channels, no faster than gmond takes them."""

from __future__ import annotations

import contextlib
import fcntl
import itertools
import socket
import struct
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Optional

from gmond_batch.ganglia.conf import Channel
from gmond_batch.ganglia.wire import Encoder, Metric
from gmond_batch.system.clock import pause

#: The metrics that are sent at once, and the seconds to wait after them. gmond's default buffer
#: holds 100 metrics, and gmond reads none while it writes its XML.
BURST, PAUSE = 20, 0.02
#: How often a receiver on this host is looked at, and the unread bytes at which we wait for it.
_BURSTS_PER_LOOK, _BACKLOG = 2, 50_000
_LONGEST_WAIT = 5.0
_GET_INTERFACE_ADDRESS = 0x8915  # SIOCGIFADDR


def seconds_for(metrics: int) -> float:
    """Estimate how long it takes to send this many metrics."""
    return 1.2 * PAUSE * metrics / BURST


def source_addresses(channels: Iterable[Channel]) -> set[str]:
    """Return the addresses that our packets come from, by which gmond tells hosts apart."""
    found = set()
    for channel in channels:
        with contextlib.suppress(OSError, ValueError, OverflowError), _open(channel) as link:
            found.add(link.getsockname()[0])
    return found


class Sender:
    def __init__(
        self, channels: Sequence[Channel], spoof: Optional[str], net: Path = Path("/proc/net")
    ) -> None:
        self._encoder = Encoder(socket.gethostname(), spoof)
        self._links = [_Link(channel) for channel in channels]
        self._ports = {b":%04X" % channel.port for channel in channels}
        self._net = net
        self._bursts = 0
        self._stalled = False

    @property
    def trouble(self) -> Optional[str]:
        """Why a channel cannot be sent to, or `None` if all work."""
        return next(filter(None, (link.trouble for link in self._links)), None)

    def send(self, metrics: Iterable[Metric], seconds: float) -> None:
        """Send as many of the metrics as fit into that time, and close the channels."""
        rest, deadline = iter(metrics), time.monotonic() + seconds
        self.reconnect()
        while (burst := list(itertools.islice(rest, BURST))) and time.monotonic() < deadline:
            self.burst(burst)
        for link in self._links:
            link.close()

    def reconnect(self) -> None:
        """Try again the channels that could not be opened."""
        for link in self._links:
            link.connect()

    def burst(self, metrics: Iterable[Metric]) -> None:
        """Send at most `BURST` metrics, then pause."""
        if self._bursts % _BURSTS_PER_LOOK == 0:
            self._wait_for_receiver()
        self._bursts += 1
        packets = [packet for metric in metrics for packet in self._encoder.packets(metric)]
        for link in self._links:
            link.send(packets)
        pause(PAUSE)

    def _wait_for_receiver(self) -> None:
        deadline = time.monotonic() + _LONGEST_WAIT
        while self._backlog() > _BACKLOG:
            # A receiver that has stopped must not hold up those on other hosts.
            if self._stalled or time.monotonic() > deadline:
                self._stalled = True
                return
            pause(PAUSE)
        self._stalled = False

    def _backlog(self) -> int:
        """Return the most unread bytes of any local socket on one of our ports."""
        unread = 0
        for table in {link.table for link in self._links}:
            with contextlib.suppress(OSError), open(self._net / table, "rb", buffering=0) as file:
                for row in map(bytes.split, file.readall().splitlines()[1:]):
                    if row[1][-5:] in self._ports:
                        unread = max(unread, int(row[4].partition(b":")[2], 16))
        return unread


class _Link:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._socket: Optional[socket.socket] = None
        self.trouble: Optional[str] = None

    @property
    def table(self) -> str:
        """The file of /proc/net that would list a local receiver."""
        return "udp6" if self._socket and self._socket.family == socket.AF_INET6 else "udp"

    def connect(self) -> None:
        try:
            self._socket = self._socket or _open(self._channel)
        except (OSError, ValueError, OverflowError) as error:
            self._fail(error)

    def send(self, packets: Sequence[bytes]) -> None:
        if not self._socket:
            return
        send = self._socket.send
        try:
            for packet in packets:
                try:
                    send(packet)
                except ConnectionRefusedError:
                    # The refusal is of an earlier packet, sent while gmond was down.
                    with contextlib.suppress(ConnectionRefusedError):
                        send(packet)
            self.trouble = None
        except OSError as error:
            self._fail(error)

    def _fail(self, error: Exception) -> None:
        cause = getattr(error, "strerror", None) or error
        self.trouble = f"cannot send to {self._channel.host} port {self._channel.port}: {cause}"
        self.close()

    def close(self) -> None:
        if self._socket:
            self._socket.close()
            self._socket = None


def _open(channel: Channel) -> socket.socket:
    """Open a socket from gmond's own source address, which decides the host of our metrics."""
    found = socket.getaddrinfo(channel.host, channel.port, type=socket.SOCK_DGRAM)
    # Like gmond, take IPv4 where a name has both.
    family, kind, protocol, _, address = min(found, key=lambda entry: entry[0])
    link = socket.socket(family, kind, protocol)
    try:
        if channel.multicast:
            _aim_multicast(link, channel)
        if source := _source(link, channel):
            link.bind((source, 0))
        link.connect(address)
    except BaseException:
        link.close()
        raise
    return link


def _source(link: socket.socket, channel: Channel) -> str:
    if channel.bind or channel.bind_hostname:
        return channel.bind or socket.gethostname()
    if channel.multicast and channel.interface and link.family == socket.AF_INET:
        request = struct.pack("40s", channel.interface.encode())
        return socket.inet_ntoa(fcntl.ioctl(link, _GET_INTERFACE_ADDRESS, request)[20:24])
    return ""


def _aim_multicast(link: socket.socket, channel: Channel) -> None:
    index = socket.if_nametoindex(channel.interface) if channel.interface else 0
    if link.family == socket.AF_INET6:
        link.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_MULTICAST_HOPS, channel.ttl)
        link.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_MULTICAST_IF, index)
    else:
        link.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_TTL, channel.ttl)
        link.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_IF, struct.pack("8xi", index))
