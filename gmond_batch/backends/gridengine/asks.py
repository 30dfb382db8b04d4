"""Read a pending job's requests from its row in `qstat -r`."""

from __future__ import annotations

import html
import re
from collections.abc import Sequence
from typing import NamedTuple, Optional

from gmond_batch.backends.parsing.records import Memo
from gmond_batch.backends.parsing.xmlstream import END

#: The tag, the `name` attribute and the text of each element that restricts where a job runs.
_DEMAND = re.compile(
    "<((?:master_|slave_)?hard_req(?:uest|_queue)|requested_pe|checkpoint_env)"
    f"(?: name=.([^'\">]*))?[^>]*>([^{END}]*)"
)
_PREDECESSOR = re.compile("<(ad_)?predecessor_jobs>([0-9]{1,18})")
_NO_PRIORITY = "<JAT_prio>0.00000"

_Element = tuple[str, str, str]


class Ask(NamedTuple):
    """A job's hard requests."""

    #: Pairs of a complex's name and the value as it was typed.
    resources: tuple[tuple[str, str], ...] = ()
    #: The patterns of `-q`.
    queues: tuple[str, ...] = ()
    #: The pattern of its parallel environment, and the fewest slots that it takes.
    environment: Optional[str] = None
    slots: int = 1
    #: Whether it would take more slots too.
    is_range: bool = False
    #: Phrases for the requests that are not in the fields above.
    unweighed: tuple[str, ...] = ()
    #: The places that refuse it, and those whose access lists admit it. See `Place.names`.
    refused: frozenset[str] = frozenset()
    admitted: frozenset[str] = frozenset()
    #: Its project, which is empty if it has none. `None` until `qstat -j` has told it.
    project: Optional[str] = None


class Asks:
    """The requests and dependencies of a listing's pending jobs, by job number."""

    def __init__(self) -> None:
        self.of: dict[str, Ask] = {}
        #: By job number, the jobs that it waits for and what each must do.
        self.awaited: dict[str, dict[str, str]] = {}
        #: The jobs that the scheduler has not ranked: new ones, and those with a later start time.
        self.unranked: set[str] = set()
        self._asks = Memo[Sequence[_Element], Ask](_ask)
        # Jobs that differ in one request share the others, so each is held only once.
        self._elements = Memo[_Element, _Element](lambda element: element)

    def note(self, number: str, row: str, *, is_held: bool) -> None:
        elements = tuple([self._elements[each] for each in _DEMAND.findall(row)])
        self.of[number] = self._asks[elements]
        if not is_held:
            if _NO_PRIORITY in row:
                self.unranked.add(number)
        elif found := _PREDECESSOR.findall(row):
            self.awaited[number] = {
                other: "end its matching tasks (-hold_jid_ad)" if by_task else "end (-hold_jid)"
                for by_task, other in found
            }


def _ask(elements: Sequence[_Element]) -> Ask:
    resources, queues, unweighed = [], [], []
    environment, slots = None, "1"
    for tag, escaped_name, escaped_text in elements:
        name, text = html.unescape(escaped_name), html.unescape(escaped_text)
        if tag == "hard_request":
            resources.append((name, text))
        elif tag == "hard_req_queue":
            queues.append(text)
        elif tag == "requested_pe":
            environment, slots = name, text
        elif tag == "checkpoint_env":
            unweighed.append("its -ckpt")
        else:
            unweighed.append("its -masterq or -scope")
    if any(tag == "master_hard_req_queue" for tag, _, _ in elements):
        # The master task may then run outside the queues of -q.
        queues = []
    return Ask(
        resources=tuple(resources),
        queues=tuple(queues),
        environment=environment,
        slots=_fewest(slots) if environment else 1,
        is_range=not slots.isdigit(),
        unweighed=tuple(dict.fromkeys(unweighed)),
    )


def _fewest(ranges: str) -> int:
    """Read `4`, `4-8`, `-8` or `2,4`. The row's own `slots` may be the most of a range."""
    starts = [re.match(r"\s*([0-9]{0,9})", each) for each in ranges.split(",")]
    return max(min(int(start[1] or 1) for start in starts if start), 1)
