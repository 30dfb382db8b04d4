"""`qstat -r`: a row for each job, running task, or run of waiting tasks."""

from __future__ import annotations

import html
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from functools import partial
from typing import NamedTuple, Optional

from gmond_batch.backends.gridengine.asks import Asks
from gmond_batch.backends.gridengine.config import Consumable, number, requested, seconds
from gmond_batch.backends.gridengine.hosts import ExecHost
from gmond_batch.backends.gridengine.patterns import admits
from gmond_batch.backends.parsing.records import Memo, Tally
from gmond_batch.backends.parsing.values import natural, or_none, range_size
from gmond_batch.backends.parsing.xmlstream import END, markup
from gmond_batch.errors import ReplyError
from gmond_batch.model import Cause, Job, JobState, Placement, Queue

#: A state is a set of letters. The first row with one of them wins, so "hr" is running.
#: P and N are Univa's and Altair's, for a job that was preempted.
_STATES: Sequence[tuple[str, JobState, Optional[Cause]]] = [
    ("E", JobState.PENDING, Cause.BROKEN),
    ("sSTPN", JobState.SUSPENDED, None),
    ("rt", JobState.RUNNING, None),
    ("h", JobState.PENDING, Cause.HELD),
]
_MEMORY_REQUESTS = ("h_vmem", "m_mem_free", "mem_free", "virtual_free")
_FIELDS = (
    "JB_job_number",
    "JB_name",
    "JB_owner",
    "state",
    "JB_submission_time",
    "JAT_submission_time",
    "JAT_start_time",
    "queue_name",
    "slots",
    "tasks",
    "master",
)
_FIELD = re.compile(f"<({'|'.join(_FIELDS)})>([^{END}]+)")
_QUEUE_REQUEST = re.compile(f"<(?:master_|slave_)?hard_req_queue>([^{END}]+)")
_PREDECESSOR = re.compile("<(?:ad_)?predecessor_jobs>([0-9]+)")


class Reshaped(ReplyError):
    """qstat does not print one row for each job, as under `-f` or `-g t` in an sge_qstat file."""


def parse(
    pieces: Iterable[bytes],
    queues: Sequence[Queue],
    hosts: Sequence[ExecHost],
    gpu: Optional[Consumable],
    tally: Tally,
    *,
    brief: bool = False,
    in_full: Optional[str] = None,
    asks: Optional[Asks] = None,
) -> list[Job]:
    """Read `qstat -r -xml` as jobs, and note the pending jobs' requests in `asks`.

    With `brief`, only the job of the number `in_full` gets its name, time limit and memory.
    """
    rows = markup(pieces, "job_info", "job_list", "qstat")
    usual = _Reader(queues, hosts, gpu, asks, brief)
    if in_full is None:
        return tally.parse(usual.job, rows)
    full, mark = _Reader(queues, hosts, gpu, asks, brief=False), f"<JB_job_number>{in_full}{END}"
    return tally.parse(lambda row: full.job(row) if mark in row else usual.job(row), rows)


class _GpuRequest(NamedTuple):
    """The GPUs that a job asks for: for its master task, and for each of its other slots."""

    master: float
    slave: float


