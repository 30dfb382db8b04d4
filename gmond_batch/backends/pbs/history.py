"""The runs of Torque and OpenPBS, from qstat's jobs and the accounting log together.

Anyone may ask qstat, which has each job's last run for a while. Only root can read the log, which
has every run for as long as the site keeps its files.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Callable, NamedTuple, Optional

from gmond_batch.backends import past
from gmond_batch.backends.parsing.values import duration, natural, or_none
from gmond_batch.backends.pbs.blocks import Record
from gmond_batch.backends.pbs.values import size
from gmond_batch.limits import STREAM_BYTES
from gmond_batch.model import JobEnd
from gmond_batch.model.history import (
    HistoryQuery,
    KilledBy,
    Measurement,
    Missing,
    MissingKind,
    Run,
)
from gmond_batch.runner import Command, Reply, Runner
from gmond_batch.system import durations

Values = Mapping[str, str]

#: The server adds this to the number of a signal that ended the job's own shell.
_SIGNALLED = 256
#: The exit status after qdel.
DELETED = _SIGNALLED + 15
#: A shell's codes for a program that the kernel stopped at its limit on CPU time.
_CPU_LIMIT_CODES = (128 + 9, 128 + 24)
FAILED_DEPENDENCY = "a job that it depended on did not end as it required"


class Outcome(NamedTuple):
    """The meaning of a negative exit status, which is the server's and not the script's."""

    end: JobEnd
    killed_by: Optional[KilledBy] = None
    detail: Optional[str] = None


OUT_OF_TIME = Outcome(JobEnd.TIMEOUT, KilledBy.TIME)
OUT_OF_MEMORY = Outcome(JobEnd.FAILED, KilledBy.MEMORY)
OUT_OF_CPU_TIME = Outcome(JobEnd.TIMEOUT, KilledBy.LIMIT, "it used up its CPU time (cput)")
_NOT_STARTED = Outcome(JobEnd.FAILED, detail="its node could not start it")
_NODE_RESTARTED = Outcome(JobEnd.FAILED, KilledBy.NODE, "the node's daemon was restarted")
COMMON_OUTCOMES = {
    **dict.fromkeys([-1, -2, -3], _NOT_STARTED),
    **dict.fromkeys([-4, -5, -6], _NODE_RESTARTED),
    -7: Outcome(JobEnd.FAILED, detail="it could not be restarted from its checkpoint"),
}


class Dialect(NamedTuple):
    """How Torque and OpenPBS differ."""

    outcomes: Mapping[int, Outcome]
    #: The bytes in a word.
    word: int
    #: The most seconds between a node's samples of memory, by default.
    sampled_every: int
    #: Adds the hosts and the request to a run, from attributes with qstat's names.
    with_request: Callable[[Run, Values], Run]
    #: Whether the accounting log puts the account in quotes.
    quotes_account: bool


def with_figures(run: Run, values: Values, dialect: Dialect) -> Run:
    """Add what a run asked for and what it used."""
    run = dialect.with_request(run, values)
    run = run._replace(time_limit=or_none(duration, values.get("Resource_List.walltime")))
    if run.started is None:
        return run
    wall = or_none(duration, values.get("resources_used.walltime"))
    if wall is None and run.ended is not None:
        wall = max(run.ended - run.started, 0)
    cpu_seconds = or_none(duration, values.get("resources_used.cput"))
    # A job that is limited by its virtual memory must be compared with that.
    memory = "vmem" if dict(run.request_names).get("memory", "").endswith("vmem") else "mem"
    peak = or_none(lambda text: size(text, dialect.word), values.get(f"resources_used.{memory}"))
    # Ranks that ssh starts go uncounted. More CPU time than one node has shows that they count.
    nodes = run.node_count or 1
    within_one_node = (cpu_seconds or 0) <= 1.05 * (wall or 0) * (run.cpus or 1) / nodes
    measurement = Measurement(
        cpu_source="resources_used.cput",
        memory_source=f"resources_used.{memory}",
        memory_sampled_every=dialect.sampled_every,
        is_virtual=memory == "vmem",
        partial=nodes > 1 and within_one_node,
    )
    # A job that ends before its first sample shows 0.
    return run._replace(
        wall_seconds=wall,
        cpu_seconds=cpu_seconds,
        memory_peak=peak or None,
        measurement=measurement,
    )


def with_end(
    run: Run, values: Values, dialect: Dialect, status: Optional[int], deleted_by: Optional[str]
) -> Run:
    """Add how a run ended, from its exit status and the user who deleted it, if that is known."""
    if status is not None and run.started is not None:
        run = run._replace(reason=f"exit status {status}")
    overran = run.time_limit and run.wall_seconds and run.wall_seconds >= run.time_limit
    cpu_limit = or_none(duration, values.get("Resource_List.cput"))
    outcome = None
    if status is not None and status < 0:
        outcome = dialect.outcomes.get(status, Outcome(JobEnd.FAILED))
    elif status and status > _SIGNALLED and overran and deleted_by != run.user:
        outcome = OUT_OF_TIME  # Maui and Moab end a job at its limit as qdel would.
    elif status in _CPU_LIMIT_CODES and cpu_limit and (run.cpu_seconds or 0) >= cpu_limit - 1:
        outcome = OUT_OF_CPU_TIME
    if outcome:
        return run._replace(end=outcome.end, killed_by=outcome.killed_by, detail=outcome.detail)
    if status is None or status == DELETED or (deleted_by and status):
        killed_by = past.canceller(run.user, deleted_by)
        return run._replace(end=JobEnd.CANCELLED, killed_by=killed_by, cancelled_by=deleted_by)
    if status > _SIGNALLED:
        return run._replace(end=JobEnd.FAILED, signal=status - _SIGNALLED)
    return run._replace(end=JobEnd.FAILED if status else JobEnd.COMPLETED, exit_code=status)


def one_job(
    runner: Runner,
    command: Callable[[str, str], Command],
    number: str,
    parse: Callable[[Iterable[bytes]], Iterator[Record]],
) -> list[Record]:
    """Ask qstat for the job or the array of a number. `command` takes a name and an id."""
    for name, job_id in ("history", number), ("history of an array", f"{number}[]"):
        with runner.start(command(name, job_id)) as reply:
            records = list(parse(tolerating_unknown_ids(reply)))
        if any(record.name.partition(".")[0].partition("[")[0] == number for record in records):
            return records
        if records:  # A recording answers with its whole list.
            break
    return []


def tolerating_unknown_ids(reply: Reply) -> Iterator[bytes]:
    """Yield qstat's output. It is no failure that a job is unknown, or hidden from the caller."""
    yield from reply.pieces(STREAM_BYTES)
    complaints = reply.ending.stderr.strip().split(b"\n")
    if not all(b"Unknown Job Id" in line or b"Unauthorized Request" in line for line in complaints):
        reply.check()


