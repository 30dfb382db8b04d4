"""Running sacct, and cutting its output into rows."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat
from operator import itemgetter
from typing import NamedTuple

from gmond_batch.backends.parsing.records import too_long
from gmond_batch.backends.slurm import table
from gmond_batch.backends.slurm.history.ends import ROW_END_STATES
from gmond_batch.errors import CommandError, ReplyError
from gmond_batch.limits import RECORD_BYTES
from gmond_batch.runner import Command, Reply, Runner
from gmond_batch.system.text import excerpt

#: With states, sacct's times select rows by their end.
ENDED = "--state=" + ",".join(sorted(s.code for s in ROW_END_STATES.values() if s.code))
WITHOUT_STEPS = "--allocations"
#: sacct takes no smaller number for a time.
_EARLIEST = 1_000_001
#: An error, but not a complaint about slurm.conf, which every command repeats.
_FAILURE = re.compile(rb"(?im)error:.*(dbd|database|persist|sql|query|too (much|large|wide))")
_NO_DATABASE = re.compile(r"accounting storage is disabled|not running a supported accounting")


class Row(NamedTuple):
    """A job's or a step's row, under sacct's names. A field that was not asked for is empty."""

    DBIndex: str = ""
    JobIDRaw: str = ""
    JobID: str = ""
    User: str = ""
    UID: str = ""
    Account: str = ""
    Partition: str = ""
    State: str = ""
    ExitCode: str = ""
    Submit: str = ""
    Eligible: str = ""
    Start: str = ""
    End: str = ""
    ElapsedRaw: str = ""
    TimelimitRaw: str = ""
    AllocCPUS: str = ""
    NNodes: str = ""
    NodeList: str = ""
    AllocTRES: str = ""
    ReqTRES: str = ""
    TotalCPU: str = ""
    MaxRSS: str = ""
    TRESUsageInTot: str = ""
    JobName: str = ""
    Cluster: str = ""
    Group: str = ""
    UserCPU: str = ""
    SystemCPU: str = ""
    NTasks: str = ""
    #: The last reason for which it waited.
    Reason: str = ""
    WorkDir: str = ""
    #: Since Slurm 24.05.
    StdOut: str = ""


class Sacct:
    """sacct for one cluster: the named one, else that of slurm.conf."""

    def __init__(self, runner: Runner, cluster: str = "") -> None:
        self.runner = runner
        self.cluster = cluster.lower()

    def rows(self, name: str, fields: Sequence[str], *selection: str) -> Iterator[Row]:
        """Yield the rows that the options select. A recording keeps the reply under `name`."""
        separator = table.draw_separator()
        argv = [
            *("sacct", "--duplicates", "--noheader", "--parsable", "--noconvert"),
            f"--clusters={self.cluster}" if self.cluster else "--local",
            f"--delimiter={separator}",
            f"--format={','.join(fields)}",
            *selection,
        ]
        if not any(option.startswith("--user=") for option in selection):
            argv.append("--allusers")
        notes = {"separator": separator, "fields": list(fields)}
        with self.runner.start(Command(name, argv, table.POLL_ENVIRONMENT, notes)) as reply:
            yield from read(reply)
            # Before 23.11, sacct exits with 0 when the database refuses or drops a query.
            if _FAILURE.search(reply.ending.stderr):
                raise CommandError(f"sacct failed: {excerpt(reply.ending.stderr)}")


def read(reply: Reply) -> Iterator[Row]:
    """Yield the rows of a reply. Only the separator ends a field: names can hold line breaks."""
    separator, fields = table.layout(reply)
    width, end = len(fields), separator.encode()
    in_row_order = itemgetter(*(fields.index(f) if f in fields else width for f in Row._fields))
    values: list[str] = []
    rest = b""
    for piece in reply:
        whole, found, rest = (rest + piece).rpartition(end)
        if len(rest) > RECORD_BYTES:
            raise too_long(reply.program)
        if found:
            values += whole.decode(errors="replace").split(separator)
        usable = len(values) - len(values) % width
        # By columns, as a loop over each row's fields would cost more than sacct itself.
        columns: list[Iterable[str]] = [values[i:usable:width] for i in range(width)]
        columns[0] = map(str.lstrip, columns[0])  # The previous row's line break leads it.
        yield from map(tuple.__new__, repeat(Row), zip(*in_row_order([*columns, repeat("")])))
        del values[:usable]
    if values or rest.strip():
        raise ReplyError(f"{reply.program}'s output is garbled or cut short: it ends in mid-record")


def with_steps(rows: Iterable[Row]) -> Iterator[tuple[Row, list[Row]]]:
    """Yield each job's row with the rows of its steps, which follow it."""
    job, steps = None, list[Row]()
    for row in rows:
        if "." not in row.JobIDRaw:
            if job:
                yield job, steps
            job, steps = row, []
        elif job and row.DBIndex == job.DBIndex:
            steps.append(row)
    if job:
        yield job, steps


def between(first: int, last: int) -> tuple[str, str]:
    """Return the options for a span of time that includes both ends."""
    return f"--starttime={uts(first)}", f"--endtime={uts(last)}"


def of_jobs(serials: Iterable[str]) -> str:
    return "--jobs=" + ",".join(dict.fromkeys(serials))


def uts(moment: int) -> str:
    """Write an epoch second as sacct, sacctmgr and sreport take it."""
    return f"uts{max(moment, _EARLIEST)}"


def has_no_database(error: Exception) -> bool:
    """Whether sacct or sacctmgr failed because the site keeps no accounting."""
    return bool(_NO_DATABASE.search(str(error)))
