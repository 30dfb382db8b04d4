"""What slurmctld still knows of jobs, and whether the database lags behind it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import cached_property
from typing import Callable, NamedTuple, Optional

from gmond_batch.backends.parsing.values import duration, or_none
from gmond_batch.backends.slurm import config, table, tres
from gmond_batch.backends.slurm.config import Config
from gmond_batch.backends.slurm.history.sacct import Row
from gmond_batch.errors import CommandError, ReplyError
from gmond_batch.runner import Command, Runner
from gmond_batch.system import clock, hostlist

#: How often to look for a moment at which slurmctld has nothing left to tell slurmdbd.
_LOOKS = 3
#: squeue's lines of a job's id, state, start, and the time that it has run.
_COMPLETING = re.compile(r"(?m)^(\d{1,20}) CG ")
_SUSPENDED = re.compile(r"(?m)^\d{1,20} S (\d{1,11}) ((?:\d{1,9}-)?(?:\d\d?:){1,2}\d\d)$")
_LISTED = re.compile(r"(?m)^(\d{1,20}) (\w+) (\S{0,20}) (.*)$", re.ASCII)
#: squeue's fields that sacct has too, by sacct's names.
_ALIKE = {
    "JobIDRaw": "JobID",
    "JobID": "JobArrayID",
    "User": "UserName",
    "UID": "UserID",
    "Partition": "Partition",
    "State": "State",
    "Submit": "SubmitTime",
    "Eligible": "EligibleTime",
    "Start": "StartTime",
    "AllocCPUS": "NumCPUs",
    "NNodes": "NumNodes",
    "AllocTRES": "tres-alloc",
    "ReqTRES": "tres-alloc",
    "JobName": "Name",
    "WorkDir": "WorkDir",
}
_OTHERS = ("Account", "NodeList", "EndTime", "TimeUsed", "TimeLimit", "exit_code", "STDOUT")
FIELDS = tuple(dict.fromkeys([*_ALIKE.values(), *_OTHERS]))


class Horizon(NamedTuple):
    """How far the accounting can be trusted."""

    #: By Slurm's clock. Nothing is known of runs that end later.
    time: int
    #: The jobs that have an end, but whose processes are still being stopped.
    completing: frozenset[str] = frozenset()
    #: Whether the database has all that the controller had to tell it by then.
    current: bool = True
    #: The earliest suspension of a job that is still suspended. If it is killed, that is its end.
    suspended: Optional[int] = None


class NodeGpus(NamedTuple):
    cards: int
    #: Into how many shards, or parts for MPS, each card is divided; 0 if it is not shared.
    shards_per_card: float
    #: The type of its cards, if all have the same.
    type: str


class ListedJob(NamedTuple):
    serial: str
    user: str
    #: Set for a job that runs, or ran to its own end.
    started: Optional[int]


class Controller:
    """slurmctld of one cluster: the named one, else that of slurm.conf."""

    def __init__(
        self, runner: Runner, cluster: str = "", pause: Callable[[float], None] = clock.pause
    ) -> None:
        self._runner = runner
        self._cluster = cluster.lower()
        self._pause = pause

    @cached_property
    def settings(self) -> Config:
        """The settings of slurm.conf's own cluster."""
        return config.read(self._runner)

    @cached_property
    def elsewhere(self) -> list[str]:
        """The option that leads to the cluster's controller, if slurm.conf does not."""
        if self._cluster and self.settings.get("ClusterName", "").lower() != self._cluster:
            return [f"--cluster={self._cluster}"]
        return []

    def horizon(self) -> Horizon:
        """Ask what the database may still lack. The order of the questions matters."""
        moment, _ = self._diagnosis()
        # Once that second is over, a job that ends in it is either completing or done.
        self._pause(1)
        listed = self._squeue("unsettled", "--states=CG,S", "--format=%A %t %S %M")
        suspensions = [int(start) + duration(ran) for start, ran in _SUSPENDED.findall(listed)]
        return Horizon(
            moment,
            completing=frozenset(_COMPLETING.findall(listed)),
            # The usage of a job that is done has by now been sent, or is in the queue.
            current=self.has_told_all(),
            suspended=min(suspensions, default=None),
        )

    def has_told_all(self) -> bool:
        """Whether the queue of messages for slurmdbd is empty, or empties within seconds."""
        for look in range(_LOOKS):
            if look:
                self._pause(1)
            if self._diagnosis()[1] == 0:
                return True
        return False

    @cached_property
    def listed(self) -> list[ListedJob]:
        """All the jobs that the controller knows, and shows to the caller."""
        text = self._squeue("listed-jobs", "--states=all", "--sort=i", "--format=%A %t %S %u")
        return [
            ListedJob(serial, user, or_none(int, start) if state in ("R", "CD", "F") else None)
            for serial, state, start, user in _LISTED.findall(text)
        ]

    def rows(self, job: Optional[str] = None) -> list[Row]:
        """The jobs that are listed, or those of one number, as the rows that sacct would give."""
        argv = ["squeue", "--states=all", *([f"--jobs={job}"] if job else [])]
        command = table.command("remembered-jobs", argv, (*FIELDS, "BatchFlag"))
        with self._runner.start(command) as reply:
            try:
                return [as_row(fields) for fields in table.rows(reply, FIELDS)]
            except CommandError:
                if job and b"Invalid job id" in reply.ending.stderr:
                    return []
                raise

    def node_gpus(self) -> dict[str, NodeGpus]:
        argv = ["sinfo", "--all", "--noheader", "--format=%N %G", *(self.elsewhere or ["--local"])]
        found: dict[str, NodeGpus] = {}
        for hosts, gres in re.findall(r"(?m)^(\S+) (\S+)$", self._text("node-gpus", *argv)):
            types = tres.gres_gpu_types(gres)
            cards = sum(types.values())
            shards = sum(e.amount for e in tres.gres_entries(gres) if e.name in ("shard", "mps"))
            node = NodeGpus(cards, shards / (cards or 1), min(types) if len(types) == 1 else "")
            found |= dict.fromkeys(hostlist.expand(hosts), node)
        return found

    def _diagnosis(self) -> tuple[int, int]:
        """slurmctld's clock, and how many messages it holds for slurmdbd."""
        text = self._text("diagnosis", "sdiag", *self.elsewhere)
        moment = re.search(r"(?m)^sdiag output at .*\((\d{1,11})\)$", text)
        queue = re.search(r"(?m)^DBD Agent queue size: *(\d{1,11})$", text)
        if not moment or not queue:
            raise ReplyError("sdiag's output lacks its time or the DBD Agent queue size")
        return int(moment[1]), int(queue[1])

    def _squeue(self, name: str, *options: str) -> str:
        where = self.elsewhere or ["--local"]
        return self._text(name, "squeue", "--all", "--noheader", *options, *where)

    def _text(self, name: str, *argv: str) -> str:
        return self._runner.run(Command(name, argv, table.ENVIRONMENT)).decode(errors="replace")


