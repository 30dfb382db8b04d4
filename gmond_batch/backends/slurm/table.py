"""Tables from Slurm's commands.

Slurm escapes nothing, and names hold newlines and any other byte. So each call draws a separator
that no user can guess, and a record is a fixed number of fields, not a line.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from itertools import repeat
from typing import Optional

from gmond_batch import limits
from gmond_batch.backends.parsing.records import too_long, whole_records
from gmond_batch.errors import CommandError, ReplyError
from gmond_batch.runner import Command, Reply
from gmond_batch.system.text import excerpt

ENVIRONMENT: Mapping[str, Optional[str]] = {
    # These filter or reshape the output without a word.
    "SQUEUE_*": None,
    "SINFO_*": None,
    "SACCT_*": None,
    "SCONTROL_*": None,
    "SLURM_CLUSTERS": None,
    "SLURM_TIME_FORMAT": "%s",
    # Otherwise a long list of array tasks is cut.
    "SLURM_BITSTR_LEN": "0",
}
#: Where every time is an epoch, the zone does not matter. Without one, the C library looks at
#: /etc/localtime for each time that it prints, which is a sixth of squeue's CPU.
POLL_ENVIRONMENT: Mapping[str, Optional[str]] = {**ENVIRONMENT, "TZ": "UTC0"}


class UnknownField(CommandError):
    """This version of Slurm lacks a field that we asked for."""


def draw_separator() -> str:
    # "@" first, as a digit would be read as a width. 48 bits cannot be guessed.
    alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_~"
    return "@" + "".join(alphabet[byte % 64] for byte in os.urandom(8))


def command(name: str, argv: Sequence[str], fields: Sequence[str]) -> Command:
    """A call of squeue or sinfo for these fields."""
    separator = draw_separator()
    columns = ",".join(f"{field}:{separator}" for field in fields)
    notes = {"separator": separator, "fields": list(fields)}
    argv = [*argv, "--all", "--local", "--noheader", "-O", columns]
    return Command(name, argv, POLL_ENVIRONMENT, notes)


def rows(reply: Reply, required: Sequence[str] = ()) -> Iterator[dict[str, str]]:
    """The records of a reply, each by field. Every field ends in the separator."""
    separator, fields = layout(reply, required)
    width, end = len(fields), separator.encode()
    values: list[str] = []
    rest = b""
    for piece in reply:
        whole, found, rest = (rest + piece).rpartition(end)
        if len(rest) > limits.RECORD_BYTES:
            raise too_long(reply.program)
        if found:
            values += whole.decode(errors="replace").split(separator)
        usable = len(values) - len(values) % width
        for start in range(0, usable, width):
            # The line break that ends a record leads the first field of the next.
            values[start] = values[start].lstrip()
            yield dict(zip(fields, values[start : start + width]))
        del values[:usable]
    _check_end(reply, whole=not values and not rest.strip())


def heads_and_tails(reply: Reply, own: int) -> Iterator[list[str]]:
    """Yield each record as its first `own` fields, and then the rest in one string.

    That takes a third of the work of splitting every field.
    """
    separator, fields = layout(reply)
    end, rest = separator + "\n", ""
    for piece in whole_records(reply, end.encode(), reply.program):
        text = rest + piece.decode(errors="replace")
        *records, rest = text.split(end)
        if text.count(separator) != len(records) * len(fields):
            *records, rest = _rejoined([*records, rest], separator, len(fields))
            if len(rest) > limits.RECORD_BYTES:
                raise too_long(reply.program)
        yield from map(str.split, records, repeat(separator), repeat(own))
    if rest.endswith(end):  # It has its end, and lacks only some field.
        yield rest.removesuffix(end).split(separator, own)
    _check_end(reply, whole=rest.endswith(end) or not rest.strip())


def _rejoined(parts: Sequence[str], separator: str, width: int) -> list[str]:
    """Undo the cuts before fields that begin with a line break, as a user's account can."""
    records: list[str] = []
    fields = width
    for part in parts:
        more = part.count(separator) + 1
        if fields + more <= width:
            records[-1] += f"{separator}\n{part}"
            fields += more
        else:
            records.append(part)
            fields = more
    return records


def _check_end(reply: Reply, *, whole: bool) -> None:
    # An unknown field is an empty column and exit 0.
    if b"Invalid job format specification" in reply.ending.stderr:
        raise UnknownField(excerpt(reply.ending.stderr))
    if not whole:
        raise ReplyError(f"{reply.program}'s output is garbled or cut short: it ends in mid-record")


def layout(reply: Reply, required: Sequence[str] = ()) -> tuple[str, list[str]]:
    """The separator and the fields that a reply was asked with."""
    separator, fields = reply.notes.get("separator"), reply.notes.get("fields")
    if not (separator and isinstance(separator, str) and fields and isinstance(fields, list)):
        raise ReplyError(f"the recording lacks the separator or the fields of {reply.program}")
    for field in required:
        if field not in fields:
            raise ReplyError(f"the recording of {reply.program} lacks the field {field}")
    return separator, [str(field) for field in fields]
