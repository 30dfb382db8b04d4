"""Torque, through its commands or pbs_python, with the reservations of Maui or Moab."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from types import MappingProxyType
from typing import Optional, Union

from gmond_batch.backends import qstat
from gmond_batch.backends.base import Backend, Scope
from gmond_batch.backends.pbs import queues, server
from gmond_batch.backends.records import Tally
from gmond_batch.backends.torque import clients, jobs, maui, nodes, pbs_python, slots
from gmond_batch.errors import Error
from gmond_batch.model import Snapshot


class Torque(Backend):
    title = "Torque"
    telltale = "qstat"
    lists_cards = True
    remedies = MappingProxyType({"Maui": "make {user} a Maui ADMIN3, or keep a fresh maui_file"})
    variables = ("PBS_DEFAULT", "PBS_SERVER", "MAUIHOMEDIR", "MOABHOMEDIR")
    recorded_settings = ("pbs_python", "maui", "maui_file")
    # Before Torque 4, clients authenticate through pbs_iff.
    needs_setuid = True

    def programs(self) -> tuple[str, ...]:
        settings = self.settings
        own = (settings.pbs_python,) if settings.pbs_python else ("qstat", "pbsnodes")
        return (*own, "diagnose", "showres") if settings.maui and not settings.maui_file else own

    def detect(self) -> Optional[str]:
        if self.settings.pbs_python and (path := self.runner.which(self.settings.pbs_python)):
            return f"pbs_python names {path}"
        return qstat.owned_by("torque", self.runner)

    def controller(self) -> Optional[str]:
        with self._source(["server"]) as source:
            return server.host(source.server())

    def redact(self, name: str, reply: bytes) -> bytes:
        # The bridge prints nothing private.
        return clients.redact(reply) if name == "jobs" else reply

    def poll(self, scope: Scope) -> Snapshot:
        snapshot = self._ask_torque(scope)
        if not self.settings.reads_maui:
            return snapshot
        try:
            found = maui.reservations(self.runner, self.settings, snapshot.nodes or ())
        except Error as error:
            return dataclasses.replace(snapshot, reservations_error=f"Maui: {error}")
        return dataclasses.replace(snapshot, reservations=found)

    def _ask_torque(self, scope: Scope) -> Snapshot:
        bridged = self.settings.pbs_python and pbs_python.NAME
        node_tally, job_tally = Tally(bridged or "pbsnodes"), Tally(bridged or "qstat")
        with self._source(["nodes", "queues", *["jobs"] * scope.jobs, "server"]) as source:
            hosts = node_tally.parse(nodes.host, source.nodes())
            queue_records = queues.listed(source.queues())
            reader = jobs.Reader(queue_records)
            listing = reader.read(source.jobs(), job_tally) if scope.jobs else None
            about = source.server()
        server.check_queues(queue_records, about)
        booked = sum(host.node.cpus_used for host in hosts)
        missing = listing and server.why_incomplete(
            listing, queue_records, about, self.runner.user, booked
        )
        listed = listing.jobs if listing and not missing else None
        limits = queues.LimitReader(about, cpus="procct", word=slots.WORD, grid_rules=True)
        found = [queues.queue(record, limits.of(record)) for record in queue_records]
        return Snapshot(
            taken=self.runner.now(),
            version=about.attributes.get("pbs_version") or None,
            jobs=listed,
            nodes=[host.with_jobs(None if listed is None else reader.cards_held) for host in hosts],
            queues=found,
            skipped=node_tally.skipped + job_tally.skipped,
            jobs_error=missing or None,
            warnings=tuple(limits.complaints) if scope.limits else (),
        )

    @contextlib.contextmanager
    def _source(self, parts: Sequence[str]) -> Iterator[Union[clients.Clients, pbs_python.Bridged]]:
        interpreter, host = self.settings.pbs_python, self.settings.server
        if interpreter:
            with self.runner.start(pbs_python.command(interpreter, parts, host)) as reply:
                yield pbs_python.Bridged(reply)
        else:
            with contextlib.ExitStack() as running:
                yield clients.Clients(self.runner, host, running)
