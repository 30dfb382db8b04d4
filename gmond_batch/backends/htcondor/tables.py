"""Tables from condor_q and condor_status.

A user can give nearly any attribute of a job any type and any text, and condor_q escapes nothing.
Even `GlobalJobId` can be edited, so it cannot tell whose queue a job is in. Hence jobs are asked
for with a print format (the .cpf files) rather than with `-af`:

- A title names the schedd before its jobs, and a heading names the columns.
- `PRINTF` prints a number or nothing. In texts, spaces and control characters become `%20`,
  and a percent sign `%25`.
- `WIDTH 0` turns padding off. Columns keep the default space between them, since the condor_q of
  10.1 crashes on any other.

Only daemons write the collector's ads, so `-af:t` is enough for condor_status.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from operator import itemgetter
from pathlib import Path
from typing import Callable, Optional

from gmond_batch.backends.parsing.records import Tally, whole_records
from gmond_batch.errors import LimitError, ReplyError
from gmond_batch.limits import RECORDS
from gmond_batch.runner import Command, Reply

_TITLES = ("-- Schedd: ", "-- Submitter: ")
_EMPTY = "All queues are empty"
#: No real count, size in MiB or time is as large. A user's attribute can be.
_ABSURD = 1e11


def queue_command(name: str, *options: str, schedd: str = "") -> Command:
    """A call of condor_q, for every schedd or for one, with the print format of that name."""
    columns = Path(__file__).with_name(f"{name}.cpf")
    whom = ["-name", schedd] if schedd else ["-global"]
    argv = ["condor_q", *whom, "-allusers", *options, "-print-format", str(columns)]
    return Command(f"{name} {schedd}".strip(), argv)


def queue_rows(
    reply: Reply, columns: Sequence[str], tally: Tally
) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Each row's schedd, and its values for these columns. One that the reply lacks is empty."""
    schedd, width, pick = "", 0, _picker((), columns)
    for line in _lines(reply):
        if width and line[:1].isdigit():
            values = line.split(" ", width - 1)
            if len(values) != width:
                tally.skip(ValueError("a row lacks some columns"))
                continue
            tally.read += 1
            if tally.read > RECORDS:
                raise LimitError(f"{reply.program} listed more than {RECORDS:,} records")
            values.append("")
            yield schedd, pick(values)
        elif line.startswith(_TITLES):
            schedd, width = line.partition(": ")[2].partition(" : ")[0], 0
        elif schedd and line.startswith("cluster "):
            heading = line.split()
            width, pick = len(heading), _picker(heading, columns)
        elif line and line != _EMPTY:
            tally.skip(ValueError("a line is neither a title nor a row"))
    tally.finish()


def status_command(name: str, options: Sequence[str], columns: Mapping[str, str]) -> Command:
    """A call of condor_status. `columns` has our name and the expression of each."""
    argv = ["condor_status", *options, "-af:t", *columns.values()]
    return Command(name, argv, notes={"columns": list(columns)})


def status_rows(reply: Reply) -> Iterator[dict[str, str]]:
    """Each ad's values by column, less those that are undefined. A damaged row has none."""
    columns = reply.notes.get("columns")
    if not isinstance(columns, list):
        raise ReplyError(f"the recording lacks the columns of {reply.program}")
    names = [str(column) for column in columns]
    for line in filter(None, _lines(reply)):
        values = line.split("\t")
        pairs = zip(names, values) if len(values) == len(names) else ()
        yield {name: value for name, value in pairs if value not in ("undefined", "error")}


def one_line(attribute: str) -> str:
    """An expression for an administrator's text that cannot break a row."""
    return f'replaceall("[[:cntrl:]]", {attribute}, " ")'


def number(value: Optional[str]) -> Optional[float]:
    """A count, a size or a time; `None` for anything that cannot be one."""
    try:
        found = float(value or "")
    except ValueError:
        return None
    return found if 0 <= found < _ABSURD else None


def whole_number(value: Optional[str]) -> Optional[int]:
    found = number(value)
    return None if found is None else int(found)


def text(value: str) -> Optional[str]:
    """Decode a text that condor_q printed."""
    return value.replace("%20", " ").replace("%25", "%").strip() or None


def _picker(
    heading: Sequence[str], columns: Sequence[str]
) -> Callable[[list[str]], tuple[str, ...]]:
    """Make a function that picks these columns from a row, and its last value for a missing one."""
    return itemgetter(*(heading.index(name) if name in heading else -1 for name in columns))


def _lines(reply: Reply) -> Iterator[str]:
    cut_short = False
    for piece in whole_records(reply, b"\n", reply.program):
        # Not `splitlines`, which also breaks at characters that a job's name may hold.
        *lines, rest = piece.decode(errors="replace").split("\n")
        cut_short = bool(rest)
        yield from lines
    if cut_short:
        raise ReplyError(f"{reply.program}'s output is cut short: it ends in mid-line")
