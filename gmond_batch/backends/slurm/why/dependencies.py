"""The jobs that a job depends on, each with its state."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from typing import Optional

from gmond_batch.backends.parsing.values import or_none, range_size
from gmond_batch.backends.slurm.why import history
from gmond_batch.backends.slurm.why.inquiry import Inquiry, Record
from gmond_batch.backends.slurm.why.subject import Subject
from gmond_batch.errors import Error
from gmond_batch.model import Cause
from gmond_batch.model.explanation import Details
from gmond_batch.system import durations, words

#: As in `afterok:12_*(unfulfilled)` and `after:7+10(failed)`. Those that are met are not listed.
_ITEM = re.compile(
    r"(?P<kind>[a-z_]+)(?::(?P<job>\d{1,10})(?:_(?P<task>\d{1,10}|\*))?(?:\+(?P<delay>\d{1,9}))?)?"
    r"(?:\((?P<state>\w+)\))?",
    re.ASCII,
)
_EVENTS = {
    "after": "to start",
    "afterany": "to end",
    "afterok": "to succeed",
    "afternotok": "to fail",
    "aftercorr": "to succeed, task by task",
    "afterburstbuffer": "to end and stage out its files",
}
#: Each job costs a request, since squeue fetches the whole queue for two ids.
_MOST = 5


def explain(subject: Subject) -> Details:
    text = subject.row["Dependency"]
    items = [item for item in _ITEM.finditer(text) if item["state"] != "fulfilled"]
    items.sort(key=lambda item: item["state"] != "failed")
    blockers = [_sentence(subject, item) for item in items[:_MOST]]
    if len(items) > _MOST:
        blockers.append(f"It has {len(items) - _MOST:,} more dependencies that are not met.")
    if "?" in text and len(items) > 1:
        blockers.append("Any one of these is enough.")
    if subject.reason.startswith("DependencyNeverSatisfied"):
        advice = f"Cancel it (scancel {subject.name}), or let it run regardless: "
        return Details(
            meaning="what it depends on can no longer happen",
            blockers=tuple(blockers),
            cause=Cause.BROKEN,
            advice=(advice + subject.update("Dependency="),),
        )
    return Details(
        meaning="it depends on another job",
        blockers=tuple(blockers),
        advice=("Wait, or drop the dependency: " + subject.update("Dependency="),),
    )


def _sentence(subject: Subject, item: re.Match[str]) -> str:
    if not item["job"]:
        return _singleton(subject)
    task = None if item["task"] == "*" else item["task"]
    name = f"{item['job']}_{task}" if task else item["job"]
    event = _EVENTS.get(item["kind"], "to get far enough")
    if item["delay"]:
        event += f", and then {durations.span(int(item['delay']) * 60)} to pass"
    state = _state(subject.inquiry, item["job"], task)
    return f"It needs job {name} {event} ({item['kind']}); {state}."


def _singleton(subject: Subject) -> str:
    """It waits for its user's jobs of the same name that run, or that came before it."""
    own = subject.row
    earlier = [
        f"{row['JobID']} ({row['State'].lower()})"
        for row in subject.inquiry.jobs_of(subject.job.user)
        if row["Name"] == own["Name"]
        and (
            row["State"] in ("RUNNING", "SUSPENDED")
            or (row["State"] == "PENDING" and int(row["JobID"]) < int(own["JobID"]))
        )
    ]
    text = "It needs its user's other jobs of the same name to end (singleton)"
    return f"{text}: {words.listed(earlier, most=4)}." if earlier else f"{text}."


def _state(inquiry: Inquiry, number: str, task: Optional[str]) -> str:
    rows = inquiry.job(number)
    if task:
        exact = [row for row in rows if row["ArrayTaskID"] == task]
        rows = exact or [row for row in rows if row["State"] == "PENDING"][:1]
    if not rows:
        return _remembered(inquiry, number, task)
    if not task and (len(rows) > 1 or _tasks(rows[0]) > 1):
        return f"of its tasks {_census(rows)}"
    state, reason, end = (rows[0][field] for field in ("State", "Reason", "EndTime"))
    if state == "PENDING":
        return f"that job is pending ({reason})"
    if state not in ("RUNNING", "SUSPENDED", "CONFIGURING", "COMPLETING"):
        return f"that job has ended as {state}"
    if state == "RUNNING" and end.isdigit() and int(end) < inquiry.now + words.HORIZON:
        return f"that job is running, until {words.moment(int(end), inquiry.now)} at the latest"
    return f"that job is {state.lower()}"


def _remembered(inquiry: Inquiry, number: str, task: Optional[str]) -> str:
    try:
        ended = [job for job in history.recall(inquiry.runner, number) if task in (None, job.task)]
    except Error:
        ended = []
    if len(ended) == 1:
        return f"that job has ended as {ended[0].reason}"
    return "that job has ended" if ended else "Slurm does not show that job"


def _tasks(row: Record) -> int:
    return or_none(range_size, row["ArrayTaskID"].partition("%")[0]) or 1


def _census(rows: Sequence[Record]) -> str:
    tasks: Counter[str] = Counter()
    for row in rows:
        tasks[row["State"]] += _tasks(row)
    return words.listed([f"{n:,} {'is' if n == 1 else 'are'} {s}" for s, n in tasks.most_common()])
