"""What a partition's own rules do not allow."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Optional

from gmond_batch.backends.parsing.values import duration, natural, or_none
from gmond_batch.backends.slurm.scontrol import Record
from gmond_batch.backends.slurm.why import remedies
from gmond_batch.backends.slurm.why.ask import Ask
from gmond_batch.backends.why.evidence import Finding, Proof, Remedy, Source
from gmond_batch.backends.why.request import MEMORY
from gmond_batch.limits import MIB
from gmond_batch.model import Cause
from gmond_batch.system import durations, words

_ELSEWHERE = "or to another partition"
_USUAL = {
    "MaxCPUsPerNode": "UNLIMITED",
    "MaxCPUsPerSocket": "UNLIMITED",
    "ExclusiveUser": "NO",
    "ReqResv": "NO",
}


def bars(name: str, partition: Record, lineage: Sequence[str], qos: str) -> Iterator[Finding]:
    """Yield the rules that keep out a job's account or QOS. `lineage` begins with the account.

    Nothing exempts a job from these, yet Slurm can go on giving it another reason, and a plan.
    """
    one_qos = [qos] if qos and "," not in qos else []
    for noun, key, own in (("account", "Accounts", lineage), ("QOS", "Qos", one_qos)):
        if own and (rule := access_rule(partition, key, own)):
            yield Finding(
                Cause.BROKEN,
                f"its {noun} may not be used there",
                (f"Partition {name} {rule}; its {noun} is {own[0]}.",),
                (Remedy(f"Submit it anew under another {noun}, {_ELSEWHERE}"),),
                proof=Proof.SCHEDULER,
                reveals=(Source.QUEUES,),
                voids_plan=True,
            )


def refusals(asked: Ask, name: str, partition: Record) -> Iterator[Finding]:
    """Yield each rule on size and time that the job breaks.

    A QOS, a reservation or an operator can exempt a job from a rule, so each counts as a proof only
    once Slurm's reason agrees.
    """
    for reasons, meaning, blocker, remedy in _broken_rules(asked, partition):
        agrees = re.search(f"(?:^|,)(?:{reasons})", asked.reason)
        yield Finding(
            Cause.BROKEN,
            meaning,
            (f"Partition {name} {blocker}.",),
            (remedy,),
            proof=Proof.SCHEDULER if agrees else None,
            reveals=(Source.QUEUES,),
        )


def stopped(name: str, partition: Record) -> Iterator[Finding]:
    if partition.get("State") in ("DOWN", "INACTIVE"):
        yield Finding(
            Cause.POLICY,
            "its partition is stopped",
            (f"Partition {name} is stopped: it starts no jobs.",),
            (Remedy("Ask the administrator when it opens, or use another partition"),),
            reveals=(Source.QUEUES,),
        )


def unweighed(name: str, partitions: Mapping[str, Record]) -> Iterator[str]:
    """The settings of a partition that can keep a job waiting, and that are not weighed."""
    for key, usual in _USUAL.items():
        if partitions.get(name, {}).get(key, usual) != usual:
            yield f"{key} of partition {name}"


def _broken_rules(asked: Ask, partition: Record) -> Iterator[tuple[str, str, str, Remedy]]:
    """Yield the rules of a partition that a request breaks.

    Each item has a pattern of Slurm's reasons, a meaning, a blocker and a remedy.
    """
    seconds = or_none(duration, partition.get("MaxTime"))
    is_endless = asked.least_minutes is None and "PartitionTimeLimit" in asked.reason
    if seconds and (is_endless or (asked.least_minutes or 0) > math.ceil(seconds / 60)):
        time = durations.span(asked.minutes * 60) if asked.minutes else "unlimited time"
        yield (
            "PartitionTimeLimit",
            "its time limit is longer than the partition allows",
            f"allows {durations.span(seconds)} (MaxTime); it asks for {time}",
            remedies.shorten(asked, seconds // 60),
        )
    if rule := _node_rule(asked, partition):
        yield (
            "PartitionNodeLimit|PartitionConfig",
            "the partition does not allow that number of nodes",
            rule,
            Remedy(f"Submit it anew for another number of nodes, {_ELSEWHERE}"),
        )
    most = _count(partition, "MaxMemPerNode")
    memory = dict(asked.request.each_node).get(MEMORY, 0)
    if most and memory > most * MIB:
        yield (
            "MaxMemPerLimit",
            "it asks for more memory than is allowed",
            f"allows {words.size(most * MIB)} of memory on each node (MaxMemPerNode); "
            f"it asks for {words.size(memory)}",
            Remedy(f"Submit it anew with less memory, {_ELSEWHERE}"),
        )


def _node_rule(asked: Ask, partition: Record) -> Optional[str]:
    nodes, most_asked = asked.request.least_nodes, asked.request.most_nodes
    least, most = _count(partition, "MinNodes"), _count(partition, "MaxNodes")
    if least and most_asked and most_asked < least:
        return f"requires at least {words.count(least, 'node')} (MinNodes); it asks for {nodes:,}"
    # Slurm refuses a range that ends above the rule, although fewer nodes would do.
    if most is not None and max(nodes, asked.upper_nodes or 0) > most:
        asks = f"{nodes:,}" if nodes > most else f"up to {asked.upper_nodes:,}"
        return f"allows {words.count(most, 'node')} for one job (MaxNodes); it asks for {asks}"
    return None


def access_rule(partition: Record, key: str, own: Sequence[str]) -> Optional[str]:
    """The rule on "Accounts" or "Qos" that keeps out a job that goes by these names."""
    allowed = partition.get(f"Allow{key}", "ALL").split(",")
    if allowed != ["ALL"]:
        is_allowed = any(name in allowed for name in own)
        return None if is_allowed else f"admits only {words.listed(allowed)} (Allow{key})"
    denied = partition.get(f"Deny{key}", "").split(",")
    is_denied = any(name in denied for name in own)
    return f"refuses {words.listed(denied)} (Deny{key})" if is_denied else None


def _count(partition: Record, key: str) -> Optional[int]:
    return or_none(natural, partition.get(key))
