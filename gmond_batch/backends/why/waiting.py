"""The answers for pending jobs: ask for each one's evidence, judge it, and put it into words."""

from __future__ import annotations

import shlex
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import Optional

from gmond_batch.backends.why import settled
from gmond_batch.backends.why.evidence import JOBS, Evidence
from gmond_batch.backends.why.verdict import Verdict, judge
from gmond_batch.backends.why.witness import Witness
from gmond_batch.errors import Error
from gmond_batch.model import Cause, Job, JobState, Snapshot
from gmond_batch.model.explanation import Explanation, Standing
from gmond_batch.model.jobs import server_in
from gmond_batch.model.privacy import Privacy
from gmond_batch.runner import NotRecorded
from gmond_batch.system import durations, words

#: The order of answers. Broken jobs need a person, and held ones are mostly held on purpose.
WORST_FIRST = (Cause.BROKEN, Cause.CAPACITY, Cause.POLICY, Cause.HELD, None)

_CAUSES = {
    Cause.CAPACITY: "waits for room",
    Cause.POLICY: "waits on a limit or a rule",
    Cause.HELD: "is held back",
    Cause.BROKEN: "is broken, and will not start as it is",
}
_NOT_ASKED = Evidence(notes=("Name this job to learn more.",))


class Hearing:
    """One question about the jobs of one Snapshot. `privacy` is what the asker may not see."""

    def __init__(self, witness: Witness, snapshot: Snapshot, privacy: Privacy) -> None:
        self._witness = witness
        self._snapshot = snapshot
        self._privacy = privacy
        self._inquiries = 0
        self._verdicts: dict[Hashable, Verdict] = {}
        self._pending_tasks: defaultdict[Hashable, int] = defaultdict(int)
        for job in snapshot.jobs or ():
            if job.state is JobState.PENDING:
                self._pending_tasks[_family(job)] += job.tasks

    def groups(self, pending: Sequence[Job]) -> list[tuple[Verdict, list[Job]]]:
        """Gather the records whose verdicts are equal. The worst group comes first."""
        groups: defaultdict[tuple[Verdict, Hashable], list[Job]] = defaultdict(list)
        for job in sorted(pending, key=_asking_order):
            groups[self._verdict(job), (job.user, job.queues)].append(job)
        found = [(verdict, jobs) for (verdict, _), jobs in groups.items()]
        return sorted(found, key=lambda group: WORST_FIRST.index(group[0].cause))

    def name(self, records: Sequence[Job]) -> str:
        """The first record's id, with its tasks if the array's other tasks get another answer."""
        job = records[0]
        own = [record for record in records if _family(record) == _family(job)]
        is_part = sum(record.tasks for record in own) < self._pending_tasks[_family(job)]
        names = self._names(own) if is_part else []
        return names[0] if len(names) == 1 else job.id

    def answer(self, name: str, verdict: Verdict, records: Sequence[Job]) -> Explanation:
        """Word a verdict. The first record's job is its subject, and commands act on them all."""
        job, now = records[0], self._snapshot.taken
        own = [record for record in records if record.id == job.id]
        alike = tuple(dict.fromkeys(record.id for record in records if record.id != job.id))
        advice = [f"Wait {verdict.wait}."] if verdict.wait else []
        commands = []
        for remedy in verdict.remedies:
            if remedy.command:
                commands.append(_filled(remedy.command, self._names(records)))
            text = remedy.text if advice else _as_first(remedy.text)
            advice.append(f"{text}: {commands[-1]}" if remedy.command else f"{text}.")
        notes = list(verdict.notes)
        if alike:
            notes.insert(0, f"The same holds for {words.listed(alike)}.")
        blockers = [text for finding in verdict.findings for text in finding.blockers]
        start = verdict.plan.start if verdict.plan else verdict.earliest
        return Explanation(
            id=name,
            state=Standing.PENDING,
            summary=self._summary(name, own, verdict.cause),
            user=job.user,
            queues=job.queues,
            cause=verdict.cause,
            reason=verdict.reason,
            meaning=verdict.meaning,
            blockers=(*dict.fromkeys(blockers), *_cannot_tell(verdict)),
            place=self._place(job, verdict),
            start=start if start and start < now + words.HORIZON else None,
            forecast=_forecast(verdict, self._witness.title, now),
            advice=tuple(advice),
            notes=tuple(notes),
            alike=alike,
            mentions=tuple(other for finding in verdict.findings for other in finding.mentions),
            commands=tuple(commands),
            shortages=tuple(s for finding in verdict.findings for s in finding.shortages),
            proved=bool(verdict.findings or verdict.plan or verdict.cause is Cause.BROKEN),
            passes=verdict.wait is not None and bool(verdict.plan or not verdict.unweighed),
            name=job.name,
            tasks=sum(record.tasks for record in own),
        )

    def _verdict(self, job: Job) -> Verdict:
        key = self._witness.likeness(job, self._snapshot)
        if key is not None:
            key = (key, job.cause, job.reason, job.licenses, job.planned_start)
        if key in self._verdicts:
            return self._verdicts[key]
        verdict = judge(job, self._evidence(job), self._snapshot, self._privacy)
        if key is not None:
            self._verdicts[key] = verdict
        return verdict

    def _evidence(self, job: Job) -> Evidence:
        self._inquiries += 1
        if self._inquiries > self._witness.most_inquiries:
            return _NOT_ASKED
        try:
            return self._witness.evidence(job, self._snapshot)
        except NotRecorded:
            return Evidence(notes=("The recording lacks the job's details.",))
        except Error as error:
            title = self._witness.title
            return Evidence(notes=(f"{title} could not be asked for details: {error}.",))

    def _place(self, job: Job, verdict: Verdict) -> Optional[str]:
        if verdict.cause is not Cause.CAPACITY or verdict.notes == _NOT_ASKED.notes:
            return None
        if self._snapshot.jobs_error or self._privacy.jobs:
            return "Not known, since other jobs are hidden."
        try:
            return self._witness.place(job, self._snapshot)
        except NotRecorded:
            return None
        except Error as error:
            return f"Not known: {error}."

    def _names(self, records: Sequence[Job]) -> list[str]:
        families = defaultdict(list)
        for record in records:
            families[_family(record)].append(record)
        names = []
        for family, members in families.items():
            whole = sum(job.tasks for job in members) >= self._pending_tasks[family]
            names += self._witness.job_names(members, whole)
        return names

    def _summary(self, name: str, records: Sequence[Job], cause: Cause) -> str:
        job, tasks = records[0], sum(record.tasks for record in records)
        text = f"{settled.title(name, job)} is pending"
        if job.queues:
            text += f" in {self._witness.queue_word} {words.listed(job.queues, word='or')}"
        if tasks > 1:
            text += f", with {tasks:,} tasks"
        text += f": it {_CAUSES[cause]}."
        if job.submitted is not None:
            text += f" It was submitted {durations.span(self._snapshot.taken - job.submitted)} ago."
        return text


