"""Why a Grid Engine job waits: `qstat -j`, and then what its answer points to."""

from __future__ import annotations

import contextlib
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timezone
from typing import Callable, Optional

from gmond_batch.backends.gridengine import jobs, quotas
from gmond_batch.backends.gridengine.config import number, signed
from gmond_batch.backends.parsing.records import Tally
from gmond_batch.backends.parsing.values import or_none
from gmond_batch.backends.parsing.xmlstream import elements
from gmond_batch.backends.why import findings, ids, room, waiting
from gmond_batch.backends.why.findings import Finding
from gmond_batch.errors import Error
from gmond_batch.model import Cause, Job, JobState, Snapshot
from gmond_batch.model.explanation import Details
from gmond_batch.runner import Command, NotRecorded, Runner
from gmond_batch.system import words

_MEANINGS = {
    Cause.BROKEN: "it is in an error state",
    Cause.HELD: "it has a hold, or depends on another job",
}
_AWAITED = {
    "predecessor_jobs": "end (-hold_jid)",
    "ad_predecessor_jobs": "end its matching tasks (-hold_jid_ad)",
}
#: Son of Grid Engine's, Univa's and Open Cluster Scheduler's, less any fraction of a second.
_TIME_FORMATS = ("%a %b %d %H:%M:%S %Y", "%m/%d/%Y %H:%M:%S", "%Y-%m-%d %H:%M:%S")
#: Messages that every job gets, and those that only say where it did not ask to run.
_GENERAL = re.compile(r"^queue instance |not contained in its hard queue list|turned off")
_OFFERS = re.compile(r"because it offers only (\w)\w:([^\s=]+)=(\S+)")
_PE_OFFERS = re.compile(r'cannot run in PE "([^"]+)" because it only offers (\d+) slots')
_MOST_SENTENCES = 3


