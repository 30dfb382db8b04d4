"""Slurm, through scontrol and squeue: three processes and five requests in every poll."""

from __future__ import annotations

import contextlib
from collections.abc import Hashable, Sequence
from dataclasses import replace
from operator import attrgetter
from types import MappingProxyType
from typing import TYPE_CHECKING, Optional

from gmond_batch.backends.base import Backend, Scope
from gmond_batch.backends.parsing.records import Tally
from gmond_batch.backends.slurm import (
    bookings,
    cards,
    config,
    default_memory,
    extras,
    gres_conf,
    jobs,
    limits,
    privacy,
    reservations,
    scontrol,
    table,
    untracked,
)
from gmond_batch.backends.slurm.config import Config
from gmond_batch.backends.slurm.machine import Machine, MachineReader
from gmond_batch.backends.slurm.requeues import RequeuedRuns
from gmond_batch.backends.slurm.why import broken, obstacles, remedies, shape
from gmond_batch.backends.slurm.why.accounting import Accounting
from gmond_batch.backends.slurm.why.site import Site
from gmond_batch.backends.why import ids
from gmond_batch.backends.why.evidence import Evidence
from gmond_batch.errors import CommandError, Error, ReplyError
from gmond_batch.model import CpuUse, Job, JobState, Node, Placement, Queue, Snapshot
from gmond_batch.model.cards import DeviceOrder
from gmond_batch.model.explanation import Explanation, Standing
from gmond_batch.model.history import Allowance, History, HistoryQuery, Resource, Run
from gmond_batch.model.privacy import Privacy
from gmond_batch.runner import Runner
from gmond_batch.settings import Settings

if TYPE_CHECKING:
    from gmond_batch.backends.slurm.why.explainer import Explainer

#: For how many seconds the configuration is trusted.
_CONFIG_AGE = 3600
#: For how many seconds its PrivateData is trusted, where that decides what is published.
_PRIVACY_AGE = 300
#: Slurm works fair share out this often.
_SHARES_AGE = 300
#: What squeue says of a job or a user that it does not know.
_NO_SUCH = (b"Invalid job id", b"Invalid user")

_HIDDEN_CLOUD = (
    "Slurm hides cloud nodes while they are powered down, so the totals lack them; to show them, "
    "add cloud to PrivateData in slurm.conf"
)
_UNTRACKED_GPUS = (
    "Slurm does not say which jobs hold some of the GPUs, so their queues' and users' GPUs are "
    "not known yet; add gres/gpu to AccountingStorageTRES in slurm.conf"
)


