"""Torque's jobs: a record for each job or array element."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Optional

from gmond_batch.backends.base import Scope
from gmond_batch.backends.parsing.records import Memo, Tally
from gmond_batch.backends.parsing.values import duration, natural, or_none
from gmond_batch.backends.pbs import causes
from gmond_batch.backends.pbs.blocks import Record
from gmond_batch.backends.pbs.review import Review
from gmond_batch.backends.pbs.server import ListedJobs
from gmond_batch.backends.pbs.values import cpu_use, epoch, job_id, job_state, optional, owner, size
from gmond_batch.backends.torque import ended, shapes, slots
from gmond_batch.model import Cause, EndedJob, Job, JobState, Placement

_COMPLETED = "C"
#: The comments of a queued job. pbs_sched also reports passing faults as a "PBS Error".
QUEUED: causes.Table = [
    (Cause.BROKEN, r"PBS Error:.*(Unknown node-attribute|cannot locate feasible nodes)"),
    *causes.COMMON,
]
#: The resources that decide the size of a job that has not started. `mpp` is a Cray's.
_REQUEST = ("nodes", "procs", "ncpus", "gpus", "gres", "mppwidth", "mppnodect")
_REQUEST_KEYS = tuple(f"Resource_List.{name}" for name in _REQUEST)
_TASK_REQUEST = ("task_count", "lprocs", "gpus", "memory")


class Reader:
    def __init__(self, queues: Sequence[Record], scope: Scope) -> None:
        self.review = Review(shapes.Ask.of)
        #: For each host, the cards that jobs hold. A node without `gpu_status` does not say.
        self.cards_held: defaultdict[str, set[str]] = defaultdict(set)
        self.ended: list[EndedJob] = []
        self._scope = scope
        self._causes = causes.Causes(queues, QUEUED)
        self._users = Memo(owner)
        self._queues = Memo[str, tuple[str]](lambda name: (name,))
        self._placements = Memo(slots.placement)
        self._requests = Memo(_request)
        self._texts = optional(str)
        self._durations = optional(duration)
        self._sizes = optional(lambda text: size(text, slots.WORD))

    def read(self, records: Iterable[Record], tally: Tally) -> ListedJobs:
        jobs = tally.parse(self._job, records)
        return ListedJobs(jobs, tally.read + tally.skipped - len(jobs))

    def _job(self, record: Record) -> Optional[Job]:
        values, get = record.attributes, record.attributes.get
        number, task = job_id(record.name)
        letter = values["job_state"]
        # The entry for a whole array only repeats its elements.
        if task == "":
            return None
        if letter == _COMPLETED:
            self.ended.append(ended.job(number, task, values))
            return None
        state = job_state(letter, placed="exec_host" in values)
        by_task = get("request_version") == shapes.BY_TASK
        if by_task:
            node_count, cpus, gpus, memory = _task_request(values)
        else:
            node_count, cpus, gpus = self._requests[tuple(map(get, _REQUEST_KEYS))]
            memory = None
        hosts: tuple[str, ...] = ()
        cause = reason = started = placements = usage = None
        if state is JobState.PENDING:
            # A job that was requeued keeps the hosts and the start of its earlier run.
            cause, reason = self._cause(letter, task, values), self._causes.reason(values)
            self.review.note(number, task, values)
        else:
            started = epoch(get("start_time"))
            if get("exec_host"):
                hosts, booked = self._placements[values["exec_host"]]
                # A Cray's exec_host may name only the login node that runs the script.
                cpus = max(cpus, booked) if "Resource_List.mppwidth" in values else booked
                node_count = len(hosts)
            if get("exec_gpus"):
                gpus = self._hold_cards(values["exec_gpus"], state)
            elif gpus and len(hosts) == 1 and state is not JobState.SUSPENDED:
                # Only the scheduler books a `gres`, so these cards have no numbers.
                self.cards_held[hosts[0]].add(f"{record.name}/0-{gpus - 1}")
            if state is JobState.RUNNING:
                placements = _placements(gpus, hosts, get("exec_gpus")) if gpus else ()
                usage = cpu_use(values) if self._scope.usage else None
        time_limit = None
        if not self._scope.brief:
            time_limit = self._durations[get("Resource_List.walltime")]
            if not by_task:
                memory = self._sizes[get("Resource_List.mem")]
            if memory is None and (per_process := self._sizes[get("Resource_List.pmem")]):
                memory = per_process * cpus
        name = get("Job_Name") or None
        if name and task and cause and not self._scope.hosts:
            # Waiting elements are spoken of together, so they go by their array's name.
            name = name.removesuffix(f"-{task}")
        return Job(
            id=number,
            state=state,
            user=self._users[values["Job_Owner"]],
            queues=self._queues[values["queue"]],
            cpus=cpus,
            gpus=gpus,
            cause=cause,
            task=task,
            name=name,
            account=self._texts[get("Account_Name")],
            node_count=node_count,
            hosts=hosts,
            # qtime starts anew when a job is moved to another queue.
            submitted=epoch(get("ctime") or get("qtime")),
            eligible=epoch(get("etime") or (get("qtime") if letter == "Q" else None)),
            started=started,
            time_limit=time_limit,
            memory=memory,
            reason=reason,
            placements=placements,
            cpu_use=usage,
        )

    def _cause(self, letter: str, task: Optional[str], values: Mapping[str, str]) -> Cause:
        if is_beyond_array_limit(task, values):
            return Cause.POLICY
        if letter in ("H", "W"):
            return Cause.HELD
        return self._causes.of(values["queue"], values.get("comment"))

    def _hold_cards(self, text: str, state: JobState) -> int:
        count = self._placements[text].slots
        if state is not JobState.SUSPENDED:
            for item in text.split("+"):
                self.cards_held[item.partition("/")[0].removesuffix("-gpu")].add(item)
        return count


def is_beyond_array_limit(task: Optional[str], job: Mapping[str, str]) -> bool:
    """Whether its array's `%N` holds a job. That hold is "l", or before Torque 6 has no type."""
    return bool(task) and job["job_state"] == "H" and job.get("Hold_Types", "") in ("l", "")


