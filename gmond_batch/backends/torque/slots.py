"""Torque's slot lists and node requests, counted without being expanded."""

from __future__ import annotations

import re
from typing import NamedTuple

from gmond_batch import limits
from gmond_batch.backends.parsing.values import natural, range_size
from gmond_batch.errors import LimitError

#: The bytes in a word of a size such as `512mw`.
WORD = 4
_GENERIC_GPUS = re.compile(r"(?<![^+,%;\s])gpus?(?:[:=]([0-9]{1,9}))?(?![^:+,%;\s])", re.I)


class Placement(NamedTuple):
    #: Each host once, the job's first host first.
    hosts: tuple[str, ...]
    slots: int


class Request(NamedTuple):
    nodes: int
    slots: int
    gpus: int


def placement(text: str) -> Placement:
    """A job's `exec_host` or `exec_gpus`: `n3/0+n1/0+n1/1`, or from Torque 5 on `n1/2-3,5-7`."""
    hosts, slots = {}, 0
    for item in text.split("+"):
        host, slash, indices = item.strip().partition("/")
        if not host:
            raise ValueError("a slot list has an item without a host")
        hosts[host] = True
        slots += _size(indices) if slash else 1
    return Placement(tuple(hosts), _within_limit(slots))


def cards(text: str) -> dict[str, tuple[int, ...]]:
    """The card numbers on each host in a job's `exec_gpus`: `n1-gpu/1+n1-gpu/0+n2-gpu/0-1`."""
    placement(text)  # This refuses a range that is too long to list.
    found: dict[str, set[int]] = {}
    for item in text.split("+"):
        host, _, indices = item.strip().partition("/")
        numbers = found.setdefault(host.removesuffix("-gpu"), set())
        for part in indices.split(","):
            first, _, last = part.partition("-")
            numbers.update(range(natural(first), natural(last or first) + 1))
    return {host: tuple(sorted(numbers)) for host, numbers in found.items()}


def booked(text: str) -> int:
    """The slots in a node's `jobs`: `0/7.s, 1/7.s`, or from Torque 5 on `0-1/7.s,2-3,5-7/9.s`.

    Commas separate both jobs and ranges, but either way each piece begins with one range.
    """
    pieces = text.split(",") if text.strip() else []
    if pieces and "/" not in pieces[-1]:
        raise ValueError(f"{pieces[-1][:40]!r} is not a slot and its job")
    return _within_limit(sum(_size(piece.partition("/")[0].strip()) for piece in pieces))


def request(text: str) -> Request:
    """A job's `nodes`, such as `2:bigmem:ppn=4:gpus=1+node003#excl`."""
    nodes = slots = gpus = 0
    for part in text.partition("#")[0].split("+"):
        words = part.split(":")
        count = natural(words[0]) if words[0].isdigit() else 1
        options = dict(word.split("=", 1) for word in words if "=" in word)
        nodes += count
        slots += count * natural(options.get("ppn", "1"))
        gpus += count * natural(options.get("gpus", "0"))
    return Request(nodes, slots, gpus)


def generic_gpus(gres: str) -> int:
    """The GPUs in a job's `gres`, where qsub stores `-l gpus=4:shared` as `gpus:4:shared`."""
    return sum(int(count or 1) for count in _GENERIC_GPUS.findall(gres))


def _size(indices: str) -> int:
    return 1 if indices.isdigit() else range_size(indices)


def _within_limit(slots: int) -> int:
    if slots > limits.HOSTS:
        raise LimitError(f"a slot list names more than {limits.HOSTS:,} slots")
    return slots
