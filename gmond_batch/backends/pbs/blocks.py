"""The text form: for each server, queue or node a heading, `name = value` lines, a blank line."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from gmond_batch import limits
from gmond_batch.backends.parsing.records import too_long, whole_records
from gmond_batch.errors import ReplyError

_ATTRIBUTE = re.compile(r"\n +([\w.-]+) = ?(.*)")
#: A comment can hold a blank line, so it takes a heading to end a block.
_BOUNDARY = re.compile(r"\n\n(?=\S.*\n +[\w.-]+ =)")


class Record(NamedTuple):
    """A server, queue, node or job, in whichever form it came. Nested names are dotted."""

    name: str
    attributes: dict[str, str]


def records(pieces: Iterable[bytes], heading: str, program: str) -> Iterator[Record]:
    """The blocks whose first line is `heading` and a name. A repeated attribute becomes a list."""
    for block in _blocks(pieces, program):
        first, _, _ = block.partition("\n")
        name = first[len(heading) :].strip()
        if not first.startswith(heading) or len(name.split()) != 1:
            raise garbled(program)
        found = defaultdict(list)
        # Long lines are folded in mid-word, with a tab.
        for key, value in _ATTRIBUTE.findall(block.replace("\n\t", "")):
            found[key].append(value.strip())
        if not found:
            raise garbled(program)
        yield Record(name, {key: ",".join(values) for key, values in found.items()})


def pick(jobs: Iterable[Record], job_id: str) -> Record:
    """The job of that id, under that id: without the server's name. All of `jobs` are read."""
    found = [job for job in jobs if job.name.partition(".")[0] == job_id]
    if not found:
        raise ReplyError(f"the server no longer lists job {job_id}")
    return Record(job_id, found[0].attributes)


def _blocks(pieces: Iterable[bytes], program: str) -> Iterator[str]:
    last = ""
    for piece in whole_records(pieces, b"\n\n", program):
        *whole, last = _BOUNDARY.split(last + piece.decode(errors="replace"))
        yield from filter(None, map(str.strip, whole))
        if len(last) > limits.RECORD_BYTES:
            raise too_long(program)
    if last.strip():
        if not last.endswith("\n\n"):
            raise cut_short(program)
        yield last.strip()


def garbled(program: str) -> ReplyError:
    return ReplyError(f"{program}'s output is garbled: is it another scheduler's {program}?")


def cut_short(program: str) -> ReplyError:
    return ReplyError(f"{program}'s output is garbled or cut short: its last record has no end")
