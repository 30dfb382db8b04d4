"""Weigh a request against the rules, the limits and the size of each of its partitions."""

from __future__ import annotations

from typing import NamedTuple, Optional

from gmond_batch.backends.parsing.records import Memo
from gmond_batch.backends.slurm import reasons
from gmond_batch.backends.slurm.why import charge, in_force, limits, partitions
from gmond_batch.backends.slurm.why.accounting import Accounting
from gmond_batch.backends.slurm.why.ask import Ask
from gmond_batch.backends.slurm.why.in_force import Holder, Limit
from gmond_batch.backends.slurm.why.site import Site
from gmond_batch.backends.why import fit
from gmond_batch.backends.why.evidence import Finding
from gmond_batch.backends.why.request import Pool
from gmond_batch.model import Cause


class Way(NamedTuple):
    """One of a job's partitions, and what stands in the job's way there."""

    partition: str
    pool: Optional[Pool]
    #: The partition's rules that the job breaks, and the limits that it meets.
    refusals: tuple[Finding, ...]
    limits: tuple[Finding, ...]
    #: Whether the job would not fit the hosts in service even if they were idle.
    too_large: bool
    #: Whether it would exceed a limit on some nodes and not on others.
    varies: bool

    @property
    def findings(self) -> tuple[Finding, ...]:
        return (*self.refusals, *self.limits)

    @property
    def is_closed(self) -> bool:
        return self.too_large or any(finding.proof for finding in self.findings)

    @property
    def is_doubtful(self) -> bool:
        """Whether it is closed, or the job breaks a rule here from which it may be exempt."""
        return self.too_large or any(finding.cause is Cause.BROKEN for finding in self.findings)


class Obstacles:
    """Without `accounting`, no limit is weighed."""

    def __init__(self, site: Site, accounting: Optional[Accounting]) -> None:
        self._site = site
        self._limits: Memo[Holder, list[Limit]] = Memo(
            lambda holder: in_force.limits(holder, accounting) if accounting else []
        )
        self._is_safe = site.config.lists("AccountingStorageEnforce", "safe")

    def ways(self, asked: Ask) -> list[Way]:
        return [self._way(asked, name) for name in asked.partitions]

    def _way(self, asked: Ask, name: str) -> Way:
        site = self._site
        pool, record = site.pool(asked, name), site.partitions.get(name, {})
        refusals = tuple(partitions.refusals(asked, name, record))
        met: tuple[Finding, ...] = ()
        doubts: tuple[Finding, ...] = ()
        partition_qos = record["QoS"].replace("N/A", "") if "QoS" in record else None
        holder = Holder(asked.user, asked.uid, asked.account, asked.qos, name, partition_qos)
        if found := self._limits[holder]:
            size = charge.of(asked, site, name, pool)
            met = tuple(limits.weigh(asked, size, found, safe=self._is_safe))
            doubts = tuple(limits.doubts(asked, size, found, safe=self._is_safe))
        too_large = pool is not None and fit.never_fits(asked.request, pool)
        return Way(name, pool, refusals, (*met, *doubts), too_large, bool(doubts))


def is_broken(asked: Ask, ways: list[Way]) -> bool:
    """Whether Slurm's reason, or what was found in each partition, proves a job broken.

    Slurm's reason is about the partition and the nodes that it tried last. So a refusal breaks a
    job of several partitions only if something is found against it in each, and a limit's reason
    proves nothing where other nodes could give the job another size.
    """
    if ways and all(way.is_closed for way in ways):
        return True
    reason, request = asked.reason, asked.request
    if reasons.cause("", reason) is not Cause.BROKEN:
        return False
    if reasons.counts_nodes(reason) and request.most_nodes != request.least_nodes:
        return False
    if reasons.is_limit(reason) and any(way.varies for way in ways):
        return False
    return len(ways) < 2 or not reasons.is_refusal(reason) or all(way.is_doubtful for way in ways)
