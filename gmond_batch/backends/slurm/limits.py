"""What each partition allows: its own limits, and those of the QOS that it names."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Optional

from gmond_batch.backends.parsing.records import UNREADABLE
from gmond_batch.backends.parsing.values import duration, natural
from gmond_batch.backends.slurm import nodes, scontrol, tres
from gmond_batch.errors import ReplyError
from gmond_batch.limits import MIB
from gmond_batch.model import Limits, Node, Queue
from gmond_batch.runner import Runner

Record = scontrol.Record

_UNSET = ("", "N", "N/A", "NONE", "UNLIMITED", "INFINITE")


def read(
    runner: Runner,
    queues: Sequence[Queue],
    hosts: Sequence[Node],
    config: Record,
    partitions: Optional[Mapping[str, Record]] = None,
) -> list[Queue]:
    """The queues with their limits, and the partitions that sinfo misses as they have no nodes.

    `partitions` are scontrol's records, if this poll has asked for them already.
    """
    known = {queue.name: queue for queue in queues}
    partitions = partitions or scontrol.partitions(runner)
    for queue in queues:
        if queue.nodes and queue.name not in partitions:
            raise ReplyError(f"scontrol's output is cut short: it lacks the partition {queue.name}")
    qos = _enforced_qos(runner, partitions, config)
    cpus = {host.name: host.cpus for host in hosts}
    for name, partition in partitions.items():
        members = known[name].nodes if name in known else ()
        try:
            queue = nodes.queue(name, partition["State"], members)
            node_cpus = [cpus[member] for member in members or ()]
            limits = _limits(partition, qos.get(name, {}), config, node_cpus)
        except UNREADABLE as error:
            raise ReplyError(f"scontrol's output is garbled: partition {name} ({error})") from None
        known[name] = replace(queue, limits=limits, attributes=partition)
    return list(known.values())


def _enforced_qos(
    runner: Runner, partitions: Mapping[str, Record], config: Record
) -> dict[str, Record]:
    """The QOS of each partition that has one. slurmctld knows them, so slurmdbd is left alone."""
    named = {name: p["QoS"] for name, p in partitions.items() if p.get("QoS", "N/A") != "N/A"}
    if not named or "limits" not in config.get("AccountingStorageEnforce", "").split(","):
        return {}
    wanted = sorted(set(named.values()))
    command = scontrol.command("qos", "show", "assoc_mgr", "flags=qos", f"qos={','.join(wanted)}")
    listed = scontrol.records(scontrol.whole_text(runner.run(command)), "QOS", "UsageRaw")
    found = {_without_count(name): record for name, record in listed.items()}
    for name in wanted:
        if name not in found:
            raise ReplyError(f"scontrol's output is cut short: it lacks the QOS {name}")
    return {partition: found[name] for partition, name in named.items()}


def _limits(partition: Record, qos: Record, config: Record, node_cpus: Sequence[int]) -> Limits:
    per_job = tres.amounts(qos.get("MaxTRESPJ", ""))
    wall_time = _least(_time(partition["MaxTime"]), _number(qos.get("MaxWallPJ"), 60))
    cpu_time = _number(tres.amounts(qos.get("MaxTRESMinsPJ", "")).get("cpu"), 60)
    cpus = _least(_largest_job(partition, node_cpus), _number(per_job.get("cpu")))
    return Limits(
        max_wall_time=wall_time,
        default_wall_time=_least(_time(partition["DefaultTime"]), wall_time),
        max_cpu_time=cpu_time,
        default_cpu_time=cpu_time,
        max_cpus=cpus,
        max_memory=_least(_memory(partition, config, cpus), _number(per_job.get("mem"), MIB)),
        max_jobs=_number(qos.get("GrpSubmitJobs")),
        max_running=_number(qos.get("GrpJobs")),
        priority=_number(partition.get("PriorityTier")),
    )


def _largest_job(partition: Record, node_cpus: Sequence[int]) -> Optional[int]:
    """The CPUs that MaxNodes and MaxCPUsPerNode leave to one job."""
    count, each = _number(partition["MaxNodes"]), _number(partition["MaxCPUsPerNode"])
    if not node_cpus or (count is None and each is None):
        return None
    largest = sorted(node_cpus, reverse=True)[:count]
    return sum(cpus if each is None else min(cpus, each) for cpus in largest)


def _memory(partition: Record, config: Record, cpus: Optional[int]) -> Optional[int]:
    for record in (partition, config):
        if per_node := _number(record.get("MaxMemPerNode"), MIB):
            return per_node
        if per_cpu := _number(record.get("MaxMemPerCPU"), MIB):
            # A job that asks for more is given more CPUs, as long as it may have them.
            return None if cpus is None else per_cpu * cpus
    return None


def _least(*limits: Optional[int]) -> Optional[int]:
    return min((limit for limit in limits if limit is not None), default=None)


def _time(text: str) -> Optional[int]:
    return None if text in _UNSET else duration(text)


def _number(text: Optional[str], unit: int = 1) -> Optional[int]:
    limit = _without_count(text or "")
    return None if limit in _UNSET else natural(limit) * unit


def _without_count(text: str) -> str:
    """Drop the brackets after a QOS's name, or after a limit, as in `20(3)`."""
    return re.sub(r"\([\d.]+\)$", "", text)
