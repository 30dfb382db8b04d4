"""Finished jobs, from sacct.

sacct leaves out the steps that ended before the time asked for, and their CPU time with them. So a
window is only listed (`ended`), which is cheap, and the runs of interest are then read by id over
their whole life (`measured`).
"""

from __future__ import annotations

import re
from collections.abc import Generator, Iterator, Mapping, Sequence
from typing import Callable, Optional

from gmond_batch.backends.parsing.values import duration, natural, or_none
from gmond_batch.backends.slurm import table, tres
from gmond_batch.errors import CommandError, ReplyError, SettingError
from gmond_batch.model.runs import Horizon, Run
from gmond_batch.runner import Command, Runner
from gmond_batch.system import clock
from gmond_batch.system.text import excerpt, printable

Row = Mapping[str, str]

#: With states, sacct's times select by the end.
_ENDED = "--state=BF,CA,CD,DL,F,NF,OOM,PR,RQ,RS,TO"
_USAGE_FIELDS = "DBIndex JobIDRaw End UserCPU SystemCPU MaxRSS"
#: sacct takes no smaller number for a time.
_EARLIEST = 1_000_001
#: How often to look for a moment at which slurmctld has nothing left to tell slurmdbd.
_LOOKS = 3
#: An error, but not a complaint about slurm.conf, which every command repeats.
_FAILURE = re.compile(rb"(?im)error:.*(dbd|database|persist|sql|query|too (much|large|wide))")
#: squeue's lines of a job's id, state, start, and the time that it has run.
_COMPLETING = re.compile(r"(?m)^(\d{1,20}) CG ")
_SUSPENDED = re.compile(r"(?m)^\d{1,20} S (\d{1,11}) ((?:\d{1,9}-)?(?:\d\d?:){1,2}\d\d)$")


class Accounting:
    """The accounting of one cluster: the named one, else that of slurm.conf."""

    run_fields = (
        "DBIndex JobIDRaw JobID Cluster User Group Account Partition State ExitCode Submit Start "
        "End ElapsedRaw AllocCPUS NNodes NodeList AllocTRES JobName"
    )

    def __init__(
        self, runner: Runner, cluster: str = "", pause: Callable[[float], None] = clock.pause
    ) -> None:
        self.runner = runner
        self._cluster = cluster.lower()
        self._pause = pause

    def why_hidden(self) -> Optional[str]:
        """What hides jobs from us, if anything does. sacct itself would not say."""
        user = self.runner.user
        if user == "root":
            return None
        config = self._text("accounting-config", "sacctmgr", "show", "config")
        # slurm.conf's line comes first, but only slurmdbd's own binds sacct.
        private = re.findall(r"(?m)^PrivateData *=(.*)", config)
        if not private or not re.search(r"\bjobs\b", private[-1]):
            return None
        if re.search(rf"(?m)^SlurmUser(Id)? *= {re.escape(user)}\(", config):
            return None
        level = self._ask_database(
            "admin-level", "show", "user", f"name={user}", "format=AdminLevel"
        )
        if level.strip() in ("Operator", "Administrator"):
            return None
        return (
            f"Slurm hides other users' jobs from {user} (PrivateData=jobs); "
            "run as root, or as a user with AdminLevel=Operator"
        )

    def check_cluster(self) -> None:
        """To sacct, a cluster that does not exist is one without jobs."""
        if self._cluster:
            listed = self._ask_database("clusters", "list", "clusters", "format=Cluster")
            known = listed.lower().split()
            if self._cluster not in known:
                others = printable(", ".join(known)) or "none"
                raise SettingError(f"Slurm knows no cluster {self._cluster!r}; it has {others}")

    def horizon(self) -> Horizon:
        """Ask slurmctld what the database may still lack. The order of the questions matters."""
        where = self._where()
        moment, _ = self._diagnosis(where)
        # Once that second is over, a job that ends in it is either completing or done.
        self._pause(1)
        argv = ["squeue", "--all", "--noheader", "--states=CG,S", "--format=%A %t %S %M"]
        listed = self._text("unsettled", *argv, *(where or ["--local"]))
        horizon = Horizon(
            moment,
            completing=frozenset(_COMPLETING.findall(listed)),
            suspended=min(
                (int(start) + duration(ran) for start, ran in _SUSPENDED.findall(listed)),
                default=None,
            ),
        )
        # The usage of a job that is done has by now been sent, or is in the queue.
        for look in range(_LOOKS):
            if look:
                self._pause(1)
            if self._diagnosis(where)[1] == 0:
                return horizon
        return horizon._replace(current=False)

    def ended(self, first: int, last: int) -> Generator[Run, None, None]:
        """The runs that ended from `first` to `last`, both included, without what they used."""
        for row in self._rows("ended", self.run_fields, first, last, _ENDED, "--allocations"):
            run = run_of(row)
            if run and first <= run.end <= last:
                yield run

    def measured(self, runs: Sequence[Run]) -> list[Run]:
        """Up to some thousands of runs, with what they used. One that has changed is left out."""
        jobs = ",".join(dict.fromkeys(run.job for run in runs))
        first, last = min(run.start for run in runs), max(run.end for run in runs)
        wanted = {run.key: run for run in runs}
        totals: dict[str, Row] = {}
        peaks: dict[str, int] = {}
        script_ends: dict[str, Optional[int]] = {}
        for row in self._rows("usage", _USAGE_FIELDS, first, last, _ENDED, f"--jobs={jobs}"):
            key = row["DBIndex"]
            if key not in wanted:
                continue
            if "." not in row["JobIDRaw"]:
                if row["End"] == str(wanted[key].end):
                    totals[key] = row
                continue
            if row["JobIDRaw"].endswith(".batch"):
                script_ends[key] = or_none(natural, row["End"])
            if (size := or_none(tres.size, row["MaxRSS"])) is not None:
                peaks[key] = max(size, peaks.get(key, 0))
        return [
            run._replace(
                wall=_wall(run, script_ends.get(run.key)),
                user_ms=or_none(_milliseconds, totals[run.key]["UserCPU"]),
                system_ms=or_none(_milliseconds, totals[run.key]["SystemCPU"]),
                rss=peaks.get(run.key),
            )
            for run in runs
            if run.key in totals
        ]

    def _rows(self, name: str, fields: str, first: int, last: int, *choice: str) -> Iterator[Row]:
        separator, names = table.draw_separator(), fields.split()
        argv = [
            *("sacct", "--allusers", "--duplicates", "--noheader", "--parsable", "--noconvert"),
            f"--clusters={self._cluster}" if self._cluster else "--local",
            f"--delimiter={separator}",
            f"--format={','.join(names)}",
            f"--starttime={uts(first)}",
            f"--endtime={uts(last)}",
            *choice,
        ]
        notes = {"separator": separator, "fields": names}
        with self.runner.start(Command(name, argv, table.ENVIRONMENT, notes)) as reply:
            yield from table.rows(reply)
            # Before 23.11, sacct exits with 0 when the database refuses or drops a query.
            if _FAILURE.search(reply.ending.stderr):
                raise CommandError(f"sacct failed: {excerpt(reply.ending.stderr)}")

    def _where(self) -> list[str]:
        """The option that leads to our cluster's slurmctld, if slurm.conf does not."""
        if self._cluster:
            config = self._text("config", "scontrol", "show", "config")
            if not re.search(rf"(?mi)^ClusterName *= {re.escape(self._cluster)}$", config):
                return [f"--cluster={self._cluster}"]
        return []

    def _diagnosis(self, where: Sequence[str]) -> tuple[int, int]:
        """slurmctld's clock, and how many messages it holds for slurmdbd."""
        text = self._text("diagnosis", "sdiag", *where)
        moment = re.search(r"(?m)^sdiag output at .*\((\d{1,11})\)$", text)
        queue = re.search(r"(?m)^DBD Agent queue size: *(\d{1,11})$", text)
        if not moment or not queue:
            raise ReplyError("sdiag's output lacks its time or the DBD Agent queue size")
        return int(moment[1]), int(queue[1])

    def _ask_database(self, name: str, *question: str) -> str:
        return self._text(name, "sacctmgr", "--noheader", "--parsable2", *question)

    def _text(self, name: str, *argv: str) -> str:
        return self.runner.run(Command(name, argv, table.ENVIRONMENT)).decode(errors="replace")


