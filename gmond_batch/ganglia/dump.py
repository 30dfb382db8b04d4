"""Read the XML that gmetad or gmond sends to whoever connects. It is never held whole."""

from __future__ import annotations

import contextlib
import itertools
import re
import socket
import sys
import time
import zlib
from collections.abc import Generator, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, Optional, cast

from lxml import etree

from gmond_batch import limits
from gmond_batch.errors import CommandError, Error, LimitError, ReplyError, failing_to
from gmond_batch.system.text import printable

#: The most XML that one dump may hold, after it is unpacked.
MOST_BYTES = 512 * limits.MIB
_PIECE_BYTES = 1 << 18
_DEEPEST = 64
_LONGEST_TEXT = 255
_GZIP = b"\x1f\x8b"


class Unreachable(CommandError):
    """Nothing could be read from the address, or the connection broke."""


class MalformedXml(ReplyError):
    """The XML is empty, cut short or not well formed."""

    def __init__(self, message: str, line: Optional[int] = None) -> None:
        super().__init__(message)
        self.line = line


class MetricValue(NamedTuple):
    text: str
    #: The seconds since the value arrived (TN), or `None` if the XML does not tell.
    age: Optional[int]
    #: The most seconds between two values (TMAX), and before a value expires (DMAX). 0 is no limit.
    tmax: int
    dmax: int


class GangliaHost(NamedTuple):
    name: str
    address: str
    cluster: str
    #: The seconds since it was last heard.
    age: Optional[int]
    metrics: dict[str, MetricValue]


class Dump(NamedTuple):
    """What one reading of the XML gave."""

    hosts: list[GangliaHost]
    #: Why the XML ends early. The hosts that arrived whole before that are still valid.
    failure: Optional[Error] = None
    #: The names of its clusters, those without hosts too.
    clusters: frozenset[str] = frozenset()

    @property
    def error(self) -> Optional[str]:
        return str(self.failure) if self.failure else None


def read(host: str, port: int, seconds: float, wanted: Optional[re.Pattern[str]] = None) -> Dump:
    """Fetch one dump, and keep the metrics whose whole name matches `wanted`. Never raises."""
    pieces = _download(host, port, seconds)
    with contextlib.closing(pieces):
        return parse(pieces, _label(host, port), wanted)


def answers(host: str, port: int, seconds: float) -> bool:
    """Whether the address serves Ganglia's XML. Only its start is read."""
    pieces, start = _download(host, port, seconds), b""
    with contextlib.closing(pieces), contextlib.suppress(Error):
        for piece in _unpacked(pieces, host):
            start += piece
            if b"GANGLIA_XML" in start or len(start) > _PIECE_BYTES:
                break
    return b"GANGLIA_XML" in start


def parse(pieces: Iterable[bytes], source: str, wanted: Optional[re.Pattern[str]] = None) -> Dump:
    """Read the XML, plain or gzipped. `source` is what a message calls its sender."""
    target, failure = _Target(source, wanted), None
    try:
        _feed(target, _unpacked(pieces, source), source)
    except Error as error:
        failure = error.with_traceback(None)
    return Dump(target.hosts, failure, frozenset(target.clusters))


def _feed(target: _Target, pieces: Iterable[bytes], source: str) -> None:
    parser = etree.XMLParser(target=cast(Any, target), resolve_entities=False, no_network=True)
    fault, line, size = "is cut short", None, 0
    try:
        for piece in pieces:
            size += len(piece)
            target.unparsed += len(piece)
            if size > MOST_BYTES:
                raise LimitError(f"{source} sent more than {MOST_BYTES // limits.MIB} MiB")
            if target.unparsed > limits.RECORD_BYTES:
                most = limits.RECORD_BYTES // limits.MIB
                raise LimitError(f"{source} sent {most} MiB and no element")
            parser.feed(_without_descriptions(piece))
            if target.ended:
                break
    except etree.XMLSyntaxError as error:
        fault, line = "is malformed", error.lineno
    if not target.ended:
        place = f" at the host {printable(target.last_host)}" if target.last_host else ""
        raise MalformedXml(f"the XML from {source} {fault}{place}", line)


