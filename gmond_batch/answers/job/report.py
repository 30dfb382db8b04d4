"""The answer about one job: how it ended, what it used, and what to ask for next time."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Optional

from gmond_batch.answers.job import array, ending, use
from gmond_batch.answers.job.advice import Advice, advise
from gmond_batch.answers.job.array import ArraySummary
from gmond_batch.answers.job.record import (
    JobRecord,
    records_of,
    run_of_ended,
    server_of,
)
from gmond_batch.answers.job.watched import Watched, watched, with_archive
from gmond_batch.backends import Backend, Scope
from gmond_batch.backends.past import run_of_listed
from gmond_batch.backends.why import ids
from gmond_batch.errors import Error
from gmond_batch.model import Snapshot
from gmond_batch.model.explanation import Explanation, Standing
from gmond_batch.model.history import HistoryQuery, Missing, MissingKind, Resource, Run
from gmond_batch.runner import NotRecorded
from gmond_batch.system import words

#: An array is in the first of these states that one of its tasks is in.
_LIVELIEST_FIRST = (
    *(Standing.RUNNING, Standing.SUSPENDED, Standing.EXITING),
    *(Standing.PENDING, Standing.ENDED),
)


@dataclass(frozen=True)
class JobReport:
    """All that is known of a job, or of an array. Its texts are whole sentences."""

    id: str
    state: Standing
    #: The moment of the answer.
    now: float
    #: The first lines: how it ended or what it is doing.
    summary: tuple[str, ...]
    #: One for a job, several for an array, and none for a job that was not found.
    records: tuple[JobRecord, ...] = ()
    use: tuple[use.Use, ...] = ()
    #: What the nodes' readings showed, where the archive has the run.
    watched: Optional[Watched] = None
    array: Optional[ArraySummary] = None
    advice: tuple[Advice, ...] = ()
    #: Why the job, or some of its tasks, wait.
    waiting: Optional[Explanation] = None
    notes: tuple[str, ...] = ()
    missing: tuple[Missing, ...] = ()

    @property
    def found(self) -> bool:
        return self.state not in (Standing.HIDDEN, Standing.UNKNOWN)


def report(backend: Backend, job_id: str) -> JobReport:
    """Ask about a job in any state. Only a job that waits, or has no history, costs a poll."""
    wanted = ids.parse(job_id)
    runs, missing = _history(backend, wanted.number)
    answer = from_runs(backend, job_id, runs, missing)
    if _needs_poll(answer):
        snapshot = backend.poll(Scope(extras=False, job=wanted.number))
        answer = from_runs(backend, job_id, _with_listed(runs, snapshot, wanted.number), missing)
        if not answer.found:
            return _not_found(backend, answer, snapshot)
    if any(record.state is Standing.PENDING for record in answer.records):
        waiting = backend.explain(job_id)
        if waiting.state is Standing.PENDING:
            return replace(answer, waiting=waiting)
    return answer


def from_runs(
    backend: Backend, job_id: str, runs: Sequence[Run], missing: Sequence[Missing] = ()
) -> JobReport:
    """Answer from the given runs, of which those of other jobs are ignored, and the archive."""
    name, now = job_id.strip(), backend.runner.now()
    matching = records_of(_matching(ids.parse(job_id), runs), backend.task_id)
    if not matching:
        summary = f"{backend.title} knows no job {name}."
        return JobReport(name, Standing.UNKNOWN, now, (summary,), missing=tuple(missing))
    records, notes = _one_job(matching, backend.runner.user, now)
    records, archive_notes = with_archive(backend, records, gpus_only=len(records) > 1)
    notes += [*_other_parts(records[0].last, runs), *archive_notes]
    advice = advise(records, backend.directive)
    # What a history lacks of other jobs and periods does not matter to a job that it has.
    of_others = [MissingKind.HIDDEN, MissingKind.PURGED]
    if len(records) > 1 or records[0].last.tasks > 1:
        answer = _of_array(backend, records, advice)
    else:
        answer = _of_job(backend, records[0], advice)
        of_others.append(MissingKind.NOT_YET_WRITTEN)
    relevant = tuple(lack for lack in missing if lack.kind not in of_others)
    return replace(answer, notes=(*answer.notes, *notes), missing=relevant)


def _of_job(backend: Backend, record: JobRecord, advice: Sequence[Advice]) -> JobReport:
    now, run = backend.runner.now(), record.whole
    has_run = run.started is not None and record.state is not Standing.PENDING
    return JobReport(
        id=record.id,
        state=record.state,
        now=now,
        summary=ending.summary(record, now),
        records=(record,),
        use=tuple(use.use_of(record, backend.title)) if has_run else (),
        watched=watched(record),
        advice=tuple(advice),
        notes=(*ending.step_failures(run), *use.caveats(run)) if has_run else (),
    )


def _of_array(backend: Backend, records: Sequence[JobRecord], advice: list[Advice]) -> JobReport:
    now, run, tasks = backend.runner.now(), records[0].last, array.summarize(records)
    state = min((record.state for record in records), key=_LIVELIEST_FIRST.index)
    counts = words.listed([f"{group.tasks:,} {group.outcome}" for group in tasks.groups])
    summary = [f"{ending.title(run.id, run)} has {words.count(tasks.tasks, 'task')}: {counts}."]
    ends = [record.last.ended for record in records if record.last.ended]
    if state is Standing.ENDED and ends:
        summary.append(f"The last one ended at {words.moment(max(ends), now)}.")
    if tasks.failed:
        line = backend.directive(Resource.TASKS, run._replace(indices=tasks.failed))
        which = "" if line else f", which are {tasks.failed}"
        advice.append(Advice(Resource.TASKS, f"Submit the failed tasks again{which}", line))
    started = [record.last for record in records if record.last.started is not None]
    longest = max(started, key=lambda task: task.wall_seconds or 0, default=None)
    return JobReport(
        id=run.id,
        state=state,
        now=now,
        summary=tuple(summary),
        records=tuple(records),
        array=tasks,
        advice=tuple(advice),
        notes=tuple(use.caveats(longest)) if longest else (),
    )


def _history(backend: Backend, number: str) -> tuple[list[Run], list[Missing]]:
    """Ask for a job's runs. A failure is returned as `Missing`, since a poll may still know it."""
    try:
        history = backend.history(HistoryQuery(job=number))
        return list(history.runs), history.missing
    except NotRecorded:
        return [], [Missing(MissingKind.NOT_KEPT, "The recording has no history.")]
    except Error as error:
        return [], [Missing(MissingKind.UNREADABLE, f"The history could not be read: {error}.")]


