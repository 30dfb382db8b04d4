"""qhost's hosts, with their queue instances, as nodes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, Optional

from gmond_batch.backends.gridengine.config import Consumable, HostLimits, number
from gmond_batch.backends.records import Tally
from gmond_batch.backends.values import natural
from gmond_batch.backends.xmlstream import Element, elements
from gmond_batch.model import Node, NodeState

#: The states that take an instance out of service until someone steps in.
_CLOSED = {"d": "disabled", "s": "suspended", "E": "in error", "c": "ambiguously configured"}


class Instance(NamedTuple):
    queue: str
    slots: int
    used: int
    state: str


class Host(NamedTuple):
    name: str
    reports_load: bool
    instances: Sequence[Instance]
    #: What is left of each of its own consumables that we asked about.
    left: Mapping[str, float]
    #: The number and the task index of each job with slots here; only from `qhost -j`.
    jobs: Sequence[tuple[str, Optional[str]]]


def parse(pieces: Iterable[bytes], gpu: str, tally: Tally) -> list[Host]:
    return tally.parse(lambda host: _host(host, gpu), elements(pieces, "qhost", "host", "qhost"))


def _host(host: Element, gpu: str) -> Optional[Host]:
    name = str(host.attrib["name"])
    if name == "global":
        return None
    load, instances, left = "-", [], {}
    jobs: dict[tuple[str, Optional[str]], None] = {}
    for child in host:
        tag, key = child.tag, child.get("name", "")
        if tag == "hostvalue":
            # Univa and its heirs print the load per processor instead.
            if key in ("load_avg", "np_load_avg"):
                load = child.text or "-"
        elif tag == "queue":
            values = _values(child)
            slots, used = natural(values["slots"]), natural(values["slots_used"])
            instances.append(Instance(key, slots, used, values.get("state_string", "")))
        elif tag == "resourcevalue":
            # A global limit repeats on every host, and hides the host's own when it is tighter.
            if key in (gpu, "slots") and child.get("dominance") in ("hc", "hC"):
                text = child.text or ""
                left[key] = -number(text[1:]) if text.startswith("-") else number(text)
        elif tag == "job":
            jobs[key, _values(child).get("taskid") or None] = None
    return Host(name, load != "-", instances, left, list(jobs))


def _values(parent: Element) -> dict[str, str]:
    return {child.get("name", ""): child.text or "" for child in parent}


def node(host: Host, limits: HostLimits, gpu: Optional[Consumable]) -> Node:
    used = sum(instance.used for instance in host.instances)
    state = NodeState.of(
        down=bool(host.instances) and not host.reports_load,
        closed=all(_CLOSED.keys() & instance.state for instance in host.instances),
        has_jobs=used > 0,
    )
    # Queues share a host, and its `slots` limit caps them together.
    cpus = sum(instance.slots for instance in host.instances)
    usable = [instance for instance in host.instances if state.in_service and not instance.state]
    free = sum(max(instance.slots - instance.used, 0) for instance in usable)
    if limits.slots is not None:
        cpus = min(cpus, limits.slots)
        free = min(free, max(int(host.left.get("slots", limits.slots - used)), 0))
    gpus_left = host.left.get(gpu.name) if gpu and limits.gpus else 0
    return Node(
        name=host.name,
        state=state,
        cpus=cpus,
        cpus_used=used,
        cpus_free=free,
        gpus=limits.gpus,
        gpus_used=None if gpus_left is None else max(limits.gpus - gpus_left, 0),
        gpus_free=0 if not usable else None if gpus_left is None else max(gpus_left, 0),
        reason=_reason(host, state),
    )


def _reason(host: Host, state: NodeState) -> str:
    if state.in_service:
        return ""
    if state is NodeState.DOWN:
        return "reports no load"
    causes = (
        f"{instance.queue} {word}"
        for instance in host.instances
        for letter, word in _CLOSED.items()
        if letter in instance.state
    )
    return ", ".join(causes) or "in no queue"
