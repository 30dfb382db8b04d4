"""What only qconf can tell: how GPUs are counted, and what each host has in all."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple, Optional

from gmond_batch.errors import ReplyError

_NUMBER = re.compile(
    r"\+?(0x[0-9a-f]{1,16}|(?:\d{1,20}\.?\d{0,20}|\.\d{1,20})(?:e[-+]?\d)?)([kmgt]?)", re.A | re.I
)


class Consumable(NamedTuple):
    name: str
    #: "YES" counts a request once per slot, "JOB" once per task and "HOST" once per host.
    counting: str
    #: What a job that names no amount consumes.
    default: float


class HostLimits(NamedTuple):
    slots: Optional[int]
    gpus: float


def number(text: str) -> float:
    """An amount as people may type it: a small suffix is decimal, a capital one binary."""
    if text.upper() in ("FALSE", "TRUE"):  # `-l gpu` is `gpu=TRUE`.
        return int(text.upper() == "TRUE")
    match = _NUMBER.fullmatch(text.partition("(")[0].strip())  # An RSMAP lists its ids: 2(a b).
    if not match:
        raise ValueError(f"{text[:40]!r} is not a number")
    digits, suffix = match.groups()
    value = float.fromhex(digits) if "x" in digits.lower() else float(digits)
    if suffix:
        value *= (1000 if suffix.islower() else 1024) ** ("kmgt".index(suffix.lower()) + 1)
    return int(value) if value.is_integer() else value


def seconds(text: str) -> int:
    """A time as people may type it: `7200`, `2:0:0` or `2::`."""
    parts = text.split(":")
    if len(parts) > 4:
        raise ValueError(f"{text[:40]!r} is not a time")
    units = zip(reversed(parts), (1, 60, 3600, 86400))
    return int(sum(number(part or "0") * unit for part, unit in units))


def consumable(complexes: bytes, name: str) -> Optional[Consumable]:
    """The consumable of that name or shortcut in `qconf -sc`, if there is one."""
    rows = [line.split() for line in complexes.decode(errors="replace").splitlines()]
    rows = [row for row in rows if len(row) >= 7 and not row[0].startswith("#")]
    if not any(row[0] == "slots" for row in rows):
        raise ReplyError("qconf's output is garbled or cut short: its complexes lack slots")
    for full_name, shortcut, _, _, _, counting, default, *_ in rows:
        if name in (full_name, shortcut) and counting != "NO":
            return Consumable(full_name, counting, number(default) if default[0].isdigit() else 0)
    return None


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
    values = dict(re.findall(r"([^\s,=]+)=([^\s,(]*)(?:\([^()]*\))?", host["complex_values"]))
    return HostLimits(
        slots=int(number(values["slots"])) if "slots" in values else None,
        gpus=number(values.get(gpu.name, "0")) if gpu else 0,
    )
