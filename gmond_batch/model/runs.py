"""What a scheduler's accounting knows of finished work. `None` always means "not known"."""

from __future__ import annotations

from typing import NamedTuple, Optional


class Run(NamedTuple):
    """One stretch of a job on one allocation. A requeued or resized job has several."""

    cluster: str
    #: Tells this run from every other of its cluster.
    key: str
    #: An array task and a component of a heterogeneous job each have an id of their own.
    job: str
    start: int
    end: int
    #: The job as its owner knows it, such as "11_3".
    label: str = ""
    name: str = ""
    user: str = ""
    account: str = ""
    queue: str = ""
    #: The scheduler's word for how it ended, in lower case.
    state: str = ""
    #: As wait(2) gives it: exit 3 is 768.
    status: int = 0
    #: Ended from outside. Such a run has an end before its processes are gone and measured.
    killed: bool = False
    #: Put back in the queue.
    requeued: bool = False
    #: Seconds, without the time spent suspended.
    wall: Optional[int] = None
    cpus: Optional[int] = None
    nodes: Optional[int] = None
    gpus: Optional[int] = None
    user_ms: Optional[int] = None
    system_ms: Optional[int] = None
    #: The peak of the largest task, in bytes.
    rss: Optional[int] = None
    #: From when on it could have started: it was neither held nor waiting for another job.
    eligible: Optional[int] = None

    def after(self, moment: int) -> Run:
        """The part of this run from that moment on."""
        if moment <= self.start:
            return self
        start = min(moment, self.end)
        wall = None if self.wall is None else max(self.wall - (start - self.start), 0)
        return self._replace(start=start, wall=wall)


class Size(NamedTuple):
    """How many CPUs a cluster had for a time."""

    since: int
    until: int
    cpus: int


class Horizon(NamedTuple):
    """How far the accounting can be trusted."""

    #: By the scheduler's clock. Nothing is known of runs that end later.
    time: int
    #: The jobs that have an end, but whose processes are still being stopped.
    completing: frozenset[str] = frozenset()
    #: Whether the database has all that the scheduler had to tell it by then.
    current: bool = True
    #: A job that is killed while suspended ends when it was suspended. None was before this.
    suspended: Optional[int] = None

    def holds_back(self, run: Run) -> bool:
        """Whether some of the run's usage may be yet to arrive."""
        return run.job in self.completing or (run.killed and not self.current)