def _unpacked(pieces: Iterable[bytes], source: str) -> Iterator[bytes]:
    """Undo gmond's `gzip_output`, a bounded piece at a time."""
    rest, start = iter(pieces), b""
    while len(start) < len(_GZIP) and (piece := next(rest, None)) is not None:
        start += piece
    if not start.startswith(_GZIP):
        yield from itertools.chain([start], rest)
        return
    unpacker = zlib.decompressobj(wbits=zlib.MAX_WBITS | 16)
    try:
        for packed in itertools.chain([start], rest):
            while unpacked := unpacker.decompress(packed, _PIECE_BYTES):
                yield unpacked
                packed = unpacker.unconsumed_tail
            if unpacker.eof:
                return
    except zlib.error:
        raise MalformedXml(f"the gzipped XML from {source} is damaged") from None


def _without_descriptions(piece: bytes) -> bytes:
    """Cut out EXTRA_DATA, which is four elements in five, but keep its lines for messages."""
    first, *others = piece.split(b"<EXTRA_DATA>")
    kept = [first]
    for part in others:
        inside, end, rest = part.partition(b"</EXTRA_DATA>")
        kept.append(b"\n" * inside.count(b"\n") + rest if end else b"<EXTRA_DATA>" + part)
    return b"".join(kept)


class _Target:
    """Takes the elements from lxml's parser, so that no tree is built."""

    def __init__(self, source: str, wanted: Optional[re.Pattern[str]]) -> None:
        self.hosts: list[GangliaHost] = []
        self.clusters: set[str] = set()
        self.last_host = ""
        self.ended = False
        #: The bytes since the last element began, all of which libxml2 may be holding.
        self.unparsed = 0
        self._source, self._wanted = source, wanted
        self._depth = self._metric_count = 0
        self._cluster = ""
        self._host: Optional[GangliaHost] = None

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        self._depth += 1
        self.unparsed = 0
        if self._depth == 1 and tag != "GANGLIA_XML":
            raise ReplyError(f"{self._source} sent <{printable(tag[:40])}>, not Ganglia's XML")
        if self._depth > _DEEPEST:
            raise LimitError(f"the XML from {self._source} is nested more than {_DEEPEST} deep")
        if tag == "METRIC":
            name = attributes.get("NAME", "")
            if self._host and (self._wanted is None or self._wanted.fullmatch(name)):
                self._keep(self._host, name, attributes)
        elif tag == "HOST":
            self.last_host, address = _text(attributes, "NAME"), _text(attributes, "IP")
            age = _seconds(attributes.get("TN", "0"))
            self._host = GangliaHost(self.last_host, address, self._cluster, age, {})
        elif tag == "CLUSTER":
            self._cluster = _text(attributes, "NAME")
            self.clusters.add(self._cluster)

    def end(self, tag: str) -> None:
        self._depth -= 1
        self.ended = self._depth == 0
        if tag == "HOST" and self._host:
            self.hosts.append(self._host)
            self._host = None
        if tag != "METRIC" and len(self.hosts) + len(self.clusters) > limits.HOSTS:
            raise LimitError(f"{self._source} lists over {limits.HOSTS:,} hosts")

    def close(self) -> None:
        """lxml calls this on every target."""

    def _keep(self, host: GangliaHost, name: str, attributes: Mapping[str, str]) -> None:
        self._metric_count += 1
        if self._metric_count > limits.RECORDS:
            raise LimitError(f"{self._source} lists over {limits.RECORDS:,} metrics that we read")
        host.metrics[sys.intern(name[:_LONGEST_TEXT])] = MetricValue(
            _text(attributes, "VAL"),
            _seconds(attributes.get("TN", "")),
            _seconds(attributes.get("TMAX", "")) or 0,
            _seconds(attributes.get("DMAX", "")) or 0,
        )


def _text(attributes: Mapping[str, str], key: str) -> str:
    return attributes.get(key, "")[:_LONGEST_TEXT]


def _seconds(text: str) -> Optional[int]:
    return int(text) if text.isdecimal() and len(text) <= 10 else None


def _download(host: str, port: int, seconds: float) -> Generator[bytes, None, None]:
    label, deadline, is_empty = _label(host, port), time.monotonic() + seconds, True
    try:
        with failing_to("connect to", label, Unreachable):
            connection = socket.create_connection((host, port), seconds)
    except UnicodeError:
        raise Unreachable(f"cannot connect to {label}: that is no host name") from None
    with connection, failing_to("read from", label, Unreachable):
        while (left := deadline - time.monotonic()) > 0:
            connection.settimeout(left)
            try:
                piece = connection.recv(_PIECE_BYTES)
            except socket.timeout:
                break
            if not piece and is_empty:
                raise MalformedXml(f"{label} sent nothing; is this host among its trusted_hosts?")
            if not piece:
                return
            is_empty = False
            yield piece
    raise Unreachable(f"{label} did not send its XML within {seconds:g} s")


def _label(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
