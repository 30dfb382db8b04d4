"""Torque, through its commands or pbs_python, with the reservations of Maui or Moab."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Hashable, Iterator, Sequence
from functools import partial
from types import MappingProxyType
from typing import Optional, Union

from gmond_batch.backends import qstat
from gmond_batch.backends.base import Backend, Scope
from gmond_batch.backends.parsing.records import Tally
from gmond_batch.backends.pbs import blocks, queues, run_limits, server
from gmond_batch.backends.pbs.why import Case
from gmond_batch.backends.torque import clients, ended, jobs, maui, nodes, pbs_python, shapes, slots
from gmond_batch.backends.why.evidence import Evidence
from gmond_batch.model import Job, Snapshot
from gmond_batch.model.history import History, HistoryQuery, Resource, Run
from gmond_batch.model.privacy import Privacy
from gmond_batch.runner import Runner
from gmond_batch.settings import Settings


class Torque(Backend):
    title = "Torque"
    telltale = "qstat"
    lists_cards = True
    remedies = MappingProxyType({"Maui": "make {user} a Maui ADMIN3, or keep a fresh maui_file"})
    task_id = "{id}[{task}]"
    array_id = "{id}[]"
    variables = ("PBS_DEFAULT", "PBS_SERVER", "MAUIHOMEDIR", "MOABHOMEDIR")
    recorded_settings = ("pbs_python", "maui", "maui_file")
    # Before Torque 4, clients authenticate through pbs_iff.
    needs_setuid = True

    def __init__(self, runner: Runner, settings: Settings) -> None:
        super().__init__(runner, settings)
        # Maui's figures must agree with the nodes', so it is asked in every poll.
        self._maui = self.part("Maui", partial(maui.reservations, runner, settings), every=0)
        self._last_server: Optional[blocks.Record] = None
        #: Each node's properties at the last poll.
        self._properties: dict[str, tuple[str, ...]] = {}

    def programs(self) -> tuple[str, ...]:
        settings = self.settings
        own = (settings.pbs_python,) if settings.pbs_python else ("qstat", "pbsnodes")
        return (*own, "diagnose", "showres") if settings.maui and not settings.maui_file else own

    def detect(self) -> Optional[str]:
        if self.settings.pbs_python and (path := self.runner.which(self.settings.pbs_python)):
            return f"pbs_python names {path}"
        return qstat.owned_by("torque", self.runner)

    def controller(self) -> Optional[str]:
        return server.host(self._server())

    def privacy(self) -> Privacy:
        return server.privacy(lambda: self._last_server or self._server())

    def drain_command(self, host: str, reason: str) -> list[str]:
        at_server = ["-s", self.settings.server] if self.settings.server else []
        return ["pbsnodes", *at_server, "-o", "-N", reason, host]

    def redact(self, name: str, reply: bytes) -> bytes:
        # The bridge prints nothing private.
        return clients.redact(reply) if name == "jobs" else reply

    def history(self, query: HistoryQuery) -> History:
        from gmond_batch.backends.torque import history  # No poll needs it.

        return history.read(self, query)

    def directive(self, resource: Resource, wanted: Run) -> Optional[str]:
        from gmond_batch.backends.torque import history

        return history.directive(resource, wanted)

    def poll(self, scope: Scope) -> Snapshot:
        snapshot = self._ask_torque(scope)
        if not self.settings.reads_maui or not scope.extras:
            return snapshot
        found = self._maui.get(snapshot.nodes or ())
        return dataclasses.replace(
            snapshot,
            reservations=found,
            reservations_error=f"Maui: {self._maui.error}" if self._maui.error else None,
            errors=self.part_errors(),
        )

    def evidence(self, job: Job, snapshot: Snapshot) -> Evidence:
        from gmond_batch.backends.torque import why  # No poll needs it.

        name = f"{job.id}[{job.task}]" if job.task else job.id
        with self._source(["jobs", "server"]) as source:
            attributes = blocks.pick(source.job(name), name).attributes
            about = source.server()
        shape = self._cluster(snapshot).shape(shapes.Ask.of(attributes))
        limits = _run_limits(about, snapshot)
        case = Case(job, attributes, about.attributes, snapshot, shape, limits)
        return why.evidence(case, has_maui=self.settings.reads_maui)

    def likeness(self, job: Job, snapshot: Snapshot) -> Hashable:
        """Group the elements of an array, which share its request."""
        return job.id, job.queues, job.cpus, job.gpus, job.memory, job.node_count

    def _cluster(self, snapshot: Snapshot) -> shapes.Cluster:
        return shapes.Cluster(snapshot, self._properties)

    def _ask_torque(self, scope: Scope) -> Snapshot:
        bridged = self.settings.pbs_python and pbs_python.NAME
        node_tally, job_tally = Tally(bridged or "pbsnodes"), Tally(bridged or "qstat")
        parts = ["nodes", "queues", "jobs", "server"]
        if not scope.jobs:
            parts.remove("jobs")
        listing = None
        with self._source(parts) as source:
            hosts = node_tally.parse(partial(nodes.host, with_readings=scope.usage), source.nodes())
            queue_records = queues.listed(source.queues())
            reader = jobs.Reader(queue_records, scope)
            if scope.jobs:
                listing = reader.read(source.jobs(with_usage=scope.usage), job_tally)
            about = self._last_server = source.server()
        server.check_queues(queue_records, about)
        booked = sum(host.node.cpus_used for host in hosts)
        missing = listing and server.why_incomplete(
            listing, queue_records, about, self.runner.user, booked
        )
        listed = listing.jobs if listing and (scope.narrow or not missing) else None
        limits = queues.LimitReader(about, cpus="procct", word=slots.WORD, grid_rules=True)
        found = [queues.queue(record, limits.known(record)) for record in queue_records]
        snapshot = Snapshot(
            taken=self.runner.now(),
            version=about.attributes.get("pbs_version") or None,
            jobs=listed,
            nodes=[
                host.with_jobs(reader.cards_held if listing and not missing else None)
                for host in hosts
            ],
            queues=found,
            skipped=node_tally.skipped + job_tally.skipped,
            jobs_failure=missing or None,
            warnings=tuple(limits.complaints) if scope.limits else (),
        )
        self._properties = {host.node.name: host.properties for host in hosts}
        if scope.plans and self.settings.reads_maui:
            snapshot = maui.with_plans(self.runner, self.settings, snapshot)
        if listed is None:
            return snapshot
        shape_of = self._cluster(snapshot).shape
        corrected = reader.review.corrected(snapshot, shape_of, _run_limits(about, snapshot))
        snapshot = dataclasses.replace(snapshot, jobs=corrected)
        kept_for = ended.kept_for(queue_records, about, lists_ended=bool(reader.ended))
        if not kept_for and not reader.ended:
            return snapshot
        return dataclasses.replace(snapshot, ended=reader.ended, ended_within=kept_for)

    def _server(self) -> blocks.Record:
        with self._source(["server"]) as source:
            return source.server()

    @contextlib.contextmanager
    def _source(self, parts: Sequence[str]) -> Iterator[Union[clients.Clients, pbs_python.Bridged]]:
        interpreter, host = self.settings.pbs_python, self.settings.server
        if interpreter:
            with self.runner.start(pbs_python.command(interpreter, parts, host)) as reply:
                yield pbs_python.Bridged(reply)
        else:
            with contextlib.ExitStack() as running:
                yield clients.Clients(self.runner, host, running)


def _run_limits(about: blocks.Record, snapshot: Snapshot) -> run_limits.RunLimits:
    return run_limits.RunLimits(
        about.attributes, snapshot, run_limits.resources("gpus", slots.WORD)
    )
