"""Decide what a job should ask for next time.

A job that was killed for lack of something is told to ask for more of it. Every other piece of
advice needs a figure that is known and that covers a run of some length.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Callable, NamedTuple, Optional

from gmond_batch.answers.job.record import JobRecord, busy_cpus, lacked_memory, starved_step
from gmond_batch.model import JobEnd
from gmond_batch.model.explanation import Standing
from gmond_batch.model.history import KilledBy, Resource, Run
from gmond_batch.system import durations, words
from gmond_batch.system.durations import HOUR, MINUTE

MIB, GIB = 1 << 20, 1 << 30
#: A shorter run is mostly starting up.
SHORTEST_RUN = 10 * MINUTE
#: A sampled figure covers a run that lasted for this many samples.
FEWEST_SAMPLES = 20
#: Less is advised only if the run used under this share of what it asked for.
LOW_USE = 0.5
#: Schedulers round requests for memory up, so a smaller saving may be none.
LEAST_SAVING = 0.25
#: What is advised, as a multiple of what was used: for memory and CPUs, and for time.
HEADROOM, TIME_HEADROOM = 1.25, 1.5

Directive = Callable[[Resource, Run], Optional[str]]


class Advice(NamedTuple):
    resource: Resource
    #: What to do and why, as a sentence without its full stop.
    text: str
    #: The line for the job script, in the scheduler's own syntax.
    line: Optional[str] = None

    @property
    def sentence(self) -> str:
        return f"{self.text}: {self.line}" if self.line else f"{self.text}."


class Change(NamedTuple):
    """A new amount of one resource, for the whole job."""

    #: `None` where there must be more, and no figure tells how much.
    amount: Optional[float]
    is_more: bool
    #: The reason, as a phrase that follows "it" or "task 3".
    because: str


def advise(records: Sequence[JobRecord], directive: Directive) -> list[Advice]:
    """Advise on a job, or on all tasks of an array. `directive` is `Backend.directive`."""
    ran = [record for record in records if record.attempts and record.attempts[-1].started]
    if not ran:
        return []
    is_whole = all(record.state is Standing.ENDED for record in records)
    changes = {}
    for resource, rule in _RULES.items():
        # An unused card is waste while the job still runs.
        may_lessen = is_whole or (resource is Resource.GPUS and len(records) == 1)
        if found := _common_change(ran, rule, may_lessen):
            changes[resource] = found
    run = ran[-1].attempts[-1]

    # A scheduler may take several resources in one statement, so each line has all the changes.
    wanted = run
    for resource, (change, _) in changes.items():
        if change.amount is not None:
            wanted = _with_amount(wanted, resource, change.amount)
    advice = []
    for resource, (change, record) in changes.items():
        subject = f"task {record.last.task}" if len(records) > 1 else "it"
        text = f"Ask for {_amount_phrase(resource, change, run)}, as {subject} {change.because}"
        if resource is Resource.CPUS and Resource.MEMORY not in changes and run.memory_asked:
            # Memory is often given for each CPU, and would shrink with them.
            text += f", but keep its {words.size(run.memory_asked)} of memory"
        line = directive(resource, wanted) if change.amount else None
        if line and (rivals := dict(run.rival_options).get(resource)):
            text += f". Drop any {rivals}, and use"
        advice.append(Advice(resource, text, line))
    return advice


def _common_change(
    records: Sequence[JobRecord], rule: Callable[[JobRecord], Optional[Change]], may_lessen: bool
) -> Optional[tuple[Change, JobRecord]]:
    """Pick the change that suits the neediest task. Less is advised only if it suits every task."""
    found = [(change, record) for record in records if (change := rule(record))]
    more = [pair for pair in found if pair[0].is_more]
    if more or (may_lessen and len(found) == len(records)):
        return max(more or found, key=lambda pair: pair[0].amount or 0)
    return None


def _with_amount(run: Run, resource: Resource, amount: float) -> Run:
    if resource is Resource.TIME:
        return run._replace(time_limit=int(amount))
    if resource is Resource.MEMORY:
        return run._replace(memory_asked=int(amount))
    if resource is Resource.CPUS:
        return run._replace(cpus=int(amount))
    return run._replace(gpus=amount)


def _amount_phrase(resource: Resource, change: Change, run: Run) -> str:
    if change.amount is None:
        return f"{'more' if change.is_more else 'fewer'} {resource.value}"
    if resource is Resource.TIME:
        return durations.span(change.amount)
    if resource is Resource.CPUS:
        return words.count(change.amount, "CPU")
    if resource is Resource.GPUS:
        return words.count(change.amount, "GPU") if change.amount else "no GPU"
    if _nodes(run) > 1:
        return f"{words.size(change.amount / _nodes(run))} of memory on each node"
    return f"{words.size(change.amount)} of memory"


def _memory(record: JobRecord) -> Optional[Change]:
    run, nodes = record.attempts[-1], _nodes(record.attempts[-1])
    asked, peak = run.memory_asked, run.memory_peak
    if step := starved_step(run):
        return Change(None, True, f"gave its step {step.id} too little")
    if lacked_memory(run):
        needed = max(2 * (asked or 0), 1.5 * (peak or 0))
        amount = _round_memory(needed / nodes) * nodes if asked else None
        return Change(amount, True, "ran out of memory")
    if not (asked and peak and _covers(run, run.measurement.memory_sampled_every)):
        return None
    if peak > asked and not (run.measurement.counts_cache or run.measurement.is_virtual):
        amount = _round_memory(HEADROOM * peak / nodes) * nodes
        return Change(amount, True, f"used {words.size(peak)}, and asked for {words.size(asked)}")
    # An earlier run may have done the hungriest part, and left a checkpoint.
    most = max((each.memory_peak or 0) + each.memory_beside_peak for each in record.runs)
    # Only the sum over the nodes is known, so one node may have held all of it.
    amount = _round_memory(HEADROOM * most) * nodes
    is_worth_it = amount <= (1 - LEAST_SAVING) * asked
    was_killed = any(map(lacked_memory, record.runs))
    if _finished_work(record) and not was_killed and most < LOW_USE * asked and is_worth_it:
        return Change(amount, False, f"used {words.size(peak)} at most, of {words.size(asked)}")
    return None


def _time(record: JobRecord) -> Optional[Change]:
    run = record.whole if record.was_resized else record.attempts[-1]
    limit, wall = run.time_limit, run.wall_seconds
    if run.killed_by is KilledBy.TIME:
        # A job can also run out of time at a deadline, before its own limit.
        if limit and wall is not None and wall < 0.9 * limit:
            return None
        return Change(_round_time(2 * limit) if limit else None, True, "ran out of time")
    # A later run may have gone on from a checkpoint, and so have done only part of the work.
    if not (limit and wall and len(record.runs) == 1 and _finished_work(record)):
        return None
    amount = _round_time(max(TIME_HEADROOM, _slowdown(record)) * wall)
    if SHORTEST_RUN <= wall < LOW_USE * limit and amount < limit:
        return Change(amount, False, f"took {durations.span(wall)} of {durations.span(limit)}")
    return None


def _slowdown(record: JobRecord) -> float:
    """How many times longer a run can take on the advised CPUs, if it used its own in bursts."""
    run, fewer = record.last, _cpus(record)
    busy = busy_cpus(run)
    if not (fewer and busy and run.cpus):
        return 1
    return 1 - busy / run.cpus + busy / math.ceil(HEADROOM * busy)


def _cpus(record: JobRecord) -> Optional[Change]:
    run = record.attempts[-1]
    busy = busy_cpus(run)
    if not (busy and run.cpus and _finished_work(record)):
        return None
    amount = math.ceil(HEADROOM * busy)
    if not _covers(run, run.measurement.cpu_sampled_every) or busy >= LOW_USE * run.cpus:
        return None
    if amount >= (run.cpus_asked or run.cpus):
        return None
    kept = "under 0.1" if busy < 0.1 else f"{busy:.1f}"
    because = f"kept {kept} of its {run.cpus} busy on average"
    # How a job spreads over nodes and tasks is for its owner to decide.
    is_spread = _nodes(run) > 1 or run.has_parallel_tasks
    return Change(None if is_spread else amount, False, because)


def _gpus(record: JobRecord) -> Optional[Change]:
    held, unused = record.last.gpus, record.unused_gpus
    if not (held and unused):
        return None
    verb = "never used" if record.state is Standing.ENDED else "has not yet used"
    if unused >= held:
        return Change(0, False, f"{verb} any; if it should, check that its program finds them")
    return Change(held - unused, False, f"{verb} {unused} of its {words.figure(held)}")


_RULES = {
    Resource.MEMORY: _memory,
    Resource.TIME: _time,
    Resource.CPUS: _cpus,
    Resource.GPUS: _gpus,
}


def _finished_work(record: JobRecord) -> bool:
    """Whether the last run did all of its work, and its figures are of all of that."""
    if record.was_resized or record.last.failed_steps:
        return False
    return record.state is Standing.ENDED and record.last.end is JobEnd.COMPLETED


def _covers(run: Run, sampled_every: Optional[int]) -> bool:
    """Whether a run was long enough, and measured fully enough, for advice from its figures."""
    long_enough = max(SHORTEST_RUN, FEWEST_SAMPLES * (sampled_every or 0))
    return not run.measurement.partial and (run.wall_seconds or 0) >= long_enough


def _nodes(run: Run) -> int:
    return run.node_count or 1


def _round_memory(size: float) -> int:
    step = GIB if size > 1000 * MIB else 100 * MIB
    return math.ceil(size / step) * step


def _round_time(seconds: float) -> int:
    step = MINUTE
    if seconds > 4 * HOUR:
        step = HOUR
    elif seconds > 15 * MINUTE:
        step = 5 * MINUTE
    return math.ceil(seconds / step) * step
