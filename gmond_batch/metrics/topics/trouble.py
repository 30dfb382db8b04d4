"""A series for each node that needs a person. Only Prometheus gets them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from gmond_batch.metrics.stat import Level, Sample, Series, Stat
from gmond_batch.model import Node, NodeState, Snapshot

#: Each node is a time series, so a stat names at most this many. The totals count all.
MOST_NODES = 200
_LONGEST_REASON = 100

OUT = Stat("out", "", "1 for each node not in service, with state and reason", (Level.NODE,))
FAILING = Stat("failing", "", "1 for each node on which job after job fails", (Level.NODE,))
MAINTENANCE = Stat(
    "nodes_maintenance",
    "nodes",
    "Hosts under planned maintenance, by state",
    series=Series("maintenance_nodes"),
)
STATS = [OUT, FAILING, MAINTENANCE]
#: Where a scheduler has no maintenance windows, only a node's reason tells that it was planned.
_PLANNED = re.compile(r"(?i)\b(maint|planned)")


def samples(backend: str, snapshot: Snapshot, failing: Iterable[str]) -> Iterator[Sample]:
    """Yield the nodes that are not in service, the latest first, and then the failing ones."""
    out = [node for node in snapshot.nodes or () if not node.state.in_service]
    out.sort(key=lambda node: (-(node.out_since or 0), node.name))
    for node in out[:MOST_NODES]:
        labels = (("state", node.state.value), ("reason", node.reason[:_LONGEST_REASON]))
        yield Sample("", 1, OUT, backend, Level.NODE, node.name, labels=labels)
    for host in sorted(failing)[:MOST_NODES]:
        yield Sample("", 1, FAILING, backend, Level.NODE, host)
    if snapshot.nodes is not None:
        planned = Counter(node.state for node in snapshot.nodes if _is_planned(node))
        for state in NodeState:
            label = ("state", state.value)
            yield Sample("", planned[state], MAINTENANCE, backend, Level.CLUSTER, labels=(label,))


def _is_planned(node: Node) -> bool:
    return node.maintenance or (not node.state.in_service and bool(_PLANNED.search(node.reason)))
