"""OpenPBS and PBS Professional, through pbsnodes and qstat: four processes a poll."""

from __future__ import annotations

import dataclasses
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Optional

from gmond_batch.backends import qstat
from gmond_batch.backends.base import Backend, Scope
from gmond_batch.backends.openpbs import jobs, listing, nodes, reservations, shapes, subjobs
from gmond_batch.backends.parsing.records import Tally
from gmond_batch.backends.pbs import blocks, queues, run_limits, server
from gmond_batch.backends.pbs.blocks import Record
from gmond_batch.backends.pbs.why import Case
from gmond_batch.backends.why.evidence import Evidence
from gmond_batch.limits import STREAM_BYTES
from gmond_batch.model import Job, Limits, Snapshot
from gmond_batch.model.history import History, HistoryQuery, Resource, Run
from gmond_batch.model.privacy import Privacy
from gmond_batch.runner import Command, Runner
from gmond_batch.settings import Settings

#: The clients print times in their own zone, without naming it.
_ENVIRONMENT = {"TZ": "UTC"}
_USUAL_GPU_RESOURCE = "ngpus"
#: The resources by which PBS Cloud and Azure CycleCloud add nodes on demand.
_CLOUD = re.compile(r"\.(cloud_|ungrouped$)")
_OVERALL = re.compile(r"\[o:PBS_ALL *= *([0-9]{1,20})\]")


