"""Handing records to a Gratia or GRACC collector."""

from __future__ import annotations

import contextlib
import http.client
import os
import ssl
import string
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Optional

from gmond_batch import __version__
from gmond_batch.errors import Error, SettingError
from gmond_batch.grid.usage.config import Endpoint
from gmond_batch.grid.usage.ledger import Stored
from gmond_batch.grid.usage.markup import envelope
from gmond_batch.system.text import excerpt

#: The most that Gratia's meter posts at once, which every collector takes.
BUNDLE_BYTES = 1_800_000
_REPLY_BYTES = 4096
#: Where grid hosts keep the authorities that they trust.
_GRID_AUTHORITIES = "/etc/grid-security/certificates"
_PLAIN = f"{string.ascii_letters}{string.digits}_.-~ %".encode()
_HEADERS = {
    "Content-type": "application/x-www-form-urlencoded",
    "User-Agent": f"gmond-batch/{__version__}",
}


class DeliveryError(Error):
    """The collector takes nothing at present."""


class Receipt(NamedTuple):
    records: Sequence[Stored]
    #: What the collector said against them, if it did not take them.
    refusal: str = ""


class Collector:
    def __init__(self, endpoint: Endpoint, probe: str) -> None:
        self._endpoint = endpoint
        self._probe = probe
        host, port, timeout = endpoint.host, endpoint.port, endpoint.timeout
        self._connection = (
            http.client.HTTPSConnection(host, port, timeout=timeout, context=_tls(endpoint))
            if endpoint.secure
            else http.client.HTTPConnection(host, port, timeout=timeout)
        )

    def close(self) -> None:
        self._connection.close()

    def send(self, bundle: Sequence[Stored]) -> Iterator[Receipt]:
        """Send a bundle. One that is refused is halved until the bad record stands alone."""
        refusal = self._offer(bundle)
        if not refusal:
            yield Receipt(bundle)
        elif len(bundle) > 1:
            yield from self.send(bundle[: len(bundle) // 2])
            yield from self.send(bundle[len(bundle) // 2 :])
        elif self._offer([]):
            raise DeliveryError(f"{self._endpoint} refuses even an empty bundle: {refusal}")
        else:
            yield Receipt(bundle, refusal)

    def _offer(self, bundle: Sequence[Stored]) -> Optional[str]:
        """What the collector says against the bundle's content, if anything."""
        records = form_value(envelope(record.body for record in bundle))
        form = b"command=multiupdate&arg1=%b&from=%b" % (records, form_value(self._probe.encode()))
        status, text = self._post(form)
        if (status, text) == (200, b"OK"):
            return None
        answer = f"{status} {excerpt(text)!r}"
        if status in (400, 413) or b"Post too large" in text:
            return answer
        exactly = ", not exactly OK" if status == 200 else ""
        raise DeliveryError(f"{self._endpoint} answered {answer}{exactly}")

    def _post(self, form: bytes) -> tuple[int, bytes]:
        try:
            try:
                return self._exchange(form)
            except (ConnectionError, ssl.SSLEOFError):
                # A server may drop a connection that it kept open. The same bytes do no harm.
                self.close()
                return self._exchange(form)
        except (OSError, http.client.HTTPException) as error:
            self.close()
            cause = getattr(error, "strerror", None) or str(error)[:200] or type(error).__name__
            raise DeliveryError(f"cannot deliver to {self._endpoint}: {cause}") from None

    def _exchange(self, form: bytes) -> tuple[int, bytes]:
        self._connection.request("POST", self._endpoint.service, form, _HEADERS)
        with self._connection.getresponse() as reply:
            text = reply.read(_REPLY_BYTES)
            if reply.length and len(text) < _REPLY_BYTES:
                raise http.client.IncompleteRead(text, reply.length)
            if not reply.isclosed():
                self.close()
            return reply.status, text


def bundles(records: Iterable[Stored], most: int) -> Iterator[list[Stored]]:
    bundle: list[Stored] = []
    size = 0
    for record in records:
        # Encoding at most triples a record's size.
        size += 3 * len(record.body)
        if bundle and (len(bundle) == most or size > BUNDLE_BYTES):
            yield bundle
            bundle, size = [], 3 * len(record.body)
        bundle.append(record)
    if bundle:
        yield bundle


def form_value(data: bytes) -> bytes:
    """As `urllib.parse.quote_plus`, which would take a third of a backlog's time."""
    special = set(data.translate(None, _PLAIN))
    for byte in (*b"%", *special):
        data = data.replace(bytes([byte]), b"%%%02X" % byte)
    return data.replace(b" ", b"+")


def _tls(endpoint: Endpoint) -> ssl.SSLContext:
    """Make the TLS context, which always verifies the collector's certificate and name."""
    grid = os.environ.get("X509_CERT_DIR", _GRID_AUTHORITIES)
    with _naming(f"CACertificates {endpoint.authorities}"):
        if not endpoint.authorities:
            context = ssl.create_default_context()
            if os.path.isdir(grid):
                context.load_verify_locations(capath=grid)
        elif os.path.isdir(endpoint.authorities):
            context = ssl.create_default_context(capath=endpoint.authorities)
        else:
            context = ssl.create_default_context(cafile=endpoint.authorities)
    if endpoint.certificate:
        with _naming(f"CertificateFile {endpoint.certificate} with KeyFile {endpoint.key}"):
            # Without a password of ours, OpenSSL would ask the terminal for one.
            context.load_cert_chain(endpoint.certificate, endpoint.key or None, password=lambda: "")
    return context


@contextlib.contextmanager
def _naming(what: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SettingError(f"cannot use {what}: {error.strerror or error}") from None
