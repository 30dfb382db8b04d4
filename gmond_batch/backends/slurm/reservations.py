"""Reservations: when they hold which nodes, and how much of a node if they hold only some cores."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, Optional

from gmond_batch.backends.parsing.values import natural, range_size
from gmond_batch.backends.slurm import scontrol, tres
from gmond_batch.errors import ReplyError
from gmond_batch.model import Job, JobState, Node
from gmond_batch.model.nodes import ReservedPart, Window
from gmond_batch.runner import Runner
from gmond_batch.system import hostlist

#: A name is all that stands before these fields, since it can hold spaces.
_RECORD = re.compile(
    r"(?m)^ReservationName=(.*?) StartTime=(\d{1,12}) EndTime=(\d{1,12}) (.*)$", re.ASCII
)
_CORES = re.compile(r" NodeName=(\S+) CoreIDs=([\d,-]+)", re.ASCII)
#: Slurm gives a reservation without an end the length of a year.
_ENDLESS = 365 * 24 * 3600


class Reserved(NamedTuple):
    """One reservation."""

    window: Window
    active: bool
    #: The CPUs that it holds on each node of which it holds only some cores.
    cpus: Mapping[str, int]
    #: The GPUs that it holds on all its nodes together, and those of them that name a type.
    gpus: int
    gpu_types: Mapping[str, int]
    #: The CPUs that it holds on all its nodes together.
    total_cpus: int = 0
    flags: frozenset[str] = frozenset()
    #: The only users who may run jobs in it. It is empty where that goes by another rule.
    users: tuple[str, ...] = ()


def read(runner: Runner) -> list[Reserved]:
    """The reservations that Slurm shows to the caller, the earliest first."""
    output = runner.run(scontrol.command("reservation details", "show", "reservation"))
    return parse(scontrol.whole_text(output))


def parse(text: str) -> list[Reserved]:
    found = [_reserved(*fields) for fields in _RECORD.findall(text)]
    if not found and not text.startswith("No reservations"):
        raise ReplyError("scontrol's output is garbled: it is no list of reservations")
    return sorted(found, key=lambda reserved: reserved.window.start)


def _reserved(name: str, start: str, end: str, rest: str) -> Reserved:
    fields: dict[str, str] = {}
    for word in rest.split():
        key, _, value = word.partition("=")
        fields.setdefault(key, value)  # A comment comes last, and can imitate any field.
    hosts = fields.get("Nodes", "(null)")
    flags = frozenset(fields.get("Flags", "").split(","))
    window = Window(
        name=name,
        start=int(start),
        end=None if int(end) - int(start) == _ENDLESS else int(end),
        hosts=() if hosts == "(null)" else tuple(hostlist.expand(hosts)),
        maintenance="MAINT" in flags,
    )
    held, users = fields.get("TRES", ""), fields.get("Users", "(null)")
    cores, cpus = natural(fields.get("CoreCnt", "0")), natural(tres.amounts(held).get("cpu", "0"))
    threads = max(cpus // cores, 1) if cores else 1
    listed_cores = _CORES.findall(rest.partition(" TRES=")[0])
    return Reserved(
        window=window,
        active=fields.get("State") == "ACTIVE",
        cpus={host: range_size(ids) * threads for host, ids in listed_cores},
        gpus=tres.tres_gpus(held),
        gpu_types=tres.tres_gpu_types(held),
        total_cpus=cpus,
        flags=flags,
        users=() if users.startswith(("(null)", "-")) else tuple(users.split(",")),
    )


def without_floating(nodes: Sequence[Node], reservations: Sequence[Reserved]) -> list[Node]:
    """Withhold nothing for a floating reservation, whose start always lies ahead.

    Slurm marks its nodes as reserved, yet starts any job there that ends before it.
    """
    floating = {host for r in reservations if "TIME_FLOAT" in r.flags for host in r.window.hosts}
    floating -= {host for r in reservations if r.active for host in r.window.hosts}
    return [
        replace(node, withheld=False, maintenance=False) if node.name in floating else node
        for node in nodes
    ]


def with_parts(
    nodes: Sequence[Node], reservations: Sequence[Reserved], jobs: Optional[Sequence[Job]]
) -> list[Node]:
    """Give each node of which only some cores are reserved its `reserved_part`."""
    usable = {node.name: node.cpus_used + node.cpus_free for node in nodes}
    active = [_with_cpus(reserved, usable) for reserved in reservations if reserved.active]
    if not any(reserved.cpus for reserved in active):
        return list(nodes)
    holders = defaultdict(list)
    for reserved in active:
        for host in reserved.window.hosts:
            holders[host].append(reserved)
    inside = _Inside(jobs or ())
    return [_with_part(node, holders.get(node.name, ()), inside) for node in nodes]


def _with_cpus(reserved: Reserved, usable: Mapping[str, int]) -> Reserved:
    """Slurm 22.05 does not always list the cores. Then only their number shows a part."""
    hosts = reserved.window.hosts
    if reserved.cpus or not 0 < reserved.total_cpus < sum(usable.get(host, 0) for host in hosts):
        return reserved
    return reserved._replace(cpus=_spread(reserved.total_cpus, hosts))


def _spread(cpus: int, hosts: Sequence[str]) -> dict[str, int]:
    """Share CPUs out evenly, where Slurm tells only their sum."""
    return {host: (cpus + index) // len(hosts) for index, host in enumerate(hosts)}


class _Inside:
    """What the jobs that run in a reservation hold on each node."""

    def __init__(self, jobs: Iterable[Job]) -> None:
        self.cpus: Counter[str] = Counter()
        self.gpus: defaultdict[str, float] = defaultdict(float)
        for job in jobs:
            if job.reservation and job.state is JobState.RUNNING:
                hosts = list(job.hosts)
                self.cpus.update(_spread(job.cpus, hosts))
                for host in hosts:
                    self.gpus[host] += (job.gpus or 0) / len(hosts)


def _with_part(node: Node, holders: Sequence[Reserved], inside: _Inside) -> Node:
    if not holders or any(node.name not in reserved.cpus for reserved in holders):
        return node
    cpus = sum(reserved.cpus[node.name] for reserved in holders)
    if cpus >= node.cpus:
        return node  # Without a core, nobody else can use its GPUs either.
    gpus = sum(reserved.gpus / len(reserved.window.hosts) for reserved in holders)
    gpus = min(max(gpus - inside.gpus[node.name], 0), node.gpus_free or 0)
    part = ReservedPart(
        cpus=min(max(cpus - inside.cpus[node.name], 0), node.cpus_free),
        gpus=gpus,
        gpu_types=_by_type(gpus, node, {name for r in holders for name in r.gpu_types}),
    )
    return replace(node, withheld=True, reserved_part=part)


def _by_type(gpus: float, node: Node, named: set[str]) -> tuple[tuple[str, float], ...]:
    """Share withheld GPUs out among a node's free ones, the types that were named first."""
    shares = []
    for kind in sorted(node.gpu_types, key=lambda kind: kind.name not in named):
        if share := min(gpus, kind.free):
            shares.append((kind.name, share))
            gpus -= share
    return tuple(shares)
