"""Why an HTCondor job waits: its hold, its factory, a limit, its size or its requirements."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Optional

from gmond_batch.backends.htcondor import (
    analysis,
    jobs,
    requirements,
    shapes,
    suitable_cards,
    tables,
)
from gmond_batch.backends.htcondor.review import Review
from gmond_batch.backends.htcondor.slots import Slot
from gmond_batch.backends.why import fit, room
from gmond_batch.backends.why.evidence import JOBS, Evidence, Finding, Proof, Remedy
from gmond_batch.backends.why.request import Demand, Host, Pool
from gmond_batch.model import Cause, Job
from gmond_batch.runner import Command, NotRecorded, Runner
from gmond_batch.system import words
from gmond_batch.system.text import excerpt

#: A slot's name, whether its START takes every job, and its disk in KiB.
_SLOT_COLUMNS = {"name": "Name", "open": 'unparse(Start) == "true"', "disk": "TotalSlotDisk"}
_LONGEST_REQUIREMENTS = 20_000
_REQUEST_COLUMNS = (
    *("real(RequestDisk)", "unparse(Requirements)", "unparse(RequireGPUs)"),
    *(f"real({name})" for name in requirements.CARD_BOUNDS),
)
_MOST_NAMED = 3
_MONTH = 30 * 86400
_REQUIRE_GPUS = "its require_gpus"

_Hosts = Sequence[tuple[Slot, Host]]


class Inquiry:
    """The question about one job."""

    def __init__(self, runner: Runner, review: Review, job: Job, now: float) -> None:
        self._runner = runner
        self._review = review
        self._job = job
        self._now = now
        self._schedd = job.queues[0]
        self._facts = review.listing.facts_of(job)
        self._release = ("condor_release", "-name", self._schedd, JOBS)

    def evidence(self) -> Evidence:
        job = self._job
        if jobs.is_unmade(job):
            return Evidence(findings=(self._factory(),))
        found = list(self._state())
        if not self._review.needs_a_match(job):
            rest = () if found else ("what its schedd, or the site that it goes to, demands",)
            return Evidence(findings=tuple(found), unweighed=rest)
        if self._review.is_too_late(job):
            found.append(self._missed_start())
        limits = self._review.limits_on(job)
        found += [each for each in limits if not found or each.cause is Cause.BROKEN]
        matched = self._matching()
        found += matched.findings
        is_explained = found or any(room.never(d) or room.short(d) for d in matched.demands)
        unweighed = matched.unweighed
        if not is_explained:
            analysed = analysis.parse(self._ask("analysis", "-better-analyze"))
            found += _mismatch(analysed)
            weighed = set(map(_in_words, analysed.unmet))
            unweighed = tuple(phrase for phrase in unweighed if phrase not in weighed)
        if self._facts.too_late and job.cause is not Cause.HELD:
            unweighed += ("whether its deferral_window lasts that long",)
        if self._review.may_not_be_offered(job):
            unweighed += ("its owner's other jobs, which its schedd may offer instead",)
        # The negotiator marks only one of several alike jobs, and the mark may be old.
        reason = jobs.IDLE if limits and job.cause is Cause.POLICY else None
        return matched._replace(reason=reason, findings=tuple(found), unweighed=unweighed)

    def _ask(self, about: str, *options: str) -> bytes:
        job = self._job
        name = job.id if jobs.is_unmade(job) else f"{job.id}.{job.task}"
        argv = ["condor_q", "-allusers", "-name", self._schedd, name, *options]
        try:
            return self._runner.run(Command(f"{about} {job.serial}", argv))
        except NotRecorded:
            return b""

    def _factory(self) -> Finding:
        reason = self._job.reason or ""
        if reason == jobs.PAUSED:
            cause = tables.one_line('JobMaterializePauseReason ?: ""')
            said = excerpt(self._ask("pause", "-factory", "-af", cause), 500)
            blockers = (f"HTCondor says: {said}.",) if said else ()
            remedies = (Remedy("Let it go on", self._release),)
            return Finding(Cause.HELD, "its factory makes no jobs", blockers, remedies)
        if reason.startswith(f"{jobs.NOT_MADE} (max_idle = 0"):
            remedy = Remedy("Remove it, and submit it with a larger max_idle")
            return Finding(Cause.POLICY, "its factory may make no job", (), (remedy,))
        meaning = "its factory makes jobs only as earlier ones leave the queue"
        return Finding(Cause.POLICY, meaning, (), (Remedy("Ask why the earlier ones wait"),))

    def _state(self) -> Iterator[Finding]:
        """The findings that rest on the job's own ad."""
        job, facts = self._job, self._facts
        if copy := self._review.listing.copies.get(job.serial or ""):
            text = f"It was handed on, and waits as job {copy}."
            remedies = (Remedy(f"Ask why job {copy} waits"),)
            proof = Proof.DEPENDENCY if job.cause is Cause.BROKEN else None
            yield Finding(
                job.cause or Cause.CAPACITY, "its copy waits", (text,), remedies, proof=proof
            )
        elif job.reason == jobs.MATCHED:
            meaning = "it has a slot, and starts when its input has arrived there"
            yield Finding(Cause.POLICY, meaning, wait="for its input")
        elif job.reason == jobs.BAD_STATUS:
            remedies = (Remedy("Remove it with condor_rm"),)
            yield Finding(Cause.BROKEN, "it cannot start", (), remedies, proof=Proof.SCHEDULER)
        elif facts.hold_code == jobs.SPOOLING:
            yield Finding(Cause.HELD, "its input is being sent to the schedd")
        elif facts.hold_code in jobs.WANTED_HOLDS:
            yield Finding(Cause.HELD, "it is on hold", (), (Remedy("Release it", self._release),))
        elif self._review.will_be_released(job):
            meaning = "it is on hold, until a periodic release lets it try again"
            yield Finding(Cause.HELD, meaning, (), (Remedy("Or release it now", self._release),))
        elif facts.hold_code is not None:
            remedies = (Remedy("Mend the cause, and then release it", self._release),)
            meaning = "a fault or a policy put it on hold"
            yield Finding(Cause.BROKEN, meaning, (), remedies, proof=Proof.SCHEDULER)
        if facts.not_before and facts.not_before > self._now:
            text = f"It may not start before {words.moment(facts.not_before, self._now)}."
            meaning = "its deferral_time lies ahead"
            yield Finding(
                Cause.HELD, meaning, (text,), wait="for that time", until=facts.not_before
            )

    def _missed_start(self) -> Finding:
        end = words.moment(self._facts.too_late or 0, self._now)
        window = str(int(self._now - (self._facts.not_before or 0)) + _MONTH)
        widen = ("condor_qedit", "-name", self._schedd, JOBS, "DeferralWindow", window)
        return Finding(
            Cause.BROKEN,
            "it has missed its start time",
            (f"It had to start by {end}, when its deferral_window closed.",),
            (Remedy("Let it start late", widen),),
            proof=Proof.SCHEDULER,
        )

    def _matching(self) -> Evidence:
        """Weigh the job's size against the slots of the machines that meet its requirements."""
        request = shapes.request(shapes.Size.of(self._job))
        everything, can_grow = self._review.hosts, self._review.can_grow(self._schedd)
        if not everything:
            return Evidence(unweighed=("the slots, which the collector does not know",))
        whole = Demand(request, [Pool("the pool", [host for _, host in everything], can_grow)])
        reply = self._ask("request", "-af:t", *_REQUEST_COLUMNS).decode(errors="replace")
        disk, expression, require_gpus, *bounds = [*reply.strip("\n").split("\t"), "", ""]
        if room.never(whole) or not expression or len(reply) > _LONGEST_REQUIREMENTS:
            return Evidence(demands=(whole,), unweighed=("its requirements",))
        conditions = requirements.split(expression)
        unweighed = list(map(_in_words, conditions.others[:_MOST_NAMED]))
        if self._facts.is_parallel:
            unweighed.append("which slots serve the dedicated scheduler")
        ads = self._slots_that_meet(conditions.steady)
        suitable = [(slot, host) for slot, host in everything if slot.ad.get("name") in ads]
        if not suitable:
            unmet = self._unmet(conditions.steady, ads, can_grow=can_grow)
            return Evidence(findings=(unmet,), unweighed=tuple(unweighed))
        on_cards = requirements.on_cards(require_gpus, dict(zip(requirements.CARD_BOUNDS, bounds)))
        if _REQUIRE_GPUS in unweighed and on_cards and not request.chunks:
            tested = suitable_cards.hosts(self._runner, self._job, on_cards, suitable)
            if tested:
                request, suitable = suitable_cards.request(request), tested
                unweighed.remove(_REQUIRE_GPUS)
        pool = Pool(_name(suitable, everything), [host for _, host in suitable], can_grow)
        asked_disk = tables.number(disk) or 0
        found = list(_disk(asked_disk, ads))
        sure = [
            host for slot, host in suitable if _takes_any(slot, ads[slot.ad["name"]], asked_disk)
        ]
        if not found and fit.never_fits(request, Pool("", sure)):
            is_too_large = fit.never_fits(request, Pool("", pool.hosts))
            unweighed.append("other pools" if is_too_large else "which jobs the machines accept")
        return Evidence(
            findings=tuple(found), demands=(Demand(request, [pool]),), unweighed=tuple(unweighed)
        )

    def _slots_that_meet(
        self, conditions: Sequence[str], about: str = "suitable"
    ) -> dict[str, Mapping[str, str]]:
        # `Absent` is named to get the slots of lost machines too.
        tests = ['SlotType =!= "Dynamic"', "Absent =?= true || Absent =!= true", *conditions]
        options = ["-constraint", " && ".join(f"({test})" for test in tests)]
        command = tables.status_command(f"{about} {self._job.serial}", options, _SLOT_COLUMNS)
        with self._runner.start(command) as reply:
            return {ad["name"]: ad for ad in tables.status_rows(reply) if "name" in ad}

    def _unmet(
        self, conditions: Sequence[str], ads: Mapping[str, object], *, can_grow: bool
    ) -> Finding:
        """Name the first condition that no machine meets by itself."""
        text = f"No machine has {words.listed(conditions)} together."
        for position, condition in enumerate(conditions[:_MOST_NAMED]):
            if not self._slots_that_meet([condition], f"condition {position}"):
                text = f"No machine has {condition}."
                break
        if "false" in conditions:
            text = "Its requirements are always false."
        meaning = "no machine in the pool meets its requirements"
        remedies = (Remedy("Change its requirements with condor_qedit, or submit it anew"),)
        # With `ads`, slots have come since the poll.
        if can_grow or ads:
            return Finding(Cause.CAPACITY, meaning, (text,))
        return Finding(Cause.BROKEN, meaning, (text,), remedies, proof=Proof.SIZE)


