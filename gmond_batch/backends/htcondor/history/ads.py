"""Turn a job's ad, from condor_q or condor_history, into its runs.

A user can give nearly any attribute any type and any text. So each column is an expression that
yields a number, or a text in which spaces and control characters are `%20`.
"""

from __future__ import annotations

import math
import posixpath
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Optional

from gmond_batch.backends import past
from gmond_batch.backends.htcondor import tables
from gmond_batch.backends.parsing.records import Tally, whole_records
from gmond_batch.errors import ReplyError
from gmond_batch.limits import MIB
from gmond_batch.model import JobEnd, JobState
from gmond_batch.model.history import KilledBy, Measurement, Run
from gmond_batch.runner import Reply

_TEXTS = {
    "owner": "Owner",
    "name": "JobBatchName",
    "account": "AcctGroup",
    "slot": "RemoteHost ?: LastRemoteHost",
    "folder": "Iwd",
    "output": "Out",
    "removed": "RemoveReason",
    "held": "HoldReason ?: LastHoldReason",
}
_NUMBERS = {
    "cluster": "ClusterId",
    "proc": "ProcId",
    "status": "JobStatus",
    "status_before": "LastJobStatus",
    "universe": "JobUniverse",
    "submitted": "QDate",
    "changed": "EnteredCurrentStatus",
    "tries": "NumShadowStarts",
    "starts": "NumJobStarts",
    "first_start": "JobStartDate",
    "started": "JobCurrentStartDate",
    "executing": "JobCurrentStartExecutingDate",
    "written": "EpochWriteDate",
    "wall": "LastRemoteWallClockTime",
    "all_walls": "RemoteWallClockTime",
    "suspended": "CumulativeSuspensionTime",
    "suspended_since": "LastSuspensionTime",
    "exited": "ToE.HowCode =?= 0 ? ToE.When : undefined",
    "exit_code": "ExitCode",
    "success_code": "JobSuccessExitCode",
    "signal": "ExitBySignal =?= true ? ExitSignal : undefined",
    "hold_code": "HoldReasonCode ?: LastHoldReasonCode",
    "cpus": "CpusProvisioned ?: RequestCpus",
    "gpus": "GPUsProvisioned ?: RequestGpus ?: 0",
    # The default request follows the job's own use.
    "memory": 'regexp("MemoryUsage", unparse(RequestMemory)) ? MemoryProvisioned : RequestMemory',
    "allowed_execute_duration": "AllowedExecuteDuration",
    "allowed_job_duration": "AllowedJobDuration",
    "cpu": "RemoteUserCpu + RemoteSysCpu",
    "measured_after": "StatsLifetimeStarter",
    # The schedd rounds ResidentSetSize, and with it MemoryUsage, up by as much as a half.
    "peak_kib": "ResidentSetSize_RAW ?: ResidentSetSize",
    "gpus_busy": "GPUsAverageUsage",
}
#: Our name and the expression of each column.
COLUMNS = {
    **{
        name: f'replaceall("[[:cntrl:] ]", replaceall("%", substr({text}, 0, 500), "%25"), "%20")'
        for name, text in _TEXTS.items()
    },
    **{name: f"real({number})" for name, number in _NUMBERS.items()},
}

_REMOVED, _COMPLETED, _HELD = 3, 4, 5
_STARTED = {2: JobState.RUNNING, 6: JobState.EXITING, 7: JobState.SUSPENDED}
#: The scheduler and local universes take no slot, and only the parallel one takes several.
_SLOTLESS, _PARALLEL = (7, 12), 11
#: The values of HoldReasonCode.
_OUT_OF_MEMORY, _OUT_OF_TIME, _BY_POLICY, _BY_A_PERSON = 34, (46, 47), (3, 21, 26), (1, 15, 16)
#: The default of PID_SNAPSHOT_INTERVAL, at which a starter without cgroups samples its job.
_SAMPLED_EVERY = 15


