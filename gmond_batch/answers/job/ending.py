"""Say in plain words how a job ended, or what it is doing."""

from __future__ import annotations

import signal
from collections.abc import Sequence
from typing import Optional

from gmond_batch.answers.job.record import JobRecord, starved_step
from gmond_batch.model import JobEnd
from gmond_batch.model.explanation import Standing
from gmond_batch.model.history import FailedStep, KilledBy, Run
from gmond_batch.system import durations, hostlist, words

#: A shell exits with this plus the number of the signal that ended its last program.
_SHELL_SIGNAL = 128
_SIGNAL_MEANINGS = {
    "SIGSEGV": "a segmentation fault",
    "SIGBUS": "a bad memory access",
    "SIGABRT": "an abort",
    "SIGFPE": "an arithmetic error",
    "SIGILL": "an instruction that the CPU lacks",
    "SIGPIPE": "a broken pipe",
    "SIGXCPU": "its limit on CPU time",
    "SIGXFSZ": "its limit on the size of a file",
}
_SHELL_CODES = {126: "a program that cannot be executed", 127: "a command that was not found"}
_KILL_WORDS = {
    KilledBy.MEMORY: "out of memory",
    KilledBy.TIME: "out of time",
    KilledBy.NODE: "node failed",
    KilledBy.PREEMPTION: "preempted",
    KilledBy.LIMIT: "hit a limit",
}
#: A longer list of hosts is counted.
_LONGEST_HOST_LIST = 60
_MOST_STEPS = 3


def outcome(record: JobRecord) -> str:
    """Return two or three words for a table: the job's state, or how it ended."""
    return short_end(record.last) if record.state is Standing.ENDED else record.state.value


def short_end(run: Run) -> str:
    """Return how a run ended in two or three words, such as "out of memory" or "exit 3"."""
    if run.resized:
        return "resized"
    if run.killed_by in _KILL_WORDS:
        return _KILL_WORDS[run.killed_by]
    if run.killed_by is KilledBy.OTHER_USER and run.cancelled_by:
        return f"cancelled by {run.cancelled_by}"
    if run.end is JobEnd.TIMEOUT:
        return _KILL_WORDS[KilledBy.TIME]
    if run.end is JobEnd.FAILED and run.signal:
        return _signal_name(run.signal) or f"signal {run.signal}"
    if run.end is JobEnd.FAILED and run.exit_code:
        return f"exit {run.exit_code}"
    if run.requeued and run.end in (None, JobEnd.CANCELLED):
        return "requeued"
    return run.end.value if run.end else "ended"


def long_end(run: Run) -> str:
    """Return how a run ended as a phrase that follows its subject, such as "ran out of time"."""
    if run.resized:
        return "went on with another size"
    phrase = _kill_phrase(run) or _end_phrase(run)
    return f"{phrase}: {run.detail}" if run.detail else phrase


def _kill_phrase(run: Run) -> Optional[str]:
    if run.killed_by is KilledBy.MEMORY:
        if run.memory_asked and not starved_step(run):
            asked = words.size(run.memory_asked)
            where = f" on {run.node_count:,} nodes" if (run.node_count or 1) > 1 else ""
            return f"was killed for using more than its {asked} of memory{where}"
        return "was killed for using too much memory"
    if run.killed_by is KilledBy.TIME:
        if run.time_limit and run.started is not None:
            return f"ran out of time at its limit of {durations.span(run.time_limit)}"
        return "ran out of time"
    if run.killed_by is KilledBy.NODE:
        return "was lost when a node failed"
    if run.killed_by is KilledBy.PREEMPTION:
        return "was preempted to make room for another job"
    if run.killed_by is KilledBy.LIMIT:
        return "was stopped by a limit"
    if run.killed_by is KilledBy.OWNER:
        return "was cancelled by its owner"
    if run.killed_by is KilledBy.OTHER_USER:
        return f"was cancelled by {run.cancelled_by or 'another user'}"
    return None


def _end_phrase(run: Run) -> str:
    if run.end is JobEnd.COMPLETED:
        return "completed"
    if run.end is JobEnd.TIMEOUT:
        return "ran out of time"
    if run.end is JobEnd.FAILED:
        return _failure_phrase(run)
    if run.requeued and run.exit_code:
        return f"exited with code {run.exit_code}, and was put back in the queue"
    if run.requeued:
        return "was put back in the queue"
    return "was cancelled" if run.end is JobEnd.CANCELLED else "ended"