def uts(moment: int) -> str:
    """An epoch second as sacct and sacctmgr take it."""
    return f"uts{max(moment, _EARLIEST)}"


def run_of(row: Row) -> Optional[Run]:
    """The run of a row; `None` for a step, and for a job that has not both started and ended."""
    try:
        return _run(row)
    except ValueError as error:
        job = printable(row["JobIDRaw"][:40])
        raise ReplyError(f"sacct's row for job {job} cannot be read: {error}") from None


def _run(row: Row) -> Optional[Run]:
    if "." in row["JobIDRaw"] or {row["Start"], row["End"]} & {"None", "Unknown", "0"}:
        return None
    start, end = natural(row["Start"]), natural(row["End"])
    # A job that never started can have its end for a start, and the TRES of a run before a requeue.
    if start == end and (not row["AllocTRES"] or row.get("NodeList") == "None assigned"):
        return None
    state = row["State"].partition(" ")[0].lower()
    code, _, signal = row["ExitCode"].partition(":")
    run = Run(
        cluster=row["Cluster"],
        key=str(natural(row["DBIndex"])),
        job=str(natural(row["JobIDRaw"])),
        start=min(start, end),
        end=end,
        label=row["JobID"],
        name=row["JobName"],
        user=row["User"] or "unknown",
        account=row["Account"] or row["Group"] or "unknown",
        queue=row["Partition"],
        state=state,
        status=natural(code) * 256 + natural(signal),
        killed=state not in ("completed", "failed", "resizing"),
        requeued=state in ("requeued", "preempted", "node_fail"),
        wall=or_none(natural, row["ElapsedRaw"]),
        cpus=or_none(natural, row["AllocCPUS"]),
        nodes=or_none(natural, row["NNodes"]),
        # No GPU in the list can also mean that Slurm does not track them.
        gpus=or_none(tres.tres_gpus, row["AllocTRES"]) or None,
        eligible=or_none(natural, row.get("Eligible", "")),
    )
    # The row that follows a resize can cover the whole job again. Its Submit is the resize.
    return run.after(or_none(natural, row["Submit"]) or 0)


def _wall(run: Run, script_end: Optional[int]) -> Optional[int]:
    """When a job that has ended is requeued, Slurm moves its end to that moment."""
    if run.state != "requeued" or run.wall is None or not script_end or script_end < run.start:
        return run.wall
    return max(run.wall - max(run.end - script_end, 0), 0)


def _milliseconds(text: str) -> int:
    return duration(text) * 1000 + int(text.partition(".")[2][:3].ljust(3, "0"))
