"""Why an OpenPBS job waits. The scheduler's comment is the first clue."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Optional

from gmond_batch.backends.openpbs import jobs, times
from gmond_batch.backends.openpbs.reservations import Reservation
from gmond_batch.backends.parsing.values import natural, or_none
from gmond_batch.backends.pbs import causes, why
from gmond_batch.backends.pbs.why import Case
from gmond_batch.backends.why import room
from gmond_batch.backends.why.evidence import JOBS, Evidence, Finding, Proof, Remedy, Source
from gmond_batch.backends.why.request import CPU, GPU, MEMORY
from gmond_batch.model import Cause, JobState
from gmond_batch.system import durations, words

_SHORT = re.compile(
    r"Insufficient amount of (?P<level>queue |server )?resource: (?P<name>\S+)"
    r"(?: +\(R: *(?P<asked>\S+) A: *(?P<free>\S+) T: *(?P<total>[^\s)]+)\))?"
)
#: OpenPBS's names for the resources whose shortage the nodes' own figures show.
_OWN_NAMES = {CPU: "ncpus", MEMORY: "mem", GPU: "ngpus"}
_SHORTEN = "Ask for a shorter walltime, so that it ends in time"
_RESUBMIT = "Submit it anew with a smaller request, or for other nodes"


class _Comment(NamedTuple):
    pattern: str
    meaning: str
    remedy: str = ""
    #: What to wait for, if time alone mends it.
    wait: Optional[str] = None


#: The first row that matches wins.
_COMMENTS = [
    _Comment(
        "too many failed attempts|failed to start",
        "the server held it because it failed to start",
        "An administrator finds the cause with tracejob",
    ),
    _Comment(
        "PBS Error:|Internal Scheduling Error|Invalid Job/Resv",
        "the scheduler failed on it",
        "Show this comment to an administrator",
    ),
    _Comment(
        "cross dedicated time",
        "it would not end before the machine's dedicated time",
        _SHORTEN,
        "for the dedicated time to pass",
    ),
    _Comment("Dedicated time", "dedicated time keeps it from running", wait="for that to change"),
    _Comment("cross into", "it would run on past the change of prime time", _SHORTEN),
    _Comment("primetime only", "its queue runs only at other hours", wait="for those hours"),
    _Comment("zero shares", "its owner has no fair share", "Ask an administrator for a share"),
    _Comment("job_sort_formula", "its priority is under the site's threshold"),
    _Comment("reservation|top job", "it would delay a reservation or a job ahead of it", _SHORTEN),
    _Comment("strict sorted order", "a job ahead of it must start first"),
    _Comment("^Can Never Run", "the scheduler says that it can never run", _RESUBMIT),
]


def evidence(case: Case, reservations: Sequence[Reservation]) -> Evidence:
    own = [*_comment(case), *_array_limit(case), *_reservation(case, reservations)]
    return why.evidence(case, own, or_none(times.epoch, case.attributes.get("Execution_Time")))


def _comment(case: Case) -> Iterator[Finding]:
    comment = case.job.reason or ""
    if case.attributes.get("job_state") in ("H", "W"):
        cause = causes.from_comment(jobs.HELD, comment)
    else:
        cause = causes.from_comment(jobs.QUEUED, comment) or Cause.CAPACITY
    if cause is None:
        return
    if short := _SHORT.search(comment):
        yield from _shortage(case, short, cause)
    elif row := next((r for r in _COMMENTS if re.search(r.pattern, comment, re.I)), None):
        remedies = (Remedy(row.remedy),) if row.remedy else ()
        proof = Proof.SCHEDULER if cause is Cause.BROKEN else None
        yield Finding(cause, row.meaning, (), remedies, row.wait, proof=proof, reveals=())


def _shortage(case: Case, short: re.Match[str], cause: Cause) -> Iterator[Finding]:
    name = short["name"]
    levels = {"queue ": f"queue {case.job.queues[0]}", "server ": "the server"}
    where = levels.get(short["level"], "the nodes")
    asks = f"It asks for {name}={short['asked']}"
    if cause is Cause.BROKEN:
        text = f"{asks}, and {where} can offer {short['total']} in all."
        yield Finding(
            cause,
            f"its request for {name} can never be met",
            (text,) if short["asked"] else (),
            (Remedy(_RESUBMIT),),
            proof=Proof.SCHEDULER,
            reveals=(Source.NODES,),
        )
        return
    lacks = list(filter(None, map(room.short, case.shape.demands)))
    named = {_OWN_NAMES.get(each.resource) for lack in lacks for each in lack.shortages}
    is_repeated = name in named and not short["level"]
    if cause is Cause.CAPACITY and lacks and (is_repeated or not short["asked"]):
        return
    text = f"The scheduler finds no room for its {name}."
    if short["asked"]:
        supply = f"{where} had {short['free']} free of {short['total']}"
        text = f"{asks}; when the scheduler last looked, {supply}."
    meaning = f"its request for {name} cannot be met now"
    yield Finding(cause, meaning, (text,), wait="for room", reveals=(Source.NODES,))


def _array_limit(case: Case) -> Iterator[Finding]:
    most = or_none(natural, case.attributes.get("max_run_subjobs"))
    subjobs = [job for job in case.snapshot.jobs or () if job.id == case.job.id]
    started = sum(job.tasks for job in subjobs if job.state is not JobState.PENDING)
    if most is None or started < most:
        return
    text = (
        f"Its array may run {words.count(most, 'subjob')} at a time (max_run_subjobs), "
        f"and runs {started}."
    )
    lift = ("qalter", "-W", f"max_run_subjobs={sum(job.tasks for job in subjobs)}", JOBS)
    yield Finding(
        Cause.POLICY,
        "its array has a limit on running subjobs",
        (text,),
        (Remedy("Its owner can raise the limit", lift),),
        wait="for its other subjobs to end" if most else None,
        reveals=(),
    )


def _reservation(case: Case, reservations: Sequence[Reservation]) -> Iterator[Finding]:
    now = case.snapshot.taken
    for queue, window in reservations:
        if queue in case.job.queues and window.end and window.start > now:
            text = (
                f"Its reservation, {queue}, begins at {words.moment(window.start, now)} "
                f"and lasts {durations.span(window.end - window.start)}."
            )
            meaning = "its reservation has not begun"
            yield Finding(
                Cause.POLICY, meaning, (text,), wait="for it", until=window.start, reveals=()
            )
