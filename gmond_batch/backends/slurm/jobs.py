"""squeue's table as jobs."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, Optional

from gmond_batch.backends.records import Memo, Tally, new_job
from gmond_batch.backends.slurm import table, tres
from gmond_batch.backends.slurm.hostlist import HostList
from gmond_batch.backends.values import duration, natural, range_size
from gmond_batch.commands import Reply
from gmond_batch.model import Cause, Job, JobState

REQUIRED = ("JobID", "ArrayTaskID", "State", "Reason", "Partition", "UserName", "NumCPUs")
#: What differs from job to job.
_OWN = (
    *("Name", "JobID", "ArrayJobID", "ArrayTaskID", "NodeList"),
    *("SubmitTime", "EligibleTime", "StartTime"),
)
_GPU_FIELDS = ("tres-alloc", "tres-per-job", "tres-per-node", "tres-per-task", "tres-per-socket")
#: What many jobs share. It stays one string, which is parsed once for all of them.
_SHARED = (
    *("State", "Reason", "Partition", "UserName", "Account", "TimeLimit"),
    *("NumCPUs", "NumNodes", "NumTasks", "Sockets", *_GPU_FIELDS),
)
FIELDS = (*_OWN, *_SHARED)

#: `None` is a job that has ended.
_STATES: dict[str, Optional[JobState]] = {
    **dict.fromkeys(["RUNNING", "CONFIGURING", "RESIZING", "SIGNALING"], JobState.RUNNING),
    **dict.fromkeys(["POWER_UP_NODE", "UPDATE_DB"], JobState.RUNNING),
    **dict.fromkeys(["PENDING", "REQUEUED", "REQUEUE_FED", "EXPEDITING"], JobState.PENDING),
    **dict.fromkeys(["REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT"], JobState.PENDING),
    **dict.fromkeys(["SUSPENDED", "STOPPED"], JobState.SUSPENDED),
    **dict.fromkeys(["COMPLETING", "STAGE_OUT"], JobState.EXITING),
    **dict.fromkeys(["COMPLETED", "CANCELLED", "FAILED", "TIMEOUT", "NODE_FAIL", "PREEMPTED"]),
    **dict.fromkeys(["BOOT_FAIL", "DEADLINE", "OUT_OF_MEMORY", "REVOKED", "LAUNCH_FAILED"]),
}
_HELD_STATES = ("REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT")

#: A partly held array gets a merged reason; the first of these that matches a part of it wins.
_CAUSES = {
    Cause.BROKEN: r"DependencyNeverSatisfied|ReqNodeNotAvail|BadConstraints|Invalid|JobLaunchFail"
    r"|Partition\w*Limit|PartitionConfig|JobHoldMaxRequeue|(?i:launch.fail|user.env.retrieval)",
    Cause.HELD: r"JobHeld|Dependency|BeginTime|ReservationDeleted|(?i:job.requeued.in.held)",
    # Max...PerAccount are QOS limits too, although their names do not say so.
    Cause.POLICY: r"Assoc|QOS|JobArrayTaskLimit|PartitionDown|PartitionInactive|Reservation"
    r"|Max\w+PerAcc",
}


class _Kind(NamedTuple):
    """The shared fields, parsed."""

    #: `None` for a job that has ended, and for one whose state we have not met.
    state: Optional[JobState]
    state_is_new: bool
    #: Whether the scheduler has yet to look at it, as just after a release.
    unseen: bool
    cause: Optional[Cause]
    user: str
    queues: tuple[str, ...]
    account: Optional[str]
    cpus: int
    gpus: Optional[int]
    node_count: Optional[int]
    time_limit: Optional[int]
    memory: Optional[int]


def parse(reply: Reply, now: int, tally: Tally) -> list[Job]:
    separator, fields = table.layout(reply, REQUIRED)
    kinds: Memo[Any, _Kind]
    rows: Iterable[Sequence[Any]]
    if tuple(fields) == FIELDS:
        rows = table.heads_and_tails(reply, len(_OWN))
        kinds = Memo(lambda tail: _kind(tail.split(separator)))
    else:  # A recording with other fields. Those that it lacks are unknown.
        rows = (
            [*(row.get(field, "") for field in _OWN), tuple(map(row.get, _SHARED))]
            for row in table.rows(reply)
        )
        kinds = Memo(_kind)
    arrays, host_lists = Memo(_array), Memo(HostList)
    pending = JobState.PENDING

    def job(row: Sequence[Any]) -> Optional[Job]:
        name, serial, array, indices, hosts, submitted, eligible, started, shared = row
        kind = kinds[shared]
        state, is_new, unseen, cause, user, queues, account, cpus, gpus, nodes, limit, memory = kind
        if not serial.isdigit():
            raise ValueError("a JobID is not a number")
        if state is None:
            if not is_new:
                return None
            state, cause = (JobState.RUNNING, None) if hosts else (pending, cause)
        tasks, task = arrays[indices]
        # fmt: off
        return new_job((
            array or serial, state, user, queues, cpus, gpus, tasks, cause, task, serial, name,
            account, nodes, host_lists[hosts] if hosts else (),
            int(submitted) if submitted.isdigit() else None,
            int(eligible) if eligible.isdigit() else now if unseen and eligible else None,
            # That of a pending job is a forecast.
            int(started) if state is not pending and started.isdigit() else None,
            limit, memory,
        ))
        # fmt: on

    return tally.parse(job, rows)


def _kind(values: Sequence[Optional[str]]) -> _Kind:
    if len(values) != len(_SHARED):
        raise ValueError("a record has too few or too many fields")
    known = {field: value for field, value in zip(_SHARED, values) if value is not None}
    word, account, limit = known["State"], known.get("Account"), known.get("TimeLimit", "")
    if not re.fullmatch("[A-Z_]+", word):
        raise ValueError(f"{word[:40]!r} is not a job state")
    waits = _STATES.get(word, JobState.PENDING) is JobState.PENDING
    nodes, tasks, sockets = (
        _optional_count(known.get(field, "")) for field in ("NumNodes", "NumTasks", "Sockets")
    )
    return _Kind(
        state=_STATES.get(word),
        state_is_new=word not in _STATES,
        unseen=waits and known["Reason"] == "None",
        cause=_cause(word, known["Reason"]) if waits else None,
        user=known["UserName"],
        queues=tuple(dict.fromkeys(filter(None, known["Partition"].split(",")))),
        account=None if account == "(null)" else account,
        cpus=_count(known["NumCPUs"]),
        gpus=_gpus(tuple(map(known.get, _GPU_FIELDS)), nodes or 1, tasks or 1, sockets or 1),
        node_count=nodes,
        time_limit=duration(limit) if limit[:1].isdigit() else None,
        memory=_memory(known.get("tres-alloc", "")),
    )


@lru_cache(maxsize=1024)
def _cause(state: str, reason: str) -> Cause:
    for cause, pattern in _CAUSES.items():
        if re.search(f"(?:^|,)(?:{pattern})", reason):
            return cause
    return Cause.HELD if state in _HELD_STATES else Cause.CAPACITY


def _count(text: str) -> int:
    """A pending job may ask for a range, `2-4`, and large counts can come as `2K`."""
    least = text.partition("-")[0]
    return natural(least[:-1]) * 1024 if least.endswith("K") else natural(least)


def _optional_count(text: str) -> Optional[int]:
    return None if text in ("", "N/A", "*") else _count(text)


@lru_cache(maxsize=4096)
def _gpus(lists: tuple[Optional[str], ...], nodes: int, tasks: int, sockets: int) -> Optional[int]:
    allocated, per_job, per_node, per_task, per_socket = lists
    if allocated and (gpus := tres.tres_gpus(allocated)):
        return gpus
    if per_job is None or per_node is None or per_task is None:
        return None
    return (
        tres.gres_gpus(per_job)
        or tres.gres_gpus(per_node) * nodes
        or tres.gres_gpus(per_task) * tasks
        or tres.gres_gpus(per_socket or "") * sockets * nodes
    )


_memory = lru_cache(maxsize=4096)(tres.memory)


def _array(indices: str) -> tuple[int, Optional[str]]:
    """How many tasks a row stands for, and the index if it is a single one."""
    if indices in ("", "N/A"):
        return 1, None
    return range_size(indices.partition("%")[0]), indices if indices.isdigit() else None
