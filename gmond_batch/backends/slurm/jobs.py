"""squeue's table as jobs.

This is most of a poll's own work, so each record is split only into what differs from job to job.
The rest stays one string, which is parsed once for all the jobs that share it.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, Optional

from gmond_batch.backends.parsing.records import Memo, Tally
from gmond_batch.backends.parsing.values import duration, range_size
from gmond_batch.backends.slurm import reasons, table, tres
from gmond_batch.backends.slurm.history.ends import END_STATES, end_reason
from gmond_batch.model import Cause, EndedJob, Job, JobState
from gmond_batch.runner import NOTHING, Reply
from gmond_batch.system.hostlist import HostList

REQUIRED = ("JobID", "ArrayTaskID", "State", "Reason", "Partition", "UserName", "NumCPUs")
#: What only a job record or a screen needs.
_DETAILS = ("Name", "exit_code")
#: The sizes that differ between jobs that are otherwise alike. The TRES hold the memory.
SIZES = ("tres-alloc", "MinMemory", "TimeLimit")
#: What differs from job to job.
_OWN = (
    *("JobID", "ArrayJobID", "ArrayTaskID", "NodeList", "Dependency", *SIZES),
    *("SubmitTime", "EligibleTime", "StartTime", "EndTime"),
)
_REQUESTS = ("tres-per-job", "tres-per-node", "tres-per-task", "tres-per-socket")
#: What many jobs share.
_SHARED = (
    *("State", "Reason", "Partition", "UserName", "Account", "Licenses", "NumCPUs"),
    *("RestartCnt", "Reservation", "SchedNodes", "NumNodes", "NumTasks", "Sockets", *_REQUESTS),
    *("QOS", "MinCpus", "cpus-per-task", "Threads", "MinTime", "ReqNodes", "Feature"),
    *("OverSubscribe", "HetJobID"),
)
#: More shared fields, each with the first release that is known to have it.
NEWER_FIELDS = {"ExcNodes": "24.11", "Exclusive": "26.05"}
BRIEF_FIELDS = (*_OWN, *_SHARED)
FIELDS = (*_DETAILS, *BRIEF_FIELDS)

_STATES = {
    **dict.fromkeys(["RUNNING", "CONFIGURING", "RESIZING", "SIGNALING"], JobState.RUNNING),
    **dict.fromkeys(["POWER_UP_NODE", "UPDATE_DB"], JobState.RUNNING),
    **dict.fromkeys(["PENDING", "REQUEUED", "REQUEUE_FED", "EXPEDITING"], JobState.PENDING),
    **dict.fromkeys(["REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT"], JobState.PENDING),
    **dict.fromkeys(["SUSPENDED", "STOPPED"], JobState.SUSPENDED),
    **dict.fromkeys(["COMPLETING", "STAGE_OUT"], JobState.EXITING),
}

_Types = tuple[tuple[str, float], ...]
#: The values of a job's `SIZES`.
Sizes = tuple[str, str, str]


class Requeue(NamedTuple):
    """The moment at which a job last went back into the queue."""

    id: str
    task: Optional[str]
    serial: str
    user: str
    at: int


class Released(NamedTuple):
    """What a job held that ended, or was requeued, while the poll ran."""

    cpus: int
    hosts: Iterable[str]


class Alike(NamedTuple):
    """Pending jobs that differ only in their `SIZES`."""

    shared: Mapping[str, str]
    #: Their cause by Slurm's reason alone.
    cause: Cause
    #: Each job's sizes, by its serial.
    sizes: Mapping[str, Sizes]

    @property
    def serials(self) -> Mapping[Sizes, Sequence[str]]:
        """The jobs' serials, by their sizes."""
        found = defaultdict(list)
        for serial, sizes in self.sizes.items():
            found[sizes].append(serial)
        return found


class Listing(NamedTuple):
    jobs: list[Job]
    #: `None` for a recording that did not ask for them.
    ended: Optional[list[EndedJob]]
    requeues: Sequence[Requeue] = ()
    released: Sequence[Released] = ()
    requests: Sequence[Alike] = ()
    #: The text of each pending job's dependencies, by its serial.
    dependencies: Mapping[str, str] = NOTHING
    #: The jobs that another cluster of the federation has taken.
    revoked: Sequence[str] = ()


class _Profile(NamedTuple):
    """The shared fields, parsed."""

    word: str
    #: `None` for a job that has ended, and for one whose state we have not met.
    state: Optional[JobState]
    cause: Optional[Cause]
    reason: Optional[str]
    #: Whether the scheduler has yet to look at it, as just after a release.
    unseen: bool
    user: str
    queues: tuple[str, ...]
    account: Optional[str]
    cpus: int
    node_count: Optional[int]
    #: As it asked for them. Its TRES know better, where they list GPUs.
    gpus: Optional[int]
    gpu_types: _Types
    licenses: tuple[tuple[str, int], ...]
    restarted: bool
    reservation: Optional[str]
    planned_hosts: Iterable[str]
    #: `read` gathers the sizes of the pending jobs here, by their serials.
    sizes: dict[str, Sizes]
    shared: Mapping[str, str]


