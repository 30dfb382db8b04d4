"""The list of jobs, present and past: a poll and the history, joined."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Optional

from gmond_batch.answers.job.record import JobRecord, records_of, run_of_ended
from gmond_batch.answers.job.watched import with_archive
from gmond_batch.backends import Backend, Scope
from gmond_batch.backends.past import on_any, run_of_listed
from gmond_batch.errors import Error
from gmond_batch.model import JobEnd, JobState, Snapshot
from gmond_batch.model.explanation import Standing
from gmond_batch.model.history import Allowance, History, HistoryQuery, Missing, MissingKind, Run
from gmond_batch.runner import NotRecorded
from gmond_batch.system.durations import MINUTE

#: How far a scheduler's two sources may differ on when a run started.
_SAME_START = 2


class JobFilter(NamedTuple):
    """Which jobs are wanted: those that were there in the period, and match every other field."""

    since: int
    #: `None` is now.
    until: Optional[int] = None
    owners: tuple[str, ...] = ()
    queues: tuple[str, ...] = ()
    nodes: tuple[str, ...] = ()
    #: Whether only the runs that held their nodes in the period count, and no job that waited.
    ran: bool = False
    #: Whether only the jobs that failed or ran out of time count.
    failed: bool = False


@dataclass(frozen=True)
class JobList:
    wanted: JobFilter
    now: float
    #: Oldest first. Each ends with the last of its runs that matches the filter.
    jobs: tuple[JobRecord, ...]
    missing: tuple[Missing, ...] = ()
    #: The caller's budgets and limits, under the caller's own list.
    allowances: tuple[Allowance, ...] = ()
    notes: tuple[str, ...] = ()
    #: The queues that the scheduler has now.
    known_queues: tuple[str, ...] = ()
    #: The wanted nodes that it does not list now.
    unknown_nodes: tuple[str, ...] = ()

    @property
    def complete(self) -> bool:
        return not self.missing


def list_jobs(backend: Backend, wanted: JobFilter, snapshot: Optional[Snapshot] = None) -> JobList:
    """Ask for the jobs that match. Without a `snapshot`, the scheduler is polled too."""
    owner = _only(wanted.owners)
    missing = []
    if snapshot is None:
        try:
            snapshot = backend.poll(Scope(extras=False, hosts=True, owner=owner))
        except Error as error:
            snapshot = Snapshot(backend.runner.now(), jobs_failure=error)
    wanted = wanted._replace(nodes=_as_spelt(wanted.nodes, snapshot))
    is_own = wanted.owners == (backend.runner.user,)
    if snapshot.jobs_outage:
        cause = f"The jobs that wait or run could not be listed: {snapshot.jobs_error}."
        missing.append(Missing(MissingKind.UNREADABLE, cause))
    elif snapshot.jobs_failure and not (is_own and snapshot.jobs is not None):
        missing.append(Missing(MissingKind.HIDDEN, f"{snapshot.jobs_error}."))

    query = HistoryQuery(
        wanted.since,
        None if wanted.until is None else wanted.until + 1,
        owner=owner,
        queue=_only(wanted.queues),
        host=_only(wanted.nodes),
        polled=True,
    )
    try:
        history = backend.history(query)
        history = History(list(history.runs), history.missing)
    except NotRecorded:
        history = History([], [Missing(MissingKind.NOT_KEPT, "The recording has no history.")])
    except Error as error:
        if snapshot.jobs is None:
            raise
        cause = f"The history could not be read: {error}."
        history = History([], [Missing(MissingKind.UNREADABLE, cause)])
    answer = join(snapshot, history, wanted, backend.task_id)
    jobs, notes = with_archive(backend, answer.jobs, gpus_only=True)
    lacks = tuple(dict.fromkeys([*missing, *answer.missing]))
    listed = {node.name for node in snapshot.nodes or ()}
    unknown = tuple(name for name in wanted.nodes if listed and name not in listed)
    return replace(
        answer, jobs=tuple(jobs), missing=lacks, notes=tuple(notes), unknown_nodes=unknown
    )


def _as_spelt(names: Sequence[str], snapshot: Snapshot) -> tuple[str, ...]:
    """Return the scheduler's names of nodes that were typed in any case, short or in full."""
    listed = [node.name for node in snapshot.nodes or ()] if names else []
    spelt = {name.lower().partition(".")[0]: name for name in listed}
    spelt |= {name.lower(): name for name in listed}
    return tuple(
        spelt.get(name.lower()) or spelt.get(name.lower().partition(".")[0], name) for name in names
    )