def _mismatch(found: analysis.Analysis) -> Iterator[Finding]:
    slots = words.count(found.machines, "slot")
    if not found.machines or found.rejected + found.refusing < found.machines:
        return
    blockers = [f"None of the {slots} now meets {_in_words(each)}." for each in found.unmet]
    if found.refusing:
        blockers = [
            f"Of the {slots}, {found.refusing} would suit it, but their own rules refuse it."
        ]
    blockers = blockers or [f"None of the {slots} meets all its requirements now."]
    yield Finding(Cause.CAPACITY, "no slot matches it now", tuple(blockers[:_MOST_NAMED]))


def _name(suitable: _Hosts, everything: _Hosts) -> str:
    if len(suitable) == len(everything):
        return "the pool"
    machines = {slot.machine for slot, _ in suitable}
    return machines.pop() if len(machines) == 1 else "the part of the pool that suits it"


def _takes_any(slot: Slot, ad: Mapping[str, str], disk: float) -> bool:
    """Whether a slot takes every job that fits it, and that needs this much disk."""
    has_disk = (tables.number(ad.get("disk")) or 0) >= disk
    return ad.get("open") == "true" and not slot.closed and has_disk


def _disk(asked: float, ads: Mapping[str, Mapping[str, str]]) -> Iterator[Finding]:
    """Yield a finding if no suitable slot has the disk that the job asks for.

    A slot's disk is what is free on its file system, so too little proves nothing for good.
    """
    sizes: list[Optional[float]] = [tables.number(ad.get("disk")) for ad in ads.values()]
    if None not in sizes and asked > (most := max(filter(None, sizes), default=0)):
        text = (
            f"It asks for {words.size(asked * 1024)} of disk, and no slot that suits it has more "
            f"than {words.size(most * 1024)}."
        )
        remedies = (Remedy("Ask for less with request_disk"),)
        yield Finding(Cause.CAPACITY, "no slot has the disk that it asks for", (text,), remedies)


def _in_words(condition: str) -> str:
    """Name a condition of a job's requirements.

    condor_submit writes the condition on cards, so its user would not know it.
    """
    if "countMatches(MY.RequireGPUs" in condition:
        return _REQUIRE_GPUS
    return f"its requirement {condition[:200]}"
