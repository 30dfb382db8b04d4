"""The schedds' jobs: those that are listed, and those that a factory has yet to make."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple, Optional

from gmond_batch.backends.htcondor import tables
from gmond_batch.backends.htcondor.tables import number, text, whole_number
from gmond_batch.backends.parsing.records import Memo, Tally
from gmond_batch.limits import MIB
from gmond_batch.model import Cause, Job, JobState, Placement
from gmond_batch.runner import Reply

JOBS = tables.queue_command("jobs")
FACTORIES = tables.queue_command("factories", "-factory")

#: Our own reasons, for the states in which HTCondor gives none.
IDLE = "idle"
DEFERRED = "deferred"
NOT_MADE = "not materialized"
PAUSED = "factory paused"
BAD_STATUS = "JobStatus is not valid"
MATCHED = "matched"
#: How the negotiator's reason begins for a job at a limit.
_AT_LIMIT = "concurrency limit "

_IDLE_STATUS, _HELD_STATUS = "1", "5"
_STARTED = {"2": JobState.RUNNING, "6": JobState.EXITING, "7": JobState.SUSPENDED}
#: Blocked and Preparing: the job has a slot, and its input is on the way.
_MATCHED_STATUSES = ("9", "10")
#: Removed and completed jobs stay listed for a while.
_ENDED = ("3", "4")
#: The codes of a hold by condor_hold, at submission, and for spooling. Any other is a fault's.
SPOOLING = "16"
WANTED_HOLDS = ("1", "15", SPOOLING)
#: The scheduler, local and grid universes. Their jobs run beside the schedd, or are handed on.
_GRID = "9"
_SLOTLESS = ("7", "12", _GRID)
#: The only universe in which a job can have several machines.
_PARALLEL = "11"
#: JobFactoryPaused of a factory that is out of items, and of one that was removed.
_FINISHED_FACTORY = ("2", "3")

_JOB_COLUMNS = (
    *("cluster", "proc", "owner", "status", "universe", "account", "name"),
    *("cpus", "gpus", "memory", "cpus_held", "gpus_held", "memory_held", "slot"),
    *("submitted", "changed", "started", "deferred", "too_late", "hold_code", "releases", "reason"),
    *("nodes", "time_limit", "limits", "autocluster", "copy", "original", "flocked"),
)
_FACTORY_COLUMNS = (
    *("cluster", "owner", "universe", "account", "name", "cpus", "gpus", "memory"),
    *("submitted", "total", "made", "max_listed", "max_idle", "paused"),
)


class Facts(NamedTuple):
    """The values of a job's row for which `Job` has no field."""

    #: Its `ConcurrencyLimits`.
    limits: str = ""
    #: `None` unless it is on hold.
    hold_code: Optional[str] = None
    #: Whether its own `periodic_release` will end its hold.
    releases: bool = False
    not_before: Optional[int] = None
    #: The end of its `deferral_window`, from which on it matches no slot.
    too_late: Optional[int] = None
    is_parallel: bool = False
    #: The schedd's number for the jobs that are alike in all that matching looks at.
    autocluster: str = ""


_NO_FACTS = Facts()


class _Size(NamedTuple):
    cpus: int
    gpus: float
    memory: Optional[int]
    nodes: Optional[int]


