"""Asking for the nodes and the partitions: through scontrol where it can be used, else sinfo."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import NamedTuple, Optional

from gmond_batch.backends.base import Backend
from gmond_batch.backends.parsing.records import Tally
from gmond_batch.backends.slurm import node_records, nodes, scontrol, table
from gmond_batch.errors import CommandError, ReplyError
from gmond_batch.model import Queue
from gmond_batch.runner import NotRecorded

#: What a client says of a controller that does not answer. sinfo would only wait as long again.
_UNREACHABLE = (b"Unable to contact slurm controller", b"Socket timed out")


Partitions = Mapping[str, scontrol.Record]


class Machine(NamedTuple):
    cluster: nodes.Cluster
    skipped: int = 0
    #: scontrol's records of the partitions, if this poll asked for them.
    partitions: Optional[Partitions] = None
    #: Whether the partitions name nodes that are not listed.
    has_unlisted_nodes: bool = False


class _Configured(NamedTuple):
    """What sinfo does not tell."""

    kept: Mapping[str, nodes.Kept]
    partitions: Partitions


class MachineReader:
    def __init__(self, backend: Backend) -> None:
        self._runner = backend.runner
        self._sinfo_fields = nodes.FIELDS
        self._configured = backend.part("node settings", self._read_configured, 600, keep=True)
        #: scontrol's latest records of the partitions, if it has given any.
        self.partitions: Optional[Partitions] = None

    def read(self) -> Machine:
        if self._scontrol_is_beside_sinfo() and (machine := self._from_scontrol()):
            self._configured.error = None
            self.partitions = machine.partitions
            return machine
        tally = Tally("sinfo")
        listed, queues = self._from_sinfo(tally)
        kept, partitions = self._configured.get() or ({}, {})
        self.partitions = partitions or None
        for name in listed.keys() & kept.keys():
            listed[name] = listed[name]._replace(kept=kept[name])
        machine = Machine(nodes.cluster(listed, queues), tally.skipped)
        return _with_unlisted(machine, partitions, {*listed, *kept})

    def _scontrol_is_beside_sinfo(self) -> bool:
        """Whether both programs are in one folder.

        A site that has wrapped sinfo, as with a cache, wants it to be used.
        """
        control, info = self._runner.which("scontrol"), self._runner.which("sinfo")
        return bool(control and info and os.path.dirname(control) == os.path.dirname(info))

    def _from_scontrol(self) -> Optional[Machine]:
        try:
            result = self._runner.attempt(node_records.command())
        except NotRecorded:
            return None
        if any(words in result.stderr for words in _UNREACHABLE):
            result.checked()
        try:
            listing = node_records.Listing(result)
            partitions = scontrol.partitions(self._runner)
        except (CommandError, ReplyError):
            return None
        cluster = listing.cluster(partitions)
        if cluster is None:
            return None
        return _with_unlisted(Machine(cluster, partitions=partitions), partitions, listing.names)

    def _from_sinfo(self, tally: Tally) -> tuple[dict[str, nodes.Listed], list[Queue]]:
        command = table.command("nodes", ["sinfo", "--Node"], self._sinfo_fields)
        try:
            with self._runner.start(command) as reply:
                return nodes.from_sinfo(reply, tally)
        except table.UnknownField:
            if self._sinfo_fields is nodes.OLD_FIELDS:
                self._sinfo_fields = nodes.FIELDS
                raise
            self._sinfo_fields = nodes.OLD_FIELDS
            tally.read = tally.skipped = 0
            return self._from_sinfo(tally)

    def _read_configured(self) -> _Configured:
        listing = node_records.Listing(self._runner.attempt(node_records.command()))
        return _Configured(listing.kept(), scontrol.partitions(self._runner))


def _with_unlisted(machine: Machine, partitions: Partitions, listed: set[str]) -> Machine:
    """Add the partitions whose nodes are all hidden. Their size is unknown, not 0."""
    queues = {queue.name: queue for queue in machine.cluster.queues}
    incomplete = [
        n for n, p in partitions.items() if not listed.issuperset(node_records.hosts_of(p))
    ]
    for name in incomplete:
        if name not in queues or not queues[name].nodes:
            queues[name] = nodes.queue(name, partitions[name].get("State", ""), None)
    cluster = machine.cluster._replace(queues=list(queues.values()))
    return machine._replace(cluster=cluster, has_unlisted_nodes=bool(incomplete))