def read(reply: Reply, began: int, tally: Tally, in_service: Container[str]) -> Listing:
    """Read squeue's table.

    `began` is when the poll began, and `in_service` has the nodes that it found in service.
    """
    separator, fields = table.layout(reply, REQUIRED)
    common = tuple(field for field in fields if field not in NEWER_FIELDS)
    detailed = common != BRIEF_FIELDS
    names = [field for field in fields if field in _SHARED or field in NEWER_FIELDS]
    cause_of = Memo[tuple[str, str], Cause](lambda key: reasons.cause(*key, in_service))

    def profile(values: Sequence[str]) -> _Profile:
        if len(values) != len(names):
            raise ValueError("a record has too few or too many fields")
        return _profile(dict(zip(names, values)), cause_of, in_service)

    profiles: Memo[Any, _Profile]
    rows: Iterable[Sequence[Any]]
    if common in (FIELDS, BRIEF_FIELDS):
        rows = table.heads_and_tails(reply, len(fields) - len(names))
        profiles = Memo(lambda tail: profile(tail.split(separator)))
    else:  # A recording with other fields. Those that it lacks are unknown.
        rows = (
            [*(row.get(field, "") for field in _DETAILS + _OWN), tuple(map(row.get, names))]
            for row in table.rows(reply)
        )
        profiles = Memo(profile)
    arrays, host_lists, booked = Memo(_array), Memo(HostList), Memo(_booked_gpus)
    time_limits, memories = Memo(_time_limit), Memo(tres.memory)
    ended: list[EndedJob] = []
    requeues: list[Requeue] = []
    released: list[Released] = []
    dependencies: dict[str, str] = {}
    revoked: list[str] = []
    pending, new = JobState.PENDING, tuple.__new__

    def job(row: Sequence[Any]) -> Optional[Job]:
        name = limit = memory = status = ends_by = None
        if detailed:
            name, status, *row = row
        # fmt: off
        (serial, array, indices, hosts, dependency, allocated, least_memory, time_limit, submitted,
         eligible, started, end, shared) = row
        (word, state, cause, reason, unseen, user, queues, account, cpus, node_count, gpus, types,
         licenses, restarted, reservation, planned_hosts, sizes, _) = profiles[shared]
        # fmt: on
        if not serial.isdigit():
            raise ValueError("a JobID is not a number")
        tasks, task, indices = arrays[indices]
        submitted = int(submitted) if submitted.isdigit() else None
        if restarted and submitted:
            requeues.append(Requeue(array or serial, task, serial, user, submitted))
            if state is pending and submitted >= began:
                released.append(Released(cpus, ()))
        if state is None:
            if word == "REVOKED":
                revoked.append(serial)
            if word in END_STATES:
                if hosts and end.isdigit() and int(end) >= began:
                    released.append(Released(cpus, host_lists[hosts]))
                if (how := END_STATES[word].end) and end.isdigit():
                    ended.append(
                        EndedJob(
                            id=array or serial,
                            end=how,
                            user=user,
                            ended=int(end),
                            submitted=submitted,
                            # A job that was cancelled while it waited shows a start too.
                            started=int(started) if hosts and started.isdigit() else None,
                            host=hosts if hosts and "[" not in hosts and "," not in hosts else None,
                            tasks=tasks,
                            task=task,
                            reason=end_reason(word, status),
                        )
                    )
                return None
            state = pending
            if hosts:
                state, cause, reason, types, licenses = JobState.RUNNING, None, None, (), ()
        if "gres/gpu" in allocated:
            # They come after its memory, so this end of the list is the same for many jobs.
            gpus, types = booked[allocated[allocated.index("gres/gpu") :], gpus, types, state]
        if detailed:
            limit, memory = time_limits[time_limit], memories[allocated]
            if limit and state is JobState.RUNNING and end.isdigit():
                ends_by = int(end)
        eligible = int(eligible) if eligible.isdigit() else None
        if unseen and eligible is None and "EligibleTime" in fields:
            eligible = began
        started, planned = int(started) if started.isdigit() else None, None
        if state is pending:
            # A job that waits for its --begin time has a StartTime too, but no SchedNodes.
            if planned_hosts and started and started > began + reasons.OVERDUE:
                planned = started
            started = None
            sizes[serial] = allocated, least_memory, time_limit
            if dependency and dependency != "(null)":
                dependencies[serial] = dependency
        # With keywords, a Job takes as long to make as the whole record takes to read.
        # fmt: off
        return new(Job, (
            array or serial, state, user, queues, cpus, gpus, tasks, cause, task, serial, name,
            account, node_count, host_lists[hosts] if hosts else (), submitted, eligible, started,
            limit, memory, reason, types, licenses, None, None, indices, planned, planned_hosts,
            reservation, ends_by,
        ))
        # fmt: on

    jobs = tally.parse(job, rows)
    requests = [Alike(p.shared, p.cause, p.sizes) for p in profiles.values() if p.cause]
    known_ends = ended if "EndTime" in fields else None
    return Listing(jobs, known_ends, requeues, released, requests, dependencies, revoked)