def _failure_phrase(run: Run) -> str:
    if run.signal:
        if run.detail and not _signal_name(run.signal):
            return "failed"  # The number is a code of the scheduler's, which the detail explains.
        return f"failed: it was killed by {_signal_phrase(run.signal)}"
    if not run.exit_code:
        return "failed"
    phrase = f"failed with exit code {run.exit_code}"
    if run.exit_code in _SHELL_CODES:
        return f"{phrase}, a shell's code for {_SHELL_CODES[run.exit_code]}"
    if _signal_name(run.exit_code - _SHELL_SIGNAL):
        killer = _signal_phrase(run.exit_code - _SHELL_SIGNAL)
        return f"{phrase}, a shell's code for a program killed by {killer}"
    return phrase


def step_failures(run: Run) -> list[str]:
    """Return a sentence for each of the first steps that failed, and one for the others."""
    steps = run.failed_steps
    found = [f"Its step {step.id} {_step_phrase(step)}." for step in steps[:_MOST_STEPS]]
    if others := steps[_MOST_STEPS:]:
        found.append(f"{words.count(len(others), 'other step')} failed too.")
    return found


def _step_phrase(step: FailedStep) -> str:
    if step.out_of_memory and step.memory_asked:
        return f"was killed for using more than its own {words.size(step.memory_asked)} of memory"
    if step.out_of_memory:
        return "was killed for using too much memory"
    return _failure_phrase(Run(step.id, "", exit_code=step.exit_code, signal=step.signal))


def _signal_name(number: int) -> Optional[str]:
    return signal.Signals(number).name if 0 < number <= signal.SIGSYS else None


def _signal_phrase(number: int) -> str:
    name = _signal_name(number)
    if name in _SIGNAL_MEANINGS:
        return f"{name} ({_SIGNAL_MEANINGS[name]})"
    return name or f"signal {number}"


def title(job_id: str, run: Run) -> str:
    """Return "Job 12 (train) of user1"."""
    name = f" ({run.name})" if run.name else ""
    owner = f" of {run.user}" if run.user else ""
    return f"Job {job_id}{name}{owner}"


def summary(record: JobRecord, now: float) -> tuple[str, ...]:
    """Return the first sentences about a job: how it ended or what it does, where and when."""
    run, subject = record.whole, title(record.id, record.last)
    if record.state is Standing.PENDING:
        return (f"{subject} is pending.",)
    if record.state is not Standing.ENDED:
        return f"{subject} is {record.state.value}{on_hosts(run)}.", *_progress(run, now)
    first = f"{subject} {long_end(run)}."
    if run.end is JobEnd.COMPLETED and run.failed_steps:
        first = f"{subject} completed, but {words.count(len(run.failed_steps), 'step')} failed."
    ended = "" if run.ended is None else words.moment(run.ended, now)
    if run.started is None and run.end is JobEnd.CANCELLED and not run.requeued:
        return first, f"It never started, and ended at {ended}." if ended else "It never started."
    if run.started is None:
        return (first, f"It ended at {ended}.") if ended else (first,)
    length = "" if run.wall_seconds is None else f" for {durations.span(run.wall_seconds)}"
    where = f", in the end{on_hosts(run)}" if record.was_resized else on_hosts(run)
    return first, f"It ran{length}{where}" + (f", until {ended}." if ended else ".")


def _progress(run: Run, now: float) -> list[str]:
    if run.started is None:
        return []
    sentence = f"It started at {words.moment(run.started, now)}"
    if run.time_limit and run.wall_seconds is not None and run.wall_seconds < run.time_limit:
        sentence += f", and has {durations.span(run.time_limit - run.wall_seconds)} left"
    return [f"{sentence}."]


def on_hosts(run: Run) -> str:
    """Return " on node[001-004]", or nothing if the hosts are not known."""
    hosts: Sequence[str] = list(run.hosts)
    folded = hostlist.fold(hosts)
    if len(hosts) > 1 and len(folded) > _LONGEST_HOST_LIST:
        return f" on {hosts[0]} and {words.count(len(hosts) - 1, 'other node')}"
    return f" on {folded}" if hosts else ""
