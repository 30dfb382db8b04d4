"""squeue's table as jobs.

It is read by columns, converting each distinct value once, which takes a third of the time of
reading it by rows.
"""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Callable, Optional

from gmond_batch.backends.records import UNREADABLE, Memo, Tally
from gmond_batch.backends.slurm import table, tres
from gmond_batch.backends.slurm.hostlist import HostList
from gmond_batch.backends.values import duration, natural, range_size
from gmond_batch.commands import Reply
from gmond_batch.model import Cause, Job, JobState

REQUIRED = ("JobID", "State", "Partition", "UserName", "NumCPUs")
_GPU_FIELDS = ("tres-alloc", "tres-per-job", "tres-per-node", "tres-per-task")
FIELDS = (
    *REQUIRED,
    *_GPU_FIELDS,
    *("ArrayJobID", "ArrayTaskID", "Reason", "Account", "NumNodes", "NumTasks", "NodeList"),
    *("SubmitTime", "EligibleTime", "StartTime", "TimeLimit", "Name"),
)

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


def parse(reply: Reply, tally: Tally) -> list[Job]:
    reader = _Reader()
    jobs: list[Job] = []
    for columns in table.batches(reply, REQUIRED):
        try:
            jobs += reader.read(columns)
            tally.count(len(columns["JobID"]))
        except UNREADABLE:
            for row in table.rows(columns):
                try:
                    row["State"] = _known_state(row)
                    jobs += reader.read({field: [value] for field, value in row.items()})
                    tally.count(1)
                except UNREADABLE as error:
                    tally.skip(error)
    tally.finish()
    return jobs


def _known_state(row: Mapping[str, str]) -> str:
    """A state that a later Slurm adds is taken for running if the job has nodes."""
    if row["State"] in _STATES or not re.fullmatch("[A-Z_]+", row["State"]):
        return row["State"]
    return "RUNNING" if row["NodeList"] else "PENDING"


class _Reader:
    def __init__(self) -> None:
        self._memos: dict[Callable[..., Any], Memo[Any, Any]] = {}

    def read(self, columns: table.Columns) -> list[Job]:
        unknown = itertools.repeat(None)

        def each(convert: Callable[[Any], Any], *fields: str) -> Iterator[Any]:
            """Convert a field, or a tuple of fields. One that a recording lacks is `None`."""
            memo = self._memos.setdefault(convert, Memo(convert))
            values = [columns.get(field, unknown) for field in fields]
            return map(memo.__getitem__, values[0] if len(values) == 1 else zip(*values))

        serials = columns["JobID"]
        if not all(map(str.isdigit, serials)):
            raise ValueError("a JobID is not a number")
        by_field: dict[str, Iterable[Any]] = {
            "id": columns.get("ArrayJobID", serials),
            "state": each(_state, "State"),
            "user": each(_text, "UserName"),
            "queues": each(_partitions, "Partition"),
            "cpus": each(_count, "NumCPUs"),
            "gpus": each(_gpus, *_GPU_FIELDS, "NumNodes", "NumTasks"),
            "tasks": each(_tasks, "ArrayTaskID"),
            "cause": each(_cause, "State", "Reason"),
            "task": each(_task, "ArrayTaskID"),
            "serial": serials,
            "name": columns.get("Name", unknown),
            "account": each(_text, "Account"),
            "node_count": each(_optional_count, "NumNodes"),
            "hosts": each(_hosts, "NodeList"),
            "submitted": each(_time, "SubmitTime"),
            "eligible": each(_time, "EligibleTime"),
            "started": each(_start, "State", "StartTime"),
            "time_limit": each(_time_limit, "TimeLimit"),
            "memory": each(_memory, "tres-alloc"),
        }
        jobs = map(_new_job, zip(*(by_field[field] for field in Job._fields)))
        return [job for job in jobs if job.state]


_new_job: Callable[[Iterable[Any]], Job] = functools.partial(tuple.__new__, Job)


def _state(text: str) -> Optional[JobState]:
    if text not in _STATES:
        raise ValueError(f"{text[:40]!r} is not a job state")
    return _STATES[text]


def _cause(values: tuple[str, Optional[str]]) -> Optional[Cause]:
    state, reason = values
    if _state(state) is not JobState.PENDING:
        return None
    for cause, pattern in _CAUSES.items():
        if re.search(f"(?:^|,)(?:{pattern})", reason or ""):
            return cause
    return Cause.HELD if state in _HELD_STATES else Cause.CAPACITY


def _text(text: Optional[str]) -> Optional[str]:
    return None if text == "(null)" else text


def _partitions(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, text.split(","))))


def _count(text: str) -> int:
    """A pending job may ask for a range, `2-4`, and large counts can come as `2K`."""
    least = text.partition("-")[0]
    return natural(least[:-1]) * 1024 if least.endswith("K") else natural(least)


def _optional_count(text: Optional[str]) -> Optional[int]:
    return None if text in (None, "", "N/A") else _count(text or "")


def _gpus(values: tuple[Optional[str], ...]) -> Optional[int]:
    allocated, per_job, per_node, per_task, nodes, tasks = values
    if allocated and (gpus := tres.tres_gpus(allocated)):
        return gpus
    if per_job is None or per_node is None or per_task is None:
        return None
    return (
        tres.gres_gpus(per_job)
        or tres.gres_gpus(per_node) * (_optional_count(nodes) or 1)
        or tres.gres_gpus(per_task) * (_optional_count(tasks) or 1)
    )


def _tasks(text: Optional[str]) -> int:
    return 1 if text is None or text == "N/A" else range_size(text.partition("%")[0])


def _task(text: Optional[str]) -> Optional[str]:
    return text if text and text.isdigit() else None


def _hosts(text: Optional[str]) -> Iterable[str]:
    return HostList(text) if text else ()


def _time(text: Optional[str]) -> Optional[int]:
    return natural(text) if text and text.isdigit() else None


def _start(values: tuple[str, Optional[str]]) -> Optional[int]:
    # That of a pending job is a forecast.
    return None if _state(values[0]) is JobState.PENDING else _time(values[1])


def _time_limit(text: Optional[str]) -> Optional[int]:
    return duration(text) if text and text[0].isdigit() else None


def _memory(allocated: Optional[str]) -> Optional[int]:
    return tres.memory(allocated or "")
