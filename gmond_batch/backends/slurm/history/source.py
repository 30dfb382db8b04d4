"""What the questions about one job and about a period share."""

from __future__ import annotations

import pwd
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Callable, Optional

from gmond_batch.backends.parsing.records import Memo
from gmond_batch.backends.parsing.values import natural, or_none
from gmond_batch.backends.slurm.config import Config
from gmond_batch.backends.slurm.history import steps
from gmond_batch.backends.slurm.history.controller import Controller
from gmond_batch.backends.slurm.history.database import Database
from gmond_batch.backends.slurm.history.gpus import UnnamedGpus
from gmond_batch.backends.slurm.history.runs import RunMaker
from gmond_batch.backends.slurm.history.sacct import (
    WITHOUT_STEPS,
    Row,
    Sacct,
    between,
    has_no_database,
)
from gmond_batch.errors import Error
from gmond_batch.model.history import ClusterSize, HistoryQuery, Missing, MissingKind, Run
from gmond_batch.runner import Runner
from gmond_batch.system import clock

#: sstat asks the nodes for each step in turn, so a question about more jobs goes without it.
MOST_LIVE_JOBS = 200


class Source:
    """The three programs that know the past of one cluster."""

    def __init__(
        self, runner: Runner, cluster: str = "", pause: Callable[[float], None] = clock.pause
    ) -> None:
        self.runner = runner
        self.sacct = Sacct(runner, cluster)
        self.database = Database(runner, cluster)
        self.controller = Controller(runner, cluster, pause)

    def crossing(self, moment: int, fields: Sequence[str], *selection: str) -> Iterator[Row]:
        """Yield the rows, without steps, that began before a moment and had not ended by then."""
        # `--state=R,S` would miss a job that ran then and is suspended now.
        edge = (*between(moment - 1, moment), WITHOUT_STEPS)
        for row in self.sacct.rows("crossing", fields, *edge, *selection):
            start, end = or_none(natural, row.Start), or_none(natural, row.End)
            if start and start < moment <= (end or moment) and "." not in row.JobIDRaw:
                yield row

    @cached_property
    def settings(self) -> Config:
        """slurm.conf, or nothing if the controller is down."""
        try:
            return self.controller.settings
        except Error:
            return Config()

    def sizes(self, since: int, until: int) -> list[ClusterSize]:
        try:
            return self.database.sizes(since, until)
        except Error:
            return []

    def run_maker(self, sizes: Sequence[ClusterSize]) -> RunMaker:
        return RunMaker(self.settings, UnnamedGpus(self.controller, sizes))

    def running_steps(self, rows: Iterable[Row], most: int = MOST_LIVE_JOBS) -> dict[str, str]:
        """Ask sstat about the running jobs among these rows that the caller may ask about."""
        user = self.runner.user
        sees_all = user == "root" or self.settings.get("SlurmUser", "").startswith(f"{user}(")
        serials = [
            row.JobIDRaw
            for row in rows
            if row.State == "RUNNING" and (sees_all or row.User == user)
        ]
        try:
            if not serials or len(serials) > most or self.controller.elsewhere:
                return {}
            return steps.sstat(self.runner, serials)
        except Error:
            return {}

    def controller_shows(self, owner: Optional[str]) -> bool:
        """Whether squeue is sure to list that user's jobs, or with `None` everyone's."""
        if self.runner.user in ("root", owner):
            return True
        settings = self.settings
        try:
            if not settings or self.controller.elsewhere:
                return False
            return not settings.lists("PrivateData", "jobs") or self.database.is_operator
        except Error:
            return False

    def without_database(self, error: Error) -> Missing:
        """Say why only the controller's memory answers."""
        kept = self.settings.get("MinJobAge")
        briefly = f"for {kept} (MinJobAge)" if kept else "for minutes"
        memory = f"the controller remembers an ended job only {briefly}, and not what it used."
        if has_no_database(error):
            return Missing(
                MissingKind.NOT_KEPT,
                f"This Slurm keeps no accounting: {memory}",
                "Set AccountingStorageType=accounting_storage/slurmdbd in slurm.conf.",
            )
        cause = f"Slurm's accounting cannot be read ({error}); {memory}"
        return Missing(MissingKind.UNREADABLE, cause, "Check that slurmdbd runs.")


def runaways(serials: Sequence[str]) -> Missing:
    """Name the jobs that never got an end in the database, and that the controller has lost."""
    named = ", ".join(serials[:10]) + (f" and {len(serials) - 10:,} more" if serials[10:] else "")
    return Missing(
        MissingKind.NOT_YET_WRITTEN,
        f"Slurm's database has no end for these jobs, which no longer run, so they are left out: "
        f"{named}.",
        "An administrator can close them with: sacctmgr show runawayjobs",
    )


def matching(runs: Iterable[Run], query: HistoryQuery) -> Iterator[Run]:
    """Yield the runs that pass the query's filters by owner, account, queue and host."""
    on_host = Memo[Iterable[str], bool](lambda hosts: any(host == query.host for host in hosts))
    for run in runs:
        if query.owner and run.user != query.owner:
            continue
        if query.account and (run.account or "").lower() != query.account.lower():
            continue
        if query.queue and query.queue not in (run.queue or "").split(","):
            continue
        if query.host and not on_host[run.hosts]:
            continue
        yield run


def known_user(name: Optional[str]) -> Optional[str]:
    """The name, if sacct can select by it. It refuses a user who has since been deleted."""
    try:
        return name and pwd.getpwnam(name).pw_name
    except (KeyError, ValueError):
        return None
