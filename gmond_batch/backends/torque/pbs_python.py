"""Asking Torque through pbs_python: one run of the bridge script a poll.

PBSQuery needs Python 2, and a frozen server stops its whole process, so it is never imported here.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Optional

from gmond_batch.backends.parsing.records import whole_records
from gmond_batch.backends.pbs import server
from gmond_batch.backends.pbs.blocks import Record
from gmond_batch.backends.torque import bridge
from gmond_batch.errors import ReplyError
from gmond_batch.runner import Command

NAME = "pbs_python"


def command(interpreter: str, parts: Sequence[str], host: str) -> Command:
    argv = [interpreter, bridge.__file__, ",".join(parts)]
    if host:
        argv.append(host)
    return Command("pbs-python", argv)


class Bridged:
    """The bridge's output. Its parts must be read in the order in which they were asked for."""

    def __init__(self, pieces: Iterable[bytes]) -> None:
        self._lines = (
            _line(line)
            for piece in whole_records(pieces, b"\n", NAME)
            for line in piece.splitlines()
        )

    def nodes(self) -> Iterator[Record]:
        return self._part("nodes")

    def queues(self) -> Iterator[Record]:
        return self._part("queues")

    def jobs(self, *, with_usage: bool = True) -> Iterator[Record]:
        """Yield the jobs, always with their usage, since the bridge prints that anyway."""
        return self._part("jobs")

    def job(self, job_id: str) -> Iterator[Record]:
        """The bridge prints every job, so the caller must pick."""
        return self._part("jobs")

    def server(self) -> Record:
        """The last part. Reading on to the end checks the exit status."""
        found = server.only(self._part("server"), NAME)
        for _ in self._lines:
            pass
        return found

    def _part(self, wanted: str) -> Iterator[Record]:
        # A recording may hold more parts than this poll wants.
        for part, record in self._lines:
            if part == wanted:
                if record is None:
                    return
                yield record
        raise ReplyError(f"{NAME}'s output is cut short: it ends before all of the {wanted}")


def _line(line: bytes) -> tuple[str, Optional[Record]]:
    try:
        fields = json.loads(line)
        if isinstance(fields, list) and len(fields) == 1:
            return fields[0], None
        part, name, attributes = fields
        # This raises unless the name and every value are valid text.
        "".join([name, *attributes.values()]).encode()
    except (ValueError, TypeError, AttributeError, RecursionError):
        raise ReplyError(f"{NAME}'s output is garbled or cut short") from None
    return part, Record(name, attributes)
