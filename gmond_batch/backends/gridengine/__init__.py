"""Grid Engine, through qhost and qstat: three processes a poll, and qconf now and then."""

from __future__ import annotations

import contextlib
import dataclasses
import glob
import os
import stat
from collections.abc import Hashable, Sequence
from functools import partial
from types import MappingProxyType
from typing import Optional

from gmond_batch.backends import qstat
from gmond_batch.backends.base import Backend, Scope
from gmond_batch.backends.gridengine import gpus, hosts, jobs, qconf, queues, quotas, reservations
from gmond_batch.backends.gridengine import limits as queue_limits
from gmond_batch.backends.gridengine.asks import Asks
from gmond_batch.backends.gridengine.config import GLOBAL, Amounts, Consumable
from gmond_batch.backends.gridengine.review import Review
from gmond_batch.backends.gridengine.rules import with_queue_time_limits
from gmond_batch.backends.gridengine.shapes import CellState
from gmond_batch.backends.parsing.records import Tally
from gmond_batch.backends.why.evidence import Evidence
from gmond_batch.errors import CommandError, SettingError
from gmond_batch.model import Cause, Job, Snapshot
from gmond_batch.model.history import History, HistoryQuery, Resource, Run
from gmond_batch.model.privacy import Privacy
from gmond_batch.runner import Command, Runner
from gmond_batch.settings import Settings


