"""What is asked of Slurm for one question. Each query is made when it is first needed, and once.

The commands filter only to spare the controller. Each parser picks its own records, so a recording
of whole lists answers for any job.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Callable, Optional, TypeVar

from gmond_batch.backends.base import Backend
from gmond_batch.backends.parsing.records import whole_records
from gmond_batch.backends.slurm import reservations, table
from gmond_batch.backends.slurm.jobs import SIZES, Listing
from gmond_batch.backends.slurm.why import ask, shape
from gmond_batch.backends.slurm.why.ask import Row
from gmond_batch.backends.slurm.why.site import Site
from gmond_batch.errors import CommandError, Error
from gmond_batch.model import Job, Snapshot
from gmond_batch.model.history import HistoryQuery, Run
from gmond_batch.runner import Command, NotRecorded

V = TypeVar("V")

JOB_FIELDS = (
    *("JobID", "ArrayJobID", "ArrayTaskID", "HetJobID", "State", "Reason", "Name", "UserName"),
    *("UserID", "Account", "QOS", "PriorityLong", "StartTime", "EndTime", "SchedNodes"),
    *("Dependency", "Reservation", "ReqNodes", "Feature", "OverSubscribe", "NumTasks"),
    *("MinMemory", "tres-alloc", "Partition", "TimeLimit"),
)
LINE_FIELDS = (
    *("JobID", "ArrayTaskID", "PriorityLong", "Partition", "Reason"),
    *("StartTime", "SchedNodes"),
)
FACTORS = {"fair share": "F", "age": "A", "QOS": "Q", "partition": "P", "size": "J", "nice": "N"}
PRIORITY_FORMAT = " ".join(f"%{letter}" for letter in ("i", *FACTORS.values()))

#: After this many queries of one kind about single jobs, the whole list costs less.
_MOST_QUERIES = 8


class Inquiry:
    """What Slurm is asked in order to explain a job.

    `listing` is the latest poll's, and `whole_queue` lists all jobs as a poll would.
    """

    def __init__(
        self,
        backend: Backend,
        snapshot: Snapshot,
        site: Site,
        listing: Listing,
        whole_queue: Callable[[Snapshot], list[Job]],
    ) -> None:
        self.snapshot = snapshot
        self.site = site
        self.now = snapshot.taken
        self.runner = backend.runner
        #: Why each of the lesser queries failed, as whole sentences.
        self.failures: dict[str, str] = {}
        self._backend = backend
        self._listing = listing
        self._whole_queue = whole_queue
        self._asked: defaultdict[str, set[Optional[str]]] = defaultdict(set)
        self._rows: defaultdict[str, dict[str, Row]] = defaultdict(dict)
        self._shapes: dict[str, dict[str, str]] = {}

    def request(self, number: str, serial: str) -> Optional[Row]:
        """All that is known of one pending record of the job `number`."""
        self.job(number)
        row = {**self._polled.get(serial, {}), **self._rows[number].get(serial, {})}
        if "Partition" not in row:
            return None
        if (which := self._next_query("shape", serial)) is not None:
            self._lesser("the job's shape", lambda: self._read_shapes(which))
        return ask.clean({"JobID": serial, **row, **self._shapes.get(serial, {})})

    def job(self, number: str) -> list[Row]:
        """The rows of a job: its tasks or components, ended ones too. Unset fields are empty."""
        if (which := self._next_query("job", number)) is not None:
            filters = [f"--jobs={each}" for each in which]
            self._lesser("details", lambda: self._read_jobs(filters))
        return list(self._rows[number].values())

    @cached_property
    def queue(self) -> Sequence[Job]:
        """Every job that the caller may see. This grows with the queue, as `line` does."""
        return self._lesser("the other jobs", lambda: self._whole_queue(self.snapshot)) or []

    @cached_property
    def line(self) -> list[Row]:
        """Every pending job, with its priority."""
        command = table.command("line", ["squeue", "--states=PD", "--sort=i"], LINE_FIELDS)
        return self._lesser("the other jobs", lambda: self._table(command)) or []

    @cached_property
    def reservations(self) -> list[reservations.Reserved]:
        found = self._lesser("reservations", lambda: reservations.read(self.runner)) or []
        return [each for each in found if each.window.end is None or each.window.end > self.now]

    def lost_run(self, job: Job) -> Optional[Run]:
        """The latest run after which a job was requeued."""

        def read() -> list[Run]:
            return list(self._backend.history(HistoryQuery(job=job.id)).runs)

        if not self._next_query("history", job.id):
            return None
        runs = self._lesser("earlier runs", read) or []
        lost = [run for run in runs if run.task == job.task and run.ended]
        return max(lost, key=lambda run: run.ended or 0, default=None)

    def factors(self, serial: str) -> dict[str, int]:
        """The parts of a job's priority. There are none under priority/basic or PrivateData."""
        if not self._next_query("priorities", serial):
            return {}
        argv = ["sprio", "--local", "--noheader", f"--jobs={serial}", f"--format={PRIORITY_FORMAT}"]
        command = Command("priorities", argv, {"SPRIO_*": None, **table.ENVIRONMENT})
        reply = self._lesser("priorities", lambda: self.runner.attempt(command).stdout) or b""
        for line in reply.decode(errors="replace").split("\n"):
            if re.fullmatch(rf"\s*{serial}(\s+-?\d{{1,12}}){{{len(FACTORS)}}}\s*", line, re.ASCII):
                return dict(zip(FACTORS, map(int, line.split()[1:])))
        return {}

    def _next_query(self, kind: str, job: str) -> Optional[tuple[str, ...]]:
        """What to ask for: this job, all jobs (an empty tuple), or nothing new (`None`)."""
        asked = self._asked[kind]
        if None in asked or job in asked:
            return None
        is_single = len(asked) < _MOST_QUERIES
        asked.add(job if is_single else None)
        return (job,) if is_single else ()

    def _lesser(self, what: str, read: Callable[[], V]) -> Optional[V]:
        """Make a query that the answer can do without. A failure is noted, and gives `None`."""
        try:
            return read()
        except NotRecorded:
            return None
        except Error as error:
            self.failures[what] = f"Slurm could not be asked for {what}: {error}."
            return None

    @cached_property
    def _polled(self) -> dict[str, Row]:
        """The poll's fields of each pending job, by serial."""
        dependencies = self._listing.dependencies
        return {
            serial: {
                **alike.shared,
                **dict(zip(SIZES, sizes)),
                "Dependency": dependencies.get(serial, ""),
            }
            for alike in self._listing.requests
            for sizes, serials in alike.serials.items()
            for serial in serials
        }

    def _read_jobs(self, filters: Sequence[str]) -> None:
        command = table.command("job details", ["squeue", "--states=all", *filters], JOB_FIELDS)
        try:
            rows = self._table(command)
        except CommandError as error:
            if "Invalid job id" not in str(error):
                raise
            rows = []
        for row in rows:
            for number in {row["JobID"], row["ArrayJobID"], row["HetJobID"]} - {""}:
                self._rows[number][row["JobID"]] = row

    def _read_shapes(self, serials: Sequence[str]) -> None:
        with self.runner.start(shape.command(*serials)) as reply:
            for piece in whole_records(reply, b"\n", reply.program):
                self._shapes.update(shape.parse(piece.decode(errors="replace")))

    def _table(self, command: Command) -> list[Row]:
        with self.runner.start(command) as reply:
            return [ask.clean(row) for row in table.rows(reply)]
