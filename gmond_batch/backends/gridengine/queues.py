"""`qstat -g c`: the slots of each cluster queue."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

from gmond_batch.backends.gridengine.hosts import ExecHost
from gmond_batch.backends.parsing.records import Tally
from gmond_batch.backends.parsing.values import natural
from gmond_batch.backends.parsing.xmlstream import Element, elements
from gmond_batch.model import Queue, Slots

_SLOT_TAGS = ("used", "resv", "available", "total", "temp_disabled", "manual_intervention")


def parse(pieces: Iterable[bytes], hosts: Sequence[ExecHost], tally: Tally) -> list[Queue]:
    # For each queue, its free slots on each of its hosts.
    free: defaultdict[str, dict[str, int]] = defaultdict(dict)
    working = set()
    for host in hosts:
        for instance in host.instances:
            unused = max(instance.slots - instance.used, 0)
            free[instance.queue][host.name] = 0 if instance.state else unused
            if not instance.state:
                working.add(instance.queue)

    def queue(summary: Element) -> Queue:
        values = {child.tag: child.text or "" for child in summary}
        name = values["name"]
        return Queue(
            name,
            # Grid Engine accepts jobs for a queue in any state.
            enabled=True,
            started=name in working,
            nodes=tuple(free[name]),
            cpus_free_on=free[name],
            slots=Slots(*(_slots(values[tag]) for tag in _SLOT_TAGS)),
        )

    return tally.parse(queue, elements(pieces, "job_info", "cluster_queue_summary", "qstat"))


def _slots(text: str) -> int:
    """Read a count of slots, with 0 for a negative one.

    A queue whose slots were lowered under its jobs has fewer than none available.

    Open Cluster Scheduler 9.1 prints that as an unsigned number, such as 4294967288.
    """
    count = natural(text.removeprefix("-"))
    return 0 if text.startswith("-") or count >= 2**31 else count