def _profile(
    row: Mapping[str, str], cause_of: Memo[tuple[str, str], Cause], in_service: Container[str]
) -> _Profile:
    word, reason, account = row["State"], row["Reason"], row.get("Account")
    state = _state(word)
    waits = state is JobState.PENDING or (state is None and word not in END_STATES)
    node_count, asked = _count(row.get("NumNodes")), tuple(map(row.get, _REQUESTS))
    tasks, sockets = _count(row.get("NumTasks")), _count(row.get("Sockets"))
    gpus, types = _asked_gpus(asked, node_count or 1, tasks, sockets)
    if not waits and tres.gres_gpus(asked[-1] or ""):
        gpus = None  # A job gets its GPUs per socket only on the sockets that it uses.
    # Slurm plans one component of a heterogeneous job even while another can never start.
    planned = _named(row.get("SchedNodes")) if waits and not _named(row.get("HetJobID")) else None
    if planned and not reasons.keeps_plan(row, HostList(planned), in_service):
        planned = None
    return _Profile(
        word=word,
        state=state,
        cause=cause_of[word, reason] if waits else None,
        reason=reason if waits and reason not in ("", "None") else None,
        unseen=waits and reason == "None",
        user=row["UserName"],
        queues=_queues(row["Partition"]),
        account=None if account == "(null)" else account,
        cpus=tres.count(row["NumCPUs"]),
        node_count=node_count,
        gpus=gpus,
        gpu_types=types if waits else (),
        licenses=_licenses(row.get("Licenses")) if waits else (),
        restarted=bool(_count(row.get("RestartCnt"))),
        reservation=_named(row.get("Reservation")),
        planned_hosts=HostList(planned) if planned else (),
        sizes={},
        shared=row,
    )


def _named(text: Optional[str]) -> Optional[str]:
    return None if text in ("", "(null)", "N/A") else text


def _state(word: str) -> Optional[JobState]:
    if word not in _STATES and not re.fullmatch("[A-Z_]+", word):
        raise ValueError(f"{word[:40]!r} is not a job state")
    return _STATES.get(word)


@lru_cache(maxsize=1024)
def _queues(partitions: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, partitions.split(","))))


@lru_cache(maxsize=4096)
def _count(text: Optional[str]) -> Optional[int]:
    return None if not text or text in ("N/A", "*") else tres.count(text)


@lru_cache(maxsize=4096)
def _asked_gpus(
    requests: tuple[Optional[str], ...], nodes: int, tasks: Optional[int], sockets: Optional[int]
) -> tuple[Optional[int], _Types]:
    """How many GPUs a job's options ask for, and those of them that name a type."""
    if None in requests[:-1]:
        return None, ()
    for request, times in zip(requests, (1, nodes, tasks or 1, (sockets or 1) * nodes)):
        each = tres.gres_gpu_types(request or "")
        if any(each.values()):
            types = tuple((name, count * times) for name, count in each.items() if name and count)
            return sum(each.values()) * times, types
    return 0, ()


def _booked_gpus(key: tuple[str, Optional[int], _Types, JobState]) -> tuple[Optional[int], _Types]:
    """A job's GPUs by its TRES, which name only the types that are tracked, and by its request."""
    allocated, asked, asked_types, state = key
    gpus = tres.tres_gpus(allocated)
    if not gpus:
        return asked, asked_types
    if state is not JobState.PENDING:
        return gpus, ()
    left: float = gpus
    types = []
    for name, count in {**dict(asked_types), **tres.tres_gpu_types(allocated)}.items():
        if count := min(count, left):
            types.append((name, count))
            left -= count
    return gpus, tuple(types)


@lru_cache(maxsize=1024)
def _licenses(text: Optional[str]) -> tuple[tuple[str, int], ...]:
    """The seats of `solver:2,matlab@flex`. Of alternatives, `a:1|b:1`, the first counts."""
    if not text or text in ("(null)", "N/A"):
        return ()
    seats: dict[str, int] = {}
    for item in filter(None, re.split("[,;]", text.partition("|")[0])):
        match = re.fullmatch(r"(?s)(.+)[:*=](\d{1,10})", item, re.ASCII)
        name, count = (match[1], int(match[2])) if match else (item, 1)
        seats[name] = seats.get(name, 0) + count
    return tuple(seats.items())


def _array(indices: str) -> tuple[int, Optional[str], Optional[str]]:
    """How many tasks a record stands for, the index of a single one, and those of several."""
    if indices in ("", "N/A"):
        return 1, None, None
    if indices.isdigit():
        return 1, indices, None
    unthrottled = indices.partition("%")[0]
    return range_size(unthrottled), None, unthrottled


def _time_limit(text: Optional[str]) -> Optional[int]:
    return duration(text) if text and text[:1].isdigit() else None