class _Reader:
    def __init__(
        self,
        queues: Sequence[Queue],
        hosts: Sequence[ExecHost],
        gpu: Optional[Consumable],
        asks: Optional[Asks],
        brief: bool,
    ) -> None:
        self._queues = queues
        self._gpu = gpu
        self._asks = asks
        self._brief = brief
        #: For each job and task, its rows in `qhost -j` on each host.
        self._placed: defaultdict[tuple[str, Optional[str]], dict[str, int]] = defaultdict(dict)
        for host in hosts:
            for job, rows in host.rows.items():
                self._placed[job][host.name] = rows
        names = ["qname", gpu.name] if gpu else ["qname"]
        if not brief:
            names += ["h_rt", *_MEMORY_REQUESTS]
        request = (
            f"hard_request [^>]*?name=.({'|'.join(map(re.escape, names))})['\"][^>]*>([^{END}]+)"
        )
        self._request = re.compile(f"<{request}")
        self._scoped_request = re.compile(f"<(master|slave)_{request}")
        self._states = Memo(_state)
        self._counts = Memo(natural)
        self._times = Memo(xml_time)
        self._sizes = Memo(range_size)
        self._users = Memo[str, str](html.unescape)
        self._instances = Memo(_instance)
        self._matching = Memo(self._queues_matching)
        self._gpu_requests = Memo(self._gpu_request)
        # A request is printed as its user typed it. One that we cannot read does not cost the job.
        self._seconds = Memo(partial(or_none, seconds))
        self._bytes = Memo(partial(or_none, number))

    def job(self, row: str) -> Job:
        values = dict(_FIELD.findall(row))
        get = values.get
        job_id, slots = values["JB_job_number"], self._counts[values["slots"]]
        if not job_id.isdigit():
            raise ValueError("a job's number is not a number")
        state, cause, letters = self._states[values["state"]]
        if "master" in values or (state is JobState.RUNNING and "queue_name" not in values):
            raise Reshaped("qstat lists the parts of jobs, as with -f or -g t")
        if cause and self._asks is not None:
            self._asks.note(job_id, row, is_held="h" in letters)
        requests = self._requests(row)
        tasks = get("tasks")
        task = tasks if tasks and tasks.isdigit() else None
        hosts: Sequence[str] = ()
        node_count = None
        rows: Optional[Mapping[str, int]] = None
        if "queue_name" in values:
            queues, hosts = self._instances[values["queue_name"]]
            # The hosts of a parallel job are known only from `qhost -j`.
            rows = self._placed.get((job_id, task)) or (
                dict.fromkeys(hosts, 1) if slots == 1 else None
            )
            if rows:
                hosts, node_count = tuple(dict.fromkeys([*hosts, *rows])), len(rows)
        else:
            wanted = _QUEUE_REQUEST.findall(row)
            wanted += [requests[key] for key in ("master qname", "slave qname") if key in requests]
            queues = self._matching[tuple(wanted), requests.get("qname")]
        gpus, placements = self._gpus(requests, slots, hosts, rows)
        time_limit, memory = (None, None) if self._brief else self._limits(requests, slots)
        return Job(
            id=job_id,
            state=state,
            user=self._users[values["JB_owner"]],
            queues=queues,
            cpus=slots,
            gpus=gpus,
            tasks=self._sizes[tasks] if tasks else 1,
            cause=cause,
            task=task,
            name=None if self._brief else _name(get("JB_name", "")),
            node_count=node_count,
            hosts=hosts,
            submitted=self._times[get("JB_submission_time") or get("JAT_submission_time")],
            started=self._times[get("JAT_start_time")],
            time_limit=time_limit,
            memory=memory,
            reason=_reason(letters, row) if cause else None,
            placements=placements if hosts else None,
            indices=None if task else tasks,
        )

    def _requests(self, row: str) -> dict[str, str]:
        """A row's requests by name. `qsub -scope` makes "master NAME" and "slave NAME"."""
        requests = dict(self._request.findall(row))
        if "_hard_request" in row:
            for scope, name, text in self._scoped_request.findall(row):
                requests[f"{scope} {name}"] = text
        return requests

    def _gpus(
        self,
        requests: Mapping[str, str],
        slots: int,
        hosts: Sequence[str],
        rows: Optional[Mapping[str, int]],
    ) -> tuple[Optional[float], Optional[tuple[Placement, ...]]]:
        """How many GPUs a job holds or asks for, and where they are. Its master's host is first."""
        if self._gpu is None:
            return 0, ()
        name, counting = self._gpu.name, self._gpu.counting
        both = requests.get(name)
        ask = self._gpu_requests[
            requests.get(f"master {name}", both), requests.get(f"slave {name}", both)
        ]
        if ask is None:
            return None, None
        if not ask.master and not ask.slave:
            return 0, ()
        if counting == "YES":
            # qstat does not show a parallel environment's settings, so its defaults are assumed.
            total = ask.master + ask.slave * max(slots - 1, 0)
            shares = rows and slots_by_host(hosts[0], rows, slots)
        elif counting == "HOST":
            if hosts and not rows and ask.slave:
                return None, None
            if len(hosts) > 1:
                total = ask.master + ask.slave * (len(hosts) - 1)
            else:
                # A job that waits gets one host at least.
                total = ask.master or ask.slave
            shares = dict.fromkeys(hosts, 1)
        else:
            total, shares = ask.master, dict.fromkeys(hosts[:1], 1)
        if not shares:
            return total, None
        held = {host: ask.slave * count for host, count in shares.items() if host != hosts[0]}
        held = {hosts[0]: total - sum(held.values()), **held}
        return total, tuple(Placement(host, gpus) for host, gpus in held.items() if gpus)

    def _gpu_request(self, texts: tuple[Optional[str], Optional[str]]) -> Optional[_GpuRequest]:
        default = self._gpu.default if self._gpu else 0
        try:
            return _GpuRequest(
                *(requested(html.unescape(text)) if text else default for text in texts)
            )
        except ValueError:
            return None

    def _limits(
        self, requests: Mapping[str, str], slots: int
    ) -> tuple[Optional[int], Optional[int]]:
        """A job's time limit and its memory, which it asks for slot by slot."""
        time_limit = self._seconds[requests.get("h_rt") or requests.get("master h_rt")]
        for name in _MEMORY_REQUESTS:
            both = requests.get(name)
            master = self._bytes[requests.get(f"master {name}", both)] or 0
            slave = self._bytes[requests.get(f"slave {name}", both)] or 0
            if master or slave:
                return time_limit, math.ceil(master + slave * max(slots - 1, 0))
        return time_limit, None

    def _queues_matching(self, asked: tuple[tuple[str, ...], Optional[str]]) -> tuple[str, ...]:
        """The queues that fit one request of `-q` and `-masterq`, and also that of `-l qname`."""
        wanted, name = [html.unescape(each) for each in asked[0]], html.unescape(asked[1] or "")
        if not wanted and not name:
            return ()
        named = (queue for queue in self._queues if admits(queue, name or "*"))
        return tuple(q.name for q in named if any(admits(q, each) for each in wanted or ["*"]))


