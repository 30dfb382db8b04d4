"""Judge all nodes' cards, and gather the idle ones by job."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Callable, NamedTuple

from gmond_batch.model import Job, Node, Placement
from gmond_batch.model.waste import Doubt, IdleJob, SharedNode, Unjudged
from gmond_batch.readings import bookings
from gmond_batch.readings.bookings import Tenant
from gmond_batch.readings.node import Finding, Verdict, any_of, judge
from gmond_batch.readings.readings import Readings
from gmond_batch.settings import Settings

Locate = Callable[[Sequence[Job]], Mapping[Job, tuple[Placement, ...]]]


class IdleCards(NamedTuple):
    jobs: tuple[IdleJob, ...]
    shared: tuple[SharedNode, ...]
    unjudged: tuple[Unjudged, ...]
    #: The nodes that have a busy card which nobody is said to hold.
    misnumbered: list[str]


def idle_cards(
    nodes: Sequence[Node],
    tenants: Sequence[Tenant],
    readings: Readings,
    settings: Settings,
    locate: Locate,
) -> IdleCards:
    """Find the idle cards. `locate` is called at most once, where counting cannot tell whose."""
    booked = [node for node in nodes if node.gpus_used]
    verdicts = _verdicts(booked, tenants, readings, settings)
    undecided = [node for node in booked if verdicts[node.name].needs_numbers]
    if suspects := _suspects(undecided, tenants, settings.idle_after):
        located = locate([tenant.job for tenant in suspects])
        placed = {t.key: t._replace(placements=located.get(t.job)) for t in suspects}
        tenants = [placed.get(tenant.key, tenant) for tenant in tenants]
        verdicts = _verdicts(booked, tenants, readings, settings)
    shared = [verdict.shared for verdict in verdicts.values() if verdict.shared]
    return IdleCards(
        jobs=_by_job(verdicts),
        shared=tuple(sorted(shared, key=lambda n: (-n.gpus_wasted * n.idle_seconds, n.host))),
        unjudged=tuple(entry for verdict in verdicts.values() for entry in verdict.unjudged),
        misnumbered=[name for name, verdict in verdicts.items() if verdict.unbooked_busy],
    )


def _verdicts(
    nodes: Sequence[Node], tenants: Sequence[Tenant], readings: Readings, settings: Settings
) -> dict[str, Verdict]:
    holdings = bookings.holdings(tenants, nodes)

    def verdict(node: Node) -> Verdict:
        if node.name not in readings.nodes:
            doubt = readings.unmatched.get(node.name, Doubt.NO_READING)
            return Verdict(unjudged=[Unjudged(node.name, node.gpus_used or 0, doubt)])
        reading, held = readings.nodes[node.name], holdings.get(node.name, ())
        return judge(node, reading, held, settings.idle_after, settings.card_order)

    return {node.name: verdict(node) for node in nodes}


def _suspects(nodes: Sequence[Node], tenants: Sequence[Tenant], idle_after: float) -> list[Tenant]:
    """The jobs whose cards must be known to judge these nodes."""
    if not nodes:
        return []
    on_node, suspects = bookings.by_node(tenants), {}
    for node in nodes:
        holders = bookings.possible_holders(node, on_node.get(node.name, []))
        if any(tenant.age >= idle_after for tenant in holders):
            suspects.update({t.key: t for t in holders if t.placements is None})
    return list(suspects.values())


def _by_job(verdicts: Mapping[str, Verdict]) -> tuple[IdleJob, ...]:
    found: defaultdict[int, dict[str, Finding]] = defaultdict(dict)
    for host, verdict in verdicts.items():
        for finding in verdict.findings:
            found[finding.tenant.key][host] = finding
    jobs = map(_idle_job, found.values())
    return tuple(sorted(jobs, key=lambda idle: (-idle.gpu_seconds, idle.job.id)))


def _idle_job(findings: Mapping[str, Finding]) -> IdleJob:
    tenant = next(iter(findings.values())).tenant
    cards = [card for finding in findings.values() for card in finding.cards]
    wasted = sum(share for share, _ in cards)
    placed = sum(placement.gpus for placement in tenant.placements or ())
    return IdleJob(
        job=tenant.job,
        hosts=tuple(findings),
        gpus=max(tenant.job.gpus or 0, placed, wasted),
        gpus_wasted=wasted,
        idle_seconds=min(seconds for _, seconds in cards),
        spells=tuple(sorted(cards, key=lambda card: -card[1])),
        holds_memory=any_of(finding.holds_memory for finding in findings.values()),
    )
