"""Grid Engine, through qhost and qstat: three processes a poll, and qconf now and then."""

from __future__ import annotations

import contextlib
import dataclasses
import glob
import os
from collections.abc import Sequence
from typing import Optional

from gmond_batch.backends import qstat
from gmond_batch.backends.base import Backend, Scope
from gmond_batch.backends.gridengine import config, hosts, jobs, queues
from gmond_batch.backends.gridengine import limits as queue_limits
from gmond_batch.backends.records import Tally
from gmond_batch.commands import Command, NotRecorded, Runner
from gmond_batch.errors import CommandError, ReplyError
from gmond_batch.model import Snapshot
from gmond_batch.settings import Settings

#: How long what qconf said is trusted, in seconds, unless qhost contradicts it.
_CONFIG_AGE = 600


class GridEngine(Backend):
    title = "Grid Engine"
    telltale = "qstat"
    variables = ("SGE_ROOT", "SGE_CELL", "SGE_QMASTER_PORT")
    recorded_settings = ("gpu_resource",)

    def __init__(self, runner: Runner, settings: Settings) -> None:
        super().__init__(runner, settings)
        self._env = {"TZ": "UTC", "SGE_SINGLE_LINE": "1"}
        if settings.sgeroot:
            self._env["SGE_ROOT"] = settings.sgeroot
        self._gpu: Optional[config.Consumable] = None
        self._limits: dict[str, config.HostLimits] = {}
        #: The surprises that a fresh look at qconf did not remove, such as a reservation's.
        self._explained: set[tuple[str, str, float]] = set()
        self._config_due = float("-inf")

    def programs(self) -> tuple[str, ...]:
        return tuple(map(self._program, ("qstat", "qhost", "qconf")))

    def detect(self) -> Optional[str]:
        return qstat.owned_by("gridengine", self.runner)

    def other_prefixes(self) -> tuple[str, ...]:
        return ("sge_queue_",) if self.settings.sge_queue_names else ()

    def rival_sign(self) -> Optional[str]:
        return "sge_queue_" if self.settings.sge_queue_names else None

    def controller(self) -> Optional[str]:
        # Debian's wrappers supply this root.
        root = self._root() or "/var/lib/gridengine"
        cell = self.runner.variable("SGE_CELL") or "default"
        with self.runner.open("qmaster", f"{root}/{cell}/common/act_qmaster") as reply:
            return b"".join(reply).decode(errors="replace").strip() or None

    def poll(self, scope: Scope) -> Snapshot:
        tallies = Tally("qhost"), Tally("qstat"), Tally("qstat")
        expired = self.runner.elapsed() >= self._config_due
        if expired:
            complexes = self.runner.run(self._command("complexes", "qconf", "-sc"))
            self._gpu = config.consumable(complexes, self.settings.gpu_resource or "gpu")
        found = self._hosts(scope, tallies[0])
        if expired or self._surprises(found) - self._explained:
            self._read_limits(found)
            self._explained = self._surprises(found)
        with self.runner.start(self._command("queues", "qstat", "-g", "c", "-xml")) as reply:
            listed = queues.parse(reply, found, tallies[1])
        work = reshaped = None
        if scope.jobs:
            # "-s prs" undoes a filter in an sge_qstat file.
            command = self._command("jobs", "qstat", "-u", "*", "-s", "prs", "-r", "-xml")
            try:
                with self.runner.start(command) as reply:
                    work = jobs.parse(reply, listed, found, self._gpu, tallies[2])
            except jobs.Reshaped as error:
                reshaped = self._blame_sge_qstat(str(error))
        snapshot = Snapshot(
            taken=self.runner.now(),
            jobs=work,
            nodes=[hosts.node(host, self._limits[host.name], self._gpu) for host in found],
            queues=listed,
            skipped=sum(tally.skipped for tally in tallies),
            jobs_error=reshaped,
        )
        if not tallies[1].skipped:
            snapshot = self._unless_filtered(snapshot, found)
        if scope.limits:
            snapshot = self._with_queue_limits(snapshot)
        unknown = self._why_gpus_are_unknown()
        return snapshot.without_gpus(f"gpu_resource: {unknown}") if unknown else snapshot

    def _why_gpus_are_unknown(self) -> Optional[str]:
        named = self.settings.gpu_resource
        if self._gpu is None:  # A cell without the usual consumable simply has no GPUs.
            return None if named in ("", "gpu") else f"qconf -sc lists no consumable {named}"
        if not any(limits.gpus for limits in self._limits.values()):
            return f"no host has {self._gpu.name} in its complex_values, so GPUs are not counted"
        return None

    def _hosts(self, scope: Scope, tally: Tally) -> list[hosts.Host]:
        gpu = self._gpu.name if self._gpu else ""
        arguments = ["-xml", "-q", *["-j"] * scope.hosts, "-F", f"{gpu},slots".lstrip(",")]
        with self.runner.start(self._command("hosts", "qhost", *arguments)) as reply:
            return hosts.parse(reply, gpu, tally)

    def _surprises(self, found: Sequence[hosts.Host]) -> set[tuple[str, str, float]]:
        """Where qhost disagrees with what qconf last said, as after a change to a host."""
        surprises = set()
        for host in found:
            limits, used = self._limits.get(host.name), sum(i.used for i in host.instances)
            if limits is None:
                surprises.add((host.name, "new", 0.0))
                continue
            for name, left in host.left.items():
                if name == "slots" and left + used != limits.slots:
                    surprises.add((host.name, name, left + used))
                elif name != "slots" and (left > limits.gpus or (left < limits.gpus and not used)):
                    surprises.add((host.name, name, left))
            if limits.slots is not None and "slots" not in host.left:
                surprises.add((host.name, "unlimited", 0.0))
        return surprises

    def _read_limits(self, found: Sequence[hosts.Host]) -> None:
        arguments = [word for host in found for word in ("-se", host.name)]
        command = self._command("host-config", "qconf", *arguments)
        limits = config.host_limits(self.runner.run(command), self._gpu) if found else {}
        for host in found:
            if host.name not in limits:
                raise ReplyError(f"qconf's output is cut short: it lacks the host {host.name}")
        self._limits, self._config_due = limits, self.runner.elapsed() + _CONFIG_AGE

    def _with_queue_limits(self, snapshot: Snapshot) -> Snapshot:
        def show(name: str, pattern: str) -> bytes:
            return self.runner.run(self._command(name, "qconf", "-sq", pattern))

        listed, version = snapshot.queues, None
        with contextlib.suppress(NotRecorded):
            listed = queue_limits.read(show, listed)
        with contextlib.suppress(CommandError):
            usage = self.runner.run(self._command("version", "qstat", "-help"))
            version = queue_limits.version(usage)
        return dataclasses.replace(snapshot, queues=listed, version=version)

    def _unless_filtered(self, snapshot: Snapshot, found: Sequence[hosts.Host]) -> Snapshot:
        """An sge_qstat file adds options to every qstat, but none to qhost, which gives it away."""
        unlisted = {instance.queue for host in found for instance in host.instances}
        unlisted -= {queue.name for queue in snapshot.queues}
        if not unlisted:
            return snapshot
        sign = f"qstat does not show the queue {min(unlisted)}, which qhost does"
        reason = self._blame_sge_qstat(sign)
        return dataclasses.replace(snapshot, jobs=None, queues=(), jobs_error=reason)

    def _blame_sge_qstat(self, sign: str) -> str:
        return (
            f"{sign}; look for such an option in ~{self.runner.user}/.sge_qstat and in the cell's "
            "common/sge_qstat"
        )

    def _command(self, name: str, program: str, *arguments: str) -> Command:
        return Command(name, [self._program(program), *arguments], self._env)

    def _program(self, name: str) -> str:
        """Prefer the cell's own binaries: qmaster refuses a client of another version."""
        if self.settings.sgeroot and not self.settings.qstat and not self.settings.path:
            machine = {"x86_64": "amd64", "aarch64": "arm64"}.get(os.uname().machine, "")
            root = glob.escape(self.settings.sgeroot)
            for pattern in (f"l*-{machine}", "linux-x64"):
                for path in sorted(glob.glob(f"{root}/bin/{pattern}/{name}")):
                    return path
        return name

    def _root(self) -> Optional[str]:
        return self.settings.sgeroot or self.runner.variable("SGE_ROOT")
