"""Why a job waits, as far as Torque and OpenPBS tell it in the same way."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple, Optional

from gmond_batch.backends.pbs import review
from gmond_batch.backends.pbs.run_limits import Owner, RunLimits
from gmond_batch.backends.pbs.shapes import Shape
from gmond_batch.backends.why import findings
from gmond_batch.backends.why.evidence import Evidence, Finding, Proof, Remedy, Source
from gmond_batch.model import Cause, Job, Snapshot
from gmond_batch.system import words

_MOVE = Remedy("Move it to another queue with qmove")


class Case(NamedTuple):
    """All that is known of a pending job."""

    job: Job
    #: The job's attributes, and the server's.
    attributes: Mapping[str, str]
    server: Mapping[str, str]
    snapshot: Snapshot
    shape: Shape
    limits: RunLimits


def evidence(case: Case, own: Iterable[Finding], not_before: Optional[int]) -> Evidence:
    """Add a job's holds, its queue, its limits and its request to one scheduler's findings."""
    job = case.job
    found = [*own, *_holds(case), *findings.start_time(not_before, case.snapshot.taken)]
    found += _queue(case)
    shape = Shape()
    if job.queues[0] in review.executing_queues(case.snapshot):
        shape = case.shape
        found += _limits(case)
    notes: tuple[str, ...] = ()
    if job.cause is Cause.CAPACITY and case.server.get("scheduling") == "False":
        notes = ("The server has scheduling = False, so its own scheduler starts no jobs.",)
    return Evidence(
        reason=job.reason or f"job_state = {case.attributes.get('job_state', '?')}",
        findings=tuple(found),
        demands=shape.demands,
        unweighed=shape.unweighed,
        notes=notes,
    )


def _holds(case: Case) -> Iterator[Finding]:
    awaited, letters = review.awaited(case.attributes), case.attributes.get("Hold_Types", "")
    # `on:2` waits for two jobs that name this one in a `before` dependency.
    releases = re.search(r"(?:^|,)on:([1-9]\d{0,8})", case.attributes.get("depend", ""), re.A)
    # A dependency shows as a system hold.
    yield from findings.holds(letters.replace("s", "") if awaited or releases else letters)
    yield from findings.dependencies(awaited, case.snapshot)
    if releases:
        text = f"It waits for {words.count(int(releases[1]), 'job')} to release it (depend=on)."
        yield Finding(Cause.HELD, "it depends on other jobs", (text,), reveals=())


def _queue(case: Case) -> Iterator[Finding]:
    queue = next((each for each in case.snapshot.queues if each.name in case.job.queues), None)
    reveals = (Source.QUEUES,)
    if queue and not queue.started:
        deed = "routes" if queue.routing else "starts"
        text = f"Queue {queue.name} is stopped: it {deed} no jobs."
        start = ("qmgr", "-c", f"set queue {queue.name} started = True")
        remedies = (Remedy("An administrator can start the queue", start), _MOVE)
        yield Finding(Cause.POLICY, "its queue is stopped", (text,), remedies, reveals=reveals)
    elif queue and queue.routing:
        onward = words.listed(queue.attributes.get("route_destinations", "").split(","), word="or")
        text = (
            f"Queue {queue.name} only routes jobs, and {onward or 'no queue'} has not taken this "
            "one."
        )
        meaning = "it has not been routed yet"
        yield Finding(Cause.POLICY, meaning, (text,), (_MOVE,), reveals=reveals)


def _limits(case: Case) -> Iterator[Finding]:
    reached = list(case.limits.reached(case.job, Owner.of(case.attributes)))
    if never := tuple(each.sentence for each in reached if each.for_good):
        yield Finding(
            Cause.BROKEN,
            "it asks for more than a limit allows",
            never,
            (Remedy("Ask for less, or ask an administrator to raise the limit"),),
            proof=Proof.LIMIT,
            reveals=(Source.QUEUES,),
        )
    # A job that is held does not yet count against any limit.
    elif reached and case.attributes.get("job_state") not in ("H", "W"):
        yield Finding(
            Cause.POLICY,
            "a limit on running jobs is reached",
            tuple(each.sentence for each in reached),
            wait="for jobs under that limit to end",
            reveals=(Source.JOBS, Source.QUEUES),
        )
