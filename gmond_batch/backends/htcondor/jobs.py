"""The schedds' jobs: those that are listed, and those that a factory has yet to make."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple, Optional

from gmond_batch.backends.htcondor import tables
from gmond_batch.backends.htcondor.tables import number, text, whole_number
from gmond_batch.backends.parsing.records import Memo, Tally
from gmond_batch.limits import MIB
from gmond_batch.model import Cause, Job, JobState, Placement
from gmond_batch.runner import Reply

JOBS = tables.queue_command("jobs")
FACTORIES = tables.queue_command("factories", "-factory")

#: Our reasons, for what HTCondor gives none for.
IDLE = "idle"
DEFERRED = "deferred"
NOT_MADE = "not materialized"
PAUSED = "factory paused"
BAD_STATUS = "JobStatus is not valid"
#: How the negotiator's reason begins for a job at a limit.
_AT_LIMIT = "concurrency limit "

_IDLE_STATUS, _HELD_STATUS = "1", "5"
_STARTED = {"2": JobState.RUNNING, "6": JobState.EXITING, "7": JobState.SUSPENDED}
#: Removed and completed jobs stay listed for a while.
_ENDED = ("3", "4")
#: By condor_hold, at submission, and while input is spooled. Any other hold needs repair.
_WANTED_HOLDS = ("1", "15", "16")
#: The scheduler and local universes, whose jobs run beside the schedd and take no slot.
_SLOTLESS = ("7", "12")
#: The only universe in which a job can have several machines.
_PARALLEL = "11"
#: JobFactoryPaused of a factory that is out of items, and of one that was removed.
_FINISHED_FACTORY = ("2", "3")

_JOB_COLUMNS = (
    *("cluster", "proc", "owner", "status", "universe", "account", "name"),
    *("cpus", "gpus", "memory", "cpus_held", "gpus_held", "memory_held", "slot"),
    *("submitted", "changed", "started", "deferred", "hold_code", "reason"),
)
_FACTORY_COLUMNS = (
    *("cluster", "owner", "universe", "account", "name", "cpus", "gpus", "memory"),
    *("submitted", "total", "made", "max_listed", "max_idle", "paused"),
)


class _Size(NamedTuple):
    cpus: int
    gpus: float
    memory: Optional[int]
    nodes: Optional[int]


def parse_jobs(reply: Reply, now: float, tally: Tally) -> Iterator[Job]:
    """No value makes a row unreadable: enough such rows from one user would cost us the poll."""
    sizes, times, texts, hosts_of = Memo(_size), Memo(whole_number), Memo(text), Memo(_hosts)
    for schedd, row in tables.queue_rows(reply, _JOB_COLUMNS, tally):
        cluster, proc, owner, status, universe, account, name = row[:7]
        cpus, gpus, memory, cpus_held, gpus_held, memory_held, slot = row[7:14]
        submitted, changed, started, deferred, hold_code, said = row[14:]
        if status in _ENDED:
            continue
        state = _STARTED.get(status, JobState.PENDING)
        cause = reason = placements = None
        hosts: tuple[str, ...] = ()
        if state is JobState.PENDING:
            # What it was given stays set after an eviction, so only its request counts.
            size = sizes[universe, cpus, gpus, memory]
            cause, reason = _why(status, hold_code, texts[said], (times[deferred] or 0) > now)
        else:
            size = sizes[universe, cpus_held or cpus, gpus_held or gpus, memory_held or memory]
            hosts = hosts_of[slot]
            if size.gpus and hosts:
                placements = (Placement(hosts[0], size.gpus),)
        yield Job(
            id=cluster,
            task=proc,
            serial=f"{schedd}#{cluster}.{proc}",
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
            submitted=times[submitted],
            eligible=times[changed] if cause else None,
            started=None if cause else times[started],
        )


def parse_factories(reply: Reply, tally: Tally) -> Iterator[Job]:
    """For each factory, one Job that stands for all those that it has yet to make."""
    for schedd, row in tables.queue_rows(reply, _FACTORY_COLUMNS, tally):
        if job := _unmade(schedd, dict(zip(_FACTORY_COLUMNS, row))):
            yield job


def _unmade(schedd: str, factory: dict[str, str]) -> Optional[Job]:
    # Until it has made a job it has no total. Its limit is the total then, or max_materialize.
    total = whole_number(factory["total"] or factory["max_listed"]) or 0
    made = whole_number(factory["made"])
    if made is None or made >= total or factory["paused"] in _FINISHED_FACTORY:
        return None
    paused = factory["paused"] not in ("", "0")
    size = _size((factory["universe"], factory["cpus"], factory["gpus"], factory["memory"]))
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
        return Cause.HELD if hold_code in _WANTED_HOLDS else Cause.BROKEN, said
    if status != _IDLE_STATUS:
        return Cause.BROKEN, BAD_STATUS
    if deferred:
        return Cause.HELD, DEFERRED
    if said and said.startswith(_AT_LIMIT):
        return Cause.POLICY, said
    # Any other rejection may be old, and is noted on just one of several alike jobs.
    return Cause.CAPACITY, IDLE


def _size(values: tuple[str, str, str, str]) -> _Size:
    """A request that depends on the machine has no value: it counts as 1 CPU and no GPU."""
    universe, (cpus, gpus, megabytes) = values[0], map(number, values[1:])
    if universe in _SLOTLESS:
        return _Size(0, 0, None, None)
    return _Size(
        cpus=1 if cpus is None else math.ceil(cpus),
        gpus=gpus or 0,
        memory=None if megabytes is None else math.ceil(megabytes) * MIB,
        nodes=None if universe == _PARALLEL else 1,
    )


def _hosts(slot: str) -> tuple[str, ...]:
    """The machine of a slot such as "slot1_3@node1.example.org"."""
    host = slot.rpartition("@")[2]
    return (host,) if host else ()
