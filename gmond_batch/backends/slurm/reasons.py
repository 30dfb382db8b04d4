"""Slurm's reasons for a job's wait, as causes."""

from __future__ import annotations

import re
from collections.abc import Container, Iterable, Mapping

from gmond_batch.errors import Error
from gmond_batch.model import Cause
from gmond_batch.system import hostlist

_HELD_STATES = ("REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT")

#: These may hold in only one of a job's partitions.
_REFUSED = (
    # A limit on the size of one job never passes. "Minutes" is no minimum.
    r"(?:Assoc|QOS)\w{0,40}(?:PerJob|PerNode|Min(?!ute|s))",
    r"Partition\w{0,40}Limit",
    "PartitionConfig",
    "MaxMemPerLimit",
    "(?:QOS|Account)NotAllowed",
    "Job's (?:QOS|account) not ",
    r"uid \d+ not in group ",
)
_BROKEN = (
    *_REFUSED,
    "DependencyNeverSatisfied",
    "BadConstraints",
    "Invalid",
    "JobLaunchFail",
    "JobHoldMaxRequeue",
    "(?i:launch.fail|user.env.retrieval)",
    "BurstBufferOperation",
    r"burst_buffer/\w+: JobHeldAdmin",
    "FrontEndDown",
    "License request .* no longer valid",
)
_HELD = (
    "JobHeld",
    "Dependency",
    "BeginTime",
    "(?i:job.requeued.in.)",
    "Reservation(?:Deleted|Invalid)",
    "Reservation .* (?:was deleted|is invalid)",
)
_LIMITS = (
    "Assoc",
    "QOS",
    # These are limits of a QOS too, although their names do not say so.
    r"Max\w{0,40}(?:PerAcc|RunMinsPerUser)",
    "AccountingPolicy",
)
_POLICY = (
    *_LIMITS,
    "JobArrayTaskLimit",
    "Partition(?:Down|Inactive)",
    "Reservation(?:,|$)",
    "ReqNodeNotAvail, Reserved for maintenance",
    "MaxPoweredUpNodes",
)

#: Slurm shows a planned start that has passed as the moment of its reply, however long ago that
#: was. So a start counts as planned only if it lies more than this many seconds ahead.
OVERDUE = 30

_UNAVAILABLE = "ReqNodeNotAvail, UnavailableNodes:"
_REASON = re.compile("(?:QOS)?[A-Z][a-z][A-Za-z]*")
#: Slurm's own reasons are far shorter. Only a list of nodes can be longer.
_LONGEST = 2000


def cause(state: str, reason: str, in_service: Container[str] = ()) -> Cause:
    """Return a pending job's cause. `in_service` has the names of the nodes in service."""
    if reason.startswith(_UNAVAILABLE):
        _, reason = _split_hosts(reason.removeprefix(_UNAVAILABLE), in_service)
    if _matches(_BROKEN, reason):
        return Cause.BROKEN
    if state in _HELD_STATES or _matches(_HELD, reason):
        return Cause.HELD
    return Cause.POLICY if _matches(_POLICY, reason) else Cause.CAPACITY


def blames_nodes_out(reason: str, in_service: Container[str]) -> bool:
    """Whether a reason names a node that is out of service. The job may not need that node."""
    if not reason.startswith(_UNAVAILABLE):
        return False
    hosts, _ = _split_hosts(reason.removeprefix(_UNAVAILABLE), in_service)
    return not all(host in in_service for host in hosts)


def is_limit(reason: str) -> bool:
    """Whether a reason names a limit of an association or of a QOS."""
    return _matches(_LIMITS, reason)


def is_refusal(reason: str) -> bool:
    """Whether a reason calls a job broken only in the partition that Slurm tried last."""
    return _matches(_REFUSED, reason)


def counts_nodes(reason: str) -> bool:
    """Whether a limit's reason would pass if Slurm picked another number of nodes."""
    return _matches((r"(?:Assoc|QOS)\w{0,40}(?:PerNode|NodePerJob|MinNode)",), reason)


def weighs_time(reason: str) -> bool:
    """Whether a refusal would pass if Slurm cut the job's time limit, as --time-min lets it."""
    return _matches(("PartitionTimeLimit", r"(?:Assoc|QOS)\w{0,40}Min(?:ute)?sPerJob"), reason)


def keeps_plan(row: Mapping[str, str], hosts: Iterable[str], in_service: Container[str]) -> bool:
    """Whether a start that is planned on these hosts still stands.

    Slurm goes on showing a plan after the job was held or limited, or after its nodes went out.
    For a constraint with counts, such as `a*1&b*1`, 22.05 plans starts that never come.
    """
    if "*" in row.get("Feature", ""):
        return False
    reason = row["Reason"]
    is_in_line = reason.startswith("ReqNodeNotAvail") or cause("", reason) is Cause.CAPACITY
    return is_in_line and (not in_service or all(host in in_service for host in hosts))


def _matches(patterns: tuple[str, ...], reason: str) -> bool:
    """Whether any part of a reason begins with one of the patterns.

    A partly held array has a merged reason, with commas between its parts.
    """
    return bool(re.search(f"(?:^|,)(?:{'|'.join(patterns)})", reason[:_LONGEST]))


def _split_hosts(text: str, in_service: Container[str]) -> tuple[list[str], str]:
    """The hosts of a list, and the reasons that a merged array has appended to it."""
    try:
        names = hostlist.expand(text)
    except Error:
        return [text], ""
    merged = []
    while len(names) > 1 and names[-1] not in in_service and _REASON.fullmatch(names[-1]):
        merged.append(names.pop())
    return names, ",".join(merged)
