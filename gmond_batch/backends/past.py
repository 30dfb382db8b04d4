"""What the histories of several schedulers share."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Optional

from gmond_batch.backends.base import Backend, Scope
from gmond_batch.errors import Error
from gmond_batch.limits import MIB
from gmond_batch.model import Job, JobState
from gmond_batch.model.history import HistoryQuery, KilledBy, Missing, MissingKind, Run


def matches(query: HistoryQuery, run: Run) -> bool:
    """Return whether a run is among those that a query asks for."""
    if query.job is not None and run.id != query.job:
        return False
    if query.job is None and run.state is JobState.PENDING:
        return False
    if query.since is not None and run.ended is not None and run.ended < query.since:
        return False
    began = run.started or run.submitted
    if query.until is not None and began is not None and began >= query.until:
        return False
    filters = (query.owner, run.user), (query.account, run.account), (query.queue, run.queue)
    if any(wanted is not None and wanted != value for wanted, value in filters):
        return False
    return query.host is None or on_any(run.hosts, [query.host])


def on_any(hosts: Iterable[str], nodes: Iterable[str]) -> bool:
    """Return whether one of the hosts is among the nodes. A name may lack its domain."""
    names = set(nodes)
    short_names = {name.partition(".")[0] for name in names}
    return any(
        host in names or host.partition(".")[0] in names or host in short_names for host in hosts
    )


def run_of_listed(job: Job, now: float) -> Run:
    """Describe a job of a poll as a run."""
    wall_seconds = None
    if job.cpu_use:
        wall_seconds = job.cpu_use.wall_time
    elif job.started is not None and job.state is JobState.RUNNING:
        wall_seconds = max(int(now) - job.started, 0)
    return Run(
        id=job.id,
        user=job.user,
        task=job.task,
        tasks=job.tasks,
        indices=job.indices,
        serial=job.serial,
        name=job.name,
        account=job.account,
        queue=",".join(job.queues) or None,
        hosts=job.hosts,
        submitted=job.submitted,
        eligible=job.eligible,
        started=None if job.state is JobState.PENDING else job.started,
        wall_seconds=wall_seconds,
        reason=job.reason,
        time_limit=job.time_limit,
        node_count=job.node_count,
        cpus=job.cpus,
        memory_asked=job.memory,
        gpus=job.gpus,
        cpu_seconds=job.cpu_use.cpu_time if job.cpu_use else None,
        state=job.state,
    )


def running_now(backend: Backend, query: HistoryQuery, missing: list[Missing]) -> list[Run]:
    """Poll for the runs that go on, for a scheduler whose history has only ended ones."""
    if query.polled:
        return []
    try:
        snapshot = backend.poll(Scope(extras=False, hosts=True, usage=True, owner=query.owner))
    except Error as error:
        missing.append(Missing(MissingKind.UNREADABLE, f"Running jobs cannot be listed: {error}."))
        return []
    if snapshot.jobs_failure:
        cause = f"Running jobs cannot be listed: {snapshot.jobs_error}."
        missing.append(Missing(MissingKind.UNREADABLE, cause))
    started = (job for job in snapshot.jobs or () if job.state is not JobState.PENDING)
    return [run_of_listed(job, snapshot.taken) for job in started]


def canceller(user: str, by: Optional[str]) -> Optional[KilledBy]:
    """Tell the owner from another user, if both the owner and who cancelled the job are known."""
    if not (user and by):
        return None
    return KilledBy.OWNER if by == user else KilledBy.OTHER_USER


def clock_time(seconds: int) -> str:
    """Write a duration as "36:00:00"."""
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"


def short_size(size: float) -> str:
    """Write bytes as "2G" or "1500M", rounded up."""
    mebibytes = math.ceil(size / MIB)
    return f"{mebibytes}M" if mebibytes % 1024 else f"{mebibytes // 1024}G"
