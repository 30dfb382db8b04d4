"""Why a Grid Engine job waits: the poll's proofs, `qstat -j`, and what its answer points to."""

from __future__ import annotations

import contextlib
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime, timezone
from typing import Optional

from gmond_batch.backends.gridengine import hosts, jobs, quotas, refusals
from gmond_batch.backends.gridengine.config import number, signed
from gmond_batch.backends.gridengine.review import Review
from gmond_batch.backends.gridengine.shapes import Remaining, Shape, Shapes
from gmond_batch.backends.parsing.records import Tally
from gmond_batch.backends.parsing.values import or_none
from gmond_batch.backends.why import findings, ids, room
from gmond_batch.backends.why.evidence import JOBS, Evidence, Finding, Proof, Remedy
from gmond_batch.errors import Error
from gmond_batch.model import Cause, Job, Snapshot
from gmond_batch.runner import Command, NotRecorded, Runner
from gmond_batch.system import words

#: Son of Grid Engine's, Univa's and Open Cluster Scheduler's, less any fraction of a second.
_TIME_FORMATS = ("%a %b %d %H:%M:%S %Y", "%m/%d/%Y %H:%M:%S", "%Y-%m-%d %H:%M:%S")
#: Messages that every job gets, and those that only say where it did not ask to run.
_GENERAL = re.compile(r"^queue instance |not contained in its hard queue list|turned off")
#: Messages about one queue or host. What holds there need not hold for the others.
_OF_ONE_PLACE = re.compile(r'(?:queue(?: instance)?|host) "')
_OFFERS = re.compile(r"because it offers only (\w)[cl]:([^\s=]+)=(\S+)")
_PE_OFFERS = re.compile(r'cannot run in PE "([^"]+)" because it only offers (\d+) slots')
#: The states of a queue instance that end without an administrator.
_PAUSES = {
    "D": "is disabled by its calendar",
    "C": "is suspended by its calendar",
    "S": "is suspended while a superordinate queue runs jobs",
    "A": "is over its suspend_thresholds",
    "a": "is over its load_thresholds",
}
_MOST_SENTENCES = 3
_READ_FIELDS = re.compile(
    rb"(?m)^(?:job_number|project|ar_id|execution_time|maximum concurrency|error reason +\d+): .*\n"
)


