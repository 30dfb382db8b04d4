"""The runs of one job, from the database and from the controller."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Sequence
from typing import Optional

from gmond_batch.backends.parsing.values import natural, or_none
from gmond_batch.backends.slurm.history import sacct
from gmond_batch.backends.slurm.history.runs import FIELDS, span_of
from gmond_batch.backends.slurm.history.sacct import Row
from gmond_batch.backends.slurm.history.source import Source, matching, runaways
from gmond_batch.backends.slurm.history.steps import cover_the_job, use_of
from gmond_batch.backends.slurm.history.windows import batches
from gmond_batch.errors import Error, SettingError
from gmond_batch.model import CpuUse, Job, JobState
from gmond_batch.model.history import History, HistoryQuery, KilledBy, Missing, Run
from gmond_batch.system.durations import HOUR

_Rows = list[tuple[Row, list[Row]]]
_MOST_DIGITS = 10
#: The signals that most often end a script's last program. The shell then exits with 128 more.
_COMMON_SIGNALS = {6: "SIGABRT", 9: "SIGKILL", 11: "SIGSEGV", 15: "SIGTERM"}


def history(source: Source, query: HistoryQuery) -> History:
    number = query.job or ""
    if not re.fullmatch(r"[0-9]+", number):
        raise SettingError(f"{number[:40]!r} is not the number of a Slurm job")
    if len(number) > _MOST_DIGITS:
        return History()
    missing = []
    # The controller is asked first: the database then has whatever it had ended by then.
    remembered = _remembered(source, number)
    try:
        stored = _stored(source, number)
    except Error as error:
        if remembered is None:
            raise
        stored = []
        missing.append(source.without_database(error))
    rows = _merged(source, stored, remembered, missing)
    if not rows:
        return History(missing=missing or _why_unknown(source))
    now = int(source.runner.now())
    first = min(or_none(natural, row.Submit) or now for row, _ in rows)
    maker = source.run_maker(source.sizes(first, now + 1) if stored else [])
    maker.note_resizes(row for row, _ in rows)
    running = source.running_steps(row for row, steps in rows if steps)
    runs = _with_requeues([maker.run(row, steps, running) for row, steps in rows])
    if stored and source.database.settings.release < "25.11":
        exact = {row.JobIDRaw for row in remembered or () if row.State == "FAILED"}
        runs = [run if run.serial in exact else _with_doubted_code(run) for run in runs]
    since, until = query.since or 0, query.until or now + HOUR
    overlapping = (r for r in runs if (r.ended or now) >= since and (r.started or 0) < until)
    return History(list(matching(overlapping, query)), missing)


def cpu_use(source: Source, jobs: Sequence[Job]) -> dict[Job, CpuUse]:
    """The CPU time of running jobs. A job is left out unless all of its steps were measured."""
    found = {}
    for batch in batches(jobs):
        by_serial = {job.serial or job.id: job for job in batch}
        listed = source.sacct.rows("running-jobs", FIELDS, sacct.of_jobs(by_serial))
        rows = [
            (row, steps)
            for row, steps in sacct.with_steps(listed)
            if row.State == "RUNNING" and row.JobIDRaw in by_serial
        ]
        running = source.running_steps((row for row, _ in rows), most=len(rows))
        for row, steps in rows:
            use, wall = use_of(steps, running), span_of(row).wall
            if use.has_gaps or use.cpu_seconds is None or not wall:
                continue
            if cover_the_job(steps, or_none(natural, row.NNodes) or 1, wall):
                found[by_serial[row.JobIDRaw]] = CpuUse(round(use.cpu_seconds), wall)
    return found


def _stored(source: Source, number: str) -> _Rows:
    output = ("WorkDir", "StdOut") if source.database.settings.release >= "24.05" else ()
    fields = (*FIELDS, "NTasks", "Reason", *output)
    rows = sacct.with_steps(source.sacct.rows("job-runs", fields, sacct.of_jobs([number])))
    return [(_closed(row), steps) for row, steps in rows if _belongs(row, number)]


def _closed(row: Row) -> Row:
    """Give a cancelled row without an end its time of submission as the end.

    Slurm stores no end for a job that it cancels on arrival, as its dependency has failed.
    """
    lacks_end = (row.State, row.End, row.AllocTRES) == ("CANCELLED", "Unknown", "")
    return row._replace(End=row.Submit) if lacks_end else row


def _with_doubted_code(run: Run) -> Run:
    """Add a remark to a run whose exit code may stand for a signal.

    Before 25.11, sacct takes 128 off a higher exit code, and so hides a likely crash.
    """
    code = run.exit_code or 0
    if code not in _COMMON_SIGNALS or run.killed_by or run.requeued:
        return run
    crash = f"{code + 128}, a shell's code for a program killed by {_COMMON_SIGNALS[code]}"
    return run._replace(detail=f"sacct also writes {code} for {crash}")


def _remembered(source: Source, number: str) -> Optional[list[Row]]:
    """What the controller lists of the job. `None` if it cannot be asked."""
    try:
        if source.controller.elsewhere:
            return None
        return [row for row in source.controller.rows(number) if _belongs(row, number)]
    except Error:
        return None


def _belongs(row: Row, number: str) -> bool:
    return number in (row.JobIDRaw, re.split("[_+]", row.JobID)[0])


def _merged(
    source: Source, stored: _Rows, remembered: Optional[list[Row]], missing: list[Missing]
) -> _Rows:
    """The database's rows, mended by the controller's, which are newer and say more."""
    if remembered is None:
        return stored
    current = {row.JobIDRaw: row for row in remembered}
    rows = []
    for row, steps in stored:
        newer = current.get(row.JobIDRaw)
        if newer and _is_same_run(row, newer):
            rows.append((_mended(row, current.pop(row.JobIDRaw)), steps))
        elif row.End != "Unknown" or (not newer and not source.controller_shows(row.User)):
            rows.append((row, steps))
        elif not newer and row.State != "PENDING":
            missing.append(runaways([row.JobIDRaw]))
    return rows + [(row, []) for row in current.values()]


def _is_same_run(stored: Row, remembered: Row) -> bool:
    if stored.State in ("PENDING", "RESIZING", "REQUEUED") or remembered.State == "PENDING":
        return False
    # The row after a resize may start then, while the controller keeps the first start.
    start, first_start = or_none(natural, stored.Start), or_none(natural, remembered.Start)
    is_within = bool(start and first_start and start >= first_start)
    return stored.Submit == remembered.Submit or is_within


def _mended(stored: Row, remembered: Row) -> Row:
    row = stored._replace(WorkDir=remembered.WorkDir, StdOut=remembered.StdOut)
    if stored.End == "Unknown":
        return row._replace(
            State=remembered.State,
            End=remembered.End,
            ExitCode=remembered.ExitCode,
            ElapsedRaw=(remembered if remembered.Start == stored.Start else stored).ElapsedRaw,
            TimelimitRaw=remembered.TimelimitRaw,
        )
    # Before 25.11, sacct takes 128 off a higher exit code.
    if remembered.State == "FAILED" and remembered.ExitCode.endswith(":0"):
        return row._replace(ExitCode=remembered.ExitCode)
    return row


def _with_requeues(runs: list[Run]) -> list[Run]:
    """Sort runs by age, and mark those after which their task went back into the queue."""
    runs.sort(key=lambda run: (run.submitted or 0, run.state is JobState.PENDING, run.started or 0))
    following: dict[tuple[Optional[str], str], Run] = {}
    for index, run in reversed(list(enumerate(runs))):
        later = following.get((run.serial, run.user))
        # A requeue rewrites any other end as REQUEUED. What follows such an end, or comes much
        # later, is another job with the same number.
        may_go_on = run.killed_by in (KilledBy.NODE, KilledBy.PREEMPTION)
        if later and may_go_on and (later.submitted or 0) <= (run.ended or 0) + HOUR:
            runs[index] = run._replace(requeued=True)
        following[run.serial, run.user] = run
    return runs


def _why_unknown(source: Source) -> list[Missing]:
    """Name what may keep a job out of the accounting, if it ever existed."""
    with contextlib.suppress(Error):
        return [*filter(None, (source.database.hidden(), source.database.purged(0)))]
    return []
