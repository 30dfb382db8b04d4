"""A row of sacct, with its steps, as a `Run`."""

from __future__ import annotations

import contextlib
import os
import pwd
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple, Optional

from gmond_batch.backends.parsing.records import Memo
from gmond_batch.backends.parsing.values import natural, or_none, range_size
from gmond_batch.backends.slurm import tres
from gmond_batch.backends.slurm.config import Config
from gmond_batch.backends.slurm.history import steps as step_use
from gmond_batch.backends.slurm.history.ends import ROW_END_STATES, EndState, end_reason
from gmond_batch.backends.slurm.history.gpus import UnnamedGpus
from gmond_batch.backends.slurm.history.sacct import Row
from gmond_batch.errors import ReplyError
from gmond_batch.model import JobEnd, JobState
from gmond_batch.model.history import FailedStep, KilledBy, Measurement, Resource, Run
from gmond_batch.runner import NOTHING
from gmond_batch.system.hostlist import HostList
from gmond_batch.system.text import printable

#: The fields that a `Run` is made of. `Row` lists them first.
FIELDS = Row._fields[: Row._fields.index("JobName") + 1]

#: What sacct makes of Slurm's own error number for an output file that cannot be opened.
_NO_OUTPUT = 53
_SIGKILL = 9
#: Slurm stops a job at its time limit or later, but counts whole seconds.
_LIMIT_SLACK = 5
#: The accounting does not say how a resource was asked for, and sbatch refuses two ways at once.
_RIVALS = ((Resource.MEMORY, "--mem-per-cpu"),)
_RIVALS_WITH_GPUS = (
    (Resource.MEMORY, "--mem-per-cpu or --mem-per-gpu"),
    (Resource.CPUS, "--cpus-per-gpu"),
)
_UNFINISHED = {
    "PENDING": JobState.PENDING,
    "SUSPENDED": JobState.SUSPENDED,
    "STOPPED": JobState.SUSPENDED,
    "COMPLETING": JobState.EXITING,
    "STAGE_OUT": JobState.EXITING,
}


class Span(NamedTuple):
    """When a row held its nodes."""

    start: Optional[int]
    end: Optional[int]
    #: Without the time for which it was suspended.
    wall: Optional[int]


class _Booking(NamedTuple):
    """A list of TRES, parsed."""

    cpus: Optional[int]
    memory: Optional[int]
    gpus: int
    gpu_types: tuple[tuple[str, float], ...]
    shards: int


class _Ending(NamedTuple):
    end: Optional[JobEnd] = None
    killed_by: Optional[KilledBy] = None
    cancelled_by: Optional[str] = None
    exit_code: Optional[int] = None
    signal: Optional[int] = None
    detail: Optional[str] = None


_COMPLETED = _Ending(JobEnd.COMPLETED, exit_code=0)