class GridEngine(Backend):
    title = "Grid Engine"
    telltale = "qstat"
    remedies = MappingProxyType({qconf.PART: "let {user} run the qconf that lies beside qstat"})
    task_id = "{id}.{task}"
    variables = ("SGE_ROOT", "SGE_CELL", "SGE_QMASTER_PORT")
    recorded_settings = ("gpu_resource",)

    def __init__(self, runner: Runner, settings: Settings) -> None:
        super().__init__(runner, settings)
        self._env = {"TZ": "UTC", "SGE_SINGLE_LINE": "1"}
        if settings.sgeroot:
            self._env["SGE_ROOT"] = settings.sgeroot
        self._config = qconf.Configuration(self, partial(self._command, "qconf"))
        self._gpus_left = self.part("queues' GPUs", self._read_gpus_left, every=0)
        self._quota_uses = self.part("quotas", self._read_quota_uses, every=0)
        self._deferred = self.part("start times", self._read_deferred, every=60)
        qrstat = partial(self._command, "qrstat")
        read_reservations = partial(reservations.read, runner, qrstat)
        self._reservations = self.part("reservations", read_reservations, every=60)
        read_used = partial(reservations.slots_used, runner, partial(self._command, "qstat"))
        self._used_in_reservations = self.part("jobs in reservations", read_used, every=0)
        #: The proofs about the last poll's pending jobs.
        self._review: Optional[Review] = None

    def programs(self) -> tuple[str, ...]:
        return tuple(map(self._program, ("qstat", "qhost", "qconf")))

    def detect(self) -> Optional[str]:
        return qstat.owned_by("gridengine", self.runner)

    def other_prefixes(self) -> tuple[str, ...]:
        return ("sge_queue_",) if self.settings.sge_queue_names else ()

    def rival_sign(self) -> Optional[str]:
        return "sge_queue_" if self.settings.sge_queue_names else None

    def controller(self) -> Optional[str]:
        with self.runner.open("qmaster", self._common("act_qmaster")) as reply:
            return b"".join(reply).decode(errors="replace").strip() or None

    def privacy(self) -> Privacy:
        """qstat and qhost hide nothing. Ended jobs are as private as the accounting file."""
        try:
            # It is missing until a job ends, in a new cell and after it was rotated.
            names = sorted(n for n in os.listdir(self._common("")) if n.startswith("accounting"))
            is_public = not names or bool(os.stat(self._common(names[0])).st_mode & stat.S_IROTH)
        except OSError:
            is_public = False
        return Privacy() if is_public else Privacy(history=True, setting="common/accounting's mode")

    def drain_command(self, host: str, reason: str) -> list[str]:
        """Disable all of a host's queue instances. Grid Engine keeps no reason for that."""
        return ["qmod", "-d", f"*@{host}"]

    def history(self, query: HistoryQuery) -> History:
        from gmond_batch.backends.gridengine import history  # No poll needs it.

        complexes = self._config.complexes()
        return history.read(self, self._command, complexes.gpu if complexes else None, query)

    def directive(self, resource: Resource, wanted: Run) -> Optional[str]:
        from gmond_batch.backends.gridengine import history

        return history.directive(resource, wanted)

    def poll(self, scope: Scope) -> Snapshot:
        if scope.jobs:
            self._review = None  # Or the jobs of two polls would be held at once.
        host_tally, queue_tally, job_tally = Tally("qhost"), Tally("qstat"), Tally("qstat")
        complexes = self._config.complexes()
        gpu = complexes.gpu if complexes else None
        reserved = self._reservations.get() if scope.plans else None
        held = reservations.slots_held(reserved or (), self.runner.now())
        scope = scope._replace(hosts=scope.hosts or bool(held))
        found, shared_left = self._hosts(scope, gpu, host_tally)
        configured = self._config.hosts(found, gpu, shared_left)
        with self.runner.start(self._command("qstat", "queues", "-g", "c", "-xml")) as reply:
            listed = queues.parse(reply, found, queue_tally)
        work = reshaped = None
        asks = Asks()
        if scope.jobs:
            # "-s prs" undoes a filter in an sge_qstat file.
            command = self._command("qstat", "jobs", "-u", "*", "-s", "prs", "-r", "-xml")
            try:
                with self.runner.start(command) as reply:
                    work = jobs.parse(
                        reply,
                        listed,
                        found,
                        gpu,
                        job_tally,
                        brief=scope.brief or bool(scope.job),
                        in_full=scope.job,
                        asks=asks,
                    )
            except jobs.Reshaped as error:
                reshaped = self._blame_sge_qstat(str(error))
        implied = partial(hosts.implied_limits, gpu=gpu, may_be_hidden=shared_left is not None)
        snapshot = Snapshot(
            taken=self.runner.now(),
            jobs=work,
            nodes=[hosts.node(h, configured.get(h.name) or implied(h), gpu) for h in found],
            queues=listed,
            skipped=host_tally.skipped + queue_tally.skipped + job_tally.skipped,
            jobs_failure=reshaped,
            warnings=self._config.warnings(),
        )
        # qconf -sq fails in a cell that has no queue.
        snapshot = self._with_queue_gpus(snapshot, found, gpu if listed else None)
        shared = configured[GLOBAL].gpus if GLOBAL in configured else None
        if shared is not None and shared_left is not None:
            snapshot = gpus.with_global(snapshot, shared, shared_left)
        if not queue_tally.skipped:
            snapshot = self._unless_filtered(snapshot, found)
        if snapshot.jobs and (asks.of or scope.plans):
            by_name = complexes.by_name if complexes else {}
            rules = self._config.job_rules(listed) if listed else None
            cell = CellState(
                found, configured, by_name, gpu, rules, is_whole=not host_tally.skipped
            )
            snapshot = dataclasses.replace(snapshot, jobs=self._reviewed(cell, snapshot.jobs, asks))
            if scope.plans and rules:
                snapshot = with_queue_time_limits(snapshot, rules)
        if reserved is not None:
            taken = [host for host in found if held[host.name]]
            used = self._used_in_reservations.get(snapshot.jobs or (), taken)
            snapshot = reservations.added_to(snapshot, reserved, used or {})
        if scope.limits:
            snapshot = self._with_queue_limits(snapshot)
        if unknown := self._why_gpus_are_unknown(complexes, snapshot):
            snapshot = snapshot.without_gpus(f"gpu_resource: {unknown}")
        return dataclasses.replace(snapshot, errors=self.part_errors())

    def evidence(self, job: Job, snapshot: Snapshot) -> Evidence:
        from gmond_batch.backends.gridengine.why import Inquiry  # No poll needs it.

        if self._review is None:
            return Evidence()
        return Inquiry(self.runner, self._command, self._review, job, snapshot).evidence()

    def likeness(self, job: Job, snapshot: Snapshot) -> Hashable:
        """Group an array's tasks that simply wait.

        The tasks of an array share its requests, but each can have a hold or an error.
        """
        return job.id, job.reason == "qw" or (job.task, job.indices)

    def job_names(self, records: Sequence[Job], whole: bool) -> list[str]:
        """Name only the tasks that an answer is about, unless that is all of them.

        A command on a whole array would also act on the tasks that have another answer.
        """
        if whole or records[0].reason == "qw":
            return [records[0].id]
        spans = [span for job in records for span in (job.task or job.indices or "").split(",")]
        return [f"{records[0].id}.{span}".rstrip(".") for span in spans]

    def _reviewed(self, cell: CellState, listed: Sequence[Job], asks: Asks) -> list[Job]:
        self._review = Review(cell, listed, asks, self._quota_uses.get)
        owners = {
            job.user for job in listed if job.cause is Cause.CAPACITY and job.id in asks.unranked
        }
        deferred = self._deferred.get(owners) if owners else None
        return self._review.corrected(asks.unranked.intersection(deferred or ()))

    def _read_deferred(self, owners: set[str]) -> set[str]:
        """Ask which of these users' jobs wait for a start time. Their state is a plain qw."""
        arguments = ("-u", ",".join(sorted(owners)), "-s", "ha", "-xml")
        with self.runner.start(self._command("qstat", "deferred", *arguments)) as reply:
            return {job.id for job in jobs.parse(reply, (), (), None, Tally("qstat"), brief=True)}

    def _read_quota_uses(self) -> list[quotas.Use]:
        with self.runner.start(self._command("qquota", "quotas", "-u", "*", "-xml")) as reply:
            return quotas.uses(reply)

    def _hosts(
        self, scope: Scope, gpu: Optional[Consumable], tally: Tally
    ) -> tuple[list[hosts.ExecHost], Optional[float]]:
        arguments = ["-xml", "-q"]
        # A HOST consumable is booked on each host of a job, and only "-j" shows those.
        if scope.hosts or (scope.jobs and gpu and gpu.counting == "HOST"):
            arguments.append("-j")
        arguments += ["-F", f"{gpu.name},slots" if gpu else "slots"]
        with self.runner.start(self._command("qhost", "hosts", *arguments)) as reply:
            return hosts.parse(reply, gpu.name if gpu else "", tally)

    def _with_queue_gpus(
        self, snapshot: Snapshot, found: Sequence[hosts.ExecHost], gpu: Optional[Consumable]
    ) -> Snapshot:
        amounts = self._config.queue_gpus(gpu)
        lefts = self._gpus_left.get(gpu, amounts) or {}
        if gpus.contradict(lefts, amounts, found):
            amounts = self._config.queue_gpus(gpu, fresh=True)
        return gpus.with_queues(snapshot, found, amounts, lefts) if amounts else snapshot

    def _read_gpus_left(self, gpu: Optional[Consumable], amounts: Amounts) -> gpus.RemainingGpus:
        if gpu is None or not any(amounts.values()):
            return {}
        # This form of qstat lists jobs too, so it is asked for as few as can be.
        arguments = ("-F", gpu.name, "-u", self.runner.user, "-s", "r", "-xml")
        with self.runner.start(self._command("qstat", "gpus-left", *arguments)) as reply:
            return gpus.parse(reply, gpu.name)

    def _why_gpus_are_unknown(
        self, complexes: Optional[qconf.Complexes], snapshot: Snapshot
    ) -> Optional[str]:
        if complexes is None:
            return "GPUs are not counted without qconf -sc"
        if complexes.gpu is None:
            # A cell without the usual consumable simply has no GPUs.
            named = self.settings.gpu_resource
            return None if named in ("", "gpu") else f"qconf -sc lists no consumable {named}"
        if not snapshot.gpus and all(node.gpus == 0 for node in snapshot.nodes or ()):
            return (
                f"no host has {complexes.gpu.name} in its complex_values, nor has a queue or "
                "global, so GPUs are not counted"
            )
        return None

    def _with_queue_limits(self, snapshot: Snapshot) -> Snapshot:
        listed, version = self._config.with_limits(snapshot.queues), None
        with contextlib.suppress(CommandError):
            usage = self.runner.run(self._command("qstat", "version", "-help"))
            version = queue_limits.version(usage)
        return dataclasses.replace(snapshot, queues=listed, version=version)

    def _unless_filtered(self, snapshot: Snapshot, found: Sequence[hosts.ExecHost]) -> Snapshot:
        """Drop the jobs and the queues if an sge_qstat file hides a queue from qstat.

        An sge_qstat file adds options to every qstat and none to qhost, so compare the two.
        """
        unlisted = {instance.queue for host in found for instance in host.instances}
        unlisted -= {queue.name for queue in snapshot.queues}
        if not unlisted:
            return snapshot
        sign = f"qstat does not show the queue {min(unlisted)}, which qhost does"
        reason = self._blame_sge_qstat(sign)
        return dataclasses.replace(snapshot, jobs=None, queues=(), jobs_failure=reason)

    def _blame_sge_qstat(self, sign: str) -> SettingError:
        return SettingError(
            f"{sign}; look for such an option in ~{self.runner.user}/.sge_qstat and in the cell's "
            "common/sge_qstat"
        )

    def _command(self, program: str, name: str, *arguments: str) -> Command:
        return Command(name, [self._program(program), *arguments], self._env)

    def _program(self, name: str) -> str:
        """Find a program, in the cell's own `bin` first: qmaster refuses another version's."""
        if self.settings.sgeroot and not self.settings.qstat and not self.settings.path:
            machine = {"x86_64": "amd64", "aarch64": "arm64"}.get(os.uname().machine, "")
            root = glob.escape(self.settings.sgeroot)
            for pattern in (f"l*-{machine}", "linux-x64"):
                for path in sorted(glob.glob(f"{root}/bin/{pattern}/{name}")):
                    return path
        return name

    def _common(self, name: str) -> str:
        """Return the path of a file in the cell's `common`. The default root is Debian's."""
        root = self.settings.sgeroot or self.runner.variable("SGE_ROOT") or "/var/lib/gridengine"
        return f"{root}/{self.runner.variable('SGE_CELL') or 'default'}/common/{name}"
