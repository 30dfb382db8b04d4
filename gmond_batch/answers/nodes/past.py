"""How the jobs that ended on one node in the last day ended."""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple, Optional

from gmond_batch.backends import Backend
from gmond_batch.errors import Error
from gmond_batch.model import JobEnd
from gmond_batch.model.history import HistoryQuery, KilledBy, Missing, MissingKind, Run
from gmond_batch.system import durations, words

PERIOD = durations.DAY
#: The key in `Past.counts` of the runs whose end the scheduler does not tell.
UNTOLD = "unknown"
_MOST_LISTED = 10


class EndedRun(NamedTuple):
    id: str
    user: str
    ended: int
    wall_seconds: Optional[int]
    end: Optional[JobEnd]
    killed_by: Optional[KilledBy]
    exit_code: Optional[int]
    signal: Optional[int]


class Past(NamedTuple):
    """The runs that ended on a node since `since`."""

    since: int
    #: How many runs ended, by the values of `JobEnd`, or `UNTOLD`.
    counts: Mapping[str, int]
    #: The last few runs, the latest first.
    latest: tuple[EndedRun, ...]
    #: Why runs may be missing. The counts are whole only if this is empty.
    missing: tuple[Missing, ...]


def past_of(backend: Backend, host: str, now: float) -> Past:
    """Ask the scheduler's history. A failure is reported as `missing`."""
    since = int(now) - PERIOD
    try:
        history = backend.history(HistoryQuery(since=since, host=host))
        runs = [
            _ended_run(backend, run, run.ended)
            for run in history.runs
            if run.ended is not None and run.ended >= since and run.started is not None
        ]
    except Error as error:
        cause = words.sentence(f"the history cannot be read: {error}")
        return Past(since, {}, (), (Missing(MissingKind.UNREADABLE, cause),))
    counts = Counter(run.end.value if run.end else UNTOLD for run in runs)
    latest = heapq.nlargest(_MOST_LISTED, runs, key=lambda run: run.ended)
    return Past(since, dict(counts.most_common()), tuple(latest), tuple(history.missing))


def _ended_run(backend: Backend, run: Run, ended: int) -> EndedRun:
    return EndedRun(
        id=backend.task_id.format(id=run.id, task=run.task) if run.task else run.id,
        user=run.user,
        ended=ended,
        wall_seconds=run.wall_seconds,
        end=run.end,
        killed_by=run.killed_by,
        exit_code=run.exit_code,
        signal=run.signal,
    )