class RunMaker:
    """Makes runs of rows. `settings` is slurm.conf, which says how their use was measured."""

    def __init__(self, settings: Config, unnamed_gpus: UnnamedGpus) -> None:
        self._settings = settings
        self._unnamed_gpus = unnamed_gpus
        self._bookings = Memo(_booking)
        self._hosts = Memo(HostList)
        self._measurements = Memo(self._measurement)
        #: By job and then by DBIndex, the rows that ended in a resize.
        self._resizes: dict[str, dict[str, Span]] = {}

    def note_resizes(self, rows: Iterable[Row]) -> None:
        """Remember a job's earlier sizes, whose time counts against the limit of its last row."""
        for row in rows:
            if row.State == "RESIZING":
                with contextlib.suppress(ValueError):
                    self._resizes.setdefault(row.JobIDRaw, {})[row.DBIndex] = span_of(row)

    def run(self, row: Row, steps: Sequence[Row] = (), running: Mapping[str, str] = NOTHING) -> Run:
        """Make the run of a row. `running` is what sstat says of the steps that have not ended."""
        try:
            return self._run(row, steps, running)
        except ValueError as error:
            raise unreadable(row, error) from None

    def _run(self, row: Row, steps: Sequence[Row], running: Mapping[str, str]) -> Run:
        started, ended, wall = span_of(row, steps)
        number, task, tasks, indices = _identity(row)
        booked = self._bookings[row.ReqTRES if started is None else row.AllocTRES]
        gpus: Optional[float] = booked.gpus or None
        gpu_types = booked.gpu_types
        if not gpus and started is not None:
            gpus = self._unnamed_gpus.of(row.NodeList, started, booked.shards)
        if gpus and not gpu_types and (kind := self._unnamed_gpus.types[row.NodeList]):
            gpu_types = ((kind, gpus),)
        use = step_use.use_of(steps, running)
        nodes = _number(row.NNodes)
        minutes = _number(row.TimelimitRaw)
        time_limit = minutes * 60 if minutes else None
        word = row.State.partition(" ")[0]
        state = _UNFINISHED.get(word)
        if word == "COMPLETED" and ended is not None:
            ending = _COMPLETED
        elif word in ROW_END_STATES and ended is not None:
            sizes = self._resizes.get(row.JobIDRaw, {}).values()
            # Depending on Slurm's release, the last row may have the whole time already.
            ran = max(_number(row.ElapsedRaw) or 0, (wall or 0) + sum(s.wall or 0 for s in sizes))
            ending = _ending(row, steps, ROW_END_STATES[word], booked, use, (time_limit or 0) - ran)
        else:
            ending, ended = _Ending(), None
        covered = not steps or step_use.cover_the_job(steps, nodes or 1, wall or 0)
        partial = use.has_gaps or not covered or word == "RESIZING"
        # Whatever stops a job stops its steps too.
        was_stopped = ended is not None and word not in ("COMPLETED", "FAILED", "OUT_OF_MEMORY")
        whole, plus, position = row.JobID.partition("+")
        part = (whole, natural(position)) if plus else None
        # Only the first part of a heterogeneous job runs the script.
        has_output = row.StdOut and not (part and part[1])
        return Run(
            id=number,
            user=row.User or row.UID or "unknown",
            task=task,
            tasks=tasks,
            indices=indices,
            serial=row.JobIDRaw,
            name=row.JobName,
            account=row.Account or None,
            queue=row.Partition or None,
            hosts=() if started is None else self._hosts[row.NodeList],
            submitted=_number(row.Submit),
            eligible=_number(row.Eligible) or None,
            started=started,
            ended=ended,
            wall_seconds=wall,
            end=ending.end,
            killed_by=ending.killed_by,
            cancelled_by=ending.cancelled_by,
            exit_code=ending.exit_code,
            signal=ending.signal,
            reason=end_reason(row.State, row.ExitCode),
            detail=ending.detail,
            requeued=word == "REQUEUED",
            output=output_path(row, number, task) if has_output else None,
            time_limit=time_limit,
            node_count=nodes,
            cpus=booked.cpus or _number(row.AllocCPUS) or None,
            memory_asked=booked.memory,
            gpus=gpus,
            gpu_types=gpu_types,
            cpu_seconds=use.cpu_seconds,
            memory_peak=use.memory_peak,
            measurement=self._measurements[ended is None, ending.end, partial],
            state=state,
            resized=word == "RESIZING" and ended is not None,
            failed_steps=() if was_stopped else _failed_steps(steps, booked.memory, nodes or 1),
            has_parallel_tasks=use.has_parallel_tasks,
            part=part,
            rival_options=_RIVALS_WITH_GPUS if gpus else _RIVALS,
            # ReqTRES lacks the CPUs of --cpus-per-gpu.
            cpus_asked=None if gpus else self._bookings[row.ReqTRES].cpus,
            memory_beside_peak=use.memory_beside_peak,
        )

    def _measurement(self, kind: tuple[bool, Optional[JobEnd], bool]) -> Measurement:
        running, end, partial = kind
        every = re.search(r"(?:^|task=)(\d{1,9})", self._settings.get("JobAcctGatherFrequency", ""))
        interval = int(every[1]) if every else 30
        by_cgroup = self._settings.get("JobAcctGatherType", "").endswith("cgroup")
        options = self._settings.get("JobAcctGatherParams", "").lower()
        # The kernel counts the CPU time of a step that exits. Of any other, only samples remain.
        counted = by_cgroup or end in (JobEnd.COMPLETED, JobEnd.FAILED)
        return Measurement(
            cpu_source="sstat" if running else "sacct TotalCPU",
            memory_source="sstat" if running else "sacct TRESUsageInTot",
            cpu_sampled_every=None if counted else interval,
            memory_sampled_every=interval,
            counts_cache=by_cgroup and "no_file_cache" not in options,
            partial=partial,
        )


