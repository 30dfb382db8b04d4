"""The jobs in state C, which the server lists for `keep_completed` seconds."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Optional

from gmond_batch.backends.parsing.values import duration, natural, or_none
from gmond_batch.backends.pbs.blocks import Record
from gmond_batch.backends.pbs.queues import queue
from gmond_batch.backends.pbs.values import epoch, integer, owner
from gmond_batch.model import EndedJob, JobEnd

#: 256 and SIGTERM: the exit status after qdel.
_DELETED = 271
#: Torque's own statuses for a job that passed its limit on wall time, and on CPU time.
_OUT_OF_TIME = (-11, -12)


def kept_for(queues: Iterable[Record], server: Record) -> int:
    """The seconds for which every queue keeps its ended jobs. A queue overrides the server."""
    default = server.attributes.get("keep_completed")
    texts = [q.attributes.get("keep_completed", default) for q in queues if not queue(q).routing]
    return min((or_none(natural, text) or 0 for text in texts), default=0)


def job(number: str, task: Optional[str], values: Mapping[str, str]) -> Optional[EndedJob]:
    """`None` if the record does not say when, how or whose."""
    ended, started = epoch(values.get("comp_time")), epoch(values.get("start_time"))
    status = or_none(integer, values.get("exit_status"))
    if ended is None or "Job_Owner" not in values:
        return None
    limit = or_none(duration, values.get("Resource_List.walltime"))
    overran = bool(started and limit and ended - started >= limit)
    hosts = {item.partition("/")[0] for item in values.get("exec_host", "").split("+") if item}
    return EndedJob(
        id=number,
        end=_end(status, overran),
        user=owner(values["Job_Owner"]),
        ended=ended,
        submitted=epoch(values.get("qtime")),
        started=started,
        host=hosts.pop() if len(hosts) == 1 else None,
        task=task,
        reason=None if status is None else f"exit_status {status}",
    )


def _end(status: Optional[int], overran: bool) -> JobEnd:
    if status == 0:
        return JobEnd.COMPLETED
    # Maui, and Torque before its own statuses, end a job at its limit as qdel would.
    if overran or status in _OUT_OF_TIME:
        return JobEnd.TIMEOUT
    # A job that was deleted before it ran has no status.
    return JobEnd.CANCELLED if status in (None, _DELETED) else JobEnd.FAILED
