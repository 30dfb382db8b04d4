"""OpenPBS's jobs: a record for each job or whole array."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timezone

from gmond_batch.backends.openpbs.nodes import WORD, Vnode
from gmond_batch.backends.pbs.blocks import Record
from gmond_batch.backends.pbs.causes import Causes
from gmond_batch.backends.pbs.server import Listing
from gmond_batch.backends.pbs.values import job_id, job_state, optional, owner, size
from gmond_batch.backends.records import Memo, Tally
from gmond_batch.backends.values import duration, natural
from gmond_batch.errors import LimitError
from gmond_batch.limits import HOSTS
from gmond_batch.model import Cause, Job, JobState

#: Finished, moved to another server, and a subjob that has ended.
_FINISHED = ("F", "M", "X")
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_TIME = re.compile(r"\w{3} (\w{3}) +(\d\d?) (\d\d):(\d\d):(\d\d) (\d{4})", re.A)
_VNODE = re.compile(r"(?:^|\+)\(?([^:+()]+)")


class Reader:
    def __init__(self, queues: Sequence[Record], vnodes: Sequence[Vnode], gpu_key: str) -> None:
        #: The numbers of the arrays.
        self.arrays: set[str] = set()
        self.times = optional(_time)
        self.hosts = Memo(self._hosts)
        self._jobs: list[Job] = []
        self._finished = 0
        self._gpu_key = gpu_key
        self._host_of = {vnode.name: vnode.host for vnode in vnodes}
        self._causes = Causes(queues)
        self._users = Memo(owner)
        self._queues = Memo[str, tuple[str]](lambda name: (name,))
        self._counts = Memo(natural)
        self._array_counts = Memo(_array_counts)
        self._texts = optional(str)
        self._numbers = optional(natural)
        self._durations = optional(duration)
        self._sizes = optional(lambda text: size(text, WORD))

    def read(self, records: Iterable[Record], tally: Tally) -> Listing:
        tally.parse(self._add, records)
        return Listing(self._jobs, self._finished + tally.skipped)

    def _add(self, record: Record) -> None:
        values = record.attributes
        number, index = job_id(record.name)
        letter = values["job_state"]
        if letter in _FINISHED:
            self._finished += 1
        elif index is None:
            # U is a job that is suspended while its workstation is in use.
            state = job_state("S" if letter == "U" else letter, placed="exec_vnode" in values)
            self._jobs.append(self._job(number, state, values))
        elif not index:
            self._add_array(number, values)

    def _add_array(self, number: str, values: Mapping[str, str]) -> None:
        """The array's own state says only whether its queued subjobs are held."""
        queued, running, exiting = self._array_counts[values["array_state_count"]]
        self.arrays.add(number)
        for state, tasks in (JobState.RUNNING, running), (JobState.EXITING, exiting):
            if tasks:
                # The array's start is that of its first subjob, which may be long gone.
                self._jobs.append(self._job(number, state, values, tasks)._replace(started=None))
        if queued:
            most = self._numbers[values.get("max_run_subjobs")]
            throttled = most is not None and running + exiting >= most
            job = self._job(number, JobState.PENDING, values, queued, throttled)
            left = values.get("array_indices_remaining", "")
            self._jobs.append(job._replace(task=left) if queued == 1 and left.isdigit() else job)

    def _job(
        self,
        number: str,
        state: JobState,
        values: Mapping[str, str],
        tasks: int = 1,
        throttled: bool = False,
    ) -> Job:
        get, queue = values.get, values["queue"]
        cause, started = None, None
        hosts: tuple[str, ...] = ()
        if state is not JobState.PENDING:
            hosts, started = self.hosts[get("exec_vnode", "")], self.times[get("stime")]
        elif values["job_state"] in ("H", "W"):
            cause = Cause.HELD
        else:
            cause = self._causes.of(queue, get("comment"), throttled=throttled)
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
            submitted=self.times[get("qtime")],
            eligible=self.times[get("etime")],
            started=started,
            time_limit=self._durations[get("Resource_List.walltime")],
            memory=self._sizes[get("Resource_List.mem")],
        )

    def _hosts(self, exec_vnode: str) -> tuple[str, ...]:
        """Those of `(a:ncpus=2)+(b[0]:ncpus=4+b[1]:ncpus=2)`."""
        names = _VNODE.findall(exec_vnode)
        if len(names) > HOSTS:
            raise LimitError(f"a job's exec_vnode names more than {HOSTS:,} vnodes")
        return tuple(dict.fromkeys(self._host_of.get(name, name) for name in names))


def _array_counts(text: str) -> tuple[int, int, int]:
    """From `Queued:15 Running:3 Exiting:0 Expired:2`."""
    counts = {name: max(int(n), 0) for name, n in re.findall(r"(\w+):(-?[0-9]{1,12})", text)}
    return counts["Queued"], counts["Running"], counts.get("Exiting", 0)


def _time(text: str) -> int:
    """qstat runs with TZ=UTC. `strptime` is not used: it is slow, and follows the locale."""
    match = _TIME.fullmatch(text)
    if not match:
        return natural(text)
    day, hour, minute, second, year = map(int, match.groups()[1:])
    month = _MONTHS.index(match[1]) + 1
    return int(datetime(year, month, day, hour, minute, second, tzinfo=timezone.utc).timestamp())