def joined(listed: Iterable[Run], logged: Iterable[Run], query: HistoryQuery) -> Iterator[Run]:
    """Yield each run that the query asks for once, and those of one job oldest first."""
    by_start = {(run.id, run.task, run.started): run for run in listed}
    unfinished = {(run.id, run.task) for run in by_start.values() if run.ended is None}
    for run in logged:
        twin = by_start.get((run.id, run.task, run.started))
        if run.started is None and (run.id, run.task) in unfinished:
            continue  # Its deletion has yet to take effect.
        if twin and twin.ended is not None:
            del by_start[run.id, run.task, run.started]
            run = _combined(twin, run)
        elif twin and not run.requeued:
            del by_start[run.id, run.task, run.started]  # It ended between the two queries.
        if past.matches(query, run):
            yield run
    yield from (run for run in by_start.values() if past.matches(query, run))


def _combined(listed: Run, logged: Run) -> Run:
    """Merge what qstat and the accounting log say of one run.

    qstat has the whole request, and names that need no guessing. The log has who ended it.
    """
    run = listed._replace(
        ended=logged.ended,
        end=logged.end,
        cancelled_by=logged.cancelled_by or listed.cancelled_by,
        detail=logged.detail or listed.detail,
        requeued=logged.requeued,
    )
    if run.end is JobEnd.CANCELLED:
        return run._replace(killed_by=past.canceller(run.user, run.cancelled_by), exit_code=None)
    return run._replace(killed_by=logged.killed_by)


def hidden(server: Record, user: str, query: HistoryQuery) -> Optional[Missing]:
    """Say that other users' jobs are hidden from the caller, if they are."""
    about = server.attributes
    staff = f"{about.get('managers', '')},{about.get('operators', '')}".split(",")
    is_staff = user == "root" or any(entry.partition("@")[0] == user for entry in staff)
    if about.get("query_other_jobs") == "True" or is_staff or query.owner == user:
        return None
    cause = f"The server hides other users' jobs from {user}."
    return Missing(
        MissingKind.HIDDEN, cause, 'qmgr -c "set server query_other_jobs = True" shows them.'
    )


def forgotten(kept_for: int, setting: str) -> Missing:
    """Say that qstat has only the newest jobs, and that the log was not read."""
    return Missing(
        MissingKind.PURGED,
        f"The server lists an ended job for {durations.span(kept_for)} ({setting}).",
        "Older jobs are in the accounting log, which root can read on the server.",
    )


def earlier_runs_lost(start_counts: Iterable[Optional[str]]) -> Optional[Missing]:
    """Say that qstat lacks some runs, if it counts several starts of a job."""
    if not any((or_none(natural, count) or 0) > 1 for count in start_counts):
        return None
    return Missing(
        MissingKind.NOT_KEPT,
        "A job was started more than once, and qstat keeps only its last run.",
        "Earlier runs are in the accounting log, which root can read on the server.",
        lacks_jobs=False,
    )
