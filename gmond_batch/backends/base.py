"""The interface of every backend."""

from __future__ import annotations

import socket
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Callable, ClassVar, NamedTuple, Optional, TypeVar

from gmond_batch.backends.parts import Part
from gmond_batch.backends.why import ids, lookup, settled
from gmond_batch.backends.why.witness import Witness
from gmond_batch.errors import Error
from gmond_batch.model import CpuUse, Job, JobState, Node, Placement, Snapshot
from gmond_batch.model.cards import DeviceOrder
from gmond_batch.model.explanation import Explanation
from gmond_batch.model.history import (
    Allowance,
    History,
    HistoryQuery,
    Missing,
    MissingKind,
    Resource,
    Run,
)
from gmond_batch.model.privacy import Privacy
from gmond_batch.runner import NotRecorded, Runner
from gmond_batch.settings import Settings

V = TypeVar("V")


class Scope(NamedTuple):
    """The parts of a poll that cost extra. A backend may give more if that is free."""

    jobs: bool = True
    #: The queues' limits.
    limits: bool = False
    #: Every host of a parallel job.
    hosts: bool = False
    #: The server's health, its licences and fair share.
    extras: bool = True
    #: Whether the poll only feeds the metrics. Jobs may then lack name, time limit and memory.
    brief: bool = False
    #: For `why`: only the job of this bare number, or this user's jobs, are wanted. A backend may
    #: list more. It lists them even if the scheduler hides others, and then sets `jobs_failure`.
    job: Optional[str] = None
    owner: Optional[str] = None
    #: What running jobs and the nodes' cards are doing, where the scheduler measures that.
    usage: bool = False
    #: What is planned: `Snapshot.windows`, and the planned starts of pending jobs.
    plans: bool = False

    @property
    def narrow(self) -> bool:
        """Whether only one job, or one user's jobs, are wanted."""
        return bool(self.job or self.owner)


