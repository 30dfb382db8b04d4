"""What is asked of Slurm for one question. Each query is made when it is first needed, and once.

The commands filter only to spare the controller. Each parser picks its own records, so a recording
of whole lists answers for any job.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple, Optional

from gmond_batch.backends.slurm import scontrol, table
from gmond_batch.errors import CommandError
from gmond_batch.model import Snapshot
from gmond_batch.runner import Command, Runner
from gmond_batch.system import hostlist

Record = Mapping[str, str]

JOB_FIELDS = (
    *("JobID", "ArrayJobID", "ArrayTaskID", "HetJobID", "State", "Reason", "Name", "UserName"),
    *("UserID", "Account", "QOS", "PriorityLong", "StartTime", "EndTime", "SchedNodes"),
    *("Dependency", "Reservation", "ReqNodes", "Feature", "OverSubscribe", "NumTasks"),
    *("MinMemory", "tres-alloc"),
)
LINE_FIELDS = ("JobID", "ArrayTaskID", "PriorityLong", "Partition", "Reason")
FEATURE_FIELDS = ("NodeList", "Features")
FACTORS = {"fair share": "F", "age": "A", "QOS": "Q", "partition": "P", "size": "J", "nice": "N"}
PRIORITY_FORMAT = " ".join(f"%{letter}" for letter in ("i", *FACTORS.values()))

_UNSET = ("", "(null)", "N/A")
_PAIR = re.compile(r"(?<![^\s{])(\w+)=([^\s{}]*)")


class Reservation(NamedTuple):
    name: str
    start: int
    end: int
    nodes: frozenset[str]
    maintenance: bool
    #: Whether it holds only some cores of its nodes.
    partial: bool = False


class Qos(NamedTuple):
    name: str
    own: Record
    #: The limits and the use of each account, and of each user by uid.
    accounts: Mapping[str, Record]
    users: Mapping[str, Record]


class Inquiry:
    def __init__(self, runner: Runner, snapshot: Snapshot) -> None:
        self.runner = runner
        self.snapshot = snapshot
        self.now = snapshot.taken
        self._answers: dict[tuple[str, ...], list[str]] = {}
        self._jobs: dict[str, list[Record]] = {}

    def job(self, number: str) -> list[Record]:
        """The rows of a job: its tasks or components, ended ones too. Unset fields are empty."""
        if number not in self._jobs:
            self._jobs[number] = [
                row
                for row in self._job_rows(f"--jobs={number}")
                if number in (row["JobID"], row["ArrayJobID"], row["HetJobID"])
            ]
        return self._jobs[number]

    def jobs_of(self, user: str) -> list[Record]:
        return [row for row in self._job_rows(f"--user={user}") if row["UserName"] == user]

    def _job_rows(self, which: str) -> list[Record]:
        command = table.command("job details", ["squeue", "--states=all", which], JOB_FIELDS)
        try:
            return [
                {field: "" if value in _UNSET else value for field, value in row.items()}
                for row in self._rows(command, JOB_FIELDS)
            ]
        except CommandError as error:
            if "Invalid job id" in str(error):
                return []
            raise

    @cached_property
    def line(self) -> list[Record]:
        """Every pending job. This is the only query that grows with the queue."""
        command = table.command("line", ["squeue", "--states=PD", "--sort=i"], LINE_FIELDS)
        return self._rows(command, LINE_FIELDS)

    @cached_property
    def features(self) -> dict[str, set[str]]:
        command = table.command("features", ["sinfo", "--Node"], FEATURE_FIELDS)
        rows = self._rows(command, FEATURE_FIELDS)
        return {row["NodeList"]: set(row["Features"].split(",")) for row in rows}

    def _rows(self, command: Command, fields: Sequence[str]) -> list[Record]:
        with self.runner.start(command) as reply:
            return list(table.rows(reply, fields))

    def shape(self, serial: str) -> tuple[Optional[int], list[str]]:
        """The most nodes that a job accepts, and those that it excludes. squeue tells neither."""
        for line in self._show("job shape", "job", serial):
            if line.startswith(f"JobId={serial} "):
                most = re.search(r" NumNodes=\d+-(\d{1,9}) NumCPUs=", line)
                excluded = re.search(r" ExcNodeList=(?!\(null\))(\S+) NodeList=", line)
                return most and int(most[1]), hostlist.expand(excluded[1]) if excluded else []
        return None, []

    def per_node(self, serial: str) -> tuple[int, int]:
        """The CPUs and the GPUs that a job needs on each of its nodes."""
        lines = self._show("job shape", "job", serial)
        job = _pairs(next((line for line in lines if line.startswith(f"JobId={serial} ")), ""))
        cards = re.findall(r"gpu(?::[^,]*?)??(?:[:=](\d{1,9}))?(?:,|$)", job.get("TresPerNode", ""))
        return int(job.get("MinCPUsNode", 0)), sum(int(count or 1) for count in cards)

    def overrides_partition(self, qos: str) -> bool:
        """The controller does not tell a QOS's flags."""
        argv = [
            "sacctmgr",
            "--noheader",
            "--parsable2",
            "show",
            "qos",
            f"name={qos}",
            "format=flags",
        ]
        command = Command("qos flags", argv, table.ENVIRONMENT, timeout=10)
        return b"OverPartQOS" in self.runner.attempt(command).stdout

    def factors(self, serial: str) -> dict[str, int]:
        """The parts of a job's priority. There are none under priority/basic or PrivateData."""
        argv = ["sprio", "--local", "--noheader", f"--jobs={serial}", f"--format={PRIORITY_FORMAT}"]
        result = self.runner.attempt(
            Command("priorities", argv, {"SPRIO_*": None, **table.ENVIRONMENT})
        )
        for line in result.stdout.decode(errors="replace").split("\n"):
            if re.fullmatch(rf"\s*{serial}(\s+-?\d{{1,12}}){{{len(FACTORS)}}}\s*", line, re.ASCII):
                return dict(zip(FACTORS, map(int, line.split()[1:])))
        return {}

    def partition(self, name: str) -> Record:
        return self._partitions.get(name, {})

    @cached_property
    def _partitions(self) -> dict[str, Record]:
        try:
            return scontrol.partitions(self.runner)
        except CommandError as error:
            if "permission denied" in str(error):  # PrivateData=partitions
                return {}
            raise

    @cached_property
    def reservations(self) -> list[Reservation]:
        found = []
        for line in self._show("reservation details", "reservation"):
            # A name can hold spaces.
            head = re.match(r"ReservationName=(.*?) StartTime=(\d{1,12}) EndTime=(\d{1,12}) ", line)
            if head:
                rest = _pairs(line[head.end() :])
                nodes = rest.get("Nodes", "")
                hosts = frozenset(() if nodes in _UNSET else hostlist.expand(nodes))
                maintenance = "MAINT" in rest.get("Flags", "").split(",")
                start, end = int(head[2]), int(head[3])
                found.append(
                    Reservation(head[1], start, end, hosts, maintenance, "CoreIDs" in rest)
                )
        return sorted(found, key=lambda reservation: reservation.start)

    def associations(self, account: str, user: str) -> list[Record]:
        """An account's own row and its user's rows. The filter leaves out the account's parents."""
        filters = ("flags=assoc", f"accounts={account}", f"users={user}")
        lines = self._show("associations", "assoc_mgr", *filters)
        rows = (_pairs(line) for line in lines if line.startswith("ClusterName="))
        return [
            row
            for row in rows
            if row.get("Account") == account and bare(row.get("UserName", "")) in ("", user)
        ]

    def qos(self, name: str) -> Optional[Qos]:
        for line in self._show("qos details", "assoc_mgr", "flags=qos", f"qos={name}"):
            if line.startswith(f"QOS={name}("):
                own, _, rest = line.partition(" Account Limits")
                accounts, _, users = rest.partition(" User Limits")
                return Qos(name, _pairs(own), _holders(accounts), _holders(users))
        return None

    def _show(self, name: str, *what: str) -> list[str]:
        if what not in self._answers:
            reply = self.runner.run(scontrol.command(name, "show", *what))
            self._answers[what] = scontrol.whole_text(reply).split("\n")
        return self._answers[what]


def bare(name: str) -> str:
    """A name without the number that follows it: `user1(61001)`."""
    return re.sub(r"\(\d+\)$", "", name)


def _pairs(text: str) -> dict[str, str]:
    return dict(_PAIR.findall(text))


def _holders(text: str) -> dict[str, Record]:
    """Users are keyed by uid, and from Slurm 23.02 as `name(uid)`."""
    entries = re.findall(r"(?<!\S)(?:[^\s(]+\((\d+)\)|([^\s{}]+))=\{([^{}]*)\}", text)
    return {uid or name: _pairs(limits) for uid, name, limits in entries}