class Inquiry:
    """The question about one job. `command(program, name, *arguments)` makes a command."""

    def __init__(
        self,
        runner: Runner,
        command: Callable[..., Command],
        review: Review,
        job: Job,
        snapshot: Snapshot,
    ) -> None:
        self._runner = runner
        self._command = command
        self._review = review
        self._job = job
        self._ask = review.asks.of[job.id]
        self._snapshot = snapshot
        self._letters = (job.reason or "").partition(" ")[0]
        self._notes: list[str] = []
        #: The output of `qstat -j`. It holds the job's environment, so it is never quoted whole.
        self._text = ""

    def evidence(self) -> Evidence:
        with self._optional("The job's details"):
            command = self._command("qstat", "job", "-j", self._job.id)
            listing = self._runner.run(command._replace(redact=_redact))
            self._text = listing.decode(errors="replace")
        if self._field("job_number"):
            self._ask = self._ask._replace(project=self._field("project"))
        messages = self._messages()
        shape = self._review.shapes.shape(self._ask)
        found = [*self._errors(), *_unmet(shape), *self._start_time()]
        if not shape.never_fits:
            access = self._review.lists.access(self._job.user, self._ask.project)
            refused = {**access.sentences, **refusals.in_messages(messages)}
            found += self._access(refused, refusals.environments(messages))
            self._ask = self._ask._replace(refused=frozenset(refused), admitted=access.admitted)
            shape = Shapes(self._review.cell, self._remaining()).shape(self._ask)
        found += self._reservation(messages)
        if "h" in self._letters:
            found += findings.holds(self._holds())
            awaited = self._review.asks.awaited.get(self._job.id, {})
            found += findings.dependencies(awaited, self._snapshot)
        is_considered = not found
        limits = list(self._limits(messages))
        found += [each for each in limits if is_considered or each.cause is Cause.BROKEN]
        if not found:
            found += self._pauses()
        self._notes += [
            f"It names no {name}, so it takes the cell's default of {amount}."
            for name, amount in self._review.shapes.fatal_defaults(self._ask).items()
        ]
        if not found and not any(map(room.short, shape.demands)):
            found += self._offers(messages)
            if "scheduler job information is turned off" in self._text:
                self._notes.append("The scheduler keeps no reasons: its schedd_job_info is false.")
        telling = [message for message in messages if not _OF_ONE_PLACE.search(message)]
        return Evidence(
            reason=telling[0] if telling and self._job.cause is Cause.CAPACITY else None,
            meaning="it has a hold, or depends on another job" if "h" in self._letters else None,
            findings=tuple(found),
            demands=shape.demands,
            unweighed=tuple(dict.fromkeys(self._unweighed())),
            notes=tuple(self._notes),
        )

    @contextlib.contextmanager
    def _optional(self, what: str) -> Iterator[None]:
        try:
            yield
        except NotRecorded:
            pass
        except Error as error:
            self._notes.append(f"{what} could not be read: {error}.")

    def _field(self, name: str) -> str:
        match = re.search(rf"(?m)^{name}: +(.*)", self._text)
        return match[1].strip() if match else ""

    def _messages(self) -> list[str]:
        """The scheduler's reasons for this job. They are the last field, a line each."""
        _, found, block = self._text.rpartition("\nscheduling info:")
        lines = [line.strip() for line in block.splitlines()] if found else []
        return [line for line in lines if line and not _GENERAL.search(line)]

    def _access(self, refused: Mapping[str, str], closed: set[str]) -> Iterator[Finding]:
        """Find whether all that suits the job refuses it. `closed` are parallel environments."""
        shapes = self._review.shapes
        names = {pe["pe_name"] for pe in shapes.environments(self._ask)}
        suitable = shapes.instances(self._ask)
        sentences = []
        if names and names <= closed:
            sentences = [
                f"The parallel environment {n} does not admit its owner." for n in sorted(names)
            ]
        elif shapes.shape(self._ask._replace(refused=frozenset(refused))).unmet:
            meant = {name for place in suitable for name in place.names}
            sentences = [sentence for place, sentence in refused.items() if place in meant]
        if sentences:
            yield Finding(
                Cause.BROKEN,
                "it may use nothing that suits it",
                tuple(sentences[:_MOST_SENTENCES]),
                (Remedy("Ask an administrator for access, or change its request with qalter"),),
                proof=Proof.SCHEDULER,
            )

    def _pauses(self) -> Iterator[Finding]:
        """Find whether all the queue instances that suit the job are paused."""
        places = [p for p in self._review.shapes.instances(self._ask) if not p.instance.is_closed]
        sentences = []
        for place in places:
            state = next((text for key, text in _PAUSES.items() if key in place.instance.state), "")
            if place.host.reports_load and state:
                sentences.append(f"Queue {place.instance.queue}@{place.host.name} {state}.")
        if sentences and len(sentences) == len(places):
            meaning = "no queue that suits it takes jobs now"
            yield Finding(
                Cause.CAPACITY, meaning, tuple(sentences[:_MOST_SENTENCES]), wait="for room"
            )

    def _reservation(self, messages: Sequence[str]) -> Iterator[Finding]:
        number = self._field("ar_id")
        if number and "execution time not reached" in messages:
            text = (
                f"It runs in advance reservation {number}, whose start qrstat -ar {number} shows."
            )
            yield Finding(Cause.POLICY, "its reservation has not begun", (text,), wait="for it")

    def _remaining(self) -> Remaining:
        """Ask how much the hosts and the cell have left of the consumables that the job takes."""
        names = list(self._review.shapes.totals(self._ask))
        if names != ["slots"]:
            # A recording answers with the poll's hosts, which have the GPUs.
            command = self._command("qhost", "hosts", "-xml", "-F", ",".join(names))
            with self._optional("The consumables"), self._runner.start(command) as reply:
                return hosts.remaining(reply, names)
        return {}

    def _unweighed(self) -> Iterator[str]:
        job, shapes = self._job, self._review.shapes
        yield from shapes.unweighed(self._ask)
        if reservation := self._field("ar_id"):
            yield f"its advance reservation {reservation}"
            return
        totals, asked = shapes.totals(self._ask), dict(self._ask.resources)
        for quota in self._review.quotas_of(job.user, job.queues, self._ask):
            if quotas.may_forbid(quota, totals, asked):
                yield f"the quota {quota.rule.name}"

    def _errors(self) -> Iterator[Finding]:
        if "E" not in self._letters:
            return
        # Each is `TASK: DATE TIME [UID:PID]: error: TEXT`.
        errors = {
            re.sub(r"^[\d/: .-]*(\[[\d:]*\]: *)?(error: *)?", "", text): None
            for task, text in re.findall(r"(?m)^error reason +(\d+): +(.*)", self._text)
            if self._job.task in (None, task)
        }
        blockers = tuple(f"It failed to start: {text}." for text in list(errors)[:_MOST_SENTENCES])
        yield Finding(
            Cause.BROKEN,
            "it is in an error state",
            blockers or ("It failed to start, and qstat -j says why.",),
            (Remedy("Mend the cause, and then clear the error", ("qmod", "-cj", JOBS)),),
            proof=Proof.SCHEDULER,
        )

    def _start_time(self) -> Iterator[Finding]:
        not_before = _time(self._field("execution_time"))
        for finding in findings.start_time(not_before, self._snapshot.taken):
            yield finding._replace(remedies=tuple(map(self._for_whole_job, finding.remedies)))

    def _for_whole_job(self, remedy: Remedy) -> Remedy:
        """Make a remedy's command name the whole array.

        qalter refuses to change most things for a single task.
        """
        if self._job.task is None:
            return remedy
        command = (self._job.id if word == JOBS else word for word in remedy.command)
        return remedy._replace(command=tuple(command))

    def _holds(self) -> str:
        """The letters of its holds. No field has them, but qstat lists the jobs with each kind."""
        job, letters = self._job, ""
        first = re.match(r"\d+", job.task or job.indices or "")
        wanted = ids.JobId(job.id, first[0] if first else None)
        with self._optional("Its holds"):
            for letter in "uos":
                arguments = ("-u", job.user, "-s", f"h{letter}", "-xml")
                command = self._command("qstat", f"held-{letter}", *arguments)
                with self._runner.start(command) as reply:
                    held = jobs.parse(reply, (), (), None, Tally("qstat"), brief=True)
                if ids.find_listed(wanted, held):
                    letters += letter
        return letters

    def _limits(self, messages: Sequence[str]) -> Iterator[Finding]:
        job, review = self._job, self._review
        with_quotas = not self._field("ar_id")
        yield from review.limits(job.user, job.queues, self._ask, with_quotas=with_quotas)
        yield from review.array_limit(job.id)
        yield from self._concurrency()
        unsure = [q for q in review.quotas_of(job.user, job.queues, self._ask) if not q.is_sure]
        for quota in quotas.blamed(messages, unsure):
            yield from quotas.findings(quota, review.uses, review.shapes.totals(self._ask))

    def _concurrency(self) -> Iterator[Finding]:
        started = self._review.started_tasks[self._job.id]
        most = or_none(number, self._field("maximum concurrency"))
        if not most or started < most:
            return
        text = f"Its array may run {words.count(most, 'task')} at a time (-tc), and runs {started}."
        # To qalter, 0 is no limit.
        lift = Remedy("Its owner can lift the limit", ("qalter", "-tc", "0", JOBS))
        yield Finding(
            Cause.POLICY,
            "its array has a limit on running tasks",
            (text,),
            (self._for_whole_job(lift),),
            wait="for its other tasks to end",
        )

    def _offers(self, messages: Sequence[str]) -> Iterator[Finding]:
        """Sum up the scheduler's messages about resources that are short.

        The scheduler has a line for each host or queue that offers too little.
        """
        offers = defaultdict(list)
        for level, resource, amount in _OFFERS.findall("\n".join(messages)):
            offers[resource, level == "g"].append(amount)
        requests = dict(self._ask.resources)
        sentences = []
        for (resource, is_global), amounts in offers.items():
            if resource in requests and all(or_none(signed, a) is not None for a in amounts):
                best = re.sub(r"\.0+(?=[A-Za-z]?$)", "", max(amounts, key=signed))
                where = "the cell" if is_global else "the best place that it tried"
                sentences.append(
                    f"It asks for {resource}={requests[resource]}. When the scheduler last looked, "
                    f"{where} offered {best}."
                )
        for name, slots in _PE_OFFERS.findall("\n".join(messages)):
            sentences.append(
                f"It asks for {words.count(self._ask.slots, 'slot')}. When the scheduler last "
                f"looked, the parallel environment {name} offered {slots}."
            )
        if sentences:
            meaning = "no host or queue offers what it asks for now"
            yield Finding(Cause.CAPACITY, meaning, tuple(sentences[:_MOST_SENTENCES]))


def _unmet(shape: Shape) -> Iterator[Finding]:
    if shape.unmet:
        together = " together" if len(shape.unmet) > 1 else ""
        yield Finding(
            Cause.BROKEN,
            "no queue on any host suits it",
            (f"No queue on any host meets {words.listed(shape.unmet)}{together}.",),
            (Remedy("Change that request with qalter, or submit it anew"),),
            proof=Proof.SIZE,
        )


def _time(text: str) -> Optional[int]:
    """Parse a time of qstat's, which runs with TZ=UTC, into epoch seconds."""
    for layout in _TIME_FORMATS:
        with contextlib.suppress(ValueError):
            moment = datetime.strptime(text.partition(".")[0], layout)
            return int(moment.replace(tzinfo=timezone.utc).timestamp())
    return None


def _redact(listing: bytes) -> bytes:
    """Keep only what is read of `qstat -j`, which also prints the environment and the arguments."""
    _, heading, messages = listing.rpartition(b"\nscheduling info:")
    return b"".join(_READ_FIELDS.findall(listing)) + (heading + messages if heading else b"")