def with_allowances(answer: JobList, backend: Backend, user: str) -> JobList:
    """Add what is left of a user's budgets and limits. The list stands if that fails."""
    try:
        return replace(answer, allowances=tuple(backend.allowances(user)))
    except NotRecorded:
        return answer
    except Error as error:
        note = f"Your budgets and limits could not be read: {error}."
        return replace(answer, notes=(*answer.notes, note))


def join(snapshot: Snapshot, history: History, wanted: JobFilter, task_id: str) -> JobList:
    """Make one list of a poll and of a history that was asked for after it. Nothing is asked."""
    runs = _merged(snapshot, list(history.runs))
    jobs = []
    for record in records_of(runs, task_id):
        if not _matches(record.last, wanted):
            matching = [i for i, run in enumerate(record.runs) if _matches(run, wanted)]
            if not matching:
                continue
            # The job went on elsewhere or later, and the question is about this run.
            record = JobRecord(record.id, Standing.ENDED, record.runs[: matching[-1] + 1])
        elif _is_runaway(record.last, snapshot):
            record = record._replace(state=Standing.UNKNOWN)
        jobs.append(record)
    queues = tuple(queue.name for queue in snapshot.queues)
    # An earlier run matters only where it can be the reason to list its job.
    needs_all_runs = wanted.nodes or wanted.until is not None
    missing = tuple(lack for lack in history.missing if lack.lacks_jobs or needs_all_runs)
    return JobList(wanted, snapshot.taken, tuple(jobs), missing, known_queues=queues)


def _merged(snapshot: Snapshot, past: Sequence[Run]) -> list[Run]:
    """List each run once, with its use from the history and its state from the poll."""
    runs = list(past)
    latest: dict[tuple[str, Optional[str], str], int] = {}
    for position, run in sorted(enumerate(runs), key=lambda pair: pair[1].started or 0):
        latest[run.id, run.task, run.user] = position
    for job in snapshot.jobs or ():
        listed = run_of_listed(job, snapshot.taken)
        position = latest.get((job.id, job.task, job.user), -1)
        known = runs[position] if position >= 0 else None
        if known is None or _came_after(listed, known, snapshot.taken):
            runs.append(listed)
        elif known.ended is None and job.state is not JobState.PENDING:
            runs[position] = known._replace(state=job.state)
    ended = {(run.id, run.task) for run in past if run.ended is not None}
    for just_ended in snapshot.ended or ():
        if (just_ended.id, just_ended.task) in ended or (just_ended.id, None) in ended:
            continue
        position = latest.get((just_ended.id, just_ended.task, just_ended.user), -1)
        if position < 0:
            runs.append(run_of_ended(just_ended))
        elif not just_ended.requeued:
            end = {"end": just_ended.end, "ended": just_ended.ended, "reason": just_ended.reason}
            runs[position] = runs[position]._replace(**end)  # type: ignore[arg-type]
    return runs


def _came_after(listed: Run, known: Run, polled: float) -> bool:
    """Whether a poll's job is a later run than the history's last, rather than the same one."""
    if known.ended is None:
        return False
    if listed.started is None:
        return known.requeued or known.ended < polled - MINUTE
    return listed.started > (known.started or known.ended) + _SAME_START


def _is_runaway(run: Run, snapshot: Snapshot) -> bool:
    """Whether the history has a run without an end that the scheduler no longer lists."""
    if run.ended is not None or run.state is not None or run.started is None:
        return False
    is_whole = snapshot.jobs is not None and snapshot.jobs_failure is None
    return is_whole and run.started < snapshot.taken - MINUTE


def _matches(run: Run, wanted: JobFilter) -> bool:
    if wanted.owners and run.user not in wanted.owners:
        return False
    if wanted.queues and not set(wanted.queues) & set((run.queue or "").split(",")):
        return False
    if wanted.failed and run.end not in (JobEnd.FAILED, JobEnd.TIMEOUT):
        return False
    if wanted.ran and run.started is None:
        return False
    if run.ended is not None and run.ended < wanted.since:
        return False
    began = run.started or run.submitted
    if wanted.until is not None and began is not None and began > wanted.until:
        return False
    return not wanted.nodes or on_any(run.hosts, wanted.nodes)


def _only(names: Sequence[str]) -> Optional[str]:
    """Return the name if there is just one. A scheduler is asked for one name or for all."""
    return names[0] if len(names) == 1 else None