class Ad(NamedTuple):
    schedd: str
    values: Mapping[str, str]

    @property
    def key(self) -> tuple[str, ...]:
        return self.values["cluster"], self.values["proc"], self.values["owner"]

    @property
    def tries(self) -> int:
        """How often the job was sent to a slot. A slot may refuse it, and that is no run."""
        return self.whole("tries") or 0

    @property
    def earlier_starts(self) -> int:
        starts = self.whole("starts") or 0
        # The queue counts a start only with the update that says when its program began.
        is_counted = (self.whole("executing") or 0) >= (self.whole("started") or 1)
        if self.whole("status") in _STARTED and not is_counted:
            return max(min(self.tries - 1, starts), 0)
        return max(starts - 1, 0)

    @property
    def has_exited(self) -> bool:
        """Whether the latest run ended by itself. An exit code stays through later runs."""
        return (self.whole("exited") or 0) >= (self.whole("started") or 1)

    def number(self, column: str) -> Optional[float]:
        return tables.number(self.values.get(column))

    def whole(self, column: str) -> Optional[int]:
        return tables.whole_number(self.values.get(column))

    def text(self, column: str) -> Optional[str]:
        value = self.values.get(column, "")
        return None if value in ("undefined", "error") else tables.text(value)


def quoted(text: str) -> str:
    """Write a text as a string of the ClassAd language."""
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def parse(reply: Reply, schedd: str) -> list[Ad]:
    columns = reply.notes.get("columns")
    if not isinstance(columns, list):
        raise ReplyError(f"the recording lacks the columns of {reply.program}")

    def ad_of(line: str) -> Ad:
        values = line.split(" ")
        ad = Ad(schedd, dict(zip(map(str, columns), values)))
        if len(values) != len(columns) or None in (ad.whole("cluster"), ad.whole("proc")):
            raise ValueError("a row lacks some columns")
        return ad._replace(values={"owner": "", **ad.values})

    pieces = whole_records(reply, b"\n", reply.program)
    lines = (line for piece in pieces for line in piece.decode(errors="replace").split("\n"))
    return Tally(reply.program).parse(ad_of, filter(None, lines))


def last_runs(ad: Ad, now: int) -> list[Run]:
    """Return the job's latest run, and then its wait if it went back to the queue."""
    job, status = _job(ad), ad.whole("status")
    started, changed = ad.whole("started") or None, ad.whole("changed")
    if status in _STARTED:
        # The sum of its suspensions lacks the one that goes on.
        is_suspended = _STARTED[status] is JobState.SUSPENDED
        until = (is_suspended and ad.whole("suspended_since")) or now
        wall = None if started is None else _without_suspension(ad, until - started)
        return [_with_use(job._replace(started=started, state=_STARTED[status]), ad, wall)]
    run, length = job._replace(ended=changed or now), ad.whole("wall")
    if started is not None:
        if length is None:
            length = max((changed or started) - started, 0)
        run = run._replace(started=started, ended=started + length)
        run = _with_use(run, ad, _without_suspension(ad, length))
    if status == _COMPLETED:
        return [_exited(run, ad)]
    if status == _REMOVED:
        return [_removed(run, ad)]
    waiting = job._replace(state=JobState.PENDING)
    if started is None:
        return [waiting]
    stopped = _held(run, ad) if status == _HELD else None
    return [(stopped or run)._replace(requeued=True), waiting]


def earlier_runs(ad: Ad, epochs: Sequence[Ad]) -> list[Run]:
    """Return the runs before a job's latest, oldest first, as far as they are known."""
    runs, seen = [], {0}
    for epoch in sorted(epochs, key=lambda epoch: epoch.tries):
        started, ended = epoch.whole("started"), epoch.whole("written")
        number = epoch.whole("starts") or 0
        if started and ended and epoch.tries < ad.tries and number not in seen:
            seen.add(number)
            run = _job(epoch)._replace(started=started, ended=ended, requeued=True)
            run = _with_use(run, epoch, max(ended - started, 0))
            runs.append(_exited(run, epoch) if epoch.has_exited else run)
    first, all_walls = ad.whole("first_start"), ad.whole("all_walls")
    if runs or ad.earlier_starts != 1 or not first or all_walls is None:
        return runs
    # The sum of all runs lacks the one that goes on.
    wall = all_walls if ad.whole("status") in _STARTED else all_walls - (ad.whole("wall") or 0)
    wall = max(wall, 0)
    return [_job(ad)._replace(started=first, ended=first + wall, wall_seconds=wall, requeued=True)]


