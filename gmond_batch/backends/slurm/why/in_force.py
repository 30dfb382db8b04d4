"""Which of the limits of two QOSs and of a chain of associations Slurm applies to a job."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Optional

from gmond_batch.backends.slurm.why.accounting import Accounting, QosOptions, Record, figures

_GROUP_KEYS = ("GrpTRES", "GrpJobs", "GrpTRESMins", "GrpTRESRunMins", "GrpWall", "GrpSubmitJobs")
_JOB_KEYS = ("MaxTRESPJ", "MaxTRESPN", "MaxWallPJ", "MaxTRESMinsPJ")
_USER_KEYS = ("MaxTRESPU", "MaxJobsPU", "MaxTRESRunMinsPU", "MaxSubmitJobsPU")
_ACCOUNT_KEYS = ("MaxTRESPA", "MaxJobsPA", "MaxTRESRunMinsPA", "MaxSubmitJobsPA")
#: A user's association has these, which a QOS's limits of that name with PU or PA override.
_OWN_KEYS = ("MaxJobs", "MaxSubmitJobs")
#: The limits of an association that a QOS's LimitFactor scales.
_SCALED = ("GrpTRES", "MaxTRESPJ")


class Holder(NamedTuple):
    """All that decides which limits a job is under."""

    user: str
    uid: str
    account: str
    qos: str
    partition: str
    #: Empty if the partition has none, and `None` if that cannot be seen.
    partition_qos: Optional[str]


class Limit(NamedTuple):
    #: As in "account proj1".
    holder: str
    of_association: bool
    #: Its key in `scontrol show assoc_mgr`, such as GrpTRES or MaxJobsPU.
    key: str
    #: A TRES, or empty for a count of jobs or a wall time.
    resource: str
    allowed: int
    used: float
    #: The minutes that running jobs may still use, for GrpTRESMins.
    promised: float = 0
    #: Whether all that could override or scale this limit has been read.
    certain: bool = True
    #: Whether a UsageFactor changes the minutes that a job is charged.
    weighted: bool = False


def limits(holder: Holder, accounting: Accounting) -> list[Limit]:
    """Return the limits that can keep a job waiting. Those on submitting refuse it instead."""
    return [limit for limit in all_limits(holder, accounting) if "Submit" not in limit.key]


def all_limits(holder: Holder, accounting: Accounting) -> list[Limit]:
    """List the limits that a job is under.

    For each key and resource, the first QOS to set a limit overrides all other holders.
    """
    titles = {holder.qos: f"its QOS {holder.qos}"}
    if holder.partition_qos and holder.partition_qos != holder.qos:
        titles[holder.partition_qos] = f"QOS {holder.partition_qos} of partition {holder.partition}"
    names = [name for name in reversed(titles) if name]
    options = {name: accounting.options.get(name) for name in names}
    if "OverPartQOS" in (options.get(holder.qos) or QosOptions()).flags:
        names.reverse()
    sees_qos = holder.partition_qos is not None and all(map(accounting.qos, names))
    sees_options = None not in options.values()

    of_qos: dict[tuple[str, str], Limit] = {}
    for name in names:
        for limit in _of_qos(holder, accounting, name, titles[name]):
            first = of_qos.setdefault((limit.key, limit.resource), limit._replace(certain=sees_qos))
            if first.holder != limit.holder and not sees_options:
                of_qos[limit.key, limit.resource] = first._replace(certain=False)

    known = [option for name in names if (option := options[name])]
    factor = next((option.limit_factor for option in known if option.limit_factor), None)
    found = list(of_qos.values())
    for limit in _of_associations(holder, accounting):
        rivals = [limit.key + suffix for suffix in ("", "PU", "PA")]
        if any((key, limit.resource) in of_qos for key in rivals):
            continue
        is_scaled = limit.key in _SCALED
        limit = limit._replace(certain=sees_qos and (sees_options or not is_scaled))
        if factor and is_scaled:
            title = f"{limit.holder.rstrip(',')}, with its QOS's LimitFactor of {factor:g},"
            limit = limit._replace(holder=title, allowed=int(limit.allowed * factor))
        found.append(limit)
    if any(option.usage_factor != 1 for option in known):
        return [limit._replace(weighted=True) for limit in found]
    return found


def _of_qos(holder: Holder, accounting: Accounting, name: str, title: str) -> Iterator[Limit]:
    qos = accounting.qos(name)
    if qos is None:
        return
    yield from _read(title, False, qos.own, (*_GROUP_KEYS, *_JOB_KEYS, "MinTRESPJ"))
    # Every user has the same limits, so any user's entry serves a poll, which ignores the use.
    user = qos.users.get(holder.uid, {}) if holder.uid else next(iter(qos.users.values()), {})
    yield from _read(f"{title} for user {holder.user}", False, user, _USER_KEYS)
    account = qos.accounts.get(holder.account, {})
    yield from _read(f"{title} for account {holder.account}", False, account, _ACCOUNT_KEYS)


def _of_associations(holder: Holder, accounting: Accounting) -> Iterator[Limit]:
    for each in accounting.associations(holder.account, holder.user, holder.partition):
        title, keys = f"account {each.account}", list(_GROUP_KEYS)
        if each.user:
            # A user's association shows the limits on single jobs that it inherits.
            title, keys = f"user {each.user} in {title}", [*keys, *_JOB_KEYS, *_OWN_KEYS]
            title += f" and partition {each.partition}" if each.partition else ""
        elif each.account != holder.account:
            title += f", a parent of its account {holder.account},"
        yield from _read(title, True, each.record, keys)


def _read(title: str, of_association: bool, record: Record, keys: Sequence[str]) -> Iterator[Limit]:
    for key in keys:
        for resource, (allowed, used) in figures(record, key).items():
            if allowed is None:
                continue
            promised = 0.0
            if key == "GrpTRESMins":
                _, promised = figures(record, "GrpTRESRunMins").get(resource, (None, 0))
            yield Limit(title, of_association, key, resource, allowed, used, promised)