def _family(job: Job) -> tuple[str, str]:
    """A key that the tasks of one array share. It has the schedd, as each numbers its own jobs."""
    return job.id, server_in(job.serial)


def _asking_order(job: Job) -> tuple[int, int, str]:
    return WORST_FIRST.index(job.cause), len(job.id), job.id


def _as_first(text: str) -> str:
    """Drop the "Or" of a remedy that is the first piece of advice."""
    text = text.removeprefix("Or ")
    return text[:1].upper() + text[1:]


def _filled(command: Sequence[str], names: Sequence[str]) -> str:
    """Put the jobs' ids into a command, and quote it for a shell."""
    argv: list[str] = []
    for word in command:
        argv += names if word == JOBS else [word.replace(JOBS, ",".join(names))]
    return shlex.join(argv)


def _cannot_tell(verdict: Verdict) -> Iterator[str]:
    """Say that no blocker was found, and what was left out of the search."""
    is_about_room = verdict.cause is Cause.CAPACITY or verdict.wait
    if not is_about_room or verdict.notes == _NOT_ASKED.notes:
        return
    left_out = f"Not weighed: {words.listed(verdict.unweighed)}." if verdict.unweighed else ""
    if not verdict.findings and verdict.cause is Cause.CAPACITY:
        asked = f"{verdict.asked}. " if verdict.asked else ""
        yield f"{asked}No shortage can be proved. {left_out}".rstrip()
    elif left_out and not verdict.plan:
        yield left_out


def _forecast(verdict: Verdict, title: str, now: float) -> Optional[str]:
    plan = verdict.plan
    if plan and plan.start >= now + words.HORIZON:
        return "Not known: it is planned behind a job or a reservation that has no end."
    if plan:
        where = f" on {plan.hosts}" if plan.hosts else ""
        return f"{words.moment(plan.start, now)}{where}, as {title} plans it."
    if verdict.earliest and verdict.earliest < now + words.HORIZON:
        return f"{words.moment(verdict.earliest, now)} at the earliest."
    return None
