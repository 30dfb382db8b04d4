"""OpenPBS's jobs: a record for each job or whole array."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple, Optional

from gmond_batch.backends.openpbs import shapes, times
from gmond_batch.backends.openpbs.nodes import WORD, Vnode
from gmond_batch.backends.parsing.records import Memo, Tally
from gmond_batch.backends.parsing.values import duration, natural, range_size
from gmond_batch.backends.pbs import causes
from gmond_batch.backends.pbs.blocks import Record
from gmond_batch.backends.pbs.review import Review
from gmond_batch.backends.pbs.server import ListedJobs
from gmond_batch.backends.pbs.values import cpu_use, job_id, job_state, optional, owner, size
from gmond_batch.errors import LimitError
from gmond_batch.limits import HOSTS
from gmond_batch.model import Cause, Job, JobState, Placement
from gmond_batch.system.words import HORIZON

#: Finished, moved to another server, and a subjob that has ended.
_FINISHED = ("F", "M", "X")
_VNODE = re.compile(r"(?:^|\+)\(?([^:+()]+)")

#: The comments of a queued job. Any other is about room.
QUEUED: causes.Table = [
    (Cause.BROKEN, r"^(Not Running: *)?(PBS Error:|Internal Scheduling Error|Invalid Job/Resv)"),
    *causes.COMMON,
    (Cause.POLICY, r"Queue not (started|an execution queue)"),
    (Cause.POLICY, r"Dedicated time conflict|cross dedicated time"),
    (Cause.POLICY, r"Job will (run in|cross into) (non-?)?prime ?time"),
    (Cause.POLICY, r"zero shares for fairshare|under job_sort_formula threshold"),
    (Cause.POLICY, r"Insufficient amount of queue resource"),
]
#: The comments of a job in H or W. The server holds a job that it cannot start.
HELD: causes.Table = [
    (Cause.BROKEN, r"^Can Never Run|too many failed attempts to run|failed to start|bad password"),
]


class Reader:
    """Reads qstat's records as jobs. With `with_usage`, it adds `placements` and `cpu_use`."""

    def __init__(
        self,
        queues: Sequence[Record],
        vnodes: Sequence[Vnode],
        gpu_key: str,
        now: float,
        *,
        with_usage: bool = False,
    ) -> None:
        #: The numbers of the arrays.
        self.arrays: set[str] = set()
        #: How many jobs these are by the server's count, which has one for an array's queued part.
        self.entries = 0
        self.review = Review(shapes.Ask.of)
        self.times = optional(times.epoch)
        self.hosts = Memo(self._hosts)
        self.placements = optional(self._placements)
        self._jobs: list[Job] = []
        self._finished = 0
        self._gpu_key = gpu_key
        self._now = now
        self._with_usage = with_usage
        self._host_of = {vnode.name: vnode.host for vnode in vnodes}
        self._causes = causes.Causes(queues, QUEUED)
        self._holds = Memo(partial(causes.from_comment, HELD))
        self._users = Memo(owner)
        self._queues = Memo[str, tuple[str]](lambda name: (name,))
        self._counts = Memo(natural)
        self._array_counts = Memo(_array_counts)
        self._array_sizes = optional(range_size)
        self._texts = optional(str)
        self._numbers = optional(natural)
        self._durations = optional(duration)
        self._sizes = optional(lambda text: size(text, WORD))

    def read(self, records: Iterable[Record], tally: Tally) -> ListedJobs:
        tally.parse(self._add, records)
        return ListedJobs(self._jobs, self._finished + tally.skipped)

    def _add(self, record: Record) -> None:
        values = record.attributes
        number, index = job_id(record.name)
        letter = values["job_state"]
        if letter in _FINISHED:
            self._finished += 1
        elif index is None:
            # U is a job that is suspended while its workstation is in use.
            state = job_state("S" if letter == "U" else letter, placed="exec_vnode" in values)
            job = self._job(number, state, values)
            if self._with_usage and state is JobState.RUNNING:
                placements = self.placements[values.get("exec_vnode")]
                job = job._replace(placements=placements, cpu_use=cpu_use(values))
            self._jobs.append(job)
            self.entries += 1
        elif not index:
            self._add_array(number, values)

    def _add_array(self, number: str, values: Mapping[str, str]) -> None:
        """Add a job for each state of an array's subjobs.

        The array's own state says only whether its queued subjobs are held.
        """
        counts = self._array_counts[values["array_state_count"]]
        # Held and waiting subjobs are in no column.
        submitted = self._array_sizes[values.get("array_indices_submitted")]
        held = max((submitted or 0) - sum(counts), 0)
        self.arrays.add(number)
        self.entries += 1 + counts.running + counts.exiting + held
        for state, tasks in (JobState.RUNNING, counts.running), (JobState.EXITING, counts.exiting):
            if tasks:
                # The array's start is that of its first subjob, which may be long gone.
                self._jobs.append(self._job(number, state, values, tasks)._replace(started=None))
        if held:
            job = self._job(number, JobState.PENDING, values, held)
            self._jobs.append(job._replace(cause=self._holds[values.get("comment")] or Cause.HELD))
        if counts.queued:
            most = self._numbers[values.get("max_run_subjobs")]
            throttled = most is not None and counts.running + counts.exiting >= most
            job = self._job(number, JobState.PENDING, values, counts.queued, throttled)
            left = values.get("array_indices_remaining", "")
            if counts.queued == 1 and left.isdigit():
                job = job._replace(task=left)
            elif self._array_sizes[left]:
                job = job._replace(indices=left)
            self._jobs.append(job)

    def _job(
        self,
        number: str,
        state: JobState,
        values: Mapping[str, str],
        tasks: int = 1,
        throttled: bool = False,
    ) -> Job:
        get, queue = values.get, values["queue"]
        is_held = values["job_state"] in ("H", "W")
        cause = reason = started = planned = None
        hosts: tuple[str, ...] = ()
        if state is not JobState.PENDING:
            hosts, started = self.hosts[get("exec_vnode", "")], self.times[get("stime")]
        else:
            self.review.note(number, None, values)
            comment = get("comment")
            reason = self._causes.reason(values)
            if is_held:
                cause = self._holds[comment] or Cause.HELD
            else:
                cause = self._causes.of(queue, comment, throttled=throttled)
                planned = self._planned_start(get("estimated.start_time"))
        return Job(
            id=number,
            state=state,
            user=self._users[values["Job_Owner"]],
            queues=self._queues[queue],
            # These are sums over the chunks.
            cpus=self._counts[get("Resource_List.ncpus", "1")],
            gpus=self._numbers[get(self._gpu_key, "0")],
            tasks=tasks,
            cause=cause,
            name=self._texts[get("Job_Name")],
            account=self._texts[get("Account_Name")],
            # Until it is placed only its chunks are known, and several may share a host.
            node_count=len(hosts) or self._numbers[get("Resource_List.nodect")],
            hosts=hosts,
            # qtime starts anew when a job is moved to another queue.
            submitted=self.times[get("ctime") or get("qtime")],
            eligible=self.times[get("etime") or (None if is_held else get("qtime"))],
            started=started,
            time_limit=self._durations[get("Resource_List.walltime")],
            memory=self._sizes[get("Resource_List.mem")],
            reason=reason,
            planned_start=planned,
            planned_hosts=self.hosts[get("estimated.exec_vnode", "")] if planned else (),
        )

    def _planned_start(self, estimate: Optional[str]) -> Optional[int]:
        """Read the scheduler's estimate of a start, if it can still be believed.

        An estimate stays after its time, and lies years ahead behind a job without walltime.
        """
        start = self.times[estimate]
        return start if start and self._now < start < self._now + HORIZON else None

    def _hosts(self, exec_vnode: str) -> tuple[str, ...]:
        """Read the hosts of `(a:ncpus=2)+(b[0]:ncpus=4+b[1]:ncpus=2)`."""
        names = _VNODE.findall(exec_vnode)
        if len(names) > HOSTS:
            raise LimitError(f"a job's exec_vnode names more than {HOSTS:,} vnodes")
        return tuple(dict.fromkeys(self._host_of.get(name, name) for name in names))

    def _placements(self, exec_vnode: str) -> tuple[Placement, ...]:
        """Count a job's GPUs on each host.

        The node's cgroup hook picks the cards, so the server knows only how many.
        """
        resource = self._gpu_key.partition(".")[2]
        gpus: dict[str, int] = {}
        for share in exec_vnode.split("+"):
            vnode, *amounts = share.strip("() ").split(":")
            for amount in amounts:
                name, _, count = amount.partition("=")
                if name == resource:
                    host = self._host_of.get(vnode, vnode)
                    gpus[host] = gpus.get(host, 0) + natural(count)
        return tuple(Placement(host, count) for host, count in gpus.items() if count)


class _ArrayCounts(NamedTuple):
    queued: int
    #: Suspended subjobs are among these.
    running: int
    exiting: int
    expired: int


def _array_counts(text: str) -> _ArrayCounts:
    """Read `Queued:15 Running:3 Exiting:0 Expired:2`."""
    counts = {name: max(int(n), 0) for name, n in re.findall(r"(\w+):(-?[0-9]{1,12})", text)}
    return _ArrayCounts(
        queued=counts["Queued"],
        running=counts["Running"],
        exiting=counts.get("Exiting", 0),
        expired=counts.get("Expired", 0),
    )