def as_row(fields: Mapping[str, str]) -> Row:
    """Turn squeue's record into sacct's row."""
    limit = or_none(duration, fields["TimeLimit"])
    row = Row(**{name: fields[field] for name, field in _ALIKE.items()})._replace(
        Account="" if fields["Account"] == "(null)" else fields["Account"],
        End=fields["EndTime"],
        ElapsedRaw=str(or_none(duration, fields["TimeUsed"]) or 0),
        TimelimitRaw=fields["TimeLimit"] if limit is None else str(limit // 60),
        ExitCode=_exit_code(fields["exit_code"]),
        NodeList=fields["NodeList"] or "None assigned",
        StdOut=_output_pattern(fields),
    )
    # squeue's times of a job that has not started or ended are forecasts.
    if row.State in ("RUNNING", "CONFIGURING", "RESIZING", "SIGNALING", "SUSPENDED", "STOPPED"):
        return row._replace(End="Unknown")
    if row.State.startswith(("PENDING", "REQUEUE", "RESV_DEL_HOLD", "SPECIAL_EXIT", "EXPEDIT")):
        return row._replace(State="PENDING", Start="Unknown", End="Unknown")
    return row


def _output_pattern(fields: Mapping[str, str]) -> str:
    """Return the pattern of the name of a job's output file.

    squeue makes up `slurm-ID.out` for any job that names no file, also where that is wrong.
    """
    if fields.get("BatchFlag") == "0":
        return ""  # salloc and srun write to the terminal.
    made_up = f"{fields['WorkDir']}/slurm-{fields['JobID']}.out"
    if "_" in fields["JobArrayID"] and fields["STDOUT"] == made_up:
        return "slurm-%A_%a.out"
    return fields["STDOUT"]


def _exit_code(text: str) -> str:
    """Write squeue's exit code as sacct does.

    24.11 prints `3:0`, the exit code and the signal. 22.05 prints the wait status, 768.
    """
    if not re.fullmatch(r"[0-9]{1,10}", text):
        return text
    signal = int(text) & 0x7F
    return f"0:{signal}" if signal else f"{int(text) >> 8 & 0xFF}:0"
