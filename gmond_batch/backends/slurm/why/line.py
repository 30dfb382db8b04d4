"""A job's place among those that wait for room, and the starts that Slurm has planned."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Optional

from gmond_batch.backends.parsing.records import Memo
from gmond_batch.backends.parsing.values import natural, or_none, range_size
from gmond_batch.backends.slurm import reasons
from gmond_batch.backends.slurm.why.ask import Row
from gmond_batch.backends.slurm.why.inquiry import Inquiry
from gmond_batch.backends.why import ids
from gmond_batch.backends.why.evidence import Finding, Plan, Remedy
from gmond_batch.backends.why.line import in_line
from gmond_batch.model import Cause, Job
from gmond_batch.system import hostlist, words

_Rank = tuple[int, int]


class Line:
    def __init__(self, inquiry: Inquiry) -> None:
        self._inquiry = inquiry
        self._rivals = Memo(self._ranked)

    def place(self, job: Job, row: Row) -> Optional[str]:
        """Say where a job stands in the line.

        Slurm takes jobs by priority, and those of one priority by id.
        """
        if "PriorityLong" not in row or not self._inquiry.line:
            return None
        ranks, before = self._rivals[job.queues]
        position = bisect_left(ranks, _rank(row))
        is_counted = _rank(row) in ranks[position : position + 1]
        ahead = before[position] + ids.tasks_before(job.task, row["ArrayTaskID"].partition("%")[0])
        waiting = before[-1] + (0 if is_counted else tasks_of(row))
        where = f"partition {words.listed(job.queues, word='or')}"
        text = in_line(ahead, waiting, where, "priority")
        return f"{text} {self._priority(row)}".rstrip() if ahead else text

    def plan(self, rows: Sequence[Row]) -> Optional[Plan]:
        """The planned start of a job. The rows are its components."""
        if not all(map(self._is_planned, rows)):
            return None
        start = max(int(row["StartTime"]) for row in rows)
        if start <= self._inquiry.now + reasons.OVERDUE:
            return None
        return Plan(start, ",".join(row["SchedNodes"] for row in rows))

    def first_starts(self, serial: str) -> dict[str, int]:
        """For each host, the first start that is planned there for another job than this one."""
        first: dict[str, int] = {}
        for row in self._planned:
            if row["JobID"] != serial:
                for host in hostlist.expand(row["SchedNodes"]):
                    first.setdefault(host, int(row["StartTime"]))
        return first

    def behind_broken(self, hosts: Collection[str], plan: Optional[Plan]) -> Iterator[Finding]:
        """Yield a finding for each broken job that is planned on these hosts.

        Slurm can keep nodes idle for good for a broken job that it has planned.
        """
        for row in self._planned_in_vain:
            kept = [host for host in hostlist.expand(row["SchedNodes"]) if host in hosts]
            if kept and not (plan and plan.start < int(row["StartTime"])):
                job = row["JobID"]
                yield Finding(
                    Cause.CAPACITY,
                    "a broken job is planned on nodes that it could use",
                    (f"Job {job} is planned on {hostlist.fold(kept)}, but cannot start.",),
                    (Remedy(f"Ask the administrator to mend, hold or cancel job {job}"),),
                    mentions=(job,),
                    voids_plan=True,
                )
                return

    @cached_property
    def _broken(self) -> set[Optional[str]]:
        return {job.serial for job in self._inquiry.queue if job.cause is Cause.BROKEN}

    @cached_property
    def _planned_in_vain(self) -> list[Row]:
        return [row for row in self._planned if row["JobID"] in self._broken]

    @cached_property
    def _planned(self) -> list[Row]:
        planned = filter(self._is_planned, self._inquiry.line)
        return sorted(planned, key=lambda row: int(row["StartTime"]))

    def _is_planned(self, row: Row) -> bool:
        hosts = row.get("SchedNodes")
        if not (hosts and row.get("StartTime", "").isdigit()):
            return False
        in_service = self._inquiry.site.in_service
        return reasons.keeps_plan(row, hostlist.expand(hosts), in_service)

    def _ranked(self, queues: tuple[str, ...]) -> tuple[list[_Rank], list[int]]:
        """The sorted ranks of the jobs that wait for room there, and the tasks before each."""
        cause_of = Memo[str, Cause](lambda reason: reasons.cause("PENDING", reason))
        rivals = sorted(
            (_rank(row), tasks_of(row))
            for row in self._inquiry.line
            if cause_of[row["Reason"]] is Cause.CAPACITY and row["JobID"] not in self._broken
            if not set(queues).isdisjoint(row["Partition"].split(","))
        )
        return [rank for rank, _ in rivals], [0, *accumulate(tasks for _, tasks in rivals)]

    def _priority(self, row: Row) -> str:
        factors = self._inquiry.factors(row["JobID"])
        nice = factors.pop("nice", 0)
        parts = [f"{points:,} from {name}" for name, points in factors.items() if points]
        if nice:
            parts.append(f"{-nice:,} from nice")
        priority = natural(row["PriorityLong"])
        # sprio rounds each part by itself.
        about = "" if sum(factors.values()) - nice == priority else "about "
        return f"Its priority of {priority:,} has {about}{words.listed(parts)}." if parts else ""


def tasks_of(row: Row) -> int:
    indices = row["ArrayTaskID"].partition("%")[0]
    return (or_none(range_size, indices) or 1) if indices else 1


def _rank(row: Row) -> _Rank:
    return -natural(row["PriorityLong"]), natural(row["JobID"])
