"""Hosts on which job after job fails, although the same users' jobs work elsewhere."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from itertools import islice, takewhile
from operator import attrgetter
from typing import Optional

from gmond_batch.errors import Error
from gmond_batch.model import EndedJob, Job, JobEnd, JobState, Snapshot

#: The seconds over which ended jobs are looked at.
RECENT = 300
#: A host is failing once so many jobs in a row, of so many users, have each failed so soon.
_JOBS, _USERS, _SECONDS = 5, 2, 60


def recent_seconds(snapshot: Snapshot) -> float:
    """How far back the ended jobs count: `RECENT`, or less if the scheduler forgets sooner."""
    return min(RECENT, snapshot.ended_within)


def failing_hosts(snapshot: Snapshot) -> Optional[dict[str, list[EndedJob]]]:
    """Find each failing host with its failed jobs, latest first; `None` if that cannot be told."""
    if snapshot.jobs is None or snapshot.ended is None or recent_seconds(snapshot) <= 0:
        return None
    since = snapshot.taken - recent_seconds(snapshot)
    recent = [job for job in snapshot.ended if job.ended > since and job.started is not None]
    by_host = defaultdict(list)
    for job in sorted(recent, key=attrgetter("ended", "started"), reverse=True):
        if job.host:
            by_host[job.host].append(job)
    streaks = {host: list(takewhile(_failed_at_once, jobs)) for host, jobs in by_host.items()}
    suspects = {
        host: streak
        for host, streak in streaks.items()
        if len(streak) >= _JOBS and len({job.user for job in streak}) >= _USERS
    }
    if not suspects:
        return {}
    working, recovered = _signs_of_work(snapshot, recent, suspects)
    return {
        host: streak
        for host, streak in sorted(suspects.items())
        if host not in recovered and any(working[job.user] - {host} for job in streak)
    }


def _failed_at_once(job: EndedJob) -> bool:
    return job.end is JobEnd.FAILED and job.ended - (job.started or 0) <= _SECONDS


def _signs_of_work(
    snapshot: Snapshot, recent: Sequence[EndedJob], suspects: dict[str, list[EndedJob]]
) -> tuple[defaultdict[str, set[Optional[str]]], set[str]]:
    """Return the hosts where each user's jobs work, and the suspects that have recovered.

    A job works if it runs or has completed, and its host is `None` if it has several. A suspect has
    recovered if a job that started after its last failure has kept running.
    """
    working: defaultdict[str, set[Optional[str]]] = defaultdict(set)
    recovered = set()
    for ended in recent:
        if ended.end is JobEnd.COMPLETED:
            working[ended.user].add(ended.host)
    for job in snapshot.jobs or ():
        if job.state is JobState.RUNNING:
            host = _only_host(job)
            working[job.user].add(host)
            lasted = (job.started or snapshot.taken) < snapshot.taken - _SECONDS
            if lasted and host in suspects and (job.started or 0) > suspects[host][0].ended:
                recovered.add(host)
    return working, recovered


def _only_host(job: Job) -> Optional[str]:
    try:
        hosts = list(islice(job.hosts, 2))
    except Error:
        return None
    return hosts[0] if len(hosts) == 1 else None
