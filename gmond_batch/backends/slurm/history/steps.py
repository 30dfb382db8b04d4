"""What a run used, from its steps: sacct has those that have ended, and sstat the others."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, Optional

from gmond_batch.backends.parsing.values import natural, or_none
from gmond_batch.backends.slurm import table, tres
from gmond_batch.backends.slurm.history.sacct import Row
from gmond_batch.runner import Command, Runner

#: sstat asks each job's nodes, and a node that hangs must not keep a person waiting for long.
_PATIENCE = 20
_CPU_TIME = re.compile(r"(?:(\d{1,6})-)?(?:(\d{1,6}):)?(\d\d):(\d\d(?:\.\d{1,6})?)", re.ASCII)
_SAMPLED_CPU = re.compile(r"cpu=([^,]*)")
_MEMORY = re.compile(r"(?:^|,)mem=([^,]*)")
_SSTAT_LINE = re.compile(r"(?m)^([0-9][\w+]*\.[\w+]+)\|([^|\n]*)$", re.ASCII)


class Use(NamedTuple):
    cpu_seconds: Optional[float] = None
    memory_peak: Optional[int] = None
    #: Whether a step was not measured, as when its node failed.
    has_gaps: bool = False
    #: Whether srun ran several tasks at once, in one step or in several.
    has_parallel_tasks: bool = False
    #: The lesser of the script's peak and its steps'. Nothing says whether they fell together.
    memory_beside_peak: int = 0


def use_of(steps: Sequence[Row], running: Mapping[str, str]) -> Use:
    """Add up a run's steps. `running` is what `sstat` returned for those that have not ended."""
    cpu = None
    script_peak = 0
    has_gaps = False
    launched = []
    for step in steps:
        sampled = step.TRESUsageInTot
        if step.End == "Unknown":
            sampled = running.get(step.JobIDRaw) or running.get(step.JobID, "")
            if not sampled:
                return Use()
        # TotalCPU lacks the children of a killed step, and some releases leave it at 0.
        seconds = max(cpu_time(step.TotalCPU), sampled_cpu_time(sampled))
        if seconds or sampled:
            cpu = (cpu or 0) + seconds
        elif step.ElapsedRaw != "0" and not step.JobIDRaw.endswith(".extern"):
            has_gaps = True
        memory = _memory(sampled)
        if step.JobIDRaw[-1].isdigit():
            launched.append((step, memory))
        else:
            script_peak = max(script_peak, memory)
    steps_peak = max((memory for _, memory in launched), default=0)
    if len(launched) > 1:
        steps_peak = max(steps_peak, _largest_overlap(launched))
    tasks = [(step, int(step.NTasks)) for step, _ in launched if step.NTasks.isdecimal()]
    return Use(
        cpu_seconds=cpu,
        memory_peak=max(script_peak, steps_peak) or None,
        has_gaps=has_gaps,
        has_parallel_tasks=bool(tasks) and _largest_overlap(tasks) > 1,
        memory_beside_peak=min(script_peak, steps_peak),
    )


def cover_the_job(steps: Iterable[Row], nodes: int, wall: int) -> bool:
    """Whether steps filled at least half of a job's time on the nodes that lack its script.

    Slurm counts only what runs in a step. A job that runs `srun hostname`, and then starts its
    ranks by ssh, has steps but not its use.
    """
    launched = 0
    for step in steps:
        if step.JobIDRaw.endswith((".batch", ".interactive")):
            nodes -= 1
        elif step.JobIDRaw[-1].isdigit():
            step_nodes = or_none(natural, step.NNodes) or 1
            launched += step_nodes * (or_none(natural, step.ElapsedRaw) or 0)
    return 2 * launched >= nodes * wall


def sstat(runner: Runner, serials: Iterable[str]) -> dict[str, str]:
    """The usage of running steps, by step id. Slurm answers only a job's owner and root."""
    argv = ["sstat", "--allsteps", "--noheader", "--parsable2", "--noconvert"]
    argv += ["--format=JobID,TRESUsageInTot", f"--jobs={','.join(serials)}"]
    result = runner.attempt(Command("running-steps", argv, table.ENVIRONMENT, timeout=_PATIENCE))
    return dict(_SSTAT_LINE.findall(result.stdout.decode(errors="replace")))


def cpu_time(text: str) -> float:
    """The seconds of `MM:SS.mmm` or `[D-]HH:MM:SS`; 0 for anything else."""
    match = _CPU_TIME.fullmatch(text)
    if not match:
        return 0
    days, hours, minutes, seconds = match.groups("0")
    return int(days) * 86400 + int(hours) * 3600 + int(minutes) * 60 + float(seconds)


def sampled_cpu_time(usage: str) -> float:
    """The CPU seconds in a step's TRESUsageInTot."""
    match = _SAMPLED_CPU.match(usage)
    return cpu_time(match[1]) if match else 0


def largest_task(steps: Iterable[Row]) -> Optional[int]:
    """The peak memory of any one task, in bytes."""
    sizes = (or_none(tres.size, step.MaxRSS) for step in steps)
    return max((size for size in sizes if size is not None), default=None)


def _memory(usage: str) -> int:
    match = _MEMORY.search(usage)
    if not match:
        return 0
    return or_none(natural, match[1]) or or_none(tres.size, match[1]) or 0


def _largest_overlap(steps: Iterable[tuple[Row, int]]) -> int:
    """The largest sum of the amounts, such as memory, of steps that ran at the same time."""
    changes = []
    for step, amount in steps:
        start, end = or_none(natural, step.Start), or_none(natural, step.End)
        if start is not None and start != end:
            changes += [(start, amount), (end or 1 << 62, -amount)]
    held = most = 0
    for _, change in sorted(changes):
        held += change
        most = max(most, held)
    return most
