"""The jobs that a job depends on, each with its state."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property

from gmond_batch.backends.parsing.values import natural
from gmond_batch.backends.slurm.why import awaited, line, remedies
from gmond_batch.backends.slurm.why.ask import Row
from gmond_batch.backends.slurm.why.awaited import Item
from gmond_batch.backends.slurm.why.inquiry import Inquiry
from gmond_batch.backends.why.evidence import Finding, Proof, Remedy, Source
from gmond_batch.model import Cause, Job, JobState
from gmond_batch.system import durations, words

_EVENTS = {
    "after": "to start",
    "afterany": "to end",
    "afterok": "to succeed",
    "afternotok": "to fail",
    "aftercorr": "to succeed, task by task",
    "afterburstbuffer": "to end and stage out its files",
}
#: How many of a job's dependencies are spelt out.
_MOST = 5


class Dependencies:
    def __init__(self, inquiry: Inquiry) -> None:
        self._inquiry = inquiry

    def findings(self, job: Job, row: Row) -> Iterator[Finding]:
        text = row.get("Dependency", "")
        items = awaited.items(text)
        is_lost = "DependencyNeverSatisfied" in row["Reason"]
        if not (items or is_lost):
            return
        waiting = {item: self._waiting(job, item) for item in items}
        broken = [i for i in items if any(other.cause is Cause.BROKEN for other in waiting[i])]
        items.sort(key=lambda item: (not item.failed, item not in broken))
        blockers = [self._sentence(job, item) for item in items[:_MOST]]
        if len(items) > _MOST:
            blockers.append(f"It has {len(items) - _MOST:,} more dependencies that are not met.")
        if awaited.needs_only_one(text) and len(items) > 1:
            blockers.append("Any one of these is enough.")
        is_own = all(self._is_own(job, item) for item in items)
        finding = Finding(
            Cause.HELD,
            "it depends on another job",
            tuple(blockers),
            mentions=tuple(item.name for item in items[:_MOST] if item.job),
            reveals=() if is_own else (Source.JOBS,),
        )
        unplanned = [
            other for each in waiting.values() for other in each if not other.planned_start
        ]
        if is_lost:
            remedy = _drop("Cancel it with scancel, or let it run regardless")
            yield _broken(finding, "what it depends on can no longer happen", remedy)
        elif broken and self._causes.get(job.serial or "") is Cause.BROKEN:
            remedy = _drop(f"Mend job {broken[0].name}, or drop the dependency")
            yield _broken(finding, "it depends on a broken job", remedy)
        elif unplanned:
            remedy = _drop(f"Ask why job {unplanned[0].id} waits, or drop the dependency")
            yield finding._replace(remedies=(remedy,))
        elif self._inquiry.failures or any(item.failed for item in items):
            yield finding._replace(remedies=(_drop("To drop the dependency"),))
        elif any(item.kind == "afternotok" for item in items):
            yield finding._replace(remedies=(_drop("If it should run without a failure too"),))
        else:
            wait = "for that job" if len(items) == 1 else "for those jobs"
            yield finding._replace(wait=wait, remedies=(_drop("Or drop the dependency"),))

    @cached_property
    def _pending(self) -> awaited.Pending:
        return awaited.Pending(self._inquiry.queue)

    @cached_property
    def _causes(self) -> dict[str, Cause]:
        return {job.serial or "": job.cause for job in self._inquiry.queue if job.cause}

    def _waiting(self, job: Job, item: Item) -> list[Job]:
        """The pending jobs that a dependency names. Only if there are any is the queue listed."""
        if not item.job:
            return [other for other in self._namesakes(job) if other.state is JobState.PENDING]
        rows = self._inquiry.job(item.job)
        if not (rows or item.failed) or any(row["State"] == "PENDING" for row in rows):
            return self._pending.named_by(item)
        return []

    def _is_own(self, job: Job, item: Item) -> bool:
        """Whether a dependency names only jobs of the same user, as a singleton does."""
        if not item.job:
            return True
        return {row["UserName"] for row in self._inquiry.job(item.job)} == {job.user}

    def _namesakes(self, job: Job) -> list[Job]:
        """List the jobs that a singleton waits for.

        A singleton waits for its user's jobs of the same name that run, or came before it.
        """
        return [
            other
            for other in self._inquiry.queue
            if (other.user, other.name) == (job.user, job.name)
            and (other.state is not JobState.PENDING or natural(other.id) < natural(job.id))
        ]

    def _sentence(self, job: Job, item: Item) -> str:
        if not item.job:
            earlier = [f"{other.id} ({other.state.value})" for other in self._namesakes(job)]
            text = "It needs its user's other jobs of the same name to end (singleton)"
            return f"{text}: {words.listed(earlier, most=4)}." if earlier else f"{text}."
        event = _EVENTS.get(item.kind, "to get far enough")
        if item.minutes_later:
            event += f", and then {durations.span(item.minutes_later * 60)} to pass"
        return f"It needs job {item.name} {event} ({item.kind}); {self._state(item)}."

    def _state(self, item: Item) -> str:
        rows, now = self._inquiry.job(item.job), self._inquiry.now
        if item.task:
            exact = [row for row in rows if row["ArrayTaskID"] == item.task]
            rows = exact or [row for row in rows if row["State"] == "PENDING"][:1]
        if not rows and item.failed:
            return "that can no longer happen"
        if not rows:
            is_pending = self._pending.named_by(item)
            return "that job is pending" if is_pending else "Slurm does not show that job"
        if not item.task and (len(rows) > 1 or line.tasks_of(rows[0]) > 1):
            return f"of its tasks {_census(rows)}"
        state, reason, end = (rows[0][field] for field in ("State", "Reason", "EndTime"))
        if state == "PENDING":
            return f"that job is pending ({reason})"
        if state not in ("RUNNING", "SUSPENDED", "CONFIGURING", "COMPLETING"):
            return f"that job has ended as {state}"
        if state == "RUNNING" and end.isdigit() and int(end) < now + words.HORIZON:
            return f"that job is running, until {words.moment(int(end), now)} at the latest"
        return f"that job is {state.lower()}"


def _drop(text: str) -> Remedy:
    return remedies.update(text, "Dependency=")


def _broken(finding: Finding, meaning: str, remedy: Remedy) -> Finding:
    return finding._replace(
        cause=Cause.BROKEN, meaning=meaning, remedies=(remedy,), proof=Proof.DEPENDENCY
    )


def _census(rows: Sequence[Row]) -> str:
    tasks: Counter[str] = Counter()
    for row in rows:
        tasks[row["State"]] += line.tasks_of(row)
    return words.listed([f"{n:,} {'is' if n == 1 else 'are'} {s}" for s, n in tasks.most_common()])