def _matching(wanted: ids.JobId, runs: Iterable[Run]) -> list[Run]:
    runs = [run for run in runs if not wanted.queue or wanted.queue == run.queue]
    family = [run for run in runs if run.id == wanted.number]
    family = family or [run for run in runs if run.serial == wanted.number]
    is_array = any(run.task or run.indices or run.tasks > 1 for run in family)
    if wanted.task is None or (wanted.dotted and not is_array):
        return family
    own = [run for run in family if run.task == wanted.task]
    return own or [
        run._replace(task=wanted.task, tasks=1, indices=None)
        for run in family
        if run.indices and any(int(wanted.task) in span for span in ids.spans(run.indices))
    ]


def _one_job(
    records: Sequence[JobRecord], caller: str, now: float
) -> tuple[list[JobRecord], list[str]]:
    """Of several jobs that have one id, pick the caller's or else the newest, and say so."""
    chosen = max(reversed(records), key=lambda record: record.last.user == caller)
    kept = _tasks_beside(chosen, records) if _is_task(chosen) else [chosen]
    if len(kept) == len(records):
        return kept, []
    other = next(record for record in reversed(records) if record not in kept)
    if server := server_of(other.last):
        return kept, [f"Another job has this id too: {server}#{other.last.id}."]
    submitted = other.runs[0].submitted
    when = f", submitted at {words.moment(submitted, now)}" if submitted else ""
    return kept, [f"Another job had this id too: one of {other.last.user}{when}."]


def _is_task(record: JobRecord) -> bool:
    return record.last.task is not None or record.last.indices is not None


def _origin(record: JobRecord) -> tuple[str, str, str]:
    return record.last.id, record.last.user, server_of(record.last)


def _tasks_beside(chosen: JobRecord, records: Sequence[JobRecord]) -> list[JobRecord]:
    """The tasks of one task's array, without those of an older array that had its id."""
    tasks = [task for task in records if _is_task(task) and _origin(task) == _origin(chosen)]
    latest = {(task.last.task, task.last.indices): task for task in tasks}
    # An index that is there twice tells when the older array was submitted.
    older = {t.runs[0].submitted for t in tasks if latest[t.last.task, t.last.indices] is not t}
    return [task for task in latest.values() if task.runs[0].submitted not in older]


def _other_parts(run: Run, runs: Iterable[Run]) -> list[str]:
    """Say of a part of a heterogeneous job that it is one, and what became of the others."""
    if not run.part:
        return []
    whole, number = run.part
    notes = [f"It is part {whole}+{number} of a heterogeneous job, and has only its own figures."]
    latest = {other.part[1]: other for other in runs if other.part and other.part[0] == whole}
    for position, other in sorted(latest.items()):
        if position != number:
            fate = ending.long_end(other) if other.ended else "has not ended"
            notes.append(f"Part {whole}+{position} {fate}.")
    return notes


def _needs_poll(answer: JobReport) -> bool:
    """Whether the history alone cannot answer.

    A history may lack the job, or not know what became of it after a requeue.
    """
    return not answer.found or any(record.last.requeued for record in answer.records)


def _with_listed(runs: Sequence[Run], snapshot: Snapshot, number: str) -> list[Run]:
    """Add what a poll lists of a job to what its history has."""
    unfinished = {(run.task, run.indices) for run in runs if run.ended is None}
    listed = [
        run_of_listed(job, snapshot.taken)
        for job in snapshot.jobs or ()
        if number in (job.id, job.serial) and (job.task, job.indices) not in unfinished
    ]
    finished = {run.task for run in runs if not run.requeued}
    requeued = {run.task for run in runs if run.requeued}
    ended = [
        run_of_ended(job)
        for job in snapshot.ended or ()
        if job.id == number and job.task not in finished
        if not (job.requeued and job.task in requeued)
    ]
    return [*runs, *ended, *listed]


def _not_found(backend: Backend, answer: JobReport, snapshot: Snapshot) -> JobReport:
    if snapshot.jobs_outage:
        raise Error(snapshot.jobs_error)
    kinds = {lack.kind for lack in answer.missing}
    if snapshot.jobs_failure is not None or MissingKind.HIDDEN in kinds:
        summary = f"Job {answer.id} is hidden from {backend.runner.user}, or does not exist."
        notes = () if MissingKind.HIDDEN in kinds else (f"{snapshot.jobs_error}.",)
        return replace(answer, state=Standing.HIDDEN, summary=(summary,), notes=notes)
    if MissingKind.UNREADABLE in kinds:
        summary = f"Job {answer.id} is not in the queue, and its history cannot be read."
        return replace(answer, summary=(summary,))
    return answer
