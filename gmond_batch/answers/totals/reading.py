"""One pass over the runs of a period, each cut to its part of that period."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import NamedTuple, Optional

from gmond_batch.backends import Backend, Scope
from gmond_batch.errors import Error, SettingError
from gmond_batch.model import JobEnd
from gmond_batch.model.archive import RunUse
from gmond_batch.model.history import ClusterSize, HistoryQuery, KilledBy, Missing, Run
from gmond_batch.readings.archive.lookup import lookup
from gmond_batch.system.durations import HOUR
from gmond_batch.system.progress import Progress, unseen
from gmond_batch.system.words import sentence

#: How many runs are looked up in the archive at a time.
_BATCH = 2_000
_MAY_RUN_AGAIN = (KilledBy.NODE, KilledBy.PREEMPTION)


class Selection(NamedTuple):
    """A period, from `since` up to `until`, and filters for its runs. An empty filter is off."""

    since: int
    until: int
    owners: tuple[str, ...] = ()
    accounts: tuple[str, ...] = ()
    queues: tuple[str, ...] = ()
    cluster: Optional[str] = None


class Part(NamedTuple):
    """The part of a run that lies within the period."""

    run: Run
    #: For how long it held its CPUs, and its GPUs. A suspended job keeps only the GPUs.
    seconds: int
    seconds_with_pauses: int
    #: Whether this is its job's first run in the period. Only that one counts as a job.
    is_first: bool
    #: From eligible to started, if this is a first run that started in the period.
    wait: Optional[int]
    #: Whether it ended in the period.
    ended: bool
    #: What the archive knows of the whole run.
    archived: Optional[RunUse] = None
    #: Whether this is its job's first run that failed in the period.
    is_first_failure: bool = False


class Reading:
    """Reads a period's history. Iterate it once to get the `Part` of each run.

    `missing`, `notes` and `sizes` are complete only after that.
    """

    def __init__(self, backend: Backend, selection: Selection, progress: Progress = unseen) -> None:
        self.since = selection.since
        self.until = min(selection.until, int(backend.runner.now()) + 1)
        if self.since >= self.until:
            raise SettingError("--since must lie in the past")
        self.selection = selection
        #: Whole sentences on what a figure rests on, or on why it is not known.
        self.notes: list[str] = []
        #: The users and queues of all runs that were read, whether or not the filters passed them.
        self.users: set[str] = set()
        self.queues: set[str] = set()
        self._backend = backend
        self._progress = progress
        #: When the first run held its CPUs. It is `until` if none did.
        self.first_use = self.until
        #: For each job that may run again, its last end and whether it has failed. Only these jobs
        #: are kept, to count each once.
        self._may_go_on: dict[tuple[str, Optional[str], str], tuple[int, bool]] = {}
        progress("Reading jobs", 0, self.until - self.since)
        owner = selection.owners[0] if len(selection.owners) == 1 else None
        query = HistoryQuery(self.since, self.until, owner=owner, cluster=selection.cluster)
        self._history = backend.history(query)

    @property
    def missing(self) -> list[Missing]:
        return self._history.missing

    @property
    def size_is_on_record(self) -> bool:
        """Whether `sizes` are from the scheduler's records of the period, and not today's size."""
        return bool(self._history.sizes and self.sizes)

    def __iter__(self) -> Iterator[Part]:
        runs, reached = self._chosen(), self.since
        while batch := list(islice(runs, _BATCH)):
            archived = lookup(self._backend, [run for run in batch if run.gpus and run.started])
            if archived.error:
                self._note(sentence(archived.error))
            for run in batch:
                if part := self._part(run, archived.of(run) if run.gpus else None):
                    yield part
            reached = max(reached, min(batch[-1].ended or self.until, self.until))
            self._progress("Reading jobs", reached - self.since, self.until - self.since)

    @cached_property
    def sizes(self) -> list[ClusterSize]:
        """The cluster's sizes within the period, oldest first. Empty if they are not known."""
        sizes = self._history.sizes
        if sizes is None:
            return self._present_size()
        if not sizes or sizes[0].since > self.first_use:
            self._note(
                f"The shares of the cluster are not known: {self._backend.title} does not tell "
                "its size for this period."
            )
            return []
        cut = (
            s._replace(since=max(s.since, self.since), until=min(s.until, self.until))
            for s in sizes
        )
        return [size for size in cut if size.since < size.until]

    def _chosen(self) -> Iterator[Run]:
        owners, queues = set(self.selection.owners), set(self.selection.queues)
        accounts = {account.lower() for account in self.selection.accounts}
        for run in self._history.runs:
            self.users.add(run.user)
            self.queues.add(run.queue or "")
            if owners and run.user not in owners:
                continue
            if accounts and (run.account or "").lower() not in accounts:
                continue
            if queues and queues.isdisjoint((run.queue or "").split(",")):
                continue
            yield run

    def _part(self, run: Run, archived: Optional[RunUse]) -> Optional[Part]:
        since, until, started = self.since, self.until, run.started
        end = until if run.ended is None else run.ended
        beginning = end if started is None else started
        if end < since or beginning >= until:
            return None
        failed = end < until and run.end is JobEnd.FAILED
        is_first, has_failed = self._recall(run, failed)
        if started is None:
            return Part(run, 0, 0, is_first, None, ended=True)
        start = max(started, since)
        self.first_use = min(self.first_use, start)
        seconds = overlap = max(min(end, until) - start, 0)
        if run.wall_in_period is not None:
            seconds = min(seconds, run.wall_in_period)
        if run.wall_seconds is not None:
            seconds = min(seconds, run.wall_seconds)
        eligible = run.eligible or run.submitted
        wait = max(started - eligible, 0) if is_first and eligible and started >= since else None
        return Part(
            run,
            seconds=seconds,
            seconds_with_pauses=overlap,
            is_first=is_first,
            wait=wait,
            ended=end < until,
            archived=archived,
            is_first_failure=failed and not has_failed,
        )

    def _recall(self, run: Run, failed: bool) -> tuple[bool, bool]:
        """Return whether this is its job's first run, and whether an earlier one has failed."""
        job = run.id, run.task, run.user
        earlier_end, has_failed = self._may_go_on.pop(job, (None, False))
        # Job numbers wrap, so a run that was submitted much later belongs to another job.
        is_first = earlier_end is None or (run.submitted or 0) > earlier_end + HOUR
        has_failed = has_failed and not is_first
        if run.ended and (run.requeued or run.resized or run.killed_by in _MAY_RUN_AGAIN):
            self._may_go_on[job] = run.ended, has_failed or failed
        return is_first, has_failed

    def _present_size(self) -> list[ClusterSize]:
        """Poll for today's size, which stands in where the scheduler keeps no record of it."""
        title = self._backend.title
        try:
            nodes = self._backend.poll(Scope(jobs=False, extras=False)).nodes
        except Error as error:
            self._note(f"The shares of the cluster are not known: {error}.")
            return []
        if not nodes:
            return []
        self._note(f"Shares are of the cluster as it is now: {title} keeps no record of its size.")
        types = Counter[str]()
        for node in nodes:
            types.update({kind.name: round(kind.total) for kind in node.gpu_types})
        cpus, gpus = sum(node.cpus for node in nodes), sum(node.gpus or 0 for node in nodes)
        return [ClusterSize(self.since, self.until, cpus, gpus or None, tuple(types.items()))]

    def _note(self, sentence: str) -> None:
        if sentence not in self.notes:
            self.notes.append(sentence)
