"""Ganglia's packets, byte for byte as gmetric writes them."""

from __future__ import annotations

import functools
import struct
from typing import NamedTuple, Optional

_METADATA, _STRING_VALUE = 128, 133
_SLOPES = {"zero": 0, "positive": 1, "negative": 2, "both": 3}
_number = struct.Struct(">I").pack


class Metadata(NamedTuple):
    """All of a metric's metadata but its name."""

    type: str = "string"
    units: str = ""
    slope: str = "both"
    #: Seconds between values, and seconds until one expires; 0 is never.
    tmax: int = 60
    dmax: int = 0
    #: Separated by commas.
    groups: str = ""
    description: str = ""
    title: str = ""


class Metric(NamedTuple):
    name: str
    value: str
    kind: Metadata


class Encoder:
    def __init__(self, host: str, spoof: Optional[str] = None) -> None:
        self._spoof = spoof
        self._metadata_head = _number(_METADATA) + _string(spoof or host)
        self._value_head = _number(_STRING_VALUE) + _string(spoof or host)
        self._spoofed = _number(spoof is not None)
        self._format = self._spoofed + _string("%s")

    def packets(self, metric: Metric) -> tuple[bytes, bytes]:
        """Encode metadata and value. Both go every time: gmond counts dmax from the metadata."""
        name = _string(metric.name)
        kind, rest = _encoded(metric.kind, self._spoof)
        return (
            b"".join((self._metadata_head, name, self._spoofed, kind, name, rest)),
            b"".join((self._value_head, name, self._format, _string(metric.value))),
        )


@functools.lru_cache(maxsize=512)
def _encoded(kind: Metadata, spoof: Optional[str]) -> tuple[bytes, bytes]:
    """Encode the metadata's bytes before, and after, the second copy of the metric's name."""
    extras = [("SPOOF_HOST", spoof)]
    extras += [("GROUP", group) for group in kind.groups.split(",")]
    extras += [("DESC", kind.description), ("TITLE", kind.title)]
    pairs = [_string(key) + _string(value) for key, value in extras if value]
    numbers = map(_number, (_SLOPES[kind.slope], kind.tmax, kind.dmax, len(pairs)))
    return _string(kind.type), b"".join((_string(kind.units), *numbers, *pairs))


def _string(text: str) -> bytes:
    data = text.encode()
    return _number(len(data)) + data + b"\0\0\0"[: -len(data) % 4]
