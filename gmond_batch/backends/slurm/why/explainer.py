"""Gather the evidence on why a Slurm job waits."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import Optional

from gmond_batch.backends.parsing.records import UNREADABLE
from gmond_batch.backends.slurm import reasons
from gmond_batch.backends.slurm.why import ask, holds, meanings, obstacles, partitions, remedies
from gmond_batch.backends.slurm.why.accounting import Accounting
from gmond_batch.backends.slurm.why.ask import Ask, Row
from gmond_batch.backends.slurm.why.dependencies import Dependencies
from gmond_batch.backends.slurm.why.inquiry import Inquiry
from gmond_batch.backends.slurm.why.line import Line
from gmond_batch.backends.slurm.why.obstacles import Obstacles, Way
from gmond_batch.backends.slurm.why.reserved import Reservations
from gmond_batch.backends.why import proofs, room
from gmond_batch.backends.why.evidence import Evidence, Finding, Proof, Remedy, Source
from gmond_batch.backends.why.request import Demand
from gmond_batch.backends.why.verdict import GRAVEST_FIRST
from gmond_batch.errors import Error, ReplyError
from gmond_batch.model import Cause, Job
from gmond_batch.system import hostlist

#: The fields of a row that no evidence rests on, unless `_is_unique` says so.
_IDENTITY = {"JobID", "ArrayJobID", "ArrayTaskID", "Name", "PriorityLong", "EndTime"}
_ANEW = Remedy("Submit it anew with another request, or ask the administrator")


class Explainer:
    """Answers about the jobs of one Snapshot."""

    def __init__(self, inquiry: Inquiry, accounting: Accounting) -> None:
        self.snapshot = inquiry.snapshot
        self._inquiry = inquiry
        self._site = inquiry.site
        self._accounting = accounting
        is_enforced = self._site.config.enforces_limits or not self._site.config
        self._obstacles = Obstacles(self._site, accounting if is_enforced else None)
        self._line = Line(inquiry)
        self._reservations = Reservations(inquiry, self._line)
        self._dependencies = Dependencies(inquiry)

    def evidence(self, job: Job) -> Evidence:
        try:
            return self._evidence(job, self._row(job))
        except UNREADABLE as error:
            raise ReplyError(f"a reply cannot be read ({type(error).__name__})") from None

    def likeness(self, job: Job) -> Optional[Hashable]:
        try:
            row = self._row(job)
        except (Error, *UNREADABLE):
            return None
        if _is_unique(row):
            return None
        return frozenset(item for item in row.items() if item[0] not in _IDENTITY)

    def place(self, job: Job) -> Optional[str]:
        try:
            place = self._line.place(job, self._row(job))
        except UNREADABLE as error:
            raise ReplyError(f"a reply cannot be read ({type(error).__name__})") from None
        return place or self._inquiry.failures.get("the other jobs")

    def _row(self, job: Job) -> Row:
        row = self._inquiry.request(job.id, job.serial or job.id)
        if row is None:
            raise ReplyError("the job has just left the queue")
        # The reason can change between two queries, and the cause rests on the poll's.
        return {**row, "Reason": job.reason or "None"}

    def _evidence(self, job: Job, row: Row) -> Evidence:
        others = self._other_components(row)
        findings = [
            *holds.findings(job, row, self._inquiry),
            *self._dependencies.findings(job, row),
        ]
        parts = [self._weigh(row, "It")]
        parts += [self._weigh(other, f"Its component {other['JobID']}") for other in others]
        findings += [finding for part in parts for finding in part.findings]
        reason, cause = row["Reason"], job.cause or Cause.CAPACITY
        demands = tuple(demand for part in parts for demand in part.demands)
        plan = self._line.plan([row, *others])
        if cause is Cause.CAPACITY and not any(finding.proof for finding in findings):
            hosts = {name for demand in demands for pool in demand.pools for name in pool.by_name}
            findings += self._line.behind_broken(hosts, plan)
        meaning = meanings.meaning(reason)
        if cause is not Cause.BROKEN and len(job.queues) > 1 and reasons.is_refusal(reason):
            meaning = "one of its partitions refuses it, but another may take it"
        elif cause is not Cause.BROKEN and reasons.weighs_time(reason):
            meaning = "its time limit is too long, but Slurm may cut it (--time-min)"
        if cause is Cause.BROKEN and not any(finding.proof for finding in findings):
            findings.append(_by_reason_alone(meaning))
        findings = remedies.with_one_time_limit(findings)
        return Evidence(
            meaning=meaning,
            findings=tuple(_no_graver(finding, cause) for finding in findings),
            demands=demands,
            unweighed=tuple(dict.fromkeys(text for part in parts for text in part.unweighed)),
            license_choices=ask.license_choices(row.get("Licenses", "")),
            plan=plan,
            notes=tuple(self._notes(row, findings)),
        )

    def _other_components(self, row: Row) -> list[Row]:
        leader = row.get("HetJobID")
        if not leader:
            return []
        serials = [each["JobID"] for each in self._inquiry.job(leader)]
        rows = (self._inquiry.request(leader, s) for s in serials if s != row["JobID"])
        return [other for other in rows if other]

    def _weigh(self, row: Row, subject: str) -> Evidence:
        """Weigh one request against its partitions, and against the reservations on them."""
        asked = self._site.ask(row)
        ways = self._obstacles.ways(asked)
        if obstacles.is_broken(asked, ways):
            return Evidence(findings=tuple(_proofs(asked, ways, subject)))
        ways = self._best(ways)
        findings = [finding for way in ways for finding in self._findings(asked, way)]
        unweighed = tuple(self._unweighed(row, asked, ways))
        pools = [way.pool for way in ways if way.pool]
        if not pools or len(pools) < len(ways):
            return Evidence(findings=tuple(findings), unweighed=unweighed)
        demand = Demand(asked.request, pools, subject)
        findings += _restarting(demand, self._site.drained_in_reboot)
        if row.get("Reservation"):
            demands, reserved = self._reservations.inside(demand, asked, row)
        elif magnet := self._reservations.magnet(demand, asked):
            demands, reserved = [demand], []
            unweighed += (f"reservations, since the magnetic one {magnet} may take it",)
        else:
            demands = [self._reservations.outside(demand)]
            reserved = list(self._reservations.in_the_way(demand, asked, row["JobID"]))
        if reasons.cause("", asked.reason) is Cause.HELD:
            # What is reserved now says nothing of the time at which it will join the line.
            reserved = [finding for finding in reserved if finding.wait is None]
        elif meanings.says(asked.reason, "ReqNodeNotAvail, Reserved"):
            reserved = [finding._replace(cause=Cause.POLICY) for finding in reserved]
        return Evidence(
            findings=(*findings, *reserved), demands=tuple(demands), unweighed=unweighed
        )

    def _best(self, ways: Sequence[Way]) -> list[Way]:
        """The partitions in which the least is known against a job."""

        def against(way: Way) -> tuple[bool, bool, bool]:
            return way.is_closed, way.is_doubtful, bool(list(self._stopped(way)))

        least = min(map(against, ways), default=None)
        return [way for way in ways if against(way) == least]

    def _stopped(self, way: Way) -> Iterator[Finding]:
        return partitions.stopped(way.partition, self._site.partitions.get(way.partition, {}))

    def _findings(self, asked: Ask, way: Way) -> Iterator[Finding]:
        # Slurm lets a job into the line only if it keeps the partition's rules, or is exempt.
        if len(asked.partitions) > 1 or not meanings.says(asked.reason, "Resources|Priority"):
            yield from way.refusals
        yield from way.limits
        yield from self._stopped(way)

    def _unweighed(self, row: Row, asked: Ask, ways: Sequence[Way]) -> Iterator[str]:
        if asked.constraint and not self._site.weighs(asked.constraint):
            yield f"its constraint {asked.constraint}"
        yield from row.get("Unweighed", "").splitlines()
        hosts = [host for way in ways if way.pool for host in way.pool.hosts]
        for resource, _ in asked.request.total:
            if any(host.stocks.get(resource, True) is None for host in hosts):
                yield f"the use of {resource}, which Slurm does not show"
        if "topology" in asked.reason.lower():
            yield "the network's topology"
        for way in ways:
            yield from partitions.unweighed(way.partition, self._site.partitions)

    def _notes(self, row: Row, findings: Sequence[Finding]) -> Iterator[str]:
        reason = row["Reason"]
        if self._site.config.release >= "23" and not reasons.is_refusal(reason):
            for partition, rule in self._obstacles.open_account_rules(self._site.ask(row)):
                yield (
                    f"Partition {partition} {rule}. The parents of its account {row['Account']} "
                    "are not known; unless one of them is admitted, it will never start there."
                )
        if not self._site.sees_nodes:
            yield "Slurm hides its nodes from you, so what is free on them is not known."
        if reasons.is_limit(reason) and not any(finding.blockers for finding in findings):
            if self._accounting.error:
                yield f"Slurm could not be asked for its limits: {self._accounting.error}."
            elif self._site.config.get("PrivateData", "none") != "none":
                yield "Slurm does not show that limit to be reached. PrivateData may hide it."
            else:
                yield "The figures that Slurm shows do not tell which limit that is."
        yield from self._inquiry.failures.values()


def _is_unique(row: Row) -> bool:
    """Whether the evidence rests on which job it is, and not only on what it asks for."""
    is_singleton = "singleton" in row.get("Dependency", "")
    is_requeued = row.get("RestartCnt", "0") not in ("", "0")
    return bool(row.get("HetJobID")) or is_singleton or is_requeued or "JobArray" in row["Reason"]


def _proofs(asked: Ask, ways: Sequence[Way], subject: str) -> Iterator[Finding]:
    """What breaks a request in each of its partitions."""
    is_refused_by_all = len(ways) > 1 and reasons.is_refusal(asked.reason)
    for way in ways:
        if way.pool and (too_large := room.never(Demand(asked.request, [way.pool], subject))):
            yield too_large
        for finding in way.findings:
            if finding.proof or (is_refused_by_all and finding.cause is Cause.BROKEN):
                yield finding._replace(proof=finding.proof or Proof.SCHEDULER)
    if subject != "It" and reasons.cause("", asked.reason) is Cause.BROKEN:
        blockers = (f"{subject} cannot start: {asked.reason}.",)
        meaning = "one of its components is broken"
        yield Finding(Cause.BROKEN, meaning, blockers, proof=Proof.SCHEDULER, reveals=())


def _restarting(demand: Demand, drained: set[str]) -> Iterator[Finding]:
    """Name the `drained` nodes that a job needs. A restart does not end every drain."""
    drained = {name for name in drained if any(name in pool.by_name for pool in demand.pools)}
    if not drained:
        return
    needed = drained.intersection(demand.request.named)
    rest = [replace(p, hosts=[h for h in p.hosts if h.name not in drained]) for p in demand.pools]
    if needed or proofs.never_met(demand._replace(pools=rest)):
        yield Finding(
            Cause.CAPACITY,
            "nodes that it needs are drained for a restart",
            (f"It must wait for the drain and restart of {hostlist.fold(needed or drained)}.",),
            (Remedy("Ask the administrator if the drain outlasts the restart"),),
            reveals=(Source.NODES,),
        )


def _by_reason_alone(meaning: Optional[str]) -> Finding:
    meaning = meaning or "Slurm will not start it as it is"
    return Finding(Cause.BROKEN, meaning, (), (_ANEW,), proof=Proof.SCHEDULER, reveals=())


def _no_graver(finding: Finding, cause: Cause) -> Finding:
    """Give a finding the poll's cause if its own is graver, unless it proves the job broken."""
    is_graver = GRAVEST_FIRST.index(finding.cause) < GRAVEST_FIRST.index(cause)
    is_changed = is_graver and finding.cause is not Cause.BROKEN
    return finding._replace(cause=cause) if is_changed else finding
