"""Reading a long stretch of accounting in pieces that strain neither slurmdbd nor our memory."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Iterator, Sequence
from itertools import islice
from operator import attrgetter
from typing import Callable, NamedTuple

from gmond_batch.backends.slurm.history.accounting import Accounting
from gmond_batch.errors import Error
from gmond_batch.model.runs import Horizon, Run
from gmond_batch.system.durations import DAY

log = logging.getLogger("gmond_batch.grid.usage")

#: How many runs a window should have. One with four times as many is given up for a shorter one.
TARGET = 10_000
#: How many runs are measured, and stored, at a time.
BATCH = 2_500

#: Is told what is being done, how much of it is done, and of how much.
Progress = Callable[[str, int, int], None]


def unseen(task: str, done: int, total: int) -> None:
    """Progress that nobody watches."""


class Window(NamedTuple):
    last: int
    #: Oldest first; never none.
    runs: list[Run]


def best_horizon(accounting: Accounting) -> Horizon:
    """For a reader that can do without the controller. It warns of what may be missing."""
    try:
        horizon = accounting.horizon()
    except Error as error:
        accounting.check_cluster()
        log.warning("the latest jobs may be missing or lack usage: %s", error)
        return Horizon(int(accounting.runner.now()))
    if not horizon.current:
        log.warning("Slurm's database lags: the latest jobs may be missing or lack usage")
    return horizon


def windows(
    accounting: Accounting, first: int, last: int, progress: Progress = unseen, target: int = TARGET
) -> Iterator[Window]:
    """The runs that ended from `first` to `last`.

    A query that fails in the database looks like one that found nothing. So an empty window proves
    nothing, and is asked for again as part of the next.
    """
    origin, reached, step = first, first - 1, 3600
    longest = max(DAY, (last - first) // 50)
    while reached < last:
        step = min(step, last - reached)
        most = 4 * target if step > 1 else None
        with contextlib.closing(accounting.ended(first, reached + step)) as listing:
            runs = list(islice(listing, most))
        if len(runs) == most:
            step = max(step // 8, 1)
            continue
        reached += step
        if runs:
            runs.sort(key=attrgetter("end", "start"))
            yield Window(reached, runs)
            first = reached + 1
        progress("Reading jobs", reached - origin + 1, last - origin + 1)
        fitting = step * target // (len(runs) or 1)
        step = max(min(fitting, step * 4, longest), 1)


def batches(runs: Sequence[Run]) -> Iterator[Sequence[Run]]:
    return (runs[i : i + BATCH] for i in range(0, len(runs), BATCH))
