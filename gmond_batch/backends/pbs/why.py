"""Why a job waits, as far as Torque and OpenPBS tell it in the same way."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple, Optional

from gmond_batch.backends.pbs import run_limits
from gmond_batch.backends.pbs.blocks import Record
from gmond_batch.backends.pbs.queues import queue as read_queue
from gmond_batch.backends.why import findings
from gmond_batch.backends.why.findings import Finding
from gmond_batch.model import Cause, Job, Snapshot
from gmond_batch.model.explanation import Details
from gmond_batch.system import words

#: The kinds of dependency that hold a job, and what the other job must do.
_AWAITED = {
    "after": "start",
    "afterstart": "start",
    "afterok": "succeed",
    "afternotok": "fail",
    "afterany": "end",
}
_OTHER_JOB = re.compile(r"(?<!\\):(\d{1,18}(?:\[\d{0,12}\])?)", re.A)


class Case(NamedTuple):
    """All that is known of a pending job."""

    job: Job
    #: Its id as the scheduler's commands take it.
    name: str
    attributes: Mapping[str, str]
    #: Its queue's attributes, unless that is a reservation's, and the server's.
    queue: Mapping[str, str]
    server: Mapping[str, str]
    snapshot: Snapshot
    #: The time before which it may not start.
    not_before: Optional[int]

    @classmethod
    def of(
        cls, job: Job, record: Record, server: Record, snapshot: Snapshot, not_before: Optional[int]
    ) -> Case:
        queue = next((q.attributes for q in snapshot.queues if q.name in job.queues), {})
        return cls(
            job, record.name, record.attributes, queue, server.attributes, snapshot, not_before
        )

    @property
    def shell_name(self) -> str:
        return f"'{self.name}'" if "[" in self.name else self.name


def common(case: Case, known: Mapping[str, run_limits.Resource]) -> list[Finding]:
    """The job's holds, dependencies and start time, and then what its queue and limits say."""
    awaited, letters = _awaited(case), case.attributes.get("Hold_Types", "")
    others = list(_released_by_others(case))
    # A dependency shows as a system hold.
    if awaited or others:
        letters = letters.replace("s", "")
    own = [
        *findings.holds(letters, case.shell_name),
        *findings.dependencies(awaited, case.snapshot),
        *others,
        *findings.start_time(case.not_before, case.shell_name, case.snapshot.taken),
    ]
    # A job that is held does not yet count against any limit.
    return [*own, *_queue(case), *(() if own else _limits(case, known))]


def conclude(case: Case, found: Iterable[Finding]) -> Details:
    reason = case.job.reason or f"job_state = {case.attributes.get('job_state', '?')}"
    details = findings.conclude(case.job, found)._replace(reason=reason)
    is_for_room = (details.cause or case.job.cause) is Cause.CAPACITY
    if is_for_room and case.server.get("scheduling") == "False":
        note = "The server has scheduling = False, so its own scheduler starts no jobs."
        return details._replace(notes=(note,))
    return details


def _awaited(case: Case) -> dict[str, str]:
    """From `afterok:12.head:13[2].head,beforeany:15.head`. The server drops those that are met."""
    if case.attributes.get("job_state") != "H":
        return {}
    awaited = {}
    for clause in case.attributes.get("depend", "").split(","):
        kind = clause.partition(":")[0].strip()
        if deed := _AWAITED.get(kind.removesuffix("array")):
            awaited.update(dict.fromkeys(_OTHER_JOB.findall(clause), f"{deed} ({kind})"))
    return awaited


def _released_by_others(case: Case) -> Iterator[Finding]:
    """`on:2` waits for two jobs that name this one in a `before` dependency."""
    match = re.search(r"(?:^|,)on:([1-9]\d{0,8})", case.attributes.get("depend", ""), re.A)
    if match:
        text = f"It waits for {words.count(int(match[1]), 'job')} to release it (depend=on)."
        yield Finding(Cause.HELD, "it depends on other jobs", (text,))


def _queue(case: Case) -> Iterator[Finding]:
    if not case.queue:
        return
    name = case.job.queues[0]
    queue = read_queue(Record(name, dict(case.queue)))
    move = f"or move it: qmove QUEUE {case.shell_name}"
    if not queue.started:
        text = f"Queue {name} is stopped: it {'routes' if queue.routing else 'starts'} no jobs."
        advice = f"Wait until an administrator starts the queue, {move}"
        yield Finding(Cause.POLICY, "its queue is stopped", (text,), advice)
    elif queue.routing:
        onward = words.listed(case.queue.get("route_destinations", "").split(","), word="or")
        text = f"Queue {name} only routes jobs, and {onward or 'no queue'} has not taken this one."
        advice = f"Wait until one of those has room for it, {move}"
        yield Finding(Cause.POLICY, "it has not been routed yet", (text,), advice)


def _limits(case: Case, known: Mapping[str, run_limits.Resource]) -> Iterator[Finding]:
    judge = run_limits.Judge(case.job, case.attributes, case.snapshot, known)
    reached = [*judge.reached(case.queue, case.job.queues[0]), *judge.reached(case.server, None)]
    if never := tuple(each.sentence for each in reached if each.for_good):
        advice = "Ask for less, or ask an administrator to raise the limit."
        yield Finding(Cause.BROKEN, "it asks for more than a limit allows", never, advice)
    elif reached:
        sentences = tuple(each.sentence for each in reached)
        advice = "Wait: it can start once enough of the jobs under that limit have ended."
        yield Finding(Cause.POLICY, "a limit on running jobs is reached", sentences, advice)
