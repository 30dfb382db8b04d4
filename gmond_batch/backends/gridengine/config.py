"""Parse qconf's complexes and hosts: how resources are counted, and each host's amounts."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import MappingProxyType
from typing import NamedTuple, Optional

from gmond_batch.backends.parsing.values import or_none
from gmond_batch.errors import ReplyError

#: The pseudo-host that holds what the whole cell shares.
GLOBAL = "global"
#: An amount for each queue instance, by queue and host.
Amounts = Mapping[tuple[str, str], float]

#: The settings that keep some users out of a queue or a host.
ACCESS_LISTS = ("user_lists", "xuser_lists", "projects", "xprojects")

_FREE_MEMORY = ("mem_free", "virtual_free", "swap_free")
_QUEUE_SETTINGS = ("calendar", "min_cpu_interval", "rerun", "seq_no", "tmpdir")
#: The ids of an RSMAP, as in `2(a b)`, and options, as in `2[affinity=true]`.
_QUALIFIER = re.compile(r"[(\[{].*", re.S)
_BRACKETS = re.compile(r"\([^()]*\)|\[[^\[\]]*\]")
_NUMBER = re.compile(
    r"\+?(0x[0-9a-f]{1,16}|(?:\d{1,20}\.?\d{0,20}|\.\d{1,20})(?:e[-+]?\d)?)([kmgt]?)", re.A | re.I
)


class Consumable(NamedTuple):
    name: str
    #: "YES" counts a request once per slot, "JOB" once per task and "HOST" once per host.
    counting: str
    #: The amount that a job consumes if it names none.
    default: float


class Complex(NamedTuple):
    """A row of `qconf -sc`."""

    name: str
    #: Its type, such as "MEMORY", and how a request is compared with a value, such as "<=".
    kind: str
    relation: str
    #: Whether a job must ask for it to run where it is set.
    is_forced: bool
    #: "YES", "JOB" or "HOST" for a consumable, else "NO".
    counting: str
    #: What a job takes of a consumable that it does not name, wherever that is set.
    default: str

    @property
    def is_text(self) -> bool:
        return self.kind in ("STRING", "CSTRING", "RESTRING", "HOST")

    @property
    def is_amount(self) -> bool:
        """Whether jobs use it up: a consumable, or free memory."""
        return self.relation == "<=" and (self.counting != "NO" or self.name in _FREE_MEMORY)

    @property
    def is_of_queues(self) -> bool:
        """Whether it stands for a queue's setting."""
        return self.name in _QUEUE_SETTINGS

    def amount(self, text: str) -> Optional[float]:
        if text.upper() == "INFINITY":
            return math.inf
        return or_none(seconds if self.kind == "TIME" else requested, text)


class HostLimits(NamedTuple):
    slots: Optional[int]
    gpus: Optional[float]
    #: All its `complex_values`, and its `load_values` when qconf was asked.
    values: Mapping[str, str] = MappingProxyType({})
    loads: Mapping[str, str] = MappingProxyType({})
    #: Whether it admits only some users or projects.
    is_restricted: bool = False


def number(text: str) -> float:
    """Read an amount such as `4k` or `4K`. A small suffix is decimal, and a capital one binary."""
    if text.upper() in ("FALSE", "TRUE"):  # `-l gpu` is `gpu=TRUE`.
        return int(text.upper() == "TRUE")
    match = _NUMBER.fullmatch(_QUALIFIER.sub("", text).strip())
    if not match:
        raise ValueError(f"{text[:40]!r} is not a number")
    digits, suffix = match.groups()
    value = float.fromhex(digits) if "x" in digits.lower() else float(digits)
    if suffix:
        value *= (1000 if suffix.islower() else 1024) ** ("kmgt".index(suffix.lower()) + 1)
    return int(value) if value.is_integer() else value


def signed(text: str) -> float:
    """Read a remainder. It is below 0 if the amount was lowered under running jobs."""
    return -number(text[1:]) if text.startswith("-") else number(text)


def requested(text: str) -> float:
    """Read a job's amount of a consumable. Of an RSMAP it may ask for several: `1(a*)&2(b*)`."""
    return sum(map(number, _BRACKETS.sub("", text).split("&")))