class OpenPbs(Backend):
    title = "OpenPBS"
    telltale = "qstat"
    task_id = "{id}[{task}]"
    array_id = "{id}[]"
    variables = ("PBS_CONF_FILE", "PBS_SERVER", "PBS_DEFAULT")
    recorded_settings = ("gpu_resource",)
    # Clients authenticate through pbs_iff.
    needs_setuid = True

    def __init__(self, runner: Runner, settings: Settings) -> None:
        super().__init__(runner, settings)
        self._gpu_resource = settings.gpu_resource or _USUAL_GPU_RESOURCE
        self._at_server = f"@{settings.server}" if settings.server else ""
        self._format = listing.Format(self._gpu_resource)
        self._short_format = listing.Format(self._gpu_resource, with_details=False)
        self._subjobs = subjobs.Subjobs(self._subjob_records, runner.elapsed)
        self._reservations = self.part("reservations", self._read_reservations, every=0)
        self._last_server: Optional[Record] = None
        #: The numbers of the arrays in the last list of jobs.
        self._arrays: set[str] = set()
        #: The hosts that had several vnodes at the last poll.
        self._split_hosts: set[str] = set()

    def programs(self) -> tuple[str, ...]:
        return ("qstat", "pbsnodes")

    def detect(self) -> Optional[str]:
        return qstat.owned_by("openpbs", self.runner)

    def controller(self) -> Optional[str]:
        return server.host(self._server())

    def privacy(self) -> Privacy:
        return server.privacy(lambda: self._last_server or self._server())

    def drain_command(self, host: str, reason: str) -> list[str]:
        at_server = ["-s", self.settings.server] if self.settings.server else []
        return ["pbsnodes", *at_server, "-o", "-C", reason, host]

    def redact(self, name: str, reply: bytes) -> bytes:
        if name == "reservations":
            return reservations.redact(reply)
        return self._format.redact(reply) if name in ("jobs", "subjobs") else reply

    def history(self, query: HistoryQuery) -> History:
        from gmond_batch.backends.openpbs import history  # No poll needs it.

        return history.read(self, query)

    def directive(self, resource: Resource, wanted: Run) -> Optional[str]:
        from gmond_batch.backends.openpbs import history

        return history.directive(resource, wanted)

    def poll(self, scope: Scope) -> Snapshot:
        node_tally, job_tally = Tally("pbsnodes"), Tally("qstat")
        vnodes, in_utc = self._vnodes(node_tally)
        with self.runner.start(_qstat("queues", "-Q", "-f", "-w", self._at_server)) as reply:
            queue_records = queues.listed(blocks.records(reply, "Queue: ", "qstat"))
        reader = jobs.Reader(
            queue_records, vnodes, self._format.gpu_key, self.runner.now(), with_usage=scope.usage
        )
        found = None
        if scope.jobs:
            form = (
                self._short_format
                if scope.brief and not (scope.hosts or scope.usage)
                else self._format
            )
            with self.runner.start(_qstat("jobs", "-f", "-w", self._at_server)) as reply:
                found = reader.read(form.records(reply), job_tally)
            self._arrays = reader.arrays
        about = self._last_server = self._server()
        server.check_queues(queue_records, about)
        hosts = nodes.hosts(vnodes, in_utc=in_utc)
        if found and not node_tally.skipped:
            nodes.check_whole(hosts, found.jobs, about)
        # The nodes' bookings prove nothing here, since they include idle reservations.
        missing = found and server.why_incomplete(
            found, queue_records, about, self.runner.user, entries=reader.entries
        )
        listed = found.jobs if found and (scope.narrow or not missing) else None
        if listed:
            listed = self._subjobs.split(
                listed,
                vnodes,
                reader,
                each_running=scope.hosts or scope.usage or scope.job in reader.arrays,
                with_usage=scope.usage,
            )
        limits = queues.LimitReader(about, cpus="ncpus", word=nodes.WORD)
        lasting = [
            queues.queue(record, _with_job_limits(limits.known(record), record, about))
            for record in queue_records
            if not _is_reservation(record)
        ]
        reserved = self._reservations.get(reader.hosts) if scope.plans else None
        snapshot = Snapshot(
            taken=self.runner.now(),
            version=about.attributes.get("pbs_version") or None,
            jobs=listed,
            nodes=hosts,
            queues=lasting,
            skipped=node_tally.skipped + job_tally.skipped,
            jobs_failure=missing or None,
            warnings=tuple(limits.complaints) if scope.limits else (),
            windows=None if reserved is None else [each.window for each in reserved],
            errors=self.part_errors() if scope.plans else {},
        )
        vnodes_of = Counter(vnode.host for vnode in vnodes)
        self._split_hosts = {host for host, count in vnodes_of.items() if count > 1}
        if listed:
            shape_of = self._cluster(about, snapshot).shape
            listed = reader.review.corrected(snapshot, shape_of, self._run_limits(about, snapshot))
            snapshot = dataclasses.replace(snapshot, jobs=listed)
        # A cluster without the usual resource has no GPUs; one without the named one is misread.
        if self._gpu_resource != _USUAL_GPU_RESOURCE and all(v.gpus is None for v in vnodes):
            return snapshot.without_gpus(f"gpu_resource: no node has {self._gpu_resource}")
        return snapshot

    def evidence(self, job: Job, snapshot: Snapshot) -> Evidence:
        from gmond_batch.backends.openpbs import why  # No poll needs it.

        name = f"{job.id}[]" if job.id in self._arrays else job.id
        # A recording answers with its whole list of jobs.
        with self.runner.start(_qstat("jobs", "-f", "-w", name + self._at_server)) as reply:
            attributes = blocks.pick(self._format.records(reply), name).attributes
        reserved = None
        if job.queues[0] not in (queue.name for queue in snapshot.queues):
            reserved = self._reservations.get(defaultdict(tuple))
        about = self._last_server or self._server()
        shape = self._cluster(about, snapshot).shape(shapes.Ask.of(attributes))
        limits = self._run_limits(about, snapshot)
        case = Case(job, attributes, about.attributes, snapshot, shape, limits)
        return why.evidence(case, reserved or ())

    def job_names(self, records: Sequence[Job], whole: bool) -> list[str]:
        """Name the job, or its whole array, since holds and limits belong to that."""
        number = records[0].id
        return [f"{number}[]" if number in self._arrays else number]

    def _cluster(self, about: Record, snapshot: Snapshot) -> shapes.Cluster:
        settings = [*about.attributes, *(key for q in snapshot.queues for key in q.attributes)]
        can_grow = any(map(_CLOUD.search, settings))
        return shapes.Cluster(snapshot, self._gpu_resource, self._split_hosts, can_grow=can_grow)

    def _run_limits(self, about: Record, snapshot: Snapshot) -> run_limits.RunLimits:
        known = run_limits.resources(self._gpu_resource, nodes.WORD)
        return run_limits.RunLimits(about.attributes, snapshot, known)

    def _vnodes(self, tally: Tally) -> tuple[list[nodes.Vnode], bool]:
        """The vnodes, and whether their times are in UTC, as an older recording's need not be."""
        argv = ["pbsnodes", "-av"]
        if self.settings.server:
            argv += ["-s", self.settings.server]
        with self.runner.start(Command("nodes", argv, _ENVIRONMENT, {"zone": "UTC"})) as reply:
            records = server.node_list(reply, blocks.records(reply, "", "pbsnodes"))
            vnodes = tally.parse(lambda record: nodes.vnode(record, self._gpu_resource), records)
            return vnodes, reply.notes.get("zone") == "UTC"

    def _server(self) -> Record:
        return server.ask(self.runner, _qstat("server", "-B", "-f", "-w", self.settings.server))

    def _read_reservations(
        self, hosts_of: Mapping[str, tuple[str, ...]]
    ) -> list[reservations.Reservation]:
        environment = dict(_ENVIRONMENT)
        if self.settings.server:
            environment["PBS_DEFAULT"] = self.settings.server
        reply = self.runner.run(Command("reservations", ["pbs_rstat", "-f"], environment))
        return list(reservations.parse(reply, hosts_of))

    def _subjob_records(self, names: Sequence[str]) -> Iterator[Record]:
        options = ["-f", "-w"]
        if any(name.endswith("[]") for name in names):
            options.append("-t")
        command = _qstat("subjobs", *options, *(name + self._at_server for name in names))
        # qstat fails if one of them has just ended, but what it says of the others holds.
        with self.runner.start(command) as reply:
            yield from self._format.records(reply.pieces(STREAM_BYTES))


def _qstat(name: str, *arguments: str) -> Command:
    return Command(name, ["qstat", *filter(None, arguments)], _ENVIRONMENT)


def _is_reservation(queue: Record) -> bool:
    """Whether a queue is a reservation's. Its name alone is no proof: a site may call one M60."""
    marks = {"acl_user_enable", "acl_users", "resources_available.ncpus"}
    return bool(re.fullmatch(r"[RSM][0-9]+", queue.name) and marks & queue.attributes.keys())


def _with_job_limits(limits: Optional[Limits], queue: Record, about: Record) -> Optional[Limits]:
    """Add the newer spelling, `max_run = [o:PBS_ALL=100]`. The server's binds each queue too."""
    if limits is None:
        return None

    def overall(key: str, otherwise: Optional[int]) -> Optional[int]:
        texts = " ".join(record.attributes.get(key, "") for record in (queue, about))
        return min(map(int, _OVERALL.findall(texts)), default=otherwise)

    return dataclasses.replace(
        limits,
        max_jobs=overall("max_queued", limits.max_jobs),
        max_running=overall("max_run", limits.max_running),
    )