class Inquiry:
    """`command(program, name, *arguments)` makes a command. `gpu` is the consumable's name."""

    def __init__(
        self,
        runner: Runner,
        command: Callable[..., Command],
        gpu: Optional[str],
        job: Job,
        snapshot: Snapshot,
    ) -> None:
        self._runner = runner
        self._command = command
        self._gpu = gpu
        self._job = job
        self._snapshot = snapshot
        self._name = f"{job.id}.{job.task}" if job.task else job.id
        self._notes: list[str] = []
        #: What `qstat -j` printed. It holds the job's environment, so it is never quoted whole.
        self._text = ""

    def answer(self) -> Details:
        job = self._job
        with self._optional("The job's details"):
            listing = self._runner.run(self._command("qstat", "job", "-j", job.id))
            self._text = listing.decode(errors="replace")
        messages = self._messages()
        not_before = _time(self._field("execution_time"))
        found = [*self._errors(), *findings.start_time(not_before, job.id, self._snapshot.taken)]
        if job.cause is Cause.HELD:
            found += findings.holds(self._holds(), self._name)
            found += findings.dependencies(self._awaited(), self._snapshot)
        if not found:
            found = [*self._quotas(messages), *self._throttles(messages)]
            # What a parallel environment offers is already cut by the quotas.
            found = found or list(self._offers(messages))
        if not found and "scheduler job information is turned off" in self._text:
            self._notes.append("The scheduler keeps no reasons, as its schedd_job_info is false.")
        details = findings.conclude(job, found)
        return self._with_room(details)._replace(
            reason=messages[0] if messages and job.cause is Cause.CAPACITY else None,
            meaning=details.meaning or _MEANINGS.get(job.cause or Cause.CAPACITY),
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

    def _errors(self) -> Iterator[Finding]:
        if self._job.cause is not Cause.BROKEN:
            return
        # Each is `TASK: DATE TIME [UID:PID]: error: TEXT`.
        errors = {
            re.sub(r"^[\d/: .-]*(\[[\d:]*\]: *)?(error: *)?", "", text): None
            for task, text in re.findall(r"(?m)^error reason +(\d+): +(.*)", self._text)
            if self._job.task in (None, task)
        }
        blockers = tuple(f"It failed to start: {text}." for text in list(errors)[:_MOST_SENTENCES])
        blockers = blockers or (f"It failed to start, and qstat -j {self._job.id} says why.",)
        advice = f"Mend the cause, and then clear the error: qmod -cj {self._name}"
        yield Finding(Cause.BROKEN, _MEANINGS[Cause.BROKEN], blockers, advice)

    def _holds(self) -> str:
        """The letters of its holds. No field has them, but qstat lists the jobs with each kind."""
        wanted, letters = ids.JobId(self._job.id, self._job.task), ""
        with self._optional("Its holds"):
            for letter in "uos":
                arguments = ("-u", self._job.user, "-s", f"h{letter}", "-xml")
                command = self._command("qstat", f"held-{letter}", *arguments)
                with self._runner.start(command) as reply:
                    held = jobs.parse(reply, (), (), None, Tally("qstat"), brief=True)
                if ids.find_listed(wanted, held):
                    letters += letter
        return letters

    def _awaited(self) -> dict[str, str]:
        awaited = {}
        # A recording answers with its whole list of jobs, which has the same fields.
        command = self._command("qstat", "jobs", "-u", self._job.user, "-s", "h", "-r", "-xml")
        with self._optional("Its dependencies"), self._runner.start(command) as reply:
            for row in elements(reply, "job_info", "job_list", "qstat"):
                if row.findtext("JB_job_number") == self._job.id:
                    for child in row.iterchildren(*_AWAITED):
                        if re.fullmatch("[0-9]{1,18}", child.text or ""):
                            awaited[str(child.text)] = _AWAITED[str(child.tag)]
        return awaited

    def _quotas(self, messages: Sequence[str]) -> Iterator[Finding]:
        job, rules, in_use = self._job, [], None
        with self._optional("The quotas"):
            # This fails in a cell that has none.
            listing = self._runner.attempt(self._command("qconf", "quota-rules", "-srqs"))
            rules = quotas.rules(listing.stdout)
        candidates = quotas.candidates(job, messages, rules)
        if not candidates:
            return
        command = self._command("qquota", "quotas", "-u", job.user, "-xml")
        with self._optional("The quotas' use"), self._runner.start(command) as reply:
            in_use = quotas.uses(reply)
        asked = {"slots": job.cpus, self._gpu or "": job.gpus}
        yield from filter(None, (quotas.finding(each, rules, in_use, asked) for each in candidates))

    def _throttles(self, messages: Sequence[str]) -> Iterator[Finding]:
        job, said = self._job, "\n".join(messages)
        started = [each for each in self._snapshot.jobs or () if each.state is not JobState.PENDING]
        tasks = sum(each.id == job.id for each in started)
        most = or_none(number, self._field("maximum concurrency"))
        if most and tasks >= most:
            text = (
                f"Its array may run {words.count(most, 'task')} at a time (-tc), and runs {tasks}."
            )
            advice = f"Wait, or raise the limit: qalter -tc N {job.id}"
            yield Finding(Cause.POLICY, "its array has a limit on running tasks", (text,), advice)
        elif "max_aj_instances" in said:
            text = (
                f"Its array runs {words.count(tasks, 'task')}, and max_aj_instances allows no more."
            )
            yield Finding(Cause.POLICY, "the cell limits the running tasks of an array", (text,))
        if "user limitations" in said:
            own = words.count(sum(each.user == job.user for each in started), "job")
            text = f"User {job.user} runs {own}, and the scheduler's maxujobs allows no more."
            yield Finding(Cause.POLICY, "the cell limits a user's running jobs", (text,))

    def _offers(self, messages: Sequence[str]) -> Iterator[Finding]:
        """The scheduler has a line for each host or queue that offers too little."""
        offers = defaultdict(list)
        for level, resource, amount in _OFFERS.findall("\n".join(messages)):
            offers[resource, level == "g"].append(amount)
        requests = dict(re.findall(r"([^\s,=]+)=([^,]*)", self._field("hard resource_list")))
        sentences = []
        for (resource, is_global), amounts in offers.items():
            asked = f"{resource}={requests[resource]}" if resource in requests else resource
            where = "the cell offers only" if is_global else "the hosts that are open offer only"
            sentences.append(f"It asks for {asked}, and {where} {_best(amounts)}.")
        for name, slots in _PE_OFFERS.findall("\n".join(messages)):
            asked = words.count(self._job.cpus, "slot")
            sentences.append(
                f"It asks for {asked}, and the parallel environment {name} offers {slots}."
            )
        if sentences:
            meaning = "no host or queue offers what it asks for now"
            yield Finding(Cause.CAPACITY, meaning, tuple(sentences[:_MOST_SENTENCES]))

    def _with_room(self, found: Details) -> Details:
        """A job of one slot needs all its GPUs on one host, which its record does not say."""
        job = self._job
        if job.cpus != 1 or not job.gpus or (found.cause or job.cause) is not Cause.CAPACITY:
            return found
        job = job._replace(node_count=1)
        short = room.assess(job, room.pool_of(job, self._snapshot, "queue"), None)
        if short.fits:
            return found
        return found._replace(
            room=short.sentences, advice=(waiting.NEVER_FITS,) if short.never else ()
        )


def _best(amounts: Sequence[str]) -> str:
    """The largest of some amounts, or some of them if they are words."""
    if any(or_none(signed, amount) is None for amount in amounts):
        return words.listed(list(dict.fromkeys(amounts)), most=3, word="or")
    return re.sub(r"\.0+(?=[A-Za-z]?$)", "", max(amounts, key=signed))


def _time(text: str) -> Optional[int]:
    """qstat runs with TZ=UTC."""
    for layout in _TIME_FORMATS:
        with contextlib.suppress(ValueError):
            moment = datetime.strptime(text.partition(".")[0], layout)
            return int(moment.replace(tzinfo=timezone.utc).timestamp())
    return None
