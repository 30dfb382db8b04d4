"""Weigh a request against the rules, the limits and the size of each of its partitions."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple, Optional

from gmond_batch.backends.parsing.records import UNREADABLE, Memo
from gmond_batch.backends.slurm import reasons
from gmond_batch.backends.slurm.scontrol import Record
from gmond_batch.backends.slurm.why import charge, in_force, limits, meanings, partitions
from gmond_batch.backends.slurm.why.accounting import Accounting
from gmond_batch.backends.slurm.why.ask import Ask, Row
from gmond_batch.backends.slurm.why.in_force import Holder, Limit
from gmond_batch.backends.slurm.why.site import Site
from gmond_batch.backends.why import fit
from gmond_batch.backends.why.evidence import Finding
from gmond_batch.backends.why.request import Pool
from gmond_batch.errors import Error
from gmond_batch.model import Cause

_ENFORCE = "AccountingStorageEnforce"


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
    """Finds what stands in a job's way. Without `accounting`, no limit is weighed."""

    def __init__(self, site: Site, accounting: Optional[Accounting]) -> None:
        self._site = site
        self._limits: Memo[Holder, list[Limit]] = Memo(
            lambda holder: in_force.limits(holder, accounting) if accounting else []
        )
        self._accounting = accounting
        self._is_safe = site.config.lists(_ENFORCE, "safe")

    def ways(self, asked: Ask) -> list[Way]:
        return [self._way(asked, name) for name in asked.partitions]

    def is_barred(self, row: Row) -> bool:
        """Whether each of a job's partitions is proved to refuse its account or its QOS."""
        try:
            asked = self._site.ask(row)
        except (Error, *UNREADABLE):
            return False
        return all(self._bars(asked, name) for name in asked.partitions)

    def open_account_rules(self, asked: Ask) -> Iterator[tuple[str, str]]:
        """Each partition with a rule that refuses a job's account, unless a hidden parent helps."""
        for name in asked.partitions:
            record = self._site.partitions.get(name, {})
            rule = partitions.access_rule(record, "Accounts", [asked.account])
            if (
                rule
                and asked.account
                and "AllowAccounts" in record
                and not self._lineage(asked, record)
            ):
                yield name, rule

    def _bars(self, asked: Ask, name: str) -> list[Finding]:
        record = self._site.partitions.get(name, {})
        return list(partitions.bars(name, record, self._lineage(asked, record), asked.qos))

    def _lineage(self, asked: Ask, partition: Record) -> list[str]:
        """A job's account, and from 23.02 its parents, as far as a partition's rule needs them.

        It is empty where too little is known to apply that rule.
        """
        account, config = asked.account, self._site.config
        if not (account and partition) or partition.get("AllowAccounts") == "ALL":
            return []
        is_said = meanings.says(asked.reason, "AccountNotAllowed|Job's account not")
        is_enforced = config.enforces_limits or config.lists(_ENFORCE, "associations")
        if not (is_said or is_enforced):
            return []
        if config.release < "23" or account in partition.get("DenyAccounts", "").split(","):
            return [account]
        chain = self._accounting.associations(account, asked.user) if self._accounting else []
        if chain and chain[-1].account == "root":
            return [each.account for each in chain]
        return [account] if is_said else []

    def _way(self, asked: Ask, name: str) -> Way:
        site = self._site
        pool, record = site.pool(asked, name), site.partitions.get(name, {})
        refusals = (*self._bars(asked, name), *partitions.refusals(asked, name, record))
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


def needs_accounting(site: Site, row: Row) -> bool:
    """Whether a job waits on a limit, or only its account's parents can tell if it is let in."""
    if reasons.is_limit(row["Reason"]):
        return True
    records = (site.partitions.get(name, {}) for name in row["Partition"].split(","))
    return site.config.release >= "23" and any(
        partitions.access_rule(record, "Accounts", [row.get("Account", "")]) for record in records
    )


def is_broken(asked: Ask, ways: list[Way]) -> bool:
    """Whether Slurm's reason, or what was found in each partition, proves a job broken.

    Slurm's reason is about the partition and the nodes that it tried last. So a refusal breaks a
    job of several partitions only if something is found against it in each, and it proves nothing
    where other nodes, or a shorter time, could give the job another size.
    """
    if ways and all(way.is_closed for way in ways):
        return True
    reason, request = asked.reason, asked.request
    if reasons.cause("", reason) is not Cause.BROKEN:
        return False
    if reasons.counts_nodes(reason) and request.most_nodes != request.least_nodes:
        return False
    if reasons.weighs_time(reason) and asked.time_min:
        return False
    if reasons.is_limit(reason) and any(way.varies for way in ways):
        return False
    return len(ways) < 2 or not reasons.is_refusal(reason) or all(way.is_doubtful for way in ways)