def _job(ad: Ad) -> Run:
    """Describe what a job is and what it asked for."""
    cluster, proc = ad.whole("cluster"), ad.whole("proc")
    cpus, megabytes, output = ad.number("cpus"), ad.number("memory"), ad.text("output")
    run = Run(
        id=str(cluster),
        user=ad.text("owner") or "",
        task=str(proc),
        serial=f"{ad.schedd}#{cluster}.{proc}",
        name=ad.text("name"),
        account=ad.text("account"),
        queue=ad.schedd,
        submitted=ad.whole("submitted"),
        output=output and posixpath.join(ad.text("folder") or "", output),
        node_count=None if ad.whole("universe") == _PARALLEL else 1,
        cpus=1 if cpus is None else math.ceil(cpus),
        gpus=ad.number("gpus"),
        memory_asked=math.ceil(megabytes) * MIB if megabytes else None,
    )
    if ad.whole("universe") in _SLOTLESS:
        run = run._replace(cpus=0, gpus=0, memory_asked=None)
    for name in ("allowed_execute_duration", "allowed_job_duration"):
        if limit := ad.whole(name):
            return run._replace(time_limit=limit, request_names=(("time", name),))
    return run


def _without_suspension(ad: Ad, seconds: int) -> int:
    # Only the sum of all runs' suspensions is known.
    suspended = ad.whole("suspended") if not ad.earlier_starts else None
    return max(seconds - (suspended or 0), 0)


def _with_use(run: Run, ad: Ad, wall: Optional[int]) -> Run:
    host = (ad.text("slot") or "").rpartition("@")[2]
    run = run._replace(hosts=(host,) if host else (), wall_seconds=wall)
    # The queue learns a running job's figures only now and then.
    measured_after = wall if run.ended else ad.whole("measured_after")
    # Until the first sample of the job, the figures are those of the starter's empty child.
    if not measured_after or measured_after < _SAMPLED_EVERY:
        return run
    gpus_busy = ad.number("gpus_busy")
    return run._replace(
        cpu_seconds=ad.number("cpu"),
        memory_peak=(ad.whole("peak_kib") or 0) * 1024 or None,
        gpu_utilization=gpus_busy / run.gpus if run.gpus and gpus_busy is not None else None,
        measurement=Measurement(
            cpu_source="RemoteUserCpu + RemoteSysCpu",
            memory_source="ResidentSetSize",
            cpu_sampled_every=_SAMPLED_EVERY,
            memory_sampled_every=_SAMPLED_EVERY,
            partial=run.node_count is None,
            cpu_measured_after=None if run.ended else measured_after,
        ),
    )


def _exited(run: Run, ad: Ad) -> Run:
    if signal := ad.whole("signal"):
        return run._replace(end=JobEnd.FAILED, signal=signal)
    code = ad.whole("exit_code")
    if code is None:
        return run
    succeeded = code in (0, ad.whole("success_code"))
    return run._replace(end=JobEnd.COMPLETED if succeeded else JobEnd.FAILED, exit_code=code)


def _removed(run: Run, ad: Ad) -> Run:
    """Fill in who or what ended a removed job.

    A job that HTCondor stops is held, and stays so until someone or a policy removes it.
    """
    if ad.whole("status_before") == _HELD and (stopped := _held(run, ad)):
        return stopped
    said = ad.text("removed") or ""
    run = run._replace(end=JobEnd.CANCELLED, reason=said or None)
    if remover := re.search(r"\(by user ([^\s@)]+)[^\s)]*\)$", said):
        return run._replace(killed_by=past.canceller(run.user, remover[1]), cancelled_by=remover[1])
    if policy := re.search(r"(\w+) expression .* evaluated to TRUE", said):
        return run._replace(killed_by=KilledBy.LIMIT, detail=f"{policy[1]} removed it")
    return run


def _held(run: Run, ad: Ad) -> Optional[Run]:
    """Add the end that a hold stands for, unless a person asked for the hold."""
    code, said = ad.whole("hold_code"), ad.text("held")
    if code is None or code in _BY_A_PERSON:
        return None
    # The reason for a program that could not be started quotes its arguments.
    said = said and said.partition(" with arguments ")[0]
    run = run._replace(end=JobEnd.FAILED, reason=said)
    if code == _OUT_OF_MEMORY:
        return run._replace(killed_by=KilledBy.MEMORY)
    if code in _OUT_OF_TIME:
        return run._replace(end=JobEnd.TIMEOUT, killed_by=KilledBy.TIME)
    if code in _BY_POLICY and ad.has_exited:
        return _exited(run, ad)  # on_exit_hold held it only then.
    if code in _BY_POLICY:
        run = run._replace(killed_by=KilledBy.LIMIT)
    return run._replace(detail=said and said.rstrip("."))
