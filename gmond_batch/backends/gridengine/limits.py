"""Read each queue's limits, and the version, which no other reply tells."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Mapping, Sequence
from typing import Callable, Optional

from gmond_batch.backends.gridengine.config import blocks, number, seconds
from gmond_batch.backends.parsing.records import UNREADABLE
from gmond_batch.errors import ReplyError
from gmond_batch.model import Limits, Queue

Block = Mapping[str, str]

_KEYS = ("pe_list", *(f"{side}_{kind}" for kind in ("rt", "cpu", "rss", "vmem") for side in "sh"))


def read(show: Callable[[str, str], bytes], queues: Sequence[Queue]) -> list[Queue]:
    """The queues with their limits. `show(name, pattern)` is the reply of `qconf -sq pattern`."""
    if not queues:
        return []
    cluster = _by_queue(show("queue-config", "*"), queues)
    # Values such as `1:0:0,[@big=9:0:0]` differ by host. Asking by instance resolves them.
    uneven = [q for q in queues if q.nodes and any("[" in cluster[q.name][0][k] for k in _KEYS)]
    instances = {}
    if uneven:
        pattern = ",".join(f"{queue.name}@*" for queue in uneven)
        instances = _by_queue(show("instance-config", pattern), uneven)
    try:
        return [
            dataclasses.replace(
                queue,
                limits=_limits(instances.get(queue.name) or cluster[queue.name]),
                attributes=cluster[queue.name][0],
            )
            for queue in queues
        ]
    except UNREADABLE as error:
        raise ReplyError(f"qconf's output is garbled: cannot read a limit ({error})") from None


def copied(source: Optional[Queue], queue: Queue) -> Queue:
    """Give a queue the limits and the settings that were read earlier for `source`."""
    if source is None:
        return queue
    return dataclasses.replace(queue, limits=source.limits, attributes=source.attributes)


def version(usage: bytes) -> Optional[str]:
    """Read `qstat -help`. qmaster refuses a client of another version, so it is the server's."""
    match = re.match(rb"\s*[A-Z/]+ (\d[!-~]*)", usage)
    return match[1].decode() if match else None


def _by_queue(output: bytes, expected: Sequence[Queue]) -> dict[str, list[Block]]:
    found: dict[str, list[Block]] = {}
    for block in blocks(output, "qname"):
        if not output.endswith(b"\n") or not block.keys() >= {"qname", *_KEYS}:
            raise ReplyError("qconf's output is garbled or cut short: a queue lacks its limits")
        found.setdefault(block["qname"], []).append(block)
    for queue in expected:
        if queue.name not in found:
            raise ReplyError(f"qconf's output is cut short: it lacks the queue {queue.name}")
    return found


def _limits(instances: Sequence[Block]) -> Limits:
    default_wall_time, max_wall_time = _span(instances, "rt", seconds)
    default_cpu_time, max_cpu_time = _span(instances, "cpu", seconds)
    serial = all(_own(instance["pe_list"]) == "none" for instance in instances)
    return Limits(
        max_wall_time=max_wall_time,
        default_wall_time=default_wall_time,
        max_cpu_time=max_cpu_time,
        default_cpu_time=default_cpu_time,
        max_cpus=1 if serial else None,
        max_memory=_span(instances, "rss", number)[1],
        max_virtual_memory=_span(instances, "vmem", number)[1],
    )


def _span(
    instances: Sequence[Block], kind: str, parse: Callable[[str], float]
) -> tuple[Optional[int], Optional[int]]:
    """Return the limit that a job gets wherever it lands, and the most that it can ask for."""
    limits = []
    for instance in instances:
        # The signal of a soft limit ends a job that does not catch it.
        texts = (instance[f"{side}_{kind}"] for side in "sh")
        values = [int(parse(t.partition(",")[0])) for t in texts if _own(t) != "infinity"]
        if values:
            limits.append(min(values))
    return min(limits, default=None), max(limits) if len(limits) == len(instances) else None


def _own(text: str) -> str:
    """Return a setting's general value in lower case, without its exceptions for some hosts."""
    return text.partition(",")[0].lower()
