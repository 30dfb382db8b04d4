"""A string metric for each job, as Job Monarch and TOGA read them."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import islice
from typing import Callable, NamedTuple, Optional
from urllib.parse import quote

from gmond_batch.errors import Error
from gmond_batch.ganglia import sender
from gmond_batch.ganglia.wire import Metadata, Metric
from gmond_batch.limits import MIB
from gmond_batch.metrics import names
from gmond_batch.model import Cause, Job, JobState, NodeState, Snapshot
from gmond_batch.settings import Settings

#: The most bytes of a name and its value. At 938, gmond cuts its line and breaks all its XML.
MAX_BYTES = 900
#: The most bytes of one encoded value. Five, with the fixed keys, still leave room for a host.
_MAX_TEXT, _MAX_HOST, _MAX_ID = 100, 64, 40
#: The punctuation that needs no encoding. Any other would end a value or break gmetad's XML:
#: gmetad decodes entities and writes them out raw, so no XML escape is safe.
_SAFE = "!#$()*+,-./:?@[\\]^_`{|}~"
_PLAIN = re.compile(f"[A-Za-z0-9{re.escape(_SAFE)}]*")


class Dialect(NamedTuple):
    """The names and rules by which one of these programs reads the jobs."""

    heartbeat: str
    #: Gives a metric's name, from a job's id and the number of the record's part.
    job: Callable[[str, int], str]
    #: Whether a long record may go on in further metrics.
    splits: bool
    #: Whether its readers take an id as an integer.
    integer_ids: bool
    running: str = ""
    queued: str = ""
    down: str = ""
    offline: str = ""


DIALECTS = {
    "toga": Dialect(
        heartbeat="TOGA-HEARTBEAT",
        job=lambda job, part: f"TOGA-JOB-{job}",
        splits=False,
        integer_ids=True,
    ),
    "monarch0": Dialect(
        heartbeat="MONARCH-HEARTBEAT",
        job=lambda job, part: f"MONARCH-JOB-{job}-{part}",
        splits=True,
        integer_ids=True,
        running="MONARCH-RJ",
        queued="MONARCH-QJ",
    ),
    "monarch": Dialect(
        heartbeat="zplugin_monarch_heartbeat",
        job=lambda job, part: f"zplugin_monarch_job_{part}_{job}",
        splits=True,
        integer_ids=False,
        running="zplugin_monarch_rj",
        queued="zplugin_monarch_qj",
        down="zplugin_monarch_down",
        offline="zplugin_monarch_offline",
    ),
}


class Report(NamedTuple):
    metrics: list[Metric]
    #: How many jobs got no record.
    left_out: int


class Reporter:
    """Writes the records of one scheduler, and remembers how far its clock is ahead."""

    def __init__(self, settings: Settings, fqdn: str) -> None:
        self._settings = settings
        self._dialect = DIALECTS[settings.job_metrics]
        self._domain = fqdn.partition(".")[2]
        self._lead = 0

    def report(self, snapshot: Snapshot, interval: float, delay: float = 0) -> Report:
        """Make the jobs' records. The next poll is due in `interval`, and may be `delay` late."""
        if snapshot.jobs is None:
            return Report([], 0)
        running = [job for job in snapshot.jobs if job.state is JobState.RUNNING]
        pending = [job for job in snapshot.jobs if job.state is JobState.PENDING]
        now = self._now(int(snapshot.taken), running)
        chosen = self._by_id(running, pending)
        closing = f"reported={now} poll_interval={math.ceil(interval)}"
        closing += _pair("domain", encode(self._domain))
        most = self._settings.max_job_metrics
        records = [
            record
            for job_id, job in islice(chosen.items(), most)
            for record in self._records(job_id, job, closing)
        ]
        # A record must not expire if one poll is lost.
        dmax = math.ceil(2 * interval + delay + sender.seconds_for(len(records)))
        text = Metadata(dmax=dmax, tmax=max(60, math.ceil(2 * interval)))
        count, dialect = text._replace(type="uint32", units="jobs"), self._dialect
        metrics = [
            Metric(dialect.heartbeat, str(now), text),
            Metric(dialect.running, str(sum(job.tasks for job in running)), count),
            Metric(dialect.queued, str(sum(job.tasks for job in pending)), count),
            *(Metric(name, value, text) for name, value in self._node_lists(snapshot, now)),
        ]
        metrics = [metric for metric in metrics if metric.name]
        metrics += [Metric(name, value, text) for name, value in records]
        return Report(metrics, max(len(chosen) - most, 0))

    def _now(self, taken: int, running: Sequence[Job]) -> int:
        """Return the time, moved forward so that no job seems to start in the future."""
        if self._settings.detect_time_diffs:
            latest = max((job.started or 0 for job in running), default=0)
            self._lead = max(self._lead, latest - taken)
        return taken + self._lead

    def _by_id(self, running: Sequence[Job], pending: Sequence[Job]) -> dict[str, Job]:
        """Pick one job for each id: a running one, else the longest waiting, else a held one."""
        chosen: dict[str, Job] = {}
        for job in (*running, *sorted(pending, key=_place_in_line)):
            rival = chosen.setdefault(self._id(job), job)
            # One task can inherit its array's number, and run while another waits. And where
            # each queue counts its own jobs, a number repeats between queues.
            if job.serial and (rival.state is not job.state or rival.queues != job.queues):
                chosen.setdefault(job.serial, job)
        return chosen

    def _id(self, job: Job) -> str:
        if job.state is not JobState.RUNNING:
            return job.id
        if self._dialect.integer_ids:
            return job.serial or job.id
        # Not "_": the archiver cuts an id there.
        return f"{job.id}-{job.task}" if job.task else job.id

    def _records(self, job_id: str, job: Job, closing: str) -> list[tuple[str, str]]:
        dialect, running = self._dialect, job.state is JobState.RUNNING
        if len(job_id) > _MAX_ID or not (job_id.isascii() and job_id.isalnum()):
            job_id = names.safe(job_id, longest=_MAX_ID)
        hosts = self._hosts(job) if running else []
        node_count = len(hosts) or job.node_count or 1
        # `status` must stand before `nodes`, and every part repeats all the keys.
        head = f" name={encode(job.name)}" if job.name else ""
        head += _request(job.queues, job.user, job.time_limit, job.memory)
        head += f" ppn={math.ceil(job.cpus / node_count)} status={'R' if running else 'Q'}"
        if running and job.started:
            head += f" start_timestamp={job.started}"
        if job.submitted and not dialect.integer_ids:
            head += f" queued_timestamp={job.submitted}"
        head = f"{head[1:]} {closing}"
        name = dialect.job(job_id, 0)
        if not hosts:
            return [(name, head if running else f"{head} nodes={node_count}")]
        room = MAX_BYTES - len(name) - len(head) - len(" nodes=") - len("99999")
        parts = enumerate(islice(_runs(hosts, room), None if dialect.splits else 1))
        return [(dialect.job(job_id, part), f"{head} nodes={listed}") for part, listed in parts]

    def _node_lists(self, snapshot: Snapshot, now: int) -> Iterator[tuple[str, str]]:
        # The reader needs `reported` last, and cannot join parts, so a long list is cut.
        closing = f"{_pair('domain', encode(self._domain))} reported={now}"
        for name, states in [
            (self._dialect.down, [NodeState.DOWN]),
            (self._dialect.offline, [NodeState.OFFLINE, NodeState.DRAINING]),
        ]:
            if snapshot.nodes is not None:
                hosts = [self._short(n.name) for n in snapshot.nodes if n.state in states]
                room = MAX_BYTES - len(name) - len(closing) - len("nodes=")
                yield name, (_pair("nodes", next(_runs(hosts, room))) + closing).lstrip()

    def _hosts(self, job: Job) -> list[str]:
        try:
            return list(map(self._short, job.hosts))
        except Error:  # A host list that cannot be read costs that job its `nodes`, no more.
            return []

    def _short(self, host: str) -> str:
        """Drop the domain from a host's name, since the readers add `domain` to it."""
        if self._domain:
            host = host.removesuffix(f".{self._domain}")
        return encode(host, _MAX_HOST)


