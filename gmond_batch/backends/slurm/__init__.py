"""Slurm, through sinfo and squeue: two processes and four requests a poll."""

from __future__ import annotations

import re
from collections.abc import Sequence
from operator import attrgetter
from types import MappingProxyType
from typing import Optional

from gmond_batch.backends.base import Backend, Scope, only_own_jobs
from gmond_batch.backends.records import Tally
from gmond_batch.backends.slurm import jobs, limits, nodes, table
from gmond_batch.commands import Command, NotRecorded, Runner
from gmond_batch.errors import CommandError, ReplyError
from gmond_batch.model import Job, JobState, Node, NodeState, Queue, Snapshot
from gmond_batch.settings import Settings

#: For how many seconds the configuration is trusted: as a rule, and when jobs seem to be missing.
_CONFIG_AGE, _DOUBTED_CONFIG_AGE = 3600, 60


class Slurm(Backend):
    title = "Slurm"
    telltale = "squeue"
    queue_word = "partition"
    state_words = MappingProxyType({NodeState.OFFLINE: "drained"})
    variables = ("SLURM_CONF", "SLURM_CONF_SERVER")
    books_memory = True

    def __init__(self, runner: Runner, settings: Settings) -> None:
        super().__init__(runner, settings)
        self._node_fields = nodes.FIELDS
        self._config: dict[str, str] = {}
        self._config_error = ""
        self._config_read = float("-inf")

    def programs(self) -> tuple[str, ...]:
        return ("squeue", "sinfo", "scontrol")

    def detect(self) -> Optional[str]:
        path = self.runner.which("squeue")
        return path and f"{path} is Slurm's"

    def controller(self) -> Optional[str]:
        self._refresh_config()
        return self._config.get("SlurmctldHost[0]", "").partition("(")[0] or None

    def poll(self, scope: Scope) -> Snapshot:
        node_tally, job_tally = Tally("sinfo"), Tally("squeue")
        hosts, queues = self._nodes(node_tally)
        listed = self._jobs(job_tally) if scope.jobs else None
        if not hosts and any(job.state is JobState.RUNNING for job in listed or ()):
            raise ReplyError("sinfo's output is cut short: it lists no node, although jobs run")
        self._refresh_config()
        hidden = None if listed is None else self._why_hidden(listed, hosts)
        queues += _partitions_without_nodes(queues, listed or ())
        if scope.limits:
            queues = self._with_limits(queues, hosts)
        return Snapshot(
            taken=self.runner.now(),
            version=self._config.get("SLURM_VERSION"),
            jobs=None if hidden else listed,
            nodes=hosts,
            queues=queues,
            skipped=node_tally.skipped + job_tally.skipped,
            jobs_error=hidden,
        )

    def _nodes(self, tally: Tally) -> tuple[list[Node], list[Queue]]:
        command = table.command("nodes", ["sinfo", "--Node"], self._node_fields)
        try:
            with self.runner.start(command) as reply:
                return nodes.parse(reply, tally)
        except table.UnknownField:
            if self._node_fields is nodes.OLD_FIELDS:
                self._node_fields = nodes.FIELDS
                raise
            self._node_fields = nodes.OLD_FIELDS
            tally.read = tally.skipped = 0
            return self._nodes(tally)

    def _jobs(self, tally: Tally) -> list[Job]:
        with self.runner.start(table.command("jobs", ["squeue"], jobs.FIELDS)) as reply:
            return jobs.parse(reply, int(self.runner.now()), tally)

    def _with_limits(self, queues: list[Queue], hosts: Sequence[Node]) -> list[Queue]:
        if self._config_error and not self._config:
            # Without the configuration, a limit that is inherited would read as none.
            raise CommandError(self._config_error)
        try:
            return limits.read(self.runner, queues, hosts, self._config)
        except NotRecorded:
            return queues

    def _refresh_config(self, age: float = _CONFIG_AGE) -> None:
        if self.runner.elapsed() - self._config_read < age:
            return
        self._config_read = self.runner.elapsed()
        command = Command("config", ["scontrol", "show", "config"], table.ENVIRONMENT)
        try:
            text = self.runner.run(command).decode(errors="replace")
        except CommandError as error:
            self._config_error = "" if isinstance(error, NotRecorded) else str(error)
        else:
            self._config = dict(re.findall(r"(?m)^(\S+) *= (.*)$", text))
            self._config_error = ""

    def _why_hidden(self, listed: Sequence[Job], hosts: Sequence[Node]) -> Optional[str]:
        user = self.runner.user
        if not only_own_jobs(listed, user, cpus_booked=sum(node.cpus_used for node in hosts)):
            return None
        self._refresh_config(_DOUBTED_CONFIG_AGE)
        if "jobs" in self._config.get("PrivateData", "").split(","):
            return (
                f"Slurm hides other users' jobs from {user} (PrivateData=jobs); to show them: "
                f"sacctmgr add user {user} account=root adminlevel=operator"
            )
        if self._config_error and not self._config:
            return f"nodes are busy with jobs that Slurm may be hiding: {self._config_error}"
        return None


def _partitions_without_nodes(queues: Sequence[Queue], listed: Sequence[Job]) -> list[Queue]:
    """sinfo lists nodes, so a partition with none shows only through its jobs."""
    named = {name for names in set(map(attrgetter("queues"), listed)) for name in names}
    return [Queue(name, nodes=()) for name in sorted(named - {queue.name for queue in queues})]
