"""Apply the rules of `why` to a backend's evidence."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Optional

from gmond_batch.backends.why import room
from gmond_batch.backends.why.evidence import Evidence, Finding, Plan, Proof, Remedy
from gmond_batch.model import Cause, Job, Snapshot
from gmond_batch.model.privacy import Privacy
from gmond_batch.system import words

GRAVEST_FIRST = (Cause.BROKEN, Cause.HELD, Cause.POLICY, Cause.CAPACITY)


class Verdict(NamedTuple):
    """An answer without the job's id. Jobs are alike if their verdicts are equal."""

    cause: Cause
    reason: Optional[str]
    meaning: Optional[str]
    #: The gravest first.
    findings: tuple[Finding, ...]
    remedies: tuple[Remedy, ...]
    #: What to wait for. `None` unless all that is known to block the job passes with time.
    wait: Optional[str]
    plan: Optional[Plan]
    #: The time before which the job cannot start.
    earliest: Optional[int]
    #: The size of the request, in words. It is set only where nothing was found against it.
    asked: str
    unweighed: tuple[str, ...]
    notes: tuple[str, ...]


def judge(job: Job, evidence: Evidence, snapshot: Snapshot, privacy: Privacy) -> Verdict:
    plan = evidence.plan
    if plan is None and job.planned_start is not None:
        plan = Plan(job.planned_start, ",".join(job.planned_hosts))
    if plan and (plan.start < snapshot.taken or any(f.voids_plan for f in evidence.findings)):
        plan = None
    findings = [*filter(None, map(room.never, evidence.demands)), *evidence.findings]
    findings = list(_admissible(findings, evidence, plan))
    cause = _cause(job, findings, plan)
    if cause is Cause.BROKEN:
        findings = [finding for finding in findings if finding.wait is None]
    elif cause is Cause.CAPACITY or not findings:
        findings += filter(None, map(room.short, evidence.demands))
        findings += _short_licenses(job, evidence, snapshot)
    findings.sort(key=lambda finding: GRAVEST_FIRST.index(finding.cause))
    findings = [_as_visible(finding, privacy) for finding in findings]
    gravest = [finding for finding in findings if finding.cause is cause]
    times = [finding.until for finding in findings if finding.until]
    if plan and privacy.nodes:
        plan = Plan(plan.start)
    return Verdict(
        cause=cause,
        reason=evidence.reason or job.reason,
        meaning=gravest[0].meaning if gravest else evidence.meaning,
        findings=tuple(findings),
        remedies=tuple(dict.fromkeys(r for finding in findings for r in finding.remedies)),
        wait=_wait(cause, findings, evidence, plan),
        plan=plan,
        earliest=max(times) if times and cause is not Cause.BROKEN else None,
        asked="" if findings or not evidence.demands else room.asked(evidence.demands[0]),
        unweighed=() if privacy.queues else evidence.unweighed,
        notes=evidence.notes,
    )


def _admissible(
    findings: Sequence[Finding], evidence: Evidence, plan: Optional[Plan]
) -> Iterator[Finding]:
    """Drop the findings that the scheduler's plan refutes, and unproved claims of a fault."""
    can_grow = any(pool.can_grow for demand in evidence.demands for pool in demand.pools)
    for finding in findings:
        if plan and (finding.cause is Cause.BROKEN or (finding.until or 0) > plan.start):
            continue
        is_unproved = finding.proof is None or (finding.proof is Proof.SIZE and can_grow)
        if finding.cause is not Cause.BROKEN:
            yield finding
        elif is_unproved:
            yield finding._replace(cause=Cause.CAPACITY, proof=None, wait=None)
        else:
            yield finding._replace(wait=None, until=None)


def _short_licenses(job: Job, evidence: Evidence, snapshot: Snapshot) -> list[Finding]:
    choices = evidence.license_choices
    short = list(room.short_licenses(choices or job.licenses, snapshot.licenses or ()))
    if not choices:
        return short
    if len(short) < len(choices):
        return []
    *others, last = short
    return [*others, last._replace(blockers=(*last.blockers, "Any one of these is enough."))]


def _cause(job: Job, findings: Sequence[Finding], plan: Optional[Plan]) -> Cause:
    """Return the gravest cause of the poll's and the findings'. A planned job is not broken."""
    polled = job.cause or Cause.CAPACITY
    if plan and polled is Cause.BROKEN:
        polled = Cause.CAPACITY
    return min([polled, *(finding.cause for finding in findings)], key=GRAVEST_FIRST.index)


def _wait(
    cause: Cause, findings: Sequence[Finding], evidence: Evidence, plan: Optional[Plan]
) -> Optional[str]:
    """Say what to wait for, but only if all that blocks the job is known to pass with time."""
    if cause is Cause.BROKEN:
        return None
    if plan:
        return "for its planned start"
    # A part of the request that was not weighed may be one that can never be met.
    if evidence.unweighed and cause is Cause.CAPACITY:
        return None
    # Nor is it known to pass if the hold or the rule itself was not found.
    if all(finding.cause is not cause for finding in findings):
        return None
    waits = [finding.wait or "" for finding in findings]
    return words.listed(list(dict.fromkeys(waits))) if waits and all(waits) else None


def _as_visible(finding: Finding, privacy: Privacy) -> Finding:
    """Cut a finding down to its meaning, if its details would reveal what is hidden."""
    if not any(getattr(privacy, source.value) for source in finding.reveals):
        return finding
    blockers = (words.sentence(finding.meaning),)
    return finding._replace(blockers=blockers, remedies=(), shortages=(), mentions=(), until=None)