def encode(text: str, most: int = _MAX_TEXT) -> str:
    """Percent-encode whatever could end a value or break Ganglia's XML, and cut it to length."""
    if len(text) <= most and _PLAIN.fullmatch(text):
        return text
    encoded = ""
    for character in text:
        piece = quote(character, _SAFE, errors="replace")
        if len(encoded) + len(piece) > most:
            break
        encoded += piece
    return encoded


@lru_cache(maxsize=4096)
def _request(
    queues: tuple[str, ...], user: str, time_limit: Optional[int], memory: Optional[int]
) -> str:
    """Encode the keys of a job's request, which many jobs share."""
    return (
        _pair("queue", encode(",".join(queues)))
        + _pair("owner", encode(user))
        + _pair("requested_time", _clock_time(time_limit))
        + _pair("requested_memory", _size(memory))
    )


def _place_in_line(job: Job) -> tuple[bool, float]:
    return job.cause is Cause.HELD, job.eligible or job.submitted or math.inf


def _pair(key: str, value: str) -> str:
    return f" {key}={value}" if value else ""


def _runs(hosts: Iterable[str], room: int) -> Iterator[str]:
    """Join the hosts by semicolons, in as few pieces of at most `room` bytes as will do."""
    run = ""
    for host in hosts:
        if run and len(run) + 1 + len(host) > room:
            yield run
            run = ""
        run = f"{run};{host}" if run else host
    yield run


def _clock_time(seconds: Optional[int]) -> str:
    if seconds is None:
        return ""
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"


def _size(size: Optional[int]) -> str:
    """Write a size in megabytes, to fit the archiver's ten characters."""
    return f"{math.ceil(size / MIB)}mb" if size else ""
