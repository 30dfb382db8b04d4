"""Why an OpenPBS job waits. The scheduler's comment is the first clue."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from gmond_batch.backends.openpbs import times
from gmond_batch.backends.openpbs.nodes import WORD
from gmond_batch.backends.parsing.values import natural, or_none
from gmond_batch.backends.pbs import run_limits
from gmond_batch.backends.pbs import why as details
from gmond_batch.backends.pbs.blocks import Record
from gmond_batch.backends.pbs.why import Case
from gmond_batch.backends.why.findings import Finding
from gmond_batch.model import Cause, Job, JobState, Snapshot
from gmond_batch.model.explanation import Details
from gmond_batch.system import durations, words

_SHORT = re.compile(
    r"Insufficient amount of (?P<level>queue |server )?resource: (?P<name>\S+)"
    r"(?: +\(R: *(?P<asked>\S+) A: *(?P<free>\S+) T: *(?P<total>[^\s)]+)\))?"
)
_SHORTEN = "Wait, or ask for a shorter walltime, so that it ends in time."
#: What a comment says, its meaning, and what to do. The first row that matches wins.
_COMMENTS = [
    (
        "too many failed attempts|failed to start",
        "the server held it because it failed to start",
        "An administrator finds the cause with tracejob, and releases it with qrls -h s.",
    ),
    (
        "PBS Error:|Internal Scheduling Error|Invalid Job/Resv",
        "the scheduler failed on it",
        "Show this comment to an administrator.",
    ),
    ("cross dedicated time", "it would not end before the machine's dedicated time", _SHORTEN),
    ("Dedicated time", "dedicated time keeps it from running now", "Wait until that changes."),
    ("cross into", "it would run on past the change of prime time", _SHORTEN),
    ("primetime only", "its queue runs only at other hours", "Wait, or use another queue."),
    ("zero shares", "its owner has no fair share", "Ask an administrator for a share."),
    ("job_sort_formula", "its priority is under the site's threshold", "Wait for it to rise."),
    ("reservation|top job", "it would delay a reservation or a job ahead of it", _SHORTEN),
    ("strict sorted order", "a job ahead of it must start first", ""),
]


def explain(
    job: Job,
    record: Record,
    server: Record,
    snapshot: Snapshot,
    gpu_resource: str,
    reservations: bytes,
) -> Details:
    """`reservations` is the output of `pbs_rstat -f`, if the job is in one."""
    not_before = or_none(times.epoch, record.attributes.get("Execution_Time"))
    case = Case.of(job, record, server, snapshot, not_before)
    findings = [
        *_comment(case),
        *_shortage(case),
        *_array_limit(case),
        *_reservation(case, _of_queue(reservations, job.queues[0])),
        *details.common(case, run_limits.resources(gpu_resource, WORD)),
    ]
    found = details.conclude(case, findings)
    estimate = or_none(times.epoch, case.attributes.get("estimated.start_time"))
    # An estimate stays on a job that is held later, and after its time has passed.
    if (
        estimate
        and estimate > case.snapshot.taken
        and found.cause not in (Cause.HELD, Cause.BROKEN)
    ):
        outlook = "So the scheduler expects, if the running jobs use all their time."
        return found._replace(start=estimate, outlook=outlook)
    return found


def _comment(case: Case) -> Iterator[Finding]:
    comment, cause = case.job.reason or "", case.job.cause or Cause.CAPACITY
    for pattern, meaning, advice in _COMMENTS:
        if re.search(pattern, comment, re.IGNORECASE):
            yield Finding(cause, meaning, (), advice or None)
            return


def _shortage(case: Case) -> Iterator[Finding]:
    short = _SHORT.search(case.job.reason or "")
    if not short:
        return
    name, cause = short["name"], case.job.cause or Cause.CAPACITY
    levels = {"queue ": f"queue {case.job.queues[0]}", "server ": "the server"}
    where = levels.get(short["level"], "the nodes")
    sentences = []
    if short["asked"]:
        asked = f"It asks for {name}={short['asked']}"
        if cause is Cause.BROKEN:
            sentences.append(f"{asked}, and {where} can offer {short['total']} in all.")
        else:
            supply = f"{where} had {short['free']} free of {short['total']}"
            sentences.append(f"{asked}; when the scheduler last looked, {supply}.")
    elif select := case.attributes.get("Resource_List.select"):
        sentences.append(f"The scheduler finds no room for the {name} in select={select}.")
    if cause is Cause.BROKEN:
        advice = f"Change its request for {name}: qalter -l select=... {case.shell_name}"
        yield Finding(cause, f"its request for {name} can never be met", tuple(sentences), advice)
    else:
        yield Finding(cause, f"its request for {name} cannot be met now", tuple(sentences))


def _array_limit(case: Case) -> Iterator[Finding]:
    most = or_none(natural, case.attributes.get("max_run_subjobs"))
    started = sum(
        job.tasks
        for job in case.snapshot.jobs or ()
        if job.id == case.job.id and job.state is not JobState.PENDING
    )
    if most is not None and started >= most:
        text = (
            f"Its array may run {words.count(most, 'subjob')} at a time (max_run_subjobs), "
            f"and runs {started}."
        )
        advice = f"Wait, or raise the limit: qalter -W max_run_subjobs=N {case.shell_name}"
        yield Finding(Cause.POLICY, "its array has a limit on running subjobs", (text,), advice)


def _reservation(case: Case, reservation: Mapping[str, str]) -> Iterator[Finding]:
    now = case.snapshot.taken
    begins = or_none(times.epoch, reservation.get("reserve_start"))
    ends = or_none(times.epoch, reservation.get("reserve_end"))
    if begins and ends and begins > now:
        text = (
            f"Its reservation, {case.job.queues[0]}, begins at {words.moment(begins, now)} "
            f"and lasts {durations.span(ends - begins)}."
        )
        yield Finding(
            Cause.POLICY, "its reservation has not begun", (text,), "Wait for it.", begins
        )


def _of_queue(listing: bytes, queue: str) -> dict[str, str]:
    """The attributes in `pbs_rstat -f` of the reservation that has this queue."""
    for block in listing.decode(errors="replace").split("\n\n"):
        attributes = dict(reversed(re.findall(r"(?m)^([\w.]+) = (.*)", block)))
        if attributes.get("queue") == queue:
            return attributes
    return {}
