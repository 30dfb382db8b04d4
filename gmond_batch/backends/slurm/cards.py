"""Which cards running jobs hold. Only `scontrol --details show job` tells.

It escapes nothing, so a job's name or comment can imitate fields and whole records. A record counts
only if it is the only one with its id, has one list of resources, and names the job's own hosts.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Optional

from gmond_batch.backends.parsing.records import whole_records
from gmond_batch.backends.parsing.values import natural
from gmond_batch.backends.slurm import table
from gmond_batch.errors import CommandError, Error
from gmond_batch.model import Job, Placement
from gmond_batch.runner import Command, NotRecorded, Runner
from gmond_batch.system import hostlist

#: What the names of its replies begin with.
REPLY = "cards"
#: scontrol takes one id or none, and all jobs cost the server as much as ten single ones.
MOST_BY_ID = 10

_START = re.compile(r"JobId=([0-9]{1,20}) ")
_NODES = re.compile(r"\s+Nodes=(\S+) CPU_IDs=\S* Mem=\S* GRES=(\S*)")
_RESOURCES = re.compile(rf"JOB_GRES=\S*(?:{_NODES.pattern})+")
#: Such as `gpu:a100:2(IDX:0,3)`, `gpu(CNT:4)` and `shard:3(0/4,3/4)`.
_ITEM = re.compile(r"(?:^|,)(gpu|shard|mps)((?::\(null\)|:[^:(,]*)*)(?:\(([^()]*)\))?")
_RANGE = re.compile(r"([0-9]{1,3})(?:-([0-9]{1,3}))?")

Placements = tuple[Placement, ...]


class Locator:
    """Asks which cards running jobs hold. A job keeps its cards, so each is asked about once."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._known: dict[tuple[str, Optional[int], tuple[str, ...]], Placements] = {}

    def locate(self, jobs: Sequence[Job]) -> dict[Job, Placements]:
        runs = {(job.serial or job.id, job.started, tuple(job.hosts)): job for job in jobs}
        self._known = {run: found for run, found in self._known.items() if run in runs}
        new = [run for run in runs if run not in self._known and run[0].isdigit()]
        if len(new) > MOST_BY_ID:
            records = self._show(REPLY)
        else:
            records = {s: self._show(f"{REPLY}-{s}", s).get(s, []) for s, _, _ in new}
        for run in new:
            serial, _, hosts = run
            if (placements := _placements(records.get(serial, []), hosts)) is not None:
                self._known[run] = placements
        return {runs[run]: placements for run, placements in self._known.items()}

    def _show(self, name: str, *serial: str) -> dict[str, list[str]]:
        """Ask for one job or for all, and return the lists of resources under each id."""
        argv = ["scontrol", "--all", "--local", "--details", "--oneliner", "show", "job", *serial]
        found = defaultdict(list)
        try:
            with self._runner.start(Command(name, argv, table.ENVIRONMENT)) as reply:
                for number, resources in _records(reply):
                    found[number].append(resources)
        except NotRecorded:
            return {}
        except CommandError as error:
            if "Invalid job id" not in str(error):  # That job has ended since.
                raise
        return found


def redact(reply: bytes) -> bytes:
    """Keep only the ids and the resources, since the rest holds command lines and comments."""
    try:
        return "".join(f"JobId={n} {resources}\n" for n, resources in _records([reply])).encode()
    except Error:
        return b""


def _records(pieces: Iterable[bytes]) -> Iterator[tuple[str, str]]:
    """Each record's id and its list of resources, which is empty unless there is just one."""
    number, lists, resources = "", 0, ""
    for piece in whole_records(pieces, b"\n", "scontrol"):
        for line in piece.decode(errors="replace").split("\n"):
            if start := _START.match(line):
                if number:
                    yield number, resources if lists == 1 else ""
                number, lists, resources = start[1], 0, ""
            lists += line.count("JOB_GRES=")
            if lists == 1 and (match := _RESOURCES.search(line)):
                resources = match[0]
    if number:
        yield number, resources if lists == 1 else ""


def _placements(records: Sequence[str], hosts: Sequence[str]) -> Optional[Placements]:
    if len(records) != 1:
        return None
    try:
        placements = tuple(
            Placement(host, *_gpus(gres))
            for folded, gres in _NODES.findall(records[0])
            for host in hostlist.expand(folded)
        )
    except (ValueError, Error):
        return None
    return placements if hosts and sorted(p.host for p in placements) == sorted(hosts) else None


def _gpus(gres: str) -> tuple[int, Optional[tuple[int, ...]]]:
    """The whole cards of a GRES list, and the numbers of those and of the shared ones."""
    numbers: set[int] = set()
    whole, numbered = 0, True
    for kind, details, remark in _ITEM.findall(gres):
        listed = _numbers(remark)
        numbered &= listed is not None
        numbers.update(listed or ())
        if kind == "gpu":
            whole += _count(details, remark) if listed is None else len(listed)
    return whole, tuple(sorted(numbers)) if numbered else None


def _count(details: str, remark: str) -> int:
    """Count cards that have no device files, and so no numbers."""
    text = (remark if remark.startswith("CNT:") else details).rpartition(":")[2]
    return natural(text) if text.isdigit() else 1


def _numbers(remark: str) -> Optional[list[int]]:
    """Read the card numbers of `IDX:0-1,3`, or those with shares in use from `0/4,3/4`."""
    if remark in ("IDX:", "IDX:N/A"):
        return []
    if remark.startswith("IDX:"):
        numbers: set[int] = set()
        for text in remark[4:].split(","):
            if not (span := _RANGE.fullmatch(text)):
                raise ValueError(f"{text[:40]!r} is not a range of cards")
            numbers.update(range(int(span[1]), int(span[2] or span[1]) + 1))
        return sorted(numbers)
    if "/" in remark:
        shares = (pair.partition("/")[0] for pair in remark.split(","))
        return [number for number, used in enumerate(shares) if used not in ("0", "-")]
    return None
