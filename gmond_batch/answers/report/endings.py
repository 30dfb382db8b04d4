"""How the jobs of a period ended."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from enum import Enum, auto
from typing import NamedTuple, Optional

from gmond_batch.answers.totals import Part, ratio
from gmond_batch.model import JobEnd
from gmond_batch.model.history import KilledBy, Run
from gmond_batch.system.durations import HOUR


class End(Enum):
    COMPLETED = auto()
    FAILED = auto()
    OUT_OF_MEMORY = auto()
    NODE_FAILED = auto()
    OUT_OF_TIME = auto()
    PREEMPTED = auto()
    CANCELLED = auto()
    NEVER_STARTED = auto()
    UNKNOWN = auto()


_BY_KILLER = {
    KilledBy.MEMORY: End.OUT_OF_MEMORY,
    KilledBy.NODE: End.NODE_FAILED,
    KilledBy.PREEMPTION: End.PREEMPTED,
}
_BY_END = {
    JobEnd.COMPLETED: End.COMPLETED,
    JobEnd.FAILED: End.FAILED,
    JobEnd.TIMEOUT: End.OUT_OF_TIME,
    JobEnd.CANCELLED: End.CANCELLED,
}


class Ending(NamedTuple):
    end: End
    jobs: int
    #: Of all jobs that ended.
    share: float
    #: What their last runs held within the period.
    cpu_hours: Optional[float]


class Endings(NamedTuple):
    #: Only the ends that occurred.
    listed: list[Ending]
    jobs: int
    #: The runs after which a job went back into the queue. They end no job.
    requeued_runs: int


class EndingTally:
    """Counts the jobs by how they ended. A job that ran several times counts by its last run."""

    def __init__(self) -> None:
        self._jobs = Counter[End]()
        self._cpu_seconds = defaultdict[End, float](float)
        self._requeued = 0
        #: By job, the end and the CPU seconds of a run that lost its node or was preempted. It ends
        #: the job only if no other run follows.
        self._interrupted: dict[tuple[str, Optional[str], str], tuple[End, float]] = {}

    def add(self, part: Part) -> None:
        run = part.run
        job = run.id, run.task, run.user
        if earlier := self._interrupted.pop(job, None):
            if part.is_first:  # Another job has got the same number.
                self._count(*earlier)
            else:
                self._requeued += 1
        if not part.ended or run.resized:
            return
        if run.requeued:
            self._requeued += 1
        elif run.started is None:
            # A job that was requeued, and then cancelled while it waited, did start once.
            self._jobs[End.NEVER_STARTED if part.is_first else End.CANCELLED] += run.tasks
        else:
            end = _end_of(run)
            cpu_seconds = math.nan if run.cpus is None else run.cpus * part.seconds
            if end in (End.NODE_FAILED, End.PREEMPTED):
                self._interrupted[job] = end, cpu_seconds
            else:
                self._count(end, cpu_seconds)

    def _count(self, end: End, cpu_seconds: float) -> None:
        self._jobs[end] += 1
        self._cpu_seconds[end] += cpu_seconds

    def endings(self) -> Endings:
        """Return the counts. Call this once all parts have been added."""
        while self._interrupted:
            self._count(*self._interrupted.popitem()[1])
        total = sum(self._jobs.values())
        listed = [
            Ending(end, jobs, jobs / total, ratio(self._cpu_seconds[end], HOUR))
            for end in End
            if (jobs := self._jobs[end])
        ]
        return Endings(listed, total, self._requeued)


def _end_of(run: Run) -> End:
    if run.killed_by in _BY_KILLER:
        return _BY_KILLER[run.killed_by]
    return End.UNKNOWN if run.end is None else _BY_END[run.end]
