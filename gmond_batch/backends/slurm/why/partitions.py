"""What a job's partition does not allow."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Optional

from gmond_batch.backends.parsing.values import duration, natural, or_none
from gmond_batch.backends.slurm.why.inquiry import Record
from gmond_batch.backends.slurm.why.subject import Subject
from gmond_batch.limits import MIB
from gmond_batch.model.explanation import Details
from gmond_batch.system import durations, words


def too_long(subject: Subject) -> Details:
    limit = subject.job.time_limit
    asked = durations.span(limit) if limit else "unlimited time"
    allowed = {
        name: seconds
        for name, partition in _partitions(subject)
        if (seconds := or_none(duration, partition.get("MaxTime")))
    }
    lower = "Lower its time limit: " + subject.update("TimeLimit=MINUTES")
    return Details(
        meaning="its time limit is longer than the partition allows",
        blockers=tuple(
            f"Partition {name} allows {durations.span(seconds)} (MaxTime); it asks for {asked}."
            for name, seconds in allowed.items()
        ),
        advice=(subject.shorten_to(max(allowed.values())) if allowed else lower, _move(subject)),
    )


def wrong_node_count(subject: Subject) -> Details:
    asked, blockers = subject.job.node_count or 1, []
    for name, partition in _partitions(subject):
        least, most, total = (_count(partition, k) for k in ("MinNodes", "MaxNodes", "TotalNodes"))
        if least and asked < least:
            rule = f"requires at least {words.count(least, 'node')} (MinNodes)"
        elif most is not None and asked > most:
            rule = f"allows {words.count(most, 'node')} for one job (MaxNodes)"
        elif total is not None and asked > total:
            rule = f"has {words.count(total, 'node')}"
        else:
            continue
        blockers.append(f"Partition {name} {rule}; it asks for {asked:,}.")
    return Details(
        meaning="the partition does not allow that number of nodes",
        blockers=tuple(blockers),
        advice=("Change the number: " + subject.update("NumNodes=N"), _move(subject)),
    )


def too_much_memory(subject: Subject) -> Details:
    blockers = [
        f"Partition {name} allows {words.size(most * MIB)} of memory for each {each} ({key}); "
        f"it asks for {subject.row['MinMemory']}."
        for name, partition in _partitions(subject)
        for key, each in (("MaxMemPerNode", "node"), ("MaxMemPerCPU", "CPU"))
        if (most := _count(partition, key))
    ]
    return Details(
        meaning="it asks for more memory than is allowed",
        blockers=tuple(blockers),
        advice=("Submit it anew with less memory, or to another partition.",),
    )


def qos_refused(subject: Subject) -> Details:
    return _refused(subject, "QOS", "Qos")


def account_refused(subject: Subject) -> Details:
    return _refused(subject, "Account", "Accounts")


def _refused(subject: Subject, field: str, key: str) -> Details:
    noun = "QOS" if field == "QOS" else "account"
    blockers = [
        f"Partition {name} {verb} {words.listed(names.split(','))} ({prefix}{key}); its {noun} is "
        f"{subject.row[field]}."
        for name, partition in _partitions(subject)
        for prefix, verb in (("Allow", "admits only"), ("Deny", "refuses"))
        if (names := partition.get(prefix + key, "ALL")) != "ALL"
    ]
    return Details(
        meaning=f"its {noun} may not be used there",
        blockers=tuple(blockers),
        advice=(f"Change its {noun}: " + subject.update(f"{field}=NAME"), _move(subject)),
    )


def stopped(subject: Subject) -> Details:
    advice = ("Wait until the administrator opens it.", _move(subject))
    return Details(meaning="its partition is stopped", advice=advice)


def _partitions(subject: Subject) -> Iterator[tuple[str, Record]]:
    return ((name, subject.inquiry.partition(name)) for name in subject.job.queues)


def _count(partition: Record, key: str) -> Optional[int]:
    return or_none(natural, partition.get(key))


def _move(subject: Subject) -> str:
    return "Or move it: " + subject.update("Partition=NAME")