def seconds(text: str) -> int:
    """A time as people may type it: `7200`, `2:0:0` or `2::`."""
    if text.isascii() and text.isdigit() and len(text) < 20:
        return int(text)
    parts = text.split(":")
    if len(parts) > 4:
        raise ValueError(f"{text[:40]!r} is not a time")
    units = zip(reversed(parts), (1, 60, 3600, 86400))
    return int(sum(number(part or "0") * unit for part, unit in units))


def consumable(complexes: bytes, name: str) -> Optional[Consumable]:
    """The consumable of that name or shortcut in `qconf -sc`, if there is one."""
    for full_name, shortcut, _, _, _, counting, default, *_ in _rows(complexes):
        if name in (full_name, shortcut) and counting != "NO":
            return Consumable(full_name, counting, number(default) if default[0].isdigit() else 0)
    return None


def all_complexes(listing: bytes) -> dict[str, Complex]:
    return {
        name: Complex(name, kind, relation, requestable == "FORCED", counting, default)
        for name, _, kind, relation, requestable, counting, default, *_ in _rows(listing)
    }


def _rows(complexes: bytes) -> list[list[str]]:
    rows = [line.split() for line in complexes.decode(errors="replace").splitlines()]
    rows = [row for row in rows if len(row) >= 7 and not row[0].startswith("#")]
    if not any(row[0] == "slots" for row in rows):
        raise ReplyError("qconf's output is garbled or cut short: its complexes lack slots")
    return rows


def blocks(output: bytes, first_key: str) -> Iterator[dict[str, str]]:
    """The objects that qconf prints one after another, as `key value` lines."""
    block: dict[str, str] = {}
    for line in re.sub(r" *\\\n *", " ", output.decode(errors="replace")).splitlines():
        key, _, value = line.partition(" ")
        if key == first_key and block:
            yield block
            block = {}
        if key:
            block[key] = value.strip()
    if block:
        yield block


def host_limits(output: bytes, gpu: Optional[Consumable]) -> dict[str, HostLimits]:
    """The `complex_values` of each host in `qconf -se`."""
    try:
        return {host["hostname"]: _limits(host, gpu) for host in blocks(output, "hostname")}
    except (KeyError, ValueError) as error:
        raise ReplyError(f"qconf's output is garbled: cannot read a host ({error})") from None


def _limits(host: Mapping[str, str], gpu: Optional[Consumable]) -> HostLimits:
    values = assignments(host["complex_values"])
    return HostLimits(
        slots=int(number(values["slots"])) if "slots" in values else None,
        gpus=number(values.get(gpu.name, "0")) if gpu else 0,
        values=values,
        loads=assignments(host.get("load_values", "")),
        is_restricted=any(host.get(key, "NONE") != "NONE" for key in ACCESS_LISTS),
    )


def queues_that_set(output: bytes, gpu: Consumable) -> list[str]:
    """The queues in `qconf -sq` that have an amount of it, if only for some of their hosts."""
    setting = re.compile(rf"(?:^|[\s,=]){re.escape(gpu.name)}=")
    queues = (queue for queue in blocks(output, "qname") if "qname" in queue)
    return [queue["qname"] for queue in queues if setting.search(queue["complex_values"])]


def instance_amounts(output: bytes, gpu: Consumable) -> Amounts:
    """Read `qconf -sq QUEUE@*`, which resolves the exceptions for hosts and host groups."""
    amounts = {}
    for instance in blocks(output, "qname"):
        if text := assignments(instance["complex_values"]).get(gpu.name):
            amounts[instance["qname"], instance["hostname"]] = number(text)
    return amounts


def listed_names(text: str) -> list[str]:
    """Read `a b`, `a,b` or `NONE`."""
    return [] if text == "NONE" else text.replace(",", " ").split()


def passes(
    allowed: Iterable[str], barred: Iterable[str], is_meant: Callable[[str], Optional[bool]]
) -> Optional[bool]:
    """Test a list that admits, unless it is empty, and one that bars. `None` is not known."""
    in_allowed, in_barred = set(map(is_meant, allowed)) or {True}, set(map(is_meant, barred))
    if True in in_barred or in_allowed == {False}:
        return False
    return True if True in in_allowed and None not in in_barred else None


def assignments(text: str) -> dict[str, str]:
    """Read `slots=8,gpu=2(a b)`, without the ids and options in brackets."""
    return dict(re.findall(r"([^\s,=]{1,512})=([^\s,]*)", _BRACKETS.sub("", text)))
