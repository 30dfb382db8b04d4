"""Hosts by state, and those that fail job after job."""

from __future__ import annotations

from collections import Counter

from gmond_batch.metrics.failing import failing_hosts
from gmond_batch.metrics.stat import CLUSTER, Colour, Series, Stat
from gmond_batch.metrics.subject import Found, Subject
from gmond_batch.model import NodeState


def _state(state: str) -> Series:
    return Series("nodes", "Hosts by state", ("state", state))


# fmt: off
STATS = [
    Stat("nodes_total", "nodes", "Hosts", series=Series("configured_nodes"), core=CLUSTER),
    Stat("nodes_idle", "nodes", "Hosts in service without jobs",
         colour=Colour.FREE, series=_state("idle"), core=CLUSTER),
    Stat("nodes_busy", "nodes", "Hosts in service with jobs",
         colour=Colour.WORKING, series=_state("busy"), core=CLUSTER),
    Stat("nodes_draining", "nodes", "Hosts taken out of service that still have jobs",
         colour=Colour.FINISHING, series=_state("draining"), core=CLUSTER),
    Stat("nodes_offline", "nodes", "Hosts taken out of service that have no jobs",
         colour=Colour.SET_ASIDE, series=_state("offline"), core=CLUSTER),
    Stat("nodes_down", "nodes", "Hosts that do not answer or have failed",
         colour=Colour.BROKEN, series=_state("down"), core=CLUSTER),
    Stat("nodes_failing", "nodes", "Hosts on which job after job fails at once",
         colour=Colour.BROKEN, series=Series("failing_nodes")),
]
# fmt: on


def compute(subject: Subject) -> Found:
    if subject.nodes is None:
        return {}
    states = Counter(node.state for node in subject.nodes)
    failing = failing_hosts(subject.snapshot)
    return {
        "nodes_total": len(subject.nodes),
        **{f"nodes_{state.value}": states[state] for state in NodeState},
        "nodes_failing": None if failing is None else len(failing),
    }
