"""The report of Maui's `diagnose -r`, in Moab's spellings too."""

from __future__ import annotations

import re
from typing import NamedTuple, Optional

from gmond_batch.errors import ReplyError

TIME = r"(-?(?:INFINITY|INFINITE|\d{1,9}(?::\d{1,9}){1,3}))"
_COUNT = r"(\d{1,9})"
#: Id, type, partition, start, end, duration, nodes, tasks and slots. A long id shifts the rest.
_ROW = re.compile(
    " +".join([r"^ *(\S+)", r"\w+", r"\S+", TIME, TIME, r"\S+", _COUNT, r"\d+", _COUNT + " *$"]),
    re.I | re.M,
)
# No line is looked for by its start: "Accounting Creds:" lacks its line break.
_STANDING = re.compile(r"Flags:.*\bSTANDINGR(?:ES|SV)\b", re.I)
_ACL = re.compile(r"ACL:(.*)", re.I)
_CLASSES = re.compile(r"(?<!\S)CLASS(\S+)", re.I)
_HOSTS = re.compile(r"Host(?:List|Exp) *= *'([^'\n]*)'", re.I)
_DETECTED = re.compile(
    r"reservation +'([^'\n]+)' +has +\d+ +proc\S* +allocated +but +(\d{1,9}) +detected", re.I
)


class Standing(NamedTuple):
    name: str
    queues: tuple[str, ...]
    slots: int
    free: int
    nodes: int
    #: Regular expressions.
    hosts: tuple[str, ...]


def standing(report: str, source: str, age: float = 0) -> list[Standing]:
    """The standing reservations that admit a queue and are in force, `age` seconds later."""
    report = re.sub(r"[ \t]+", " ", report)
    if re.search(r"(?i)NOTE: list truncated", report):
        raise ReplyError(f"{source} is incomplete: Maui truncated its list")
    if not re.search(r"(?i)Active Reserved Processors ?: ?\d", report):
        raise ReplyError(f"{source} is cut short, or is not the output of diagnose -r")
    # What Maui has "detected" is what it still keeps back. It says nothing while that is all.
    kept_back = {name: int(slots) for name, slots in _DETECTED.findall(report)}
    rows = list(_ROW.finditer(report))
    starts = [row.start() for row in rows] + [len(report)]
    blocks = [report[start:end] for start, end in zip(starts, starts[1:])]
    if _ACL.search(report, 0, starts[0]) or any(len(_ACL.findall(b)) > 1 for b in blocks):
        raise ReplyError(f"{source} is garbled: a reservation's first line cannot be read")
    found = []
    for row, block in zip(rows, blocks):
        name, start, end, nodes, slots = row.groups()
        if not _STANDING.search(block) or not seconds(start) <= age < seconds(end):
            continue
        if queues := _queues(_first(_ACL, block)):
            free = min(kept_back.get(name, int(slots)), int(slots))
            hosts = re.findall(r"(?:[^\s,{]|\{[^{}]*\})+", _first(_HOSTS, block))
            found.append(Standing(name, queues, int(slots), free, int(nodes), tuple(hosts)))
    return found


def _first(pattern: re.Pattern[str], block: str) -> str:
    match = pattern.search(block)
    return match[1] if match else ""


def seconds(text: str) -> float:
    """A time from now: `[-][D:]HH:MM:SS` or `INFINITY`."""
    sign, parts = -1 if text.startswith("-") else 1, text.lstrip("-").split(":")
    if len(parts) == 1:
        return sign * float("inf")
    return sign * sum(int(part) * unit for part, unit in zip(parts[::-1], (1, 60, 3600, 86400)))


def _queues(acl: str) -> tuple[str, ...]:
    """Name the queues that `CLASS==sdj+:==ops-` admits."""
    items = [item for entry in _CLASSES.findall(acl) for item in entry.split(":")]
    return tuple(dict.fromkeys(filter(None, map(_admitted, items))))


def _admitted(item: str) -> Optional[str]:
    # The last character is an affinity, and even a negative one admits.
    match = re.fullmatch(r"==([^!=]+?)[-+=]?", item)
    return match[1] if match else None
