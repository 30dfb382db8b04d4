"""The hosts' fresh readings in the XML of gmetad or gmond. It is never held whole."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, Optional, cast

from lxml import etree

from gmond_batch import limits
from gmond_batch.backends.idle import NOISE
from gmond_batch.errors import Error, LimitError, ReplyError
from gmond_batch.readings.hosts import Dump, Host
from gmond_batch.readings.readings import Card, Reading
from gmond_batch.system.text import printable

#: The seconds for which a metric that never expires counts as fresh.
FRESH = 300
_DEEPEST = 64
_LONGEST_NAME = 255
_WANTED = re.compile(
    r"cpu_idle|cpu_num|gpu_num|gpu(0|[1-9][0-9]{0,2})_(util|idle_seconds|minor|fb_memory)"
)
#: gmond sends its own count of CPUs only every 20 minutes.
_CONSTANTS = ("cpu_num", "gpu_num")


def parse(pieces: Iterable[bytes], source: str) -> Dump:
    """Read the XML. `source` is what a message calls its sender."""
    reader = _Reader(source)
    parser = etree.XMLParser(target=cast(Any, reader), resolve_entities=False, no_network=True)
    try:
        for piece in pieces:
            reader.unparsed += len(piece)
            if reader.unparsed > limits.RECORD_BYTES:
                raise LimitError(
                    f"{source} sent {limits.RECORD_BYTES // limits.MIB} MiB and no element"
                )
            parser.feed(_without_descriptions(piece))
            if reader.ended:
                return Dump(reader.hosts)
        fault = "is cut short"
    except etree.XMLSyntaxError:
        fault = "is malformed"
    except Error as error:
        return Dump(reader.hosts, str(error))
    if reader.ended:
        return Dump(reader.hosts)
    place = f" at the host {printable(reader.host_name)}" if reader.host_name else ""
    return Dump(reader.hosts, f"the XML from {source} {fault}{place}")


def _without_descriptions(piece: bytes) -> bytes:
    """They are four elements in five, and cutting them out costs far less than parsing them."""
    first, *others = piece.split(b"<EXTRA_DATA>")
    kept = [first]
    for part in others:
        _, end, rest = part.partition(b"</EXTRA_DATA>")
        kept.append(rest if end else b"<EXTRA_DATA>" + part)
    return b"".join(kept)


class _Reader:
    """A target for lxml's parser, so that no tree is built."""

    def __init__(self, source: str) -> None:
        self.hosts: list[Host] = []
        self.host_name = ""
        self.ended = False
        #: The bytes since the last element began, all of which libxml2 may be holding.
        self.unparsed = 0
        self._source = source
        self._depth = self._kept = 0
        self._cluster = self._address = ""
        self._host_age: Optional[float] = None
        self._values: dict[str, float] = {}

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        self._depth += 1
        self.unparsed = 0
        if self._depth == 1 and tag != "GANGLIA_XML":
            raise ReplyError(f"{self._source} sent <{printable(tag[:40])}>, not Ganglia's XML")
        if self._depth > _DEEPEST:
            raise LimitError(f"the XML from {self._source} is nested more than {_DEEPEST} deep")
        if tag == "METRIC":
            name = attributes.get("NAME", "")
            if _WANTED.fullmatch(name):
                self._note(name, attributes)
        elif tag == "HOST":
            self.host_name, self._address = _name(attributes, "NAME"), _name(attributes, "IP")
            self._host_age, self._values = _number(attributes.get("TN", "0")), {}
        elif tag == "CLUSTER":
            self._cluster = _name(attributes, "NAME")

    def end(self, tag: str) -> None:
        self._depth -= 1
        self.ended = self._depth == 0
        if tag == "HOST":
            reading = _reading(self._values)
            self.hosts.append(Host(self.host_name, self._address, self._cluster, reading))
            self._values = {}
            self._kept += 1 + len(reading.cards)
            if self._kept > limits.HOSTS:
                raise LimitError(f"{self._source} lists over {limits.HOSTS:,} hosts and cards")

    def close(self) -> None:
        """lxml calls this on a target."""

    def _note(self, name: str, attributes: Mapping[str, str]) -> None:
        value, age = _number(attributes.get("VAL")), _number(attributes.get("TN"))
        if value is None or age is None or self._host_age is None:
            return
        # gmond serves a metric long after it has expired, and gmetad one that never does.
        lifetime = _number(attributes.get("DMAX")) or FRESH
        if name in _CONSTANTS or max(age, self._host_age) <= lifetime:
            self._values[name] = value


def _name(attributes: Mapping[str, str], key: str) -> str:
    return attributes.get(key, "")[:_LONGEST_NAME]


def _number(text: Optional[str]) -> Optional[float]:
    try:
        value = float(text or "")
    except ValueError:
        return None
    return value if 0 <= value < 2**32 else None


def _reading(values: Mapping[str, float]) -> Reading:
    cards: defaultdict[int, dict[str, float]] = defaultdict(dict)
    for name, value in values.items():
        if (match := _WANTED.fullmatch(name)) and match[1]:
            cards[int(match[1])][match[2]] = value
    cpus_busy = None
    if "cpu_idle" in values and values.get("cpu_num"):
        cpus_busy = values["cpu_num"] * max(100 - values["cpu_idle"], 0) / 100
    return Reading(
        cards=tuple(_card(number, cards[number]) for number in sorted(cards)),
        card_count=int(values["gpu_num"]) if "gpu_num" in values else None,
        cpus_busy=cpus_busy,
    )


def _card(number: int, values: Mapping[str, float]) -> Card:
    card = Card(
        number,
        minor=int(values["minor"]) if "minor" in values else None,
        memory=values["fb_memory"] * limits.MIB if "fb_memory" in values else None,
    )
    if "util" not in values:
        return card
    # The node's clock knows about processes. The two figures travel apart, so one may be newer.
    idle = values.get("idle_seconds")
    busy = values["util"] >= NOISE or (values["util"] > 0 and not idle)
    return card._replace(busy=busy, idle_seconds=0 if busy and idle else idle)
