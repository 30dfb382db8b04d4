"""What each partition allows: its own limits, and those of the QOS that it names."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Optional

from gmond_batch.backends.records import UNREADABLE
from gmond_batch.backends.slurm import table, tres
from gmond_batch.backends.values import duration, natural
from gmond_batch.commands import Command, Runner
from gmond_batch.errors import ReplyError
from gmond_batch.limits import MIB
from gmond_batch.model import Limits, Node, Queue

Record = Mapping[str, str]

_UNSET = ("", "N", "N/A", "NONE", "UNLIMITED", "INFINITE")


def read(
    runner: Runner, queues: Sequence[Queue], hosts: Sequence[Node], config: Record
) -> list[Queue]:
    """The queues with their limits, and the partitions that sinfo misses as they have no nodes."""
    known = {queue.name: queue for queue in queues}
    partitions = _show(runner, "partitions", "PartitionName", "partition")
    for queue in queues:
        if queue.nodes and queue.name not in partitions:
            raise ReplyError(f"scontrol's output is cut short: it lacks the partition {queue.name}")
    qos = _enforced_qos(runner, partitions, config)
    cpus = {host.name: host.cpus for host in hosts}
    for name, partition in partitions.items():
        members = (known[name].nodes or ()) if name in known else ()
        try:
            state = partition["State"]
            limits = _limits(partition, qos.get(name, {}), config, [cpus[n] for n in members])
        except UNREADABLE as error:
            raise ReplyError(f"scontrol's output is garbled: partition {name} ({error})") from None
        enabled, started = state in ("UP", "DOWN"), state in ("UP", "DRAIN")
        known[name] = Queue(
            name, enabled, started, nodes=members, limits=limits, attributes=partition
        )
    return list(known.values())


def _show(runner: Runner, name: str, first_key: str, *what: str) -> dict[str, Record]:
    """The records of `scontrol show`, by name."""
    argv = ["scontrol", "--all", "--local", "--oneliner", "show", *what]
    text = runner.run(Command(name, argv, table.ENVIRONMENT)).decode(errors="replace")
    if not text.endswith("\n"):
        raise ReplyError("scontrol's output is cut short: it ends in mid-line")
    records: dict[str, Record] = {}
    for line in text.split("\n"):
        if line.startswith(f"{first_key}="):
            # A QOS goes on with limits for each account and user, under the same keys.
            own = line.partition(" Account Limits")[0]
            record = dict(re.findall(r"(?<!\S)(\w+)=(\S*)", own))
            records[_without_count(record[first_key])] = record
    return records


def _enforced_qos(
    runner: Runner, partitions: Mapping[str, Record], config: Record
) -> dict[str, Record]:
    """The QOS of each partition that has one. slurmctld knows them, so slurmdbd is left alone."""
    named = {name: p["QoS"] for name, p in partitions.items() if p.get("QoS", "N/A") != "N/A"}
    if not named or "limits" not in config.get("AccountingStorageEnforce", "").split(","):
        return {}
    wanted = sorted(set(named.values()))
    found = _show(runner, "qos", "QOS", "assoc_mgr", "flags=qos", f"qos={','.join(wanted)}")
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
    """A QOS's name is followed by its id, and a limit by what is used of it: `20(3)`."""
    return re.sub(r"\([\d.]+\)$", "", text)
