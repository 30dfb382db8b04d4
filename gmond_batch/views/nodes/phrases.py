"""Facts about a node in words, as plain strings that any view can escape and draw."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Optional

from gmond_batch.answers.nodes import NodeReport, Request
from gmond_batch.answers.nodes.jobs import Empty, NodeJob
from gmond_batch.answers.nodes.past import EndedRun
from gmond_batch.model import JobEnd, JobState
from gmond_batch.model.history import KilledBy
from gmond_batch.system import words
from gmond_batch.views.status import sentences
from gmond_batch.views.status.totals import ENDS
from gmond_batch.views.terminal.pen import UNKNOWN, clock_time, duration, number

_EMPTY = {
    Empty.NOW: "now",
    Empty.EXITING: "exiting",
    Empty.NO_LIMIT: "no limit",
    Empty.SUSPENDED: "suspended",
    Empty.UNKNOWN: UNKNOWN,
}
_EMPTY_IN_FULL = {
    Empty.NOW: "now",
    Empty.EXITING: "once its last jobs have been cleaned up",
    Empty.NO_LIMIT: "at no set time, as a job has no time limit",
    Empty.SUSPENDED: "at no set time, as a job is suspended",
    Empty.UNKNOWN: "at a time that cannot be told",
}
_KILLED = {
    KilledBy.MEMORY: "killed for memory",
    KilledBy.TIME: "timed out",
    KilledBy.NODE: "lost with a node",
    KilledBy.PREEMPTION: "preempted",
    KilledBy.LIMIT: "killed by a limit",
    KilledBy.OWNER: "cancelled by its owner",
    KilledBy.OTHER_USER: "cancelled by another user",
}


def remaining(end: float, now: float) -> str:
    """As in "in 1h05m". A job may outlive its time limit for a while."""
    return f"in {duration(end - now)}" if end >= now else "overdue"


def job_end(job: NodeJob, now: float) -> str:
    """Say in a word or two when a job's time limit runs out."""
    if job.state is not JobState.RUNNING:
        return str(job.state.value)
    if job.ends_by is not None:
        return remaining(job.ends_by, now)
    return "no limit" if job.time_limit is None else UNKNOWN


def empty(node: NodeReport, now: float) -> str:
    """Say in a word or two when a node will be empty."""
    return _EMPTY[node.empty] if node.empty_by is None else remaining(node.empty_by, now)


def empty_in_full(node: NodeReport, now: float) -> str:
    if node.empty_by is None:
        return _EMPTY_IN_FULL[node.empty]
    if node.empty_by < now:
        return f"overdue: its jobs' time limits ran out {duration(now - node.empty_by)} ago"
    text = f"by {clock_time(node.empty_by, now)} ({remaining(node.empty_by, now)})"
    return f"{text}, if it takes no more jobs" if node.state.in_service else text


def free_until(node: NodeReport, now: float, knows_plans: bool, *, brief: bool = False) -> str:
    """Say what is planned next on a node, as in "17:30, maintenance disks", or only when."""
    if node.free_until is None:
        return "no plan shown" if knows_plans else UNKNOWN
    moment = clock_time(node.free_until, now)
    if not knows_plans:
        moment = f"at most {moment}"
    if brief:
        return moment
    for window in node.windows or ():
        if window.start == node.free_until and window.start > now:
            return f"{moment}, {sentences.window_name(window)}"
    return f"{moment}, job {node.planned_job.id}" if node.planned_job else moment


def gpus_free(node: NodeReport) -> list[str]:
    """Return a text for each type of GPU on a node, such as "1/4 a100"."""
    if node.gpus == 0:
        return []
    if node.gpus is None or node.free.gpus is None:
        return [UNKNOWN]
    types = node.free.gpu_types
    parts = [f"{number(kind.free)}/{number(kind.total)} {kind.name}" for kind in types]
    untyped = node.gpus - sum(kind.total for kind in types)
    if untyped > 0:
        free = max(node.free.gpus - sum(kind.free for kind in types), 0)
        parts.append(f"{number(free)}/{number(untyped)}")
    return parts


def faults(node: NodeReport) -> list[str]:
    """List the faults that the scheduler does not know of: failing jobs and sick cards."""
    found = ["job after job fails here"] if node.failing else []
    if node.cards_unreadable:
        found.append("it cannot read its cards")
    return found + [sentences.card_fault(card) for card in node.cards if card.health]


def remarks(node: NodeReport, now: float) -> list[str]:
    """List what keeps a node, or a part of it, from work."""
    found = [node.reason] if node.reason else []
    found += faults(node)
    if node.queues_closed:
        found.append(f"{words.listed(node.queues or (), 3)} closed")
    if node.cpus_withheld or node.gpus_withheld:
        names = [sentences.window_name(w) for w in node.windows or () if w.start <= now]
        found.append(f"withheld by {words.listed(names, 3)}" if names else "withheld")
    if node.free.gpus_stranded:
        found.append(f"{words.count(node.free.gpus_stranded, 'GPU')} stranded")
    return found


def jobs(listed: Optional[Sequence[NodeJob]], most: Optional[int]) -> str:
    """As in "112 113 (user1), 114 (user2)", or "40 jobs of user1 and user2" for over `most`."""
    by_user = defaultdict(list)
    for job in listed or ():
        by_user[job.user].append(job.id)
    if listed and most is not None and len(listed) > most:
        return f"{len(listed)} jobs of {words.listed(list(by_user), 3)}"
    return ", ".join(f"{' '.join(ids)} ({user})" for user, ids in by_user.items())


def wanted(request: Request) -> str:
    """As in "1 CPU, 2 a100 GPUs and 16 GiB"."""
    parts = [words.count(request.cpus, "CPU")]
    if request.gpus:
        parts.append(words.count(request.gpus, f"{request.gpu_type or ''} GPU".lstrip()))
    if request.memory:
        parts.append(words.size(request.memory))
    return words.listed(parts)


def end_of(run: EndedRun) -> str:
    """As in "failed with exit code 2"."""
    if run.killed_by:
        return _KILLED[run.killed_by]
    if run.end is JobEnd.FAILED and run.signal:
        return f"killed by signal {run.signal}"
    if run.end is JobEnd.FAILED and run.exit_code:
        return f"failed with exit code {run.exit_code}"
    return ENDS[run.end.value] if run.end else UNKNOWN
