"""What slurmdbd says of itself and of the cluster, through sacctmgr and sreport."""

from __future__ import annotations

import re
import time
from datetime import datetime, timedelta
from functools import cached_property
from typing import Optional

from gmond_batch.backends.parsing.values import duration, natural, or_none
from gmond_batch.backends.slurm import table, tres
from gmond_batch.backends.slurm.config import Config
from gmond_batch.backends.slurm.history.sacct import uts
from gmond_batch.errors import ReplyError, SettingError
from gmond_batch.model.history import ClusterSize, Missing, MissingKind
from gmond_batch.runner import Command, Runner
from gmond_batch.system.durations import HOUR
from gmond_batch.system.text import printable


class Database:
    """The accounting database, for one cluster: the named one, else that of slurm.conf."""

    def __init__(self, runner: Runner, cluster: str = "") -> None:
        self._runner = runner
        self._cluster = cluster.lower()
        self._of_cluster = [f"clusters={self._cluster}"] if cluster else []

    @cached_property
    def settings(self) -> Config:
        """The settings that `sacctmgr show config` prints.

        slurm.conf's settings come first, so slurmdbd.conf's of the same name replace them.
        """
        text = self._text("accounting-config", "sacctmgr", "show", "config")
        return Config(re.findall(r"(?m)^(\S+) *= (.*)$", text))

    @cached_property
    def is_operator(self) -> bool:
        """Whether the caller is exempt from PrivateData and MaxQueryTimeRange."""
        user = self._runner.user
        owners = [self.settings.get(name, "") for name in ("SlurmUser", "SlurmUserId")]
        if user == "root" or any(owner.startswith(f"{user}(") for owner in owners):
            return True
        level = self._table("admin-level", "show", "user", f"name={user}", "format=AdminLevel")
        return level.strip() in ("Operator", "Administrator")

    def hidden(self) -> Optional[Missing]:
        """Say if other users' jobs are hidden from the caller. sacct itself would not."""
        user = self._runner.user
        if user == "root" or not self.settings.lists("PrivateData", "jobs") or self.is_operator:
            return None
        return Missing(
            MissingKind.HIDDEN,
            f"Slurm hides other users' jobs from {user} (PrivateData=jobs).",
            "Ask as root, or as a user with AdminLevel=Operator.",
        )

    def purged(self, since: int, setting: str = "PurgeJobAfter") -> Optional[Missing]:
        """Say if slurmdbd has deleted what is as old as `since`."""
        kept = self.settings.get(setting, "").rstrip("*")
        edge = purge_edge(kept, self._runner.now())
        if edge is None or since >= edge:
            return None
        what = "job steps, with their CPU time," if setting == "PurgeStepAfter" else "jobs"
        day = time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(edge))
        return Missing(
            MissingKind.PURGED,
            f"Slurm has deleted the {what} from before {day} ({setting}={kept}).",
            f"Ask for a later period, or raise {setting} in slurmdbd.conf.",
        )

    def longest_query(self) -> Optional[int]:
        """The most seconds that one query of the caller's may span."""
        if self._runner.user == "root":
            return None
        limit = or_none(duration, self.settings.get("MaxQueryTimeRange"))
        return None if limit is None or self.is_operator else limit

    def check_cluster(self) -> None:
        """Refuse a cluster that does not exist. To sacct it would be one without jobs."""
        if self._cluster:
            known = self._table("clusters", "list", "clusters", "format=Cluster").lower().split()
            if self._cluster not in known:
                others = printable(", ".join(known)) or "none"
                raise SettingError(f"Slurm knows no cluster {self._cluster!r}; it has {others}")

    def sizes(self, since: int, until: int) -> list[ClusterSize]:
        """The cluster through a period, oldest first. `PrivateData=events` hides it."""
        question = ["show", "event", "event=cluster", *self._period(since, until)]
        lines = self._table("sizes", *question, "format=Start,End,TRES").splitlines()
        return sorted((parse_size(line, until) for line in lines), key=lambda size: size.since)

    def rolled_up(self, since: int, until: int, owner: Optional[str]) -> int:
        """The CPU seconds of sreport's sums, for the whole hours within a period."""
        offset = time.localtime(since).tm_gmtoff
        since, until = since + -(since + offset) % HOUR, until - (until + offset) % HOUR
        if since >= until:
            return 0
        argv = ["sreport", "--noheader", "--parsable2", "--local", "-t", "seconds", "--tres=cpu"]
        argv += ["cluster", "UserUtilizationByAccount", *self._period(since, until), "format=Used"]
        text = self._text("rolled-up", *argv, *([f"users={owner}"] if owner else []))
        return sum(map(int, re.findall(r"(?m)^[0-9]{1,20}$", text)))

    def reserved(self, since: int, until: int) -> int:
        """The CPU seconds of the reservations in a period. sreport charges them even if idle."""
        question = ["show", "reservation", *self._period(since, until), "format=Start,End,TRES"]
        lines = self._table("past-reservations", *question).splitlines()
        sizes = (parse_size(line, until) for line in lines)
        return sum(s.cpus * max(min(s.until, until) - max(s.since, since), 0) for s in sizes)

    def _period(self, since: int, until: int) -> list[str]:
        return [f"start={uts(since)}", f"end={uts(until)}", *self._of_cluster]

    def _table(self, name: str, *question: str) -> str:
        return self._text(name, "sacctmgr", "--noheader", "--parsable2", *question)

    def _text(self, name: str, *argv: str) -> str:
        return self._runner.run(Command(name, argv, table.ENVIRONMENT)).decode(errors="replace")


def parse_size(line: str, until: int) -> ClusterSize:
    """Read sacctmgr's `start|end|TRES`. An event that has no end lasts to `until`."""
    try:
        start, end, resources = line.split("|")
        amounts = tres.amounts(resources)
        return ClusterSize(
            since=natural(start),
            until=or_none(natural, end) or until,
            cpus=natural(amounts.get("cpu", "0")),
            gpus=or_none(natural, amounts.get("gres/gpu")),
            gpu_types=tuple(tres.tres_gpu_types(resources).items()),
        )
    except ValueError:
        raise ReplyError(f"sacctmgr's line is garbled: {printable(line[:80])}") from None


def purge_edge(kept: str, now: float) -> Optional[int]:
    """The moment before which a setting such as `12 months` has purged everything.

    slurmdbd purges at the start of each hour, day or month, whichever the setting counts in.
    """
    match = re.fullmatch(r"([0-9]{1,5}) ?(hour|day|month)s?", kept)
    if not match:
        return None
    count, hour = int(match[1]), datetime.fromtimestamp(now).replace(minute=0, second=0)
    if match[2] == "hour":
        edge = hour - timedelta(hours=count)
    elif match[2] == "day":
        edge = hour.replace(hour=0) - timedelta(days=count)
    else:
        year, month = divmod(hour.year * 12 + hour.month - 1 - count, 12)
        edge = datetime(max(year, 1971), month + 1, 1)
    return int(edge.timestamp())
