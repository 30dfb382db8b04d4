"""Why a Slurm job waits. The reason decides what else is asked of the controller."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Callable, Optional

from gmond_batch.backends.parsing.records import UNREADABLE
from gmond_batch.backends.slurm.why import (
    dependencies,
    history,
    holds,
    limits,
    line,
    nodes,
    partitions,
)
from gmond_batch.backends.slurm.why.inquiry import Inquiry, Record
from gmond_batch.backends.slurm.why.subject import Subject
from gmond_batch.backends.why import room
from gmond_batch.errors import CommandError, Error, ReplyError
from gmond_batch.model import Cause, EndedJob, Job, Snapshot
from gmond_batch.model.explanation import Details
from gmond_batch.runner import NotRecorded, Runner

Reader = Callable[[Subject], Details]


def _lacks_nodes(meaning: str) -> Reader:
    return lambda subject: nodes.explain(subject)._replace(meaning=meaning)


def _means(meaning: str, *advice: str) -> Reader:
    return lambda _: Details(meaning=meaning, advice=advice, room=())


_ASK = "Ask the administrator, or submit it anew under another {}."
#: A partly held array has a merged reason. The first row that matches a part of it wins.
_READERS: dict[str, Reader] = {
    "DependencyNeverSatisfied": dependencies.explain,
    "PartitionTimeLimit": partitions.too_long,
    "PartitionNodeLimit": partitions.wrong_node_count,
    "PartitionConfig": _lacks_nodes("its partition cannot give what it asks for"),
    "BadConstraints": _lacks_nodes("no nodes of its partition match what it asks for"),
    "MaxMemPerLimit": partitions.too_much_memory,
    "QOSNotAllowed|Job's QOS not": partitions.qos_refused,
    "AccountNotAllowed|Job's account not": partitions.account_refused,
    "InvalidAccount": _means("its account is not valid for its user", _ASK.format("account")),
    "InvalidQOS": _means("its QOS is not valid for its user", _ASK.format("QOS")),
    r"uid \d+ not in group": _means("its user may not use it", _ASK.format("partition")),
    "JobLaunchFailure|JobHoldMaxRequeue|(?i:launch.fail|user.env.retrieval)": holds.after_failure,
    "JobHeldAdmin": holds.by_administrator,
    "JobHeldUser": holds.by_user,
    "(?i:job.requeued.in)": holds.after_requeue,
    "Reservation(?:Deleted|Invalid| .* was deleted| .* is invalid)": holds.lost_reservation,
    "Dependency": dependencies.explain,
    "BeginTime": holds.begin_time,
    "JobArrayTaskLimit": holds.throttle,
    "Partition(?:Down|Inactive)": partitions.stopped,
    "QOSUsageThreshold": _means("its account has used more than its QOS's threshold"),
    limits.REASON.pattern + "(?:,|$)": limits.explain,
    "Assoc|QOS|AccountingPolicy": _means("a limit of its user, account or QOS"),
    "Reservation": nodes.own_reservation,
    "ReqNodeNotAvail, Reserved": _lacks_nodes("its nodes are reserved for maintenance"),
    "ReqNodeNotAvail|Nodes required": _lacks_nodes("nodes that it needs cannot be had now"),
    "Resources": _lacks_nodes("what it asks for is not free"),
    "Priority": _lacks_nodes("jobs of higher priority are ahead of it"),
    "Licenses": _lacks_nodes("a licence that it asks for is not free"),
    "None|SchedDefer": _lacks_nodes("Slurm has not looked at it yet"),
    "Prolog": _means("its prolog is still running", "Wait: it is about to start."),
    "Cleaning": _means("its last run is being cleaned up", "Wait: it then joins the line."),
}


class Explainer:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._inquiry: Optional[Inquiry] = None

    def details(self, job: Job, snapshot: Snapshot) -> Details:
        # Answers about the jobs of one Snapshot share their queries.
        if self._inquiry is None or self._inquiry.snapshot is not snapshot:
            self._inquiry = Inquiry(self._runner, snapshot)
        try:
            return _details(job, self._inquiry)
        except NotRecorded:
            raise
        except Error as error:
            problem = str(error)
        except UNREADABLE as error:
            problem = f"a reply cannot be read ({type(error).__name__})"
        # The Snapshot lacks the other jobs, so it cannot give a place in line either.
        return Details(place="", notes=(f"Slurm could not be asked for details: {problem}.",))

    def recall(self, number: str) -> Sequence[EndedJob]:
        return history.recall(self._runner, number)


def _details(job: Job, inquiry: Inquiry) -> Details:
    rows = inquiry.job(job.id)
    row = next((row for row in rows if row["JobID"] == job.serial), None)
    if row is None:
        raise ReplyError("the job has just left the queue")
    reason, read = _reader(job.reason or row["Reason"])
    subject = Subject(job, row, reason, inquiry)
    details = read(subject)
    if row["HetJobID"] and details.room is not None:
        details = details._replace(room=(*details.room, *_short_components(subject, rows)))
    if details.cause or job.cause in (Cause.BROKEN, Cause.HELD):
        return details
    # A job behind a limit may still carry the forecast that it had before.
    if job.cause is Cause.CAPACITY or reason.startswith("ReqNodeNotAvail"):
        components = [r for r in rows if row["HetJobID"] and r["HetJobID"]] or [row]
        start, outlook = line.forecast(components, inquiry.now)
        details = details._replace(start=start, outlook=outlook)
    if job.cause is not Cause.CAPACITY:
        return details
    try:
        return details._replace(place=line.place(subject))
    except CommandError as error:
        note = f"Its place in line is not known: {error}."
        return details._replace(place="", notes=(*details.notes, note))


def _short_components(subject: Subject, rows: Sequence[Record]) -> Iterator[str]:
    """What the other components of a heterogeneous job lack."""
    snapshot = subject.inquiry.snapshot
    others = {row["JobID"] for row in rows} - {subject.row["JobID"]}
    for job in snapshot.jobs or ():
        if job.serial in others:
            pool = room.pool_of(job, snapshot, "partition")._replace(most_nodes=None)
            found = room.assess(job, pool, snapshot.licenses)
            if not found.fits:
                yield from (f"Its component {job.id}: {text}" for text in found.sentences)


def _reader(reason: str) -> tuple[str, Reader]:
    """The part of a reason that counts, to its end, and what reads it."""
    for pattern, read in _READERS.items():
        if match := re.search(f"(?:^|(?<=,))(?:{pattern})", reason):
            return reason[match.start() :], read
    return reason, lambda _: Details(room=())