def _placements(
    gpus: int, hosts: Sequence[str], exec_gpus: Optional[str]
) -> Optional[tuple[Placement, ...]]:
    if cards := or_none(slots.cards, exec_gpus):
        return tuple(Placement(host, len(numbers), numbers) for host, numbers in cards.items())
    # GPUs that only the scheduler books, as a `gres`, have no numbers.
    return (Placement(hosts[0], gpus),) if len(hosts) == 1 else None


def _request(given: tuple[Optional[str], ...]) -> tuple[Optional[int], int, int]:
    """The nodes, slots and GPUs that a job asks for."""
    nodes, procs, ncpus, gpus, gres, width, cray_nodes = given
    asked = slots.request(nodes) if nodes else slots.Request(0, 0, 0)
    all_gpus = asked.gpus or natural(gpus or "0") or slots.generic_gpus(gres or "")
    if elements := natural(width or "0"):
        return or_none(natural, cray_nodes), elements, all_gpus
    # `procs` are slots on any number of further nodes.
    anywhere = natural(procs or "0")
    cpus = asked.slots + anywhere or natural(ncpus or "1")
    node_count = None if anywhere and cpus > 1 else asked.nodes or 1
    return node_count, cpus, all_gpus


def _task_request(values: Mapping[str, str]) -> tuple[Optional[int], int, int, Optional[int]]:
    """The nodes, slots, GPUs and memory of a `-L` request: numbered groups of alike tasks."""
    tasks = cpus = gpus = memory = 0
    for group in itertools.count():
        asked = {name: values.get(f"req_information.{name}.{group}", "") for name in _TASK_REQUEST}
        if group and not asked["task_count"]:
            break
        count = natural(asked["task_count"])
        tasks += count
        # How many `lprocs=all` is depends on the node, and that is not chosen yet.
        cpus += count * (or_none(natural, asked["lprocs"]) or 1)
        gpus += count * natural(asked["gpus"] or "0")
        memory += count * size(asked["memory"] or "0", slots.WORD)
    return 1 if tasks == 1 else None, cpus, gpus, memory or None
