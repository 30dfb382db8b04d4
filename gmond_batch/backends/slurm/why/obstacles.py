"""Weigh a request against the rules, the limits and the size of each of its partitions."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple, Optional

from gmond_batch.backends.parsing.records import Memo
from gmond_batch.backends.slurm import reasons
from gmond_batch.backends.slurm.scontrol import Record
from gmond_batch.backends.slurm.why import charge, in_force, limits, partitions
from gmond_batch.backends.slurm.why.accounting import Accounting
from gmond_batch.backends.slurm.why.ask import Ask, Row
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
        self._accounting = accounting
        self._is_safe = site.config.lists("AccountingStorageEnforce", "safe")

    def ways(self, asked: Ask) -> list[Way]:
        return [self._way(asked, name) for name in asked.partitions]

    def bars_account(self, row: Row) -> bool:
        """Whether each of a job's partitions is proved to refuse its account."""
        return all(
            (lineage := self._lineage(record, row.get("Account", ""), row["UserName"]))
            and partitions.access_rule(record, "Accounts", lineage)
            for record in _records(self._site, row)
        )

    def open_account_rules(self, row: Row) -> Iterator[tuple[str, str]]:
        """Each partition with a rule that refuses a job's account, unless a hidden parent helps."""
        account = row.get("Account", "")
        for name, record in zip(row["Partition"].split(","), _records(self._site, row)):
            rule = partitions.access_rule(record, "Accounts", [account])
            if (
                rule
                and "AllowAccounts" in record
                and not self._lineage(record, account, row["UserName"])
            ):
                yield name, rule

    def _lineage(self, partition: Record, account: str, user: str) -> list[str]:
        """A job's account and all its parents, for which a partition's rule holds from 23.02.

        It is empty where the partition has no such rule, or too little is known to apply it.
        """
        if not self._accounting or self._site.config.release < "23":
            return []
        if account in partition.get("DenyAccounts", "").split(","):
            return [account] if account else []
        if partition.get("AllowAccounts") == "ALL" or not partition:
            return []
        names = [each.account for each in self._accounting.associations(account, user)]
        return names if names[-1:] == ["root"] else []

    def _way(self, asked: Ask, name: str) -> Way:
        site = self._site
        pool, record = site.pool(asked, name), site.partitions.get(name, {})
        lineage = self._lineage(record, asked.account, asked.user)
        by_name = site.config.release < "23" or (not lineage and reasons.is_refusal(asked.reason))
        ruled = asked if by_name else asked._replace(account="")
        refusals = tuple(partitions.refusals(ruled, name, record, lineage))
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
    return reasons.is_limit(row["Reason"]) or (
        site.config.release >= "23"
        and any(
            partitions.access_rule(record, "Accounts", [row.get("Account", "")])
            for record in _records(site, row)
        )
    )


def _records(site: Site, row: Row) -> list[Record]:
    return [site.partitions.get(name, {}) for name in row["Partition"].split(",")]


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
