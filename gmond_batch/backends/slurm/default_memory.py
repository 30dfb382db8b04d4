"""The memory that a job with a GPU gets if it asks for none."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Optional

from gmond_batch.backends.parsing.values import natural, or_none
from gmond_batch.backends.slurm.scontrol import Record
from gmond_batch.limits import MIB
from gmond_batch.model import Snapshot


def with_defaults(snapshot: Snapshot, partitions: Mapping[str, Record], config: Record) -> Snapshot:
    """Give each node with free GPUs the least default of the partitions that it is in."""
    with_gpus = {node.name for node in snapshot.nodes or () if node.gpus_free}
    least: dict[str, int] = {}
    for queue in snapshot.queues:
        default = _default(partitions.get(queue.name, {}), config)
        for host in with_gpus.intersection(queue.nodes or ()):
            least[host] = min(default, least.get(host, default))
    nodes = [
        replace(node, default_job_memory=least[node.name]) if least.get(node.name) else node
        for node in snapshot.nodes or ()
    ]
    return replace(snapshot, nodes=nodes)


def _default(partition: Record, config: Record) -> int:
    """The bytes for one CPU and one GPU, or 0 where no default is set."""
    for record in (partition, config):
        per_gpu = re.search(r"DefMemPerGPU=(\d+)", record.get("JobDefaults", ""), re.ASCII)
        if per_gpu and (size := _bytes(per_gpu[1])):
            return size
    for record in (partition, config):
        if size := _bytes(record.get("DefMemPerCPU")) or _bytes(record.get("DefMemPerNode")):
            return size
    return 0


def _bytes(megabytes: Optional[str]) -> int:
    return (or_none(natural, megabytes) or 0) * MIB