class Slurm(Backend):
    title = "Slurm"
    telltale = "squeue"
    queue_word = "partition"
    most_inquiries = 500
    remedies = MappingProxyType(
        {
            "health": "check that {user} can run sdiag",
            "fair share": "check that {user} can run sshare",
            "licences": "check that {user} can run scontrol show licenses",
            "reservations": "check that {user} can run scontrol show reservation",
            "requeued runs": "check that {user} can run sacct",
            "job limits": "check that {user} can run scontrol show assoc_mgr",
            "configuration": "check that {user} can run scontrol show config",
            "node settings": "check that {user} can run scontrol show node",
        }
    )
    variables = ("SLURM_CONF", "SLURM_CONF_SERVER")

    def __init__(self, runner: Runner, settings: Settings) -> None:
        super().__init__(runner, settings)
        # Counted in polls, so that a poll makes under seven requests on average at any rate.
        self._every_other_poll = 1.5 * settings.refresh_rate
        every_tenth_poll = max(10 * settings.refresh_rate, _SHARES_AGE)
        self._machine = MachineReader(self)
        self._untracked = untracked.UntrackedGpus(runner, every=4 * settings.refresh_rate)
        self._locator = cards.Locator(runner)
        self._config = self.part("configuration", config.read, _CONFIG_AGE, keep=True)
        self._limits = self.part("queue limits", self._with_limits, 0)
        self._health = self.part("health", extras.diagnosis, self._every_other_poll)
        self._licenses = self.part("licences", extras.licenses, every_tenth_poll)
        self._shares = self.part("fair share", extras.shares, every_tenth_poll)
        self._reservations = self.part("reservations", reservations.read, 4 * settings.refresh_rate)
        self._withheld_hosts: set[str] = set()
        self._requeued = RequeuedRuns(self)
        self._hidden_jobs = privacy.HiddenJobs(runner, self._config, self._health)
        self._job_limits = self.part("job limits", Accounting.whole, 5 * settings.refresh_rate)
        self._asks_newer_fields = True
        # What the latest poll saw, for the questions of `why` that follow it.
        self._seen: Optional[Site] = None
        self._listed = jobs.Listing([], [])
        self._own_limits = Accounting(runner)
        self._explaining: Optional[Explainer] = None

    def programs(self) -> tuple[str, ...]:
        return ("squeue", "sinfo", "scontrol")

    def detect(self) -> Optional[str]:
        path = self.runner.which("squeue")
        return path and f"{path} is Slurm's"

    def controller(self) -> Optional[str]:
        return self._site().get("SlurmctldHost[0]", "").partition("(")[0] or None

    def privacy(self) -> Privacy:
        site = self._config.get(self.runner, max_age=_PRIVACY_AGE) or Config()
        if self._machine.partitions is None:
            with contextlib.suppress(Error):  # Then all partitions count as hidden.
                self._machine.partitions = scontrol.partitions(self.runner)
        return privacy.of_controller(site, self._machine.partitions)

    def privacy_with_history(self) -> Privacy:
        found = self.privacy()
        if not self._site().has_accounting:
            return found._replace(history=found.jobs)
        try:
            return privacy.with_database(found, self.runner)
        except Error:
            return found._replace(owners=True)

    def drain_command(self, host: str, reason: str) -> list[str]:
        return ["scontrol", "update", f"nodename={host}", "state=drain", f"reason={reason}"]

    def explain(self, job_id: str) -> Explanation:
        answer = super().explain(job_id)
        if (
            answer.state is not Standing.PENDING
            and ids.parse(job_id).number in self._listed.revoked
        ):
            text = f"Job {answer.id} went to another cluster of the federation. Ask about it there."
            return Explanation(answer.id, Standing.UNKNOWN, text, reason="REVOKED")
        return answer

    def evidence(self, job: Job, snapshot: Snapshot) -> Evidence:
        return self._explainer(snapshot).evidence(job)

    def likeness(self, job: Job, snapshot: Snapshot) -> Optional[Hashable]:
        return self._explainer(snapshot).likeness(job)

    def place(self, job: Job, snapshot: Snapshot) -> Optional[str]:
        return self._explainer(snapshot).place(job)

    def job_names(self, records: Sequence[Job], whole: bool) -> list[str]:
        return remedies.job_names(records, whole, self._listed.jobs)

    def _explainer(self, snapshot: Snapshot) -> Explainer:
        """Return the one explainer of a Snapshot, so that its answers share their queries."""
        from gmond_batch.backends.slurm.why import explainer, inquiry  # Not for a collector.

        if self._explaining is None or self._explaining.snapshot is not snapshot:
            if self._seen is None:
                self.poll(Scope(jobs=False, extras=False, owner=self.runner.user))
            site = self._seen or Site(None, {}, self._site())
            asker = inquiry.Inquiry(self, snapshot, site, self._listed, self._whole_queue)
            self._explaining = explainer.Explainer(asker, self._own_limits)
        return self._explaining

    def _whole_queue(self, snapshot: Snapshot) -> list[Job]:
        """All the jobs that the caller may see, with the causes that a poll gives them."""
        listing = self._list_jobs(snapshot, Scope(), Tally("squeue"), by_id=True)
        return self._with_causes(listing, snapshot, narrow=True)

    def history(self, query: HistoryQuery) -> History:
        from gmond_batch.backends.slurm.history import job, period, source  # Not for a collector.

        read = job.history if query.job else period.history
        return read(source.Source(self.runner, query.cluster or ""), query)

    def directive(self, resource: Resource, wanted: Run) -> Optional[str]:
        from gmond_batch.backends.slurm import directives  # Not for a collector.

        return directives.directive(resource, wanted)

    def allowances(self, user: str) -> Sequence[Allowance]:
        from gmond_batch.backends.slurm import allowances  # Not for a collector.

        site = self._site()
        return (
            allowances.read(self.runner, user)
            if site.has_accounting and site.enforces_limits
            else ()
        )

    def locate(self, jobs: Sequence[Job]) -> dict[Job, tuple[Placement, ...]]:
        return self._locator.locate(jobs)

    def cpu_use(self, jobs: Sequence[Job]) -> dict[Job, CpuUse]:
        from gmond_batch.backends.slurm.history import job, source  # Not for a collector.

        return job.cpu_use(source.Source(self.runner), jobs) if self._site().has_accounting else {}

    def device_orders(self, nodes: Sequence[Node]) -> Optional[dict[str, DeviceOrder]]:
        return gres_conf.device_orders(self.runner, self._site(), nodes)

    def redact(self, name: str, reply: bytes) -> bytes:
        if name.startswith(shape.REPLY):
            return shape.redact(reply)
        if name.startswith(cards.REPLY):
            return cards.redact(reply)
        return untracked.redact(reply) if name.startswith(untracked.REPLY) else reply

    def poll(self, scope: Scope) -> Snapshot:
        began = self.runner.now()
        if scope.jobs:
            self._listed, self._own_limits = jobs.Listing([], []), Accounting(self.runner)
        try:
            machine = self._machine.read()
        except CommandError as error:
            if not (scope.narrow and "permission denied" in str(error)):
                raise
            # PrivateData hides the nodes, but a user may still ask about a job.
            self._seen = Site(None, {}, self._site())
            snapshot = Snapshot(taken=began, errors={"nodes": str(error)})
            snapshot = self._with_some_jobs(snapshot, scope) if scope.jobs else snapshot
            return self._with_extras(snapshot, scope) if scope.extras else snapshot
        self._seen = Site(machine.cluster, self._machine.partitions or {}, self._site())
        snapshot = Snapshot(
            taken=began,
            nodes=machine.cluster.nodes,
            queues=machine.cluster.queues,
            skipped=machine.skipped,
        )
        if scope.jobs and scope.narrow:
            snapshot = self._with_some_jobs(snapshot, scope)
        elif scope.jobs:
            snapshot = self._with_jobs(snapshot, machine, scope)
        # The waits and rates are those of the moment of the list, however long the rest takes.
        snapshot = replace(snapshot, taken=self.runner.now())
        site = self._site()
        if machine.has_unlisted_nodes and site.hides_cloud_nodes:
            snapshot = replace(snapshot, warnings=(*snapshot.warnings, _HIDDEN_CLOUD))
        snapshot = self._with_reservations(snapshot, scope)
        snapshot = default_memory.with_defaults(snapshot, self._machine.partitions or {}, site)
        if scope.limits and (queues := self._limits.get(snapshot.queues, machine)):
            snapshot = replace(snapshot, queues=queues)
        if scope.extras:
            snapshot = self._with_extras(snapshot, scope)
        return replace(snapshot, version=site.version, errors=self.part_errors())

    def _site(self) -> Config:
        return self._config.get(self.runner) or Config()

    def _with_some_jobs(self, snapshot: Snapshot, scope: Scope) -> Snapshot:
        listing = self._listed = self._list_jobs(snapshot, scope, Tally("squeue"))
        listed = self._with_causes(listing, snapshot, narrow=True)
        hidden = self._hidden_jobs.notice()
        return replace(snapshot, jobs=listed, ended=listing.ended, jobs_failure=hidden)

    def _with_causes(self, listing: jobs.Listing, snapshot: Snapshot, narrow: bool) -> list[Job]:
        """Mark the broken jobs. The limits are read only while some job's cause rests on them."""
        site, accounting = self._seen, None
        assert site is not None
        if not any(obstacles.needs_accounting(site, alike.shared) for alike in listing.requests):
            self._job_limits.error = None
        elif self._site().enforces_limits:
            accounting = self._own_limits if narrow else self._job_limits.get(self.runner)
        return broken.mark(listing, site, accounting, snapshot.taken)

    def _with_reservations(self, snapshot: Snapshot, scope: Scope) -> Snapshot:
        """Add the reservations, and what they withhold of each node.

        Most polls ask only while some node is reserved, and seldom while that stays so.
        """
        nodes = snapshot.nodes or ()
        withheld = {node.name for node in nodes if node.withheld}
        changed, self._withheld_hosts = withheld != self._withheld_hosts, withheld
        if not (withheld or scope.plans):
            self._reservations.error = None
            return snapshot
        found = self._reservations.get(self.runner, max_age=0 if changed or scope.plans else None)
        if found is None:
            return snapshot
        nodes = reservations.without_floating(nodes, found)
        nodes = reservations.with_parts(nodes, found, snapshot.jobs)
        if not found and self._site().lists("PrivateData", "reservations"):
            return replace(snapshot, nodes=nodes)
        return replace(snapshot, nodes=nodes, windows=[each.window for each in found])

    def _with_jobs(self, snapshot: Snapshot, machine: Machine, scope: Scope) -> Snapshot:
        tally = Tally("squeue")
        listing = self._list_jobs(snapshot, scope, tally)
        if not scope.brief:  # A collector is never asked why, and need not hold the jobs.
            self._listed = listing
        listed, ended = listing.jobs, listing.ended
        if not snapshot.nodes and any(job.state is JobState.RUNNING for job in listed):
            raise ReplyError("sinfo's output is cut short: it lists no node, although jobs run")
        snapshot = replace(
            snapshot,
            queues=[*snapshot.queues, *_unlisted_partitions(snapshot.queues, listed)],
            skipped=snapshot.skipped + tally.skipped,
        )
        if not self._hidden_jobs.sees_others(listing):
            booked = snapshot.cpus_used or 0
            if hidden := self._hidden_jobs.proof(listing, booked, ask_sdiag=scope.extras):
                return replace(snapshot, jobs_failure=hidden)
            if self._hidden_jobs.notice():
                ended = None  # Others' jobs may have just ended, and nothing would show it.
        site = self._site()
        if not tally.skipped and (
            cut := bookings.missing_jobs(listing, machine.cluster.nodes, site, self._nodes_now)
        ):
            # An account's coordinator sees some of the hidden jobs.
            return replace(snapshot, jobs_failure=self._hidden_jobs.notice() or cut)
        listed = self._with_causes(listing, snapshot, narrow=False)
        if site.omits_gpus and machine.cluster.whole_gpus:
            just_ended = [job for job in ended or () if job.ended >= snapshot.taken - 1]
            listed = self._untracked.count(listed, just_ended, machine.cluster)
            if None in map(attrgetter("gpus"), listed):
                snapshot = replace(snapshot, warnings=(_UNTRACKED_GPUS,))
        if site.min_job_age is None or ended is None:
            return replace(snapshot, jobs=listed)
        lost = self._requeued.find(
            listing.requeues, machine.cluster.nodes, has_accounting=site.has_accounting
        )
        return replace(
            snapshot,
            jobs=listed,
            ended=[*ended, *lost.runs],
            ended_within=site.min_job_age,
            unexplained_requeues=lost.unexplained,
        )

    def _nodes_now(self) -> Sequence[Node]:
        return self._machine.read().cluster.nodes

    def _list_jobs(
        self, snapshot: Snapshot, scope: Scope, tally: Tally, *, by_id: bool = False
    ) -> jobs.Listing:
        argv = ["squeue", "--states=all"]
        if by_id or scope.brief:
            argv.append("--sort=i")  # The usual order takes three sorts.
        if scope.job:
            argv.append(f"--jobs={scope.job}")
        elif scope.owner:
            argv.append(f"--user={scope.owner}")
        release = self._site().release if self._asks_newer_fields else ""
        newer = [field for field, since in jobs.NEWER_FIELDS.items() if release >= since]
        fields = jobs.BRIEF_FIELDS if scope.brief else jobs.FIELDS
        command = table.command("jobs", argv, [*fields, *newer])
        in_service = {node.name for node in snapshot.nodes or () if node.state.in_service}
        with self.runner.start(command) as reply:
            try:
                return jobs.read(reply, int(snapshot.taken), tally, in_service)
            except CommandError as error:
                if scope.narrow and any(words in reply.ending.stderr for words in _NO_SUCH):
                    return jobs.Listing([], [])
                if not (newer and isinstance(error, table.UnknownField)):
                    raise
        # This squeue is older than the controller.
        self._asks_newer_fields = False
        tally.read = tally.skipped = 0
        return self._list_jobs(snapshot, scope, tally, by_id=by_id)

    def _with_limits(self, queues: Sequence[Queue], machine: Machine) -> list[Queue]:
        if self._config.error and not self._config.value:
            # Without the configuration, a limit that is inherited would read as none.
            raise CommandError(self._config.error)
        nodes = machine.cluster.nodes
        return limits.read(self.runner, queues, nodes, self._site(), machine.partitions)

    def _with_extras(self, snapshot: Snapshot, scope: Scope) -> Snapshot:
        diagnosis = self._health.get(self.runner)
        # A site without licences is asked seldom.
        license_age = None if self._licenses.value == [] else self._every_other_poll
        wants_shares = not scope.brief or self.settings.top_accounts > 0
        shares = None
        if wants_shares and self._site().has_fair_share:
            shares = self._shares.get(self.runner)
        return replace(
            snapshot,
            server=diagnosis.server if diagnosis else None,
            licenses=self._licenses.get(self.runner, max_age=license_age),
            shares=shares or None,
        )


def _unlisted_partitions(queues: Sequence[Queue], listed: Sequence[Job]) -> list[Queue]:
    """Make a queue for each partition that jobs name and that is not listed.

    sinfo lists nodes, so a partition with none shows only through its jobs.
    """
    named = {name for names in set(map(attrgetter("queues"), listed)) for name in names}
    return [Queue(name, nodes=()) for name in sorted(named - {queue.name for queue in queues})]
