"""Jobs as JSON objects and as CSV, for programs."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterable, Sequence
from typing import Any, Optional

from gmond_batch.answers.job import ending
from gmond_batch.answers.job.array import ArraySummary
from gmond_batch.answers.job.record import JobRecord, cpu_efficiency
from gmond_batch.answers.job.report import JobReport
from gmond_batch.answers.job.watched import Watched
from gmond_batch.answers.jobs import JobList
from gmond_batch.model import JobEnd
from gmond_batch.model.explanation import Standing
from gmond_batch.model.history import Missing, Run
from gmond_batch.system.text import spreadsheet_cell
from gmond_batch.views import job as job_view

#: An array's end is the first of these that one of its tasks had.
_WORST_FIRST = (JobEnd.FAILED, JobEnd.TIMEOUT, JobEnd.CANCELLED, JobEnd.COMPLETED, None)
_NO_JOB = JobRecord("", Standing.UNKNOWN, (Run("", ""),))


def report_object(report: JobReport) -> dict[str, Any]:
    if report.array:
        content = _array_object(report, report.array)
    else:
        content = job_object(report.records[0] if report.records else _NO_JOB)
    attempts = report.records[0].attempts if report.records and not report.array else ()
    waiting = report.waiting
    return {
        **content,
        "id": report.id,
        "state": report.state.value,
        "cause": waiting.cause.value if waiting and waiting.cause else None,
        "runs": [_run_object(run) for run in attempts],
        "sources": {row.resource.value.lower(): row.source or None for row in report.use},
        **_watched_keys(report.watched),
        "advice": [advice.sentence for advice in report.advice],
        "notes": list(report.notes),
        "missing": _missing(report.missing),
        "explanation": job_view.as_text(report),
    }


def list_object(lists: Sequence[JobList]) -> dict[str, Any]:
    """One object for the lists of all schedulers that were asked."""
    return {
        "complete": all(answer.complete for answer in lists),
        "jobs": [job_object(record) for answer in lists for record in answer.jobs],
        "missing": _missing(lack for answer in lists for lack in answer.missing),
        "allowances": [
            {**allowance._asdict(), "left": allowance.left}
            for answer in lists
            for allowance in answer.allowances
        ],
    }


def list_csv(lists: Sequence[JobList]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(job_object(_NO_JOB))
    for answer in lists:
        writer.writerows(map(_cell, job_object(record).values()) for record in answer.jobs)
    return text.getvalue()


def job_object(record: JobRecord) -> dict[str, Any]:
    run = record.whole
    return {
        "id": record.id,
        "name": run.name,
        "user": run.user or None,
        "account": run.account,
        "queue": run.queue,
        "state": record.state.value,
        "tasks": run.tasks,
        "submitted": run.submitted,
        **_run_object(run),
        "time_limit": run.time_limit,
        "cpus": run.cpus,
        "cpu_efficiency": _rounded(cpu_efficiency(run)),
        "memory_asked": run.memory_asked,
        "gpus": run.gpus,
        "gpu_utilization": _rounded(record.gpu_utilization),
        "gpu_idle_seconds": _rounded(record.archived.gpu_idle_seconds) if record.archived else None,
        "gpu_coverage": _rounded(record.gpu_coverage),
        "output": run.output,
    }


def _run_object(run: Run) -> dict[str, Any]:
    return {
        "hosts": list(run.hosts),
        "end": run.end and run.end.value,
        "killed_by": run.killed_by and run.killed_by.value,
        "cancelled_by": run.cancelled_by,
        "exit_code": run.exit_code,
        "signal": run.signal,
        "reason": run.reason,
        "requeued": run.requeued,
        "started": run.started,
        "ended": run.ended,
        "wall_seconds": run.wall_seconds,
        "cpu_seconds": _rounded(run.cpu_seconds),
        "memory_peak": run.memory_peak,
    }


def _watched_keys(watched: Optional[Watched]) -> dict[str, Any]:
    if watched is None:
        return {"cards": None, "timeline": None, "idle_hosts": None}
    cards = [
        {
            "host": host,
            "index": use.index,
            "utilization": _rounded(use.utilization),
            "seen_seconds": _rounded(use.seen_seconds),
            "idle_seconds": _rounded(use.idle_seconds),
            "memory_peak": use.memory_peak,
            "unused": unused,
        }
        for host, use, unused in watched.cards
    ]
    shares = {c.resource.value.lower(): list(map(_rounded, c.shares)) for c in watched.courses}
    timeline = {"step_seconds": watched.step_seconds, **shares}
    return {"cards": cards, "timeline": timeline, "idle_hosts": list(watched.idle_hosts)}


def _array_object(report: JobReport, array: ArraySummary) -> dict[str, Any]:
    """Describe an array as a job, with the request of one task and no use of its own."""
    runs = [record.last for record in report.records]
    first, has_ended = runs[0], report.state is Standing.ENDED
    whole = Run(
        *(first.id, first.user),
        tasks=array.tasks,
        name=first.name,
        account=first.account,
        queue=first.queue,
        hosts=sorted({host for run in runs for host in run.hosts}),
        submitted=first.submitted,
        started=min((run.started for run in runs if run.started), default=None),
        ended=max((run.ended for run in runs if run.ended and has_ended), default=None),
        end=min((run.end for run in runs), key=_WORST_FIRST.index) if has_ended else None,
        time_limit=first.time_limit,
        cpus=first.cpus,
        memory_asked=first.memory_asked,
        gpus=first.gpus,
    )
    return {
        **job_object(JobRecord(report.id, report.state, (whole,))),
        "array": {
            "failed": array.failed,
            "outcomes": [
                {"outcome": group.outcome, "tasks": group.tasks, "indices": group.indices}
                for group in array.groups
            ],
            "tasks": [
                {**job_object(record), "outcome": ending.outcome(record)}
                for record in report.records
            ],
        },
    }


def _missing(lacks: Iterable[Missing]) -> list[dict[str, Optional[str]]]:
    return [{"kind": lack.kind.value, "cause": lack.cause, "remedy": lack.remedy} for lack in lacks]


def _rounded(number: Optional[float]) -> Optional[float]:
    return None if number is None else round(number, 6)


def _cell(value: Any) -> Any:
    if isinstance(value, list):
        value = " ".join(value)
    if isinstance(value, bool):
        return str(value).lower()
    return spreadsheet_cell(value) if isinstance(value, str) else value
