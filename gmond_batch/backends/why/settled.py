"""The answer for a job that does not wait: it has started, has ended, is hidden or is unknown."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import islice
from typing import Optional

from gmond_batch.backends.why import ids
from gmond_batch.errors import Error
from gmond_batch.model import EndedJob, Job, JobEnd, JobState, Snapshot
from gmond_batch.model.explanation import Explanation, Standing
from gmond_batch.model.history import History, MissingKind, Run
from gmond_batch.system import durations, words

_ENDINGS = {
    JobEnd.COMPLETED: "completed",
    JobEnd.FAILED: "failed",
    JobEnd.TIMEOUT: "ran out of time",
    JobEnd.CANCELLED: "was cancelled",
}


def title(name: str, job: Job) -> str:
    """As in "Job 12 (train) of user1"."""
    return f"Job {name} ({job.name}) of {job.user}" if job.name else f"Job {name} of {job.user}"


def census(jobs: Sequence[Job]) -> str:
    """As in "2 are running and 1 is pending (JobHeldUser)"."""
    tasks: Counter[str] = Counter()
    for job in jobs:
        reason = job.state is JobState.PENDING and (job.reason or (job.cause and job.cause.value))
        tasks[f"{job.state.value} ({reason})" if reason else job.state.value] += job.tasks
    return words.listed([f"{n:,} {'is' if n == 1 else 'are'} {s}" for s, n in tasks.most_common()])


def started(name: str, records: Sequence[Job], now: float) -> Explanation:
    job = min(records, key=lambda job: list(JobState).index(job.state))
    if len(records) > 1 or job.tasks > 1:
        summary = f"{title(name, job)} has no task that waits: {census(records)}."
    else:
        hosts = words.listed(list(job.hosts), most=4)
        summary = f"{title(name, job)} is {job.state.value}" + (f" on {hosts}." if hosts else ".")
        if job.started is not None:
            summary += f" It started at {words.moment(job.started, now)}"
            limit = job.time_limit
            summary += f", with a time limit of {durations.span(limit)}." if limit else "."
    return Explanation(name, Standing(job.state.value), summary, job.user, job.queues)


def unlisted(
    job_id: str, snapshot: Snapshot, history: History, scheduler: str, asker: str
) -> Explanation:
    """Explain a job that neither waits nor runs. `scheduler` is the scheduler's name in print."""
    name, wanted = job_id.strip(), ids.parse(job_id)
    if snapshot.jobs is None and not snapshot.jobs_error:
        raise cannot_list(snapshot)
    remembered = [job for run in history.runs if (job := _as_ended(run))]
    ended = ids.find_ended(wanted, snapshot.ended or ()) or ids.find_ended(wanted, remembered)
    if ended:
        return _ended(name, ended, snapshot.taken)
    notes = [gap.cause for gap in history.missing if gap.kind is MissingKind.UNREADABLE]
    if family := ids.find_listed(wanted._replace(task=None), snapshot.jobs or ()):
        summary = (
            f"{scheduler} lists no task {wanted.task} of job {wanted.number}. "
            f"Of the tasks that it lists, {census(family)}."
        )
        return Explanation(name, Standing.UNKNOWN, summary, notes=tuple(notes))
    if snapshot.jobs_outage:
        raise cannot_list(snapshot)
    if snapshot.jobs_error:
        return hidden(name, asker)._replace(notes=(f"{snapshot.jobs_error}.", *notes))
    summary = f"Job {name} is unknown to {scheduler}: it ended a while ago, or never existed."
    return Explanation(name, Standing.UNKNOWN, summary, notes=tuple(notes))


def hidden(name: str, asker: str) -> Explanation:
    summary = f"Job {name} is hidden from {asker}, or does not exist."
    return Explanation(name, Standing.HIDDEN, summary)


def _as_ended(run: Run) -> Optional[EndedJob]:
    if run.end is None or run.ended is None or run.requeued:
        return None
    hosts = list(islice(run.hosts, 2))
    return EndedJob(
        id=run.id,
        end=run.end,
        user=run.user,
        ended=run.ended,
        host=hosts[0] if len(hosts) == 1 else None,
        tasks=run.tasks,
        task=run.task,
        reason=run.reason,
    )


def cannot_list(snapshot: Snapshot) -> Error:
    return Error(snapshot.jobs_error or "it lists no jobs")


def _ended(name: str, records: Sequence[EndedJob], now: float) -> Explanation:
    last = max(records, key=lambda job: job.ended)
    summary = f"Job {name} of {last.user} has ended"
    if len(records) > 1 or last.tasks > 1:
        tasks: Counter[JobEnd] = Counter()
        for job in records:
            tasks[job.end] += job.tasks
        endings = [f"{n:,} {_ENDINGS[end].removeprefix('was ')}" for end, n in tasks.most_common()]
        summary += f". Of its known tasks {words.listed(endings)}, the last"
        reason = None
    else:
        summary += f": it {_ENDINGS[last.end]}" + (f" on {last.host}" if last.host else "")
        reason = last.reason
    summary += f" at {words.moment(last.ended, now)}."
    return Explanation(name, Standing.ENDED, summary, last.user, reason=reason)