def span_of(row: Row, steps: Sequence[Row] = ()) -> Span:
    """When a row held its nodes. It has no start if it never did."""
    start, end, wall = _time(row.Start), _time(row.End), _number(row.ElapsedRaw)
    # A job that never started can have its end for a start, and the TRES of a run before a requeue.
    if not start or row.NodeList == "None assigned" or (start == end and not row.AllocTRES):
        return Span(None, end, None)
    if end is not None and end < start:
        start = end
    # The row that follows a resize can cover the whole job again. Its Submit is the resize.
    submitted = _number(row.Submit) or 0
    if submitted > start:
        resized = submitted if end is None else min(submitted, end)
        start, wall = resized, wall and max(wall - (resized - start), 0)
    if row.State == "REQUEUED" and end and wall:
        wall = max(wall - idle_tail(start, end, steps), 0)
    return Span(start, end, wall)


def idle_tail(start: int, end: int, steps: Sequence[Row]) -> int:
    """The seconds from a script's end to its row's. A requeue moves an ended row's end to then."""
    for step in steps:
        script_end = _number(step.End)
        if step.JobIDRaw.endswith(".batch") and script_end and start <= script_end < end:
            return end - script_end
    return 0


def unreadable(row: Row, error: ValueError) -> ReplyError:
    job = printable(row.JobIDRaw[:40])
    return ReplyError(f"sacct's row for job {job} cannot be read: {error}")


def output_path(row: Row, number: str, task: Optional[str]) -> Optional[str]:
    """Where a job's output went. `None` if the pattern of its name cannot be filled in."""
    values = {"j": row.JobIDRaw, "A": number, "a": task, "u": row.User, "x": row.JobName, "%": "%"}
    pattern = r"%([0-9]{0,2})(.)"
    if not all(values.get(letter) for _, letter in re.findall(pattern, row.StdOut)):
        return None

    def filled(match: re.Match[str]) -> str:
        value = values[match[2]] or ""
        return value.zfill(min(int(match[1] or 0), 10)) if match[2] in "jAa" else value

    path = re.sub(pattern, filled, row.StdOut)
    return None if path in ("N/A", "(null)") else os.path.join(row.WorkDir, path)


def _identity(row: Row) -> tuple[str, Optional[str], int, Optional[str]]:
    """A row's job number, its task's index, how many tasks it stands for, and their indices."""
    natural(row.JobIDRaw)
    array, _, index = row.JobID.partition("_")
    if not index:
        return row.JobIDRaw, None, 1, None
    indices = index.strip("[]").partition("%")[0]
    if indices.isdigit():
        return array, indices, 1, None
    return array, None, range_size(indices), indices