class PoolJobs:
    """The jobs of all schedds. `births` has when each schedd's queue was made."""

    def __init__(self, now: float, births: Mapping[str, Optional[int]]) -> None:
        self.jobs: list[Job] = []
        #: For each job that was handed on to a schedd of this pool, the serial of its copy.
        self.copies: dict[str, str] = {}
        #: The machines of this pool on which jobs run.
        self.busy_machines: set[str] = set()
        self.now = now
        self._births = births
        self._facts: dict[Optional[str], Facts] = {}
        #: By serial, where a job says that its copy is. And the serials of the router's copies, by
        #: their own id and their original's.
        self._handed_on: dict[str, str] = {}
        self._routed: dict[tuple[str, str], str] = {}

    def facts_of(self, job: Job) -> Facts:
        return self._facts.get(job.serial, _NO_FACTS)

    def limits_of(self, job: Job) -> str:
        return self.facts_of(job).limits

    def add_jobs(self, reply: Reply, tally: Tally) -> None:
        """Read the jobs of condor_q's reply.

        No value makes a row unreadable: enough such rows from one user would cost the poll.
        """
        sizes, numbers, texts, hosts_of = Memo(_size), Memo(whole_number), Memo(text), Memo(_hosts)
        times, facts_from = Memo(self._time), Memo(_facts)
        for schedd, row in tables.queue_rows(reply, _JOB_COLUMNS, tally):
            cluster, proc, owner, status, universe, account, name = row[:7]
            cpus, gpus, memory, cpus_held, gpus_held, memory_held, slot = row[7:14]
            submitted, changed, started, deferred, too_late, hold_code, releases, said = row[14:22]
            nodes, time_limit, limits, autocluster, copy, original, flocked = row[22:]
            if status in _ENDED:
                continue
            serial = f"{schedd}#{cluster}.{proc}"
            state = _STARTED.get(status, JobState.PENDING)
            queued = times[schedd, submitted]
            cause = reason = placements = eligible = None
            hosts: tuple[str, ...] = ()
            if copy and not slot:
                # The copy holds the slot, and this ad only mirrors its state.
                self._handed_on[serial], universe = copy, _GRID
            if original:
                self._routed[f"{cluster}.{proc}", original] = serial
            if state is JobState.PENDING:
                # An evicted job keeps its provisioned amounts, so only its request counts.
                size = sizes[universe, cpus, gpus, memory, nodes]
                is_deferred = (numbers[deferred] or 0) > self.now
                cause, reason = _why(status, hold_code, texts[said], is_deferred)
                eligible = max(times[schedd, changed] or 0, queued or 0) or None
                self._facts[serial] = facts_from[
                    status, universe, limits, hold_code, releases, deferred, too_late, autocluster
                ]
            else:
                held = cpus_held or cpus, gpus_held or gpus, memory_held or memory
                size, machines = sizes[(universe, *held, nodes)], hosts_of[slot]
                hosts = tuple(machines)
                if hosts and size.cpus:
                    size = size._replace(nodes=len(hosts))
                    placements = _placements(size.gpus, machines)
                    if not flocked:
                        self.busy_machines.update(hosts)
                if limits:
                    self._facts[serial] = Facts(texts[limits] or "")
            self.jobs.append(
                Job(
                    id=cluster,
                    task=proc,
                    serial=serial,
                    state=state,
                    user=owner,
                    queues=(schedd,),
                    account=texts[account],
                    name=texts[name],
                    cpus=size.cpus,
                    gpus=size.gpus,
                    memory=size.memory,
                    node_count=size.nodes,
                    hosts=hosts,
                    placements=placements,
                    cause=cause,
                    reason=reason,
                    submitted=queued,
                    eligible=eligible,
                    started=None if cause else times[schedd, started],
                    time_limit=numbers[time_limit],
                )
            )
        self._find_copies()

    def counted_once(self, jobs: list[Job], keep: Optional[str]) -> list[Job]:
        """Leave out the jobs whose copies are listed. Those of the number `keep` stay."""
        if not self.copies:
            return jobs
        causes = {job.serial: job.cause for job in jobs}
        found = []
        for job in jobs:
            if job.serial not in self.copies:
                found.append(job)
            elif job.id == keep:
                found.append(
                    job._replace(cause=job.cause and (causes[self.copies[job.serial]] or job.cause))
                )
        return found

    def _find_copies(self) -> None:
        listed = {job.serial for job in self.jobs} if self._handed_on else set()
        for serial, target in self._handed_on.items():
            # The router gives the id. A GridJobId is "condor SCHEDD POOL ID".
            kind, *where = target.split("%20")
            if kind == "condor" and where:
                copy: Optional[str] = f"{where[0]}#{where[-1]}"
            else:
                copy = self._routed.get((target, serial.rpartition("#")[2]))
            if copy and copy in listed and copy != serial:
                self.copies[serial] = copy

    def _time(self, given: tuple[str, str]) -> Optional[int]:
        """Read a job's time. Users can edit it, so one from before its queue began is dropped."""
        time = whole_number(given[1])
        return time if time and time >= (self._births.get(given[0]) or 0) else None


def _facts(values: tuple[str, ...]) -> Facts:
    status, universe, limits, hold_code, releases, deferred, too_late, autocluster = values
    return Facts(
        limits=text(limits) or "",
        hold_code=hold_code if status == _HELD_STATUS else None,
        releases=releases == "1",
        not_before=whole_number(deferred),
        too_late=whole_number(too_late),
        is_parallel=universe == _PARALLEL,
        autocluster=autocluster if autocluster.isdigit() else "",
    )


