"""HTCondor, through condor_status and condor_q. A queue is a schedd, and owns no nodes."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Hashable, Mapping, Sequence
from typing import Optional

from gmond_batch.backends.base import Backend, Scope
from gmond_batch.backends.htcondor import cards, daemons, jobs, restart, shapes, slots
from gmond_batch.backends.htcondor.review import Configuration, Review
from gmond_batch.backends.htcondor.tables import queue_command
from gmond_batch.backends.parsing.records import Tally
from gmond_batch.backends.parts import Part
from gmond_batch.backends.why.evidence import Evidence
from gmond_batch.errors import Error, ReplyError
from gmond_batch.model import Job, Queue, Server, Snapshot
from gmond_batch.model.history import History, HistoryQuery, Resource, Run
from gmond_batch.model.privacy import HIDES_ALL, Privacy
from gmond_batch.runner import Command, NotRecorded, Runner
from gmond_batch.settings import Settings

#: Seconds between two readings: of the negotiator's ad, which as a rule changes every 300, and of
#: the cards' names. A card that we do not know brings the next reading forward.
_NEGOTIATOR_AGE = 60
_CARDS_AGE, _NEW_CARD_AGE = 3600, 60
#: Seconds that `install` waits for a collector that hangs.
_PATIENCE = 10

_RESTARTED = "if it has just restarted, they report again within minutes"
_ARGUMENTS = re.compile(rb"%20with%20arguments%20[^ \n]*")


class HtCondor(Backend):
    title = "HTCondor"
    telltale = "condor_q"
    queue_word = "schedd"
    task_id = "{id}.{task}"
    no_glue = "its queues are schedds, which have none of the states and limits that GLUE describes"
    variables = ("CONDOR_CONFIG",)

    def __init__(self, runner: Runner, settings: Settings) -> None:
        super().__init__(runner, settings)
        self._negotiators = self.part("negotiator", self._read_negotiators, _NEGOTIATOR_AGE)
        self._devices = self.part("GPU types", self._read_devices, _CARDS_AGE, keep=True)
        self._readers = Part("ALLOW_READ", self._read_readers, 600, clock=runner.elapsed)
        self._watch = restart.Watch(self)
        self._configuration = Configuration(self)
        #: The proofs about the last poll's pending jobs.
        self._review: Optional[Review] = None
        #: The cards that there were when their names were last read, as machine and key.
        self._asked_about: set[tuple[str, str]] = set()

    def programs(self) -> tuple[str, ...]:
        return ("condor_q", "condor_status")

    def detect(self) -> Optional[str]:
        path = self.runner.which("condor_q")
        return path and f"{path} is HTCondor's"

    def controller(self) -> Optional[str]:
        """Where the negotiator runs. COLLECTOR_HOST is often an alias, or names several hosts."""
        with contextlib.suppress(Error):
            command = daemons.NEGOTIATORS._replace(timeout=_PATIENCE)
            if machines := [d.machine for d in self._read_negotiators(command) if d.machine]:
                return min(machines)
        named = self.runner.run(Command("collector", ["condor_config_val", "COLLECTOR_HOST"]))
        first = re.search(r"[\w.-]+", named.decode(errors="replace"))
        return first[0] if first else None

    def history(self, query: HistoryQuery) -> History:
        from gmond_batch.backends.htcondor import history  # No poll needs it.

        return history.read(self, query)

    def directive(self, resource: Resource, wanted: Run) -> Optional[str]:
        from gmond_batch.backends.htcondor import history

        return history.directive(resource, wanted)

    def poll(self, scope: Scope) -> Snapshot:
        tallies = {name: Tally("condor_status") for name in ("schedds", "slots")}
        tallies |= {name: Tally("condor_q") for name in ("jobs", "factories")}
        began = self.runner.now()
        # Before the jobs: to a collector that knows no schedd yet, all queues are empty.
        with self.runner.start(daemons.SCHEDDS) as reply:
            schedds = daemons.parse(reply, tallies["schedds"])
        with self.runner.start(slots.SLOTS) as reply:
            ads = slots.parse(reply, tallies["slots"])
        has_slots = not all(slot.absent for slot in ads)
        if not (schedds or has_slots):
            raise ReplyError(f"the collector knows no schedd and no slot; {_RESTARTED}")

        listing = jobs.PoolJobs(
            self.runner.now(), {schedd.name: schedd.birth for schedd in schedds}
        )
        jobs_failure = self._list_jobs(listing, schedds, tallies, scope) if scope.jobs else None
        filling = self._watch.why_still_filling(began, schedds, ads, listing.busy_machines)
        if filling and not scope.narrow:
            raise filling
        jobs_failure = jobs_failure or filling
        nodes = slots.nodes(ads, self._device_names(ads)) if has_slots and not filling else None
        listed = None
        if scope.jobs and (not jobs_failure or (scope.narrow and listing.jobs)):
            is_whole = nodes is not None and not tallies["slots"].skipped
            known = ads if is_whole else ()
            self._review = Review(listing, schedds, known, nodes or (), self._configuration)
            listed = listing.counted_once(self._review.corrected(), keep=scope.job)
        queues = {schedd.name for schedd in schedds} | {job.queues[0] for job in listed or ()}
        server = self._server(schedds) if scope.extras else None
        errors = self.part_errors()
        if not has_slots:
            errors["slots"] = f"the collector knows no live slot; {_RESTARTED}"
        return Snapshot(
            taken=self.runner.now(),
            version=schedds[0].version if schedds else None,
            jobs=listed,
            jobs_failure=jobs_failure,
            nodes=nodes,
            queues=[Queue(name) for name in sorted(queues)],
            server=server,
            skipped=sum(tally.skipped for tally in tallies.values()),
            errors=errors,
        )

    def evidence(self, job: Job, snapshot: Snapshot) -> Evidence:
        from gmond_batch.backends.htcondor.why import Inquiry  # No poll needs it.

        if self._review is None:
            return Evidence()
        return Inquiry(self.runner, self._review, job, snapshot.taken).evidence()

    def likeness(self, job: Job, snapshot: Snapshot) -> Optional[Hashable]:
        """Group the jobs that have one autocluster.

        The schedd gives one number to the jobs that are alike in all that matching looks at.
        """
        facts = self._review.listing.facts_of(job) if self._review else None
        if facts is None or not facts.autocluster or not job.cpus:
            return None
        return job.queues, job.user, job.account, shapes.Size.of(job), facts

    def place(self, job: Job, snapshot: Snapshot) -> Optional[str]:
        """The negotiator ranks neither parallel jobs nor those that need no slot."""
        if not job.cpus or (self._review and self._review.listing.facts_of(job).is_parallel):
            return None
        return "HTCondor takes users by their priority, which condor_userprio shows."

    def job_names(self, records: Sequence[Job], whole: bool) -> list[str]:
        """Spell the jobs' ids. A factory's unmade jobs go by the number of their cluster."""
        if (whole and len(records) > 1) or any(map(jobs.is_unmade, records)):
            return [records[0].id]
        return [f"{job.id}.{job.task}" for job in records]

    def privacy(self) -> Privacy:
        """Whoever `ALLOW_READ` admits sees everything, so only its value can hide anything."""
        allowed = self._readers.get()
        if allowed is None:
            return HIDES_ALL
        if any(entry.partition("/")[0].startswith("*") or "@" not in entry for entry in allowed):
            return Privacy()
        return HIDES_ALL._replace(setting="ALLOW_READ")

    def drain_command(self, host: str, reason: str) -> list[str]:
        return ["condor_drain", "-graceful", "-reason", reason, host]

    def _read_readers(self) -> list[str]:
        reply = self.runner.attempt(Command("readers", ["condor_config_val", "ALLOW_READ"]))
        if b"Not defined" in reply.stdout + reply.stderr:
            return ["*"]
        return reply.checked().decode(errors="replace").replace(",", " ").split() or ["*"]

    def redact(self, name: str, reply: bytes) -> bytes:
        # The hold reason of a program that could not be started quotes its arguments.
        return _ARGUMENTS.sub(b"", reply)

    def _list_jobs(
        self,
        listing: jobs.PoolJobs,
        schedds: Sequence[daemons.Daemon],
        tallies: Mapping[str, Tally],
        scope: Scope,
    ) -> Optional[Error]:
        """Fill the listing, and return why it is not whole, if it is not.

        condor_q lists the jobs of the schedds that answer, even if others fail.
        """
        if not schedds:
            return ReplyError(f"the collector knows no schedd; {_RESTARTED}")
        try:
            with self.runner.start(jobs.JOBS) as reply:
                listing.add_jobs(reply, tallies["jobs"])
            with self.runner.start(jobs.FACTORIES) as reply:
                listing.jobs += jobs.parse_factories(reply, tallies["factories"])
            quiet = {schedd.name for schedd in schedds} - {job.queues[0] for job in listing.jobs}
            for name in sorted(quiet):
                listing.jobs += self._factories_of(name, tallies["factories"])
                if scope.narrow:
                    # `-global` goes by the schedd's last report, which lacks a job just submitted.
                    command = queue_command("jobs", schedd=name)
                    with contextlib.suppress(NotRecorded), self.runner.start(command) as reply:
                        listing.add_jobs(reply, tallies["jobs"])
        except Error as error:
            return error
        return None

    def _factories_of(self, schedd: str, tally: Tally) -> list[Job]:
        """Ask one schedd for its factories.

        `-global` skips a schedd that lists no job, which may be dead or have a factory.

        So does condor_q with several names, hence a process for each.
        """
        try:
            with self.runner.start(queue_command("factories", "-factory", schedd=schedd)) as reply:
                return [job for job in jobs.parse_factories(reply, tally) if schedd in job.queues]
        except NotRecorded:
            return []

    def _server(self, schedds: Sequence[daemons.Daemon]) -> Optional[Server]:
        negotiators = self._negotiators.get()
        return None if negotiators is None else daemons.server([*schedds, *negotiators])

    def _read_negotiators(self, command: Command = daemons.NEGOTIATORS) -> list[daemons.Daemon]:
        with self.runner.start(command) as reply:
            return daemons.parse(reply, Tally("condor_status"))

    def _device_names(self, ads: Sequence[slots.Slot]) -> cards.Devices:
        present = {(slot.machine, key) for slot in ads for key in slot.total.cards}
        if not present:
            self._devices.error = None
            return {}
        max_age = None if present <= self._asked_about else _NEW_CARD_AGE
        return self._devices.get(present, max_age=max_age) or {}

    def _read_devices(self, present: set[tuple[str, str]]) -> cards.Devices:
        self._asked_about = present
        return cards.parse(self.runner.run(cards.CARDS))