def _ending(
    row: Row,
    steps: Sequence[Row],
    state: EndState,
    booked: _Booking,
    use: step_use.Use,
    time_left: int,
) -> _Ending:
    if state.end is None:
        return _Ending()
    code, signal = exit_status(row.ExitCode)
    if row.State == "FAILED" and not code and not signal:
        return _Ending(state.end)  # Slurm failed to launch it, or sacct has lost an exit code 128.
    if state.by_itself and signal == _NO_OUTPUT:
        return _Ending(state.end, detail="its output file could not be opened")
    if state.by_itself:
        killed_by = KilledBy.MEMORY if _ran_out_of_memory(row, steps, booked, use) else None
        return _Ending(state.end, killed_by, None, None if signal else code, signal or None)
    if uid := row.State.partition(" by ")[2]:
        if uid == row.UID:
            return _Ending(state.end, KilledBy.OWNER, row.User)
        return _Ending(state.end, KilledBy.OTHER_USER, _user_name(uid))
    if row.State == "REQUEUED":
        return _Ending(state.end, exit_code=code or None)  # RequeueExit names such codes.
    if row.State == "CANCELLED" and row.Reason.startswith("Dependency") and not row.AllocTRES:
        return _Ending(state.end, detail="it was waiting for a job that it depended on")
    if row.State == "DEADLINE":
        return _Ending(state.end, state.killed_by, detail="it could not end before its deadline")
    if row.State == "TIMEOUT" and (row.TimelimitRaw == "UNLIMITED" or time_left > _LIMIT_SLACK):
        detail = "a budget such as GrpTRESMins, or its reservation, ran out before its own time"
        return _Ending(state.end, KilledBy.LIMIT, detail=detail)
    return _Ending(state.end, state.killed_by)


def _ran_out_of_memory(row: Row, steps: Sequence[Row], booked: _Booking, use: step_use.Use) -> bool:
    """Whether a job failed for memory. OverMemoryKill leaves only a SIGKILL and a high peak."""
    if any(map(_was_killed_for_memory, steps)):
        return True
    # A shell passes the signal on as 137, which sacct before 25.11 prints as 9.
    statuses = {number for killed in (row, *steps) for number in exit_status(killed.ExitCode)}
    if not booked.memory or not statuses & {_SIGKILL, 128 + _SIGKILL}:
        return False
    on_each_node = booked.memory / (_number(row.NNodes) or 1)
    largest_task = step_use.largest_task(steps) or 0
    return (use.memory_peak or 0) > booked.memory or largest_task > on_each_node


def _was_killed_for_memory(step: Row) -> bool:
    if step.State == "OUT_OF_MEMORY":
        return True
    given = _memory_on_each_node(step) if step.ExitCode == f"0:{_SIGKILL}" else None
    if not given:
        return False
    together = (step_use.use_of([step], NOTHING).memory_peak or 0) / (_number(step.NNodes) or 1)
    return max(together, step_use.largest_task([step]) or 0) > given


def _memory_on_each_node(step: Row) -> int:
    return (or_none(tres.memory, step.AllocTRES) or 0) // (_number(step.NNodes) or 1)


def _failed_steps(
    steps: Sequence[Row], job_memory: Optional[int], job_nodes: int
) -> tuple[FailedStep, ...]:
    """The steps that srun launched, and that ended with an exit code or a signal."""
    failed = []
    for step in steps:
        if step.ExitCode not in ("0:0", "") and step.JobIDRaw[-1].isdigit():
            code, signal = exit_status(step.ExitCode)
            given = _memory_on_each_node(step)
            own = given if 0 < given < (job_memory or 0) // job_nodes else None
            starved = _was_killed_for_memory(step)
            failed.append(FailedStep(step.JobID, code or None, signal or None, starved, own))
    return tuple(failed)


def exit_status(text: str) -> tuple[int, int]:
    """Read `3:0`, the exit code and the signal."""
    code, _, signal = text.partition(":")
    return natural(code), natural(signal)


def _booking(resources: str) -> _Booking:
    amounts = tres.amounts(resources)
    return _Booking(
        cpus=or_none(natural, amounts.get("cpu")),
        memory=or_none(tres.memory, resources) or None,
        gpus=tres.tres_gpus(resources),
        gpu_types=tuple(tres.tres_gpu_types(resources).items()),
        shards=natural(amounts.get("gres/shard") or amounts.get("gres/mps") or "0"),
    )


@lru_cache(maxsize=256)
def _user_name(uid: str) -> str:
    try:
        return pwd.getpwuid(natural(uid)).pw_name
    except (KeyError, OverflowError):
        return f"uid {uid}"


def _number(text: str) -> Optional[int]:
    return int(text) if text.isdecimal() and len(text) <= 20 else None


def _time(text: str) -> Optional[int]:
    """Read a start or an end, which a total cannot do without."""
    return None if text in ("None", "Unknown", "0", "N/A", "NONE") else natural(text)
