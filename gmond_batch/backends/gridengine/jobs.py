"""`qstat -r`: a row for each job, running task, or run of waiting tasks."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import partial
from typing import Optional

from gmond_batch.backends.gridengine.config import Consumable, number, seconds
from gmond_batch.backends.gridengine.hosts import Host
from gmond_batch.backends.gridengine.patterns import admits
from gmond_batch.backends.records import Memo, Tally, new_job
from gmond_batch.backends.values import natural, or_none, range_size
from gmond_batch.backends.xmlstream import Element, elements
from gmond_batch.errors import ReplyError
from gmond_batch.model import Cause, Job, JobState, Queue

#: A state is a set of letters. The first row with one of them wins, so "hr" is running.
_STATES: Sequence[tuple[str, JobState, Optional[Cause]]] = [
    ("E", JobState.PENDING, Cause.BROKEN),
    ("sST", JobState.SUSPENDED, None),
    ("rt", JobState.RUNNING, None),
    ("h", JobState.PENDING, Cause.HELD),
]
_MEMORY_REQUESTS = ("h_vmem", "m_mem_free", "mem_free", "virtual_free")


class Reshaped(ReplyError):
    """The rows are not one for each job."""


def parse(
    pieces: Iterable[bytes],
    queues: Sequence[Queue],
    hosts: Sequence[Host],
    gpu: Optional[Consumable],
    tally: Tally,
) -> list[Job]:
    rows = elements(pieces, "job_info", "job_list", "qstat")
    return tally.parse(_Reader(queues, hosts, gpu).job, rows)


class _Reader:
    def __init__(
        self, queues: Sequence[Queue], hosts: Sequence[Host], gpu: Optional[Consumable]
    ) -> None:
        self._queues = queues
        self._gpu = gpu
        self._placed = defaultdict(list)
        for host in hosts:
            for job in host.jobs:
                self._placed[job].append(host.name)
        self._states = Memo(_state)
        self._counts = Memo(natural)
        self._times = Memo(_time)
        self._limits = Memo(_limits)
        self._amounts = Memo(partial(or_none, number))
        self._sizes = Memo(range_size)
        self._users = Memo[str, str](str)
        self._instances = Memo(_instance)
        self._matching = Memo(self._queues_matching)

    def job(self, row: Element) -> Job:
        values: dict[str, str] = {}
        requests: dict[Optional[str], str] = {}
        wanted: tuple[str, ...] = ()
        for child in row:
            tag, text = child.tag, child.text
            if not text:
                continue
            if tag == "hard_request":
                requests[child.get("name")] = text
            elif tag in ("hard_req_queue", "master_hard_req_queue"):
                wanted += (text,)
            else:
                values[tag] = text
        job_id, slots = values["JB_job_number"], self._counts[values["slots"]]
        if not job_id.isdigit():
            raise ValueError("a job's number is not a number")
        state, cause = self._states[values["state"]]
        tasks = values.get("tasks")
        task = tasks if tasks and tasks.isdigit() else None
        hosts: Sequence[str] = ()
        if "master" in values or (state is JobState.RUNNING and "queue_name" not in values):
            raise Reshaped("qstat lists the parts of jobs, as with -f or -g t")
        if "queue_name" in values:
            queues, master = self._instances[values["queue_name"]]
            hosts = self._placed.get((job_id, task), master)
        else:
            queues = self._matching[wanted, requests.get("qname")]
        get, times = values.get, self._times
        limit, memory = self._limits[tuple(requests.items())]
        # The hosts of a parallel job are known only from `qhost -j`.
        nodes = len(hosts) if hosts and (slots == 1 or self._placed) else None
        # Son of Grid Engine writes "<" in this way.
        name = get("JB_name", "").replace("%lt;", "<")
        # fmt: off
        return new_job((
            job_id, state, self._users[values["JB_owner"]], queues, slots,
            self._gpus(requests, slots, len(hosts) or 1), self._sizes[tasks] if tasks else 1,
            cause, task, None, name, None, nodes, hosts,
            times[get("JB_submission_time") or get("JAT_submission_time")], None,
            times[get("JAT_start_time")], limit, math.ceil(memory * slots) if memory else None,
        ))
        # fmt: on

    def _gpus(self, requests: dict[Optional[str], str], slots: int, hosts: int) -> Optional[float]:
        gpu = self._gpu
        if gpu is None:
            return 0
        amount = self._amounts[requests[gpu.name]] if gpu.name in requests else gpu.default
        if amount is None:
            return None
        return amount * (slots if gpu.counting == "YES" else hosts if gpu.counting == "HOST" else 1)

    def _queues_matching(self, asked: tuple[tuple[str, ...], Optional[str]]) -> tuple[str, ...]:
        """Those that fit one request of `-q` and `-masterq`, and also that of `-l qname`."""
        wanted, name = asked
        if not wanted and not name:
            return ()
        named = (queue for queue in self._queues if admits(queue, name or "*"))
        return tuple(q.name for q in named if any(admits(q, each) for each in wanted or ["*"]))


def _state(letters: str) -> tuple[JobState, Optional[Cause]]:
    if not letters.isalpha():
        raise ValueError(f"{letters[:40]!r} is not a job state")
    for marks, state, cause in _STATES:
        if set(marks) & set(letters):
            return state, cause
    return JobState.PENDING, Cause.CAPACITY


def _instance(name: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    queue, _, host = name.partition("@")
    return (queue,), (host,) if host else ()


def _time(text: Optional[str]) -> Optional[int]:
    """qstat runs with TZ=UTC. Newer versions add fractions of a second."""
    return int(datetime.fromisoformat(text[:19] + "+00:00").timestamp()) if text else None


# A request is printed as its user typed it. One that we cannot read does not cost us the job.


def _limits(requests: Iterable[tuple[Optional[str], str]]) -> tuple[Optional[int], Optional[float]]:
    """The time, and the memory for each slot."""
    asked = dict(requests)
    memory = next((asked[name] for name in _MEMORY_REQUESTS if name in asked), "")
    return or_none(seconds, asked.get("h_rt")), or_none(number, memory)