def slots_by_host(master: str, rows: Mapping[str, int], slots: int) -> Optional[dict[str, int]]:
    """qhost has a row for each slot, and one more for a master that is not itself a task."""
    extra = sum(rows.values()) - slots
    if master not in rows or extra not in (0, 1):
        return None
    return {**rows, master: rows[master] - extra}


def _state(letters: str) -> tuple[JobState, Optional[Cause], str]:
    if not letters.isalpha():
        raise ValueError(f"{letters[:40]!r} is not a job state")
    for marks, state, cause in _STATES:
        if set(marks) & set(letters):
            return state, cause, letters
    return JobState.PENDING, Cause.CAPACITY, letters


def _reason(letters: str, row: str) -> str:
    """Return a pending job's state letters. For a dependency, add the jobs that it waits for."""
    awaited = _PREDECESSOR.findall(row) if "h" in letters else ()
    return f"{letters} (predecessor_jobs {','.join(awaited)})" if awaited else letters


def _name(text: str) -> str:
    # Son of Grid Engine writes "<" in this way.
    return html.unescape(text).replace("%lt;", "<")


def _instance(name: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    queue, _, host = html.unescape(name).partition("@")
    return (queue,), (host,) if host else ()


def xml_time(text: Optional[str]) -> Optional[int]:
    """Read a time of qstat, which runs with TZ=UTC. Newer versions add fractions of a second."""
    return int(datetime.fromisoformat(text[:19] + "+00:00").timestamp()) if text else None
