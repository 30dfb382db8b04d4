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
#: Torque 6 keeps ended jobs this long where `keep_completed` is not set.
_KEPT_BY_DEFAULT = "300"


def kept_for(queues: Iterable[Record], server: Record, *, lists_ended: bool) -> int:
    """Return the seconds for which every queue keeps ended jobs. A queue overrides the server."""
    major = or_none(natural, server.attributes.get("pbs_version", "").partition(".")[0]) or 0
    unset = _KEPT_BY_DEFAULT if major >= 6 or lists_ended else None
    default = server.attributes.get("keep_completed", unset)
    texts = [q.attributes.get("keep_completed", default) for q in queues if not queue(q).routing]
    return min((or_none(natural, text) or 0 for text in texts), default=0)


def job(number: str, task: Optional[str], values: Mapping[str, str]) -> EndedJob:
    """Read a completed job. Raises `ValueError` or `KeyError` if it has no time or no owner."""
    submitted = epoch(values.get("ctime") or values.get("qtime"))
    started, completed = epoch(values.get("start_time")), epoch(values.get("comp_time"))
    # A job that was deleted in the queue has no comp_time. Its last change is the deletion.
    ended = completed or epoch(values.get("mtime")) or submitted
    if ended is None:
        raise ValueError("a completed job has no time")
    status = or_none(integer, values.get("exit_status"))
    limit = or_none(duration, values.get("Resource_List.walltime"))
    overran = bool(started and completed and limit and completed - started >= limit)
    hosts = {item.partition("/")[0] for item in values.get("exec_host", "").split("+") if item}
    return EndedJob(
        id=number,
        end=_end(status, overran),
        user=owner(values["Job_Owner"]),
        ended=ended,
        submitted=submitted,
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