def parse_factories(reply: Reply, tally: Tally) -> Iterator[Job]:
    """For each factory, one Job that stands for all those that it has yet to make."""
    for schedd, row in tables.queue_rows(reply, _FACTORY_COLUMNS, tally):
        if job := _unmade(schedd, dict(zip(_FACTORY_COLUMNS, row))):
            yield job


def is_unmade(job: Job) -> bool:
    """Whether a record stands for jobs that a factory has yet to make. Its serial has no "."."""
    return "." not in (job.serial or "").rpartition("#")[2]


def _unmade(schedd: str, factory: dict[str, str]) -> Optional[Job]:
    # Until it has made a job it has no total. Its limit is the total then, or max_materialize.
    total = whole_number(factory["total"] or factory["max_listed"]) or 0
    made = whole_number(factory["made"])
    if made is None or made >= total or factory["paused"] in _FINISHED_FACTORY:
        return None
    paused = factory["paused"] not in ("", "0")
    size = _size((factory["universe"], factory["cpus"], factory["gpus"], factory["memory"], ""))
    return Job(
        id=factory["cluster"],
        serial=f"{schedd}#{factory['cluster']}",
        tasks=total - made,
        indices=f"{made}-{total - 1}",
        state=JobState.PENDING,
        user=factory["owner"],
        queues=(schedd,),
        account=text(factory["account"]),
        name=text(factory["name"]),
        cpus=size.cpus,
        gpus=size.gpus,
        memory=size.memory,
        node_count=size.nodes,
        cause=Cause.HELD if paused else Cause.POLICY,
        reason=PAUSED if paused else _throttle(factory, total),
        submitted=whole_number(factory["submitted"]),
    )


def _throttle(factory: dict[str, str], total: int) -> str:
    """The reason of a factory's jobs, with what holds it back in the submit file's words."""
    max_idle, max_listed = whole_number(factory["max_idle"]), whole_number(factory["max_listed"])
    limits = []
    if max_idle is not None:
        limits.append(f"max_idle = {max_idle}")
    if max_listed is not None and max_listed < total:
        limits.append(f"max_materialize = {max_listed}")
    return f"{NOT_MADE} ({', '.join(limits)})" if limits else NOT_MADE


def _why(
    status: str, hold_code: str, said: Optional[str], deferred: bool
) -> tuple[Cause, Optional[str]]:
    """The cause and the reason of a job that has not started."""
    if status == _HELD_STATUS:
        return Cause.HELD if hold_code in WANTED_HOLDS else Cause.BROKEN, said
    if status in _MATCHED_STATUSES:
        return Cause.POLICY, MATCHED
    if status != _IDLE_STATUS:
        return Cause.BROKEN, BAD_STATUS
    if deferred:
        return Cause.HELD, DEFERRED
    if said and said.startswith(_AT_LIMIT):
        return Cause.POLICY, said
    # Any other rejection may be old, and is noted on just one of several alike jobs.
    return Cause.CAPACITY, IDLE


def _size(values: tuple[str, ...]) -> _Size:
    """Work out a job's size from its universe, CPUs, GPUs, memory and number of machines.

    A request that depends on the machine has no value: it counts as 1 CPU and no GPU.
    """
    universe, (cpus, gpus, megabytes, machine_count) = values[0], map(number, values[1:])
    if universe in _SLOTLESS:
        return _Size(0, 0, None, None)
    nodes = max(int(machine_count or 1), 1) if universe == _PARALLEL else 1
    return _Size(
        cpus=nodes * (1 if cpus is None else math.ceil(cpus)),
        gpus=nodes * (gpus or 0),
        memory=None if megabytes is None else nodes * math.ceil(megabytes) * MIB,
        nodes=nodes,
    )


def _hosts(slots: str) -> Counter[str]:
    """Count the slots of each machine in a list such as "slot1_3@node1,slot1_4@node1"."""
    return Counter(filter(None, (slot.rpartition("@")[2] for slot in slots.split(","))))


def _placements(gpus: float, machines: Counter[str]) -> Optional[tuple[Placement, ...]]:
    if not gpus:
        return None
    each = gpus / sum(machines.values())
    return tuple(Placement(host, each * slots) for host, slots in machines.items())
