"""A job's place among those that wait for room, and Slurm's forecast of its start."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Optional

from gmond_batch.backends.parsing.records import Memo
from gmond_batch.backends.parsing.values import natural, or_none, range_size
from gmond_batch.backends.slurm import reasons
from gmond_batch.backends.slurm.why.inquiry import Record
from gmond_batch.backends.slurm.why.subject import Subject
from gmond_batch.backends.why import ids, waiting
from gmond_batch.model import Cause
from gmond_batch.system import words


def place(subject: Subject) -> str:
    """Slurm takes jobs by priority, and those of one priority by id."""
    if subject.inquiry.snapshot.jobs_error:
        return waiting.HIDDEN_LINE
    own_rank, queues = _rank(subject.row), set(subject.job.queues)
    nodes = subject.inquiry.snapshot.nodes or ()
    in_service = {node.name for node in nodes if node.state.in_service}

    def competes(key: tuple[str, str]) -> bool:
        partitions, reason = key
        if queues.isdisjoint(partitions.split(",")):
            return False
        return reasons.cause("PENDING", reason, in_service) is Cause.CAPACITY

    is_rival = Memo(competes)
    ahead = ids.tasks_before(subject.job.task, subject.row["ArrayTaskID"].partition("%")[0])
    others = 0
    for row in subject.inquiry.line:
        if row["JobID"] != subject.row["JobID"] and is_rival[row["Partition"], row["Reason"]]:
            tasks = _tasks(row)
            others += tasks
            if _rank(row) < own_rank:
                ahead += tasks
    where = f"partition {words.listed(subject.job.queues, word='or')}"
    text = waiting.in_line(ahead, others + _tasks(subject.row), where, "priority")
    return f"{text} {_priority(subject)}".rstrip() if ahead else text


def _rank(row: Record) -> tuple[int, int]:
    return -natural(row["PriorityLong"]), natural(row["JobID"])


def _tasks(row: Record) -> int:
    if row["ArrayTaskID"] in ("", "N/A"):
        return 1
    return or_none(range_size, row["ArrayTaskID"].partition("%")[0]) or 1


def _priority(subject: Subject) -> str:
    factors = subject.inquiry.factors(subject.row["JobID"])
    nice = factors.pop("nice", 0)
    parts = [f"{points:,} from {name}" for name, points in factors.items() if points]
    if nice:
        parts.append(f"{-nice:,} from nice")
    priority = natural(subject.row["PriorityLong"])
    return f"Its priority of {priority:,} has {words.listed(parts)}." if parts else ""


def forecast(rows: Sequence[Record], now: float) -> tuple[Optional[int], str]:
    """When a job may start, and what that rests on. The rows are its components."""
    if not all(row["StartTime"].isdigit() for row in rows):
        return None, "Not known: Slurm has not planned it yet."
    start = max(int(row["StartTime"]) for row in rows)
    if start > now + words.HORIZON:
        return None, "Not known: it waits for a job or a reservation that has no end."
    if start < now:
        return None, "Not known: the time that Slurm had planned has passed."
    nodes = ",".join(row["SchedNodes"] for row in rows if row["SchedNodes"])
    plan = f"Slurm plans it on {nodes}" if nodes else "So Slurm expects"
    return start, f"{plan}, if jobs use their whole time limits and none overtakes it."
