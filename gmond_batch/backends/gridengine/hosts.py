"""qhost's hosts, with their queue instances, as nodes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial
from types import MappingProxyType
from typing import NamedTuple, Optional

from gmond_batch.backends.gridengine.config import GLOBAL, Consumable, HostLimits, signed
from gmond_batch.backends.parsing.records import Tally
from gmond_batch.backends.parsing.values import natural, or_none
from gmond_batch.backends.parsing.xmlstream import Element, elements
from gmond_batch.model import Node, NodeState

#: The states that take an instance out of service until someone steps in.
_CLOSED = {"d": "disabled", "s": "suspended", "E": "in error", "c": "ambiguously configured"}


class Instance(NamedTuple):
    queue: str
    slots: int
    used: int
    state: str
    #: The slots of advance reservations, begun or not.
    reserved: int = 0

    @property
    def is_closed(self) -> bool:
        return bool(_CLOSED.keys() & self.state)


class ExecHost(NamedTuple):
    name: str
    reports_load: bool
    instances: Sequence[Instance]
    #: The remainder of each of the host's consumables that we asked about.
    left: Mapping[str, float]
    #: The number and the task index of each job with slots here; only from `qhost -j`.
    jobs: Sequence[tuple[str, Optional[str]]]
    #: How many rows each of these jobs has here: as a rule, one for each slot.
    rows: Mapping[tuple[str, Optional[str]], int] = MappingProxyType({})

    @property
    def used(self) -> int:
        return sum(instance.used for instance in self.instances)


def parse(
    pieces: Iterable[bytes], gpu: str, tally: Tally
) -> tuple[list[ExecHost], Optional[float]]:
    """The hosts, and the GPUs that `global` has left, if it has an amount of them."""
    found = tally.parse(
        lambda host: _host(host, (gpu, "slots")), elements(pieces, "qhost", "host", "qhost")
    )
    left = next((host.left.get(gpu) for host in found if host.name == GLOBAL), None)
    return [host for host in found if host.name != GLOBAL], left


def remaining(pieces: Iterable[bytes], names: Collection[str]) -> dict[str, Mapping[str, float]]:
    """Read what each host, and `global`, has left of these consumables."""
    listed = elements(pieces, "qhost", "host", "qhost")
    return {
        host.name: host.left for host in Tally("qhost").parse(partial(_host, names=names), listed)
    }


def _host(host: Element, names: Collection[str]) -> ExecHost:
    name = str(host.attrib["name"])
    # A global limit repeats on every host, and hides the host's own when it is tighter.
    own = "gc" if name == GLOBAL else "hc"
    load, instances, left = "-", [], {}
    rows: Counter[tuple[str, Optional[str]]] = Counter()
    for child in host:
        tag, key = child.tag, child.get("name", "")
        if tag == "hostvalue":
            # Univa and its heirs print the load per processor instead.
            if key in ("load_avg", "np_load_avg"):
                load = child.text or "-"
        elif tag == "queue":
            values = _values(child)
            slots, used = natural(values["slots"]), natural(values["slots_used"])
            reserved = or_none(natural, values.get("slots_resv")) or 0
            instances.append(Instance(key, slots, used, values.get("state_string", ""), reserved))
        elif tag == "resourcevalue":
            if key in names and child.get("dominance", "").lower() == own:
                left[key] = signed(child.text or "")
        elif tag == "job":
            rows[key, _values(child).get("taskid") or None] += 1
    return ExecHost(name, load != "-", instances, left, list(rows), rows)


def _values(parent: Element) -> dict[str, str]:
    return {child.get("name", ""): child.text or "" for child in parent}


def implied_limits(host: ExecHost, gpu: Optional[Consumable], *, may_be_hidden: bool) -> HostLimits:
    """Work out the amounts of a host that qconf does not show, from its remainders and jobs.

    `may_be_hidden` says that `global` has GPUs, behind which the host's own may not show.
    """
    slots = int(host.left["slots"]) + host.used if "slots" in host.left else None
    if gpu is None or gpu.name not in host.left:
        return HostLimits(slots, None if may_be_hidden else 0)
    return HostLimits(slots, None if host.used else max(host.left[gpu.name], 0))


def node(host: ExecHost, limits: HostLimits, gpu: Optional[Consumable]) -> Node:
    used = host.used
    state = NodeState.of(
        down=bool(host.instances) and not host.reports_load,
        closed=all(instance.is_closed for instance in host.instances),
        has_jobs=used > 0,
    )
    # Queues share a host, and its `slots` limit caps them together.
    cpus = sum(instance.slots for instance in host.instances)
    usable = [instance for instance in host.instances if state.in_service and not instance.state]
    free = sum(max(instance.slots - instance.used, 0) for instance in usable)
    if limits.slots is not None:
        cpus = min(cpus, max(limits.slots, 0))
        free = min(free, max(int(host.left.get("slots", limits.slots - used)), 0))
    gpus_left = host.left.get(gpu.name) if gpu and limits.gpus != 0 else 0
    gpus_used = gpus_free = None
    if gpus_left is not None:
        gpus_used = None if limits.gpus is None else max(limits.gpus - gpus_left, 0)
        gpus_free = max(gpus_left, 0)
    return Node(
        name=host.name,
        state=state,
        cpus=cpus,
        cpus_used=used,
        cpus_free=free,
        gpus=limits.gpus,
        gpus_used=gpus_used,
        gpus_free=gpus_free if usable else 0,
        reason=_reason(host, state),
    )


def _reason(host: ExecHost, state: NodeState) -> str:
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