class Backend(Witness, ABC):
    """One system to poll. Creating it runs nothing."""

    #: The program that `detect` looks for.
    telltale: ClassVar[str] = ""
    #: The remedy for each part that can fail, by the part's name. `{user}` is whoever polls.
    remedies: ClassVar[Mapping[str, str]] = {}
    #: Whether its nodes list their cards one by one, with readings.
    lists_cards: ClassVar[bool] = False
    #: Why GLUE cannot describe it, if it cannot.
    no_glue: ClassVar[str] = ""
    #: The environment variables that lead its programs to the server. `install` keeps them.
    variables: ClassVar[tuple[str, ...]] = ()
    #: The settings that a recording must keep to give the same figures.
    recorded_settings: ClassVar[tuple[str, ...]] = ()
    #: Whether its programs depend on a setuid helper, which a hardened service would disable.
    needs_setuid: ClassVar[bool] = False
    #: Whether every host publishes its own figures, rather than one host the cluster's.
    per_host: ClassVar[bool] = False

    def __init__(self, runner: Runner, settings: Settings) -> None:
        self.runner = runner
        self.settings = settings
        #: What the `backend` setting calls it.
        self.name = type(self).__name__.lower()
        self._parts: list[Part[Any]] = []

    def part(self, name: str, read: Callable[..., V], every: float, keep: bool = False) -> Part[V]:
        """Declare an optional query of this backend. The arguments are those of `Part`."""
        part = Part(name, read, every, keep=keep, clock=self.runner.elapsed)
        self._parts.append(part)
        return part

    def part_errors(self) -> dict[str, str]:
        """Why each failing part fails, for `Snapshot.errors`."""
        return {part.name: part.error for part in self._parts if part.error}

    @abstractmethod
    def poll(self, scope: Scope) -> Snapshot:
        """Ask the system. Raises `errors.Error` rather than pass off a cut reply as whole."""

    @abstractmethod
    def programs(self) -> tuple[str, ...]:
        """The programs that a poll runs."""

    @abstractmethod
    def detect(self) -> Optional[str]:
        """Return the evidence that this system is installed here, if any. Asks no server."""

    def controller(self) -> Optional[str]:
        """The host of the primary server, if it can be told. May raise `errors.Error`."""
        return None

    def other_prefixes(self) -> tuple[str, ...]:
        """The prefixes of its metrics' names, besides `batch_`."""
        return ()

    def rival_sign(self) -> Optional[str]:
        """A word in gmond.conf that shows another module publishing the same names."""
        return None

    def explain(self, job_id: str) -> Explanation:
        """Ask what became of a job, or why it waits. The id is as a person types it."""
        number, asker = ids.parse(job_id).number, self.runner.user
        snapshot = self.poll_for_why(job=number)
        if answer := lookup.explain_listed(self, snapshot, job_id, asker):
            return answer
        try:
            history = self.history(HistoryQuery(job=number))
        except NotRecorded:
            history = History()
        except Error as error:
            cause = f"The history could not be read: {error}."
            history = History(missing=[Missing(MissingKind.UNREADABLE, cause)])
        return settled.unlisted(job_id, snapshot, history, self.title, asker)

    def poll_for_why(self, job: Optional[str] = None, owner: Optional[str] = None) -> Snapshot:
        """Poll for one job, one owner or all. Licences are fetched only if a job asks for one."""
        snapshot = self.poll(Scope(extras=False, job=job, owner=owner))
        asking = next((each for each in snapshot.jobs or () if each.licenses), None)
        if snapshot.licenses is not None or asking is None:
            return snapshot
        return replace(snapshot, licenses=self.poll(Scope(jobs=False, job=asking.id)).licenses)

    def history(self, query: HistoryQuery) -> History:
        """Ask for the runs of the past. This is for a person's question, never for a poll."""
        return History(missing=[Missing(MissingKind.NOT_KEPT, f"{self.title} keeps no history.")])

    def directive(self, resource: Resource, wanted: Run) -> Optional[str]:
        """How a job script asks for as much of a resource as `wanted` has, such as `--mem=2G`."""
        return None

    def allowances(self, user: str) -> Sequence[Allowance]:
        """Ask for the budgets and limits that apply to a user's jobs taken together."""
        return ()

    def privacy(self) -> Privacy:
        """What the scheduler hides from ordinary users. This is cheap after a poll."""
        return Privacy()

    def privacy_with_history(self) -> Privacy:
        """As `privacy`, but also ask what the history hides, if that takes another query."""
        return self.privacy()

    def drain_command(self, host: str, reason: str) -> Optional[list[str]]:
        """The command with which an administrator takes a host out of service."""
        return None

    def locate(self, jobs: Sequence[Job]) -> dict[Job, tuple[Placement, ...]]:
        """Ask where running jobs' GPUs are. A job is left out if that cannot be told."""
        return {}

    def cpu_use(self, jobs: Sequence[Job]) -> dict[Job, CpuUse]:
        """Ask for running jobs' CPU time, where a poll lacks it and the caller may see it."""
        return {}

    def device_orders(self, nodes: Sequence[Node]) -> Optional[Mapping[str, DeviceOrder]]:
        """The order of each node's card numbers, where the configuration proves it."""
        if not self.lists_cards:
            return None
        return {node.name: DeviceOrder(by_index=True) for node in nodes}

    def redact(self, name: str, reply: bytes) -> bytes:
        """Remove jobs' environments and command lines from a reply, which may be cut short."""
        return reply

    def belongs_here(self) -> bool:
        """Whether this is the host that should publish the figures."""
        if self.per_host:
            return True
        short = (self.controller() or "").partition(".")[0].lower()
        return short in ("localhost", socket.gethostname().partition(".")[0].lower())


def only_own_jobs(jobs: Iterable[Job], user: str, *, cpus_booked: int = 0, total: int = 0) -> bool:
    """Whether no other user's job is listed, although the nodes or the totals show more work.

    That proves hidden jobs only on a server that says it hides them: the replies of one poll are
    not of one instant.
    """
    own_cpus = own_jobs = 0
    for job in jobs:
        if job.user != user:
            return False
        own_jobs += job.tasks
        if job.state is not JobState.PENDING:
            own_cpus += job.cpus * job.tasks
    return cpus_booked > own_cpus or total > own_jobs
