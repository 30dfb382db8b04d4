"""The text of `qstat -f -w`. The JSON form is not used: any one job can make it invalid."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence

from gmond_batch.backends.parsing.records import too_long
from gmond_batch.backends.pbs.blocks import Record, cut_short, garbled
from gmond_batch.limits import RECORD_BYTES

_HEADING = "Job Id: "
_BOUNDARY = "\n\n" + _HEADING
#: The attributes that every poll reads of a job, besides its owner and its GPUs.
_ATTRIBUTES = (
    "Account_Name",
    "Job_Name",
    "Resource_List.mem",
    "Resource_List.ncpus",
    "Resource_List.nodect",
    "Resource_List.walltime",
    "Resource_List.place",
    "Resource_List.select",
    "array_indices_remaining",
    "array_indices_submitted",
    "array_state_count",
    "comment",
    "ctime",
    "depend",
    "egroup",
    "estimated.start_time",
    "etime",
    "exec_vnode",
    "job_state",
    "max_run_subjobs",
    "project",
    "qtime",
    "queue",
    "stime",
)
#: The attributes for `why` and `waste`. A capture keeps both kinds, and nothing else.
_DETAILS = (
    "Execution_Time",
    "Hold_Types",
    "estimated.exec_vnode",
    "resources_used.cput",
    "resources_used.walltime",
)


class Format:
    """Reads `qstat -f -w`, and picks only the attributes that are needed."""

    def __init__(
        self, gpu_resource: str, *, with_details: bool = True, only: Sequence[str] = ()
    ) -> None:
        """`only` names the attributes to read in place of a poll's."""
        self.gpu_key = f"Resource_List.{gpu_resource}"
        names = (*_ATTRIBUTES, *_DETAILS) if with_details else _ATTRIBUTES
        keys = "|".join(map(re.escape, (*(only or names), self.gpu_key)))
        # qstat spells some bytes of a user's text as "^" and a line break, so what follows one is
        # no attribute. The owner's line follows only the name, which cannot hold such bytes.
        # An array's Error_Path ends in "^array_index^", and a start time or the holds follow it.
        trusted = "Job_Owner|Execution_Time|Hold_Types" if with_details else "Job_Owner"
        self._attribute = re.compile(rf"\n    ({trusted}|(?<!\^\n    )(?:{keys})) = (.*)")

    def records(self, pieces: Iterable[bytes]) -> Iterator[Record]:
        """Each job. Raises `ReplyError` at the end if the last one is not whole."""
        rest = b""
        for piece in pieces:
            whole, found, rest = (rest + piece).rpartition(_BOUNDARY.encode())
            if found:
                yield from self._records(whole)
                rest = _HEADING.encode() + rest
            elif len(rest) > RECORD_BYTES:
                raise too_long("qstat")
        if rest.strip():
            if not rest.endswith(b"\n\n"):
                raise cut_short("qstat")
            yield from self._records(rest)

    def redact(self, reply: bytes) -> bytes:
        """Keep only what `records` reads, since a command line may run over lines of any shape."""
        if not reply.strip():
            return reply
        if not reply.lstrip().startswith(_HEADING.encode()):
            return b"(withheld: this was not a job list)\n\n"
        kept = []
        for name, attributes in self._records(reply):
            lines = [_HEADING + (name if name[:1].isdigit() else "?")]
            lines += [f"    {key} = {value}" for key, value in reversed(attributes.items())]
            # A line that ends in "^" would hide the next one, so a dummy line follows it.
            kept.append("\n".join([*lines, ""]).replace("^\n", "^\n(removed)\n"))
        # A reply that was cut short must stay so.
        ending = "\n" if reply.endswith(b"\n\n") else ""
        return ("\n".join(kept) + ending).encode()

    def _records(self, whole: bytes) -> Iterator[Record]:
        text = whole.decode(errors="replace").lstrip()
        if not text.startswith(_HEADING):
            raise garbled("qstat")
        for block in text[len(_HEADING) :].split(_BOUNDARY):
            # The first value of a key wins: a later one is part of some user's text.
            pairs = reversed(self._attribute.findall(block))
            yield Record(block.partition("\n")[0], dict(pairs))
