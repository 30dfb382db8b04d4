"""`pbs_rstat -f`: advance, standing and maintenance reservations."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from gmond_batch.backends.openpbs import times
from gmond_batch.backends.parsing.values import or_none
from gmond_batch.model.nodes import Window

#: The states of a reservation that holds no nodes and will hold none.
_VOID = re.compile("UNCONFIRMED|FINISHED|DELET")


class Reservation(NamedTuple):
    queue: str
    #: A standing reservation's window is its next occurrence.
    window: Window


def parse(listing: bytes, hosts_of: Mapping[str, tuple[str, ...]]) -> Iterator[Reservation]:
    """`hosts_of` gives the hosts of a text such as `(a:ncpus=2)+(b:ncpus=4)`."""
    for block in f"\n\n{listing.decode(errors='replace')}".split("\n\nResv ID: ")[1:]:
        number = block.partition("\n")[0].partition(".")[0]
        # The first value of a key wins: a later one is part of some user's text.
        values = dict(reversed(re.findall(r"(?m)^([\w.]+) = (.*)", block)))
        start = or_none(times.epoch, values.get("reserve_start"))
        if start is None or _VOID.search(values.get("reserve_state", "")):
            continue
        window = Window(
            name=number,
            start=start,
            end=or_none(times.epoch, values.get("reserve_end")),
            hosts=hosts_of[values.get("resv_nodes", "")],
            maintenance=number.startswith("M"),
        )
        yield Reservation(values.get("queue", number), window)


def redact(listing: bytes) -> bytes:
    return re.sub(rb"(?m)^Variable_List = .*\n?", b"", listing)
