"""`pbsnodes -av`: a record for each vnode. A host may have several."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Optional

from gmond_batch.backends.openpbs import times
from gmond_batch.backends.parsing.values import natural, or_none
from gmond_batch.backends.pbs.blocks import Record
from gmond_batch.backends.pbs.values import size
from gmond_batch.errors import ReplyError
from gmond_batch.model import Job, JobState, Node, NodeState

#: The bytes in a word of a size such as `512mw`.
WORD = 8

_DOWN = {"down", "state-unknown", "stale", "unresolvable"}
_CLOSED = {"offline", "maintenance"}
#: Any other word bars new jobs. The GPUs of a vnode that is merely full are stranded.
_OPEN = {"free", "sleep", "job-busy"}
_SUBJOB = re.compile(r"(?<![^\s,])(\d{1,20}\[\d{1,12}\](?:\.[\w.-]+)?)/", re.A)


class Vnode(NamedTuple):
    name: str
    host: str
    words: frozenset[str]
    cpus: int
    cpus_used: int
    #: `None` if it has no such resource.
    gpus: Optional[int]
    gpus_used: int
    memory: Optional[int]
    memory_used: int
    has_jobs: bool
    #: The full ids of the array subjobs that run on it.
    subjobs: tuple[str, ...]
    comment: str
    #: The hosts whose daemons manage it.
    moms: tuple[str, ...] = ()
    #: When its state last changed, as pbsnodes prints it.
    changed: str = ""


def vnode(record: Record, gpu_resource: str) -> Vnode:
    values = record.attributes

    def amount(key: str) -> Optional[int]:
        text = values.get(key)
        if text is None:
            return None
        # "@other" is another vnode's resource, and counted there. A sum can drift below 0.
        if text.startswith(("@", "-")):
            return 0
        return size(text, WORD) if key.endswith(".mem") else natural(text)

    jobs = values.get("jobs", "")
    return Vnode(
        name=record.name,
        host=values.get("resources_available.host") or record.name.partition("[")[0],
        words=frozenset(values["state"].lower().replace(",", " ").split()),
        cpus=amount("resources_available.ncpus") or 0,
        cpus_used=amount("resources_assigned.ncpus") or 0,
        gpus=amount(f"resources_available.{gpu_resource}"),
        gpus_used=amount(f"resources_assigned.{gpu_resource}") or 0,
        memory=amount("resources_available.mem"),
        memory_used=amount("resources_assigned.mem") or 0,
        has_jobs=bool(jobs),
        subjobs=tuple(dict.fromkeys(_SUBJOB.findall(jobs))) if "[" in jobs else (),
        comment=values.get("comment", ""),
        moms=tuple(values.get("Mom", "").replace(",", " ").split()),
        changed=values.get("last_state_change_time", ""),
    )


def hosts(vnodes: Iterable[Vnode], *, in_utc: bool = False) -> list[Node]:
    """Join the vnodes of each host into one node.

    Without `in_utc` the zone of the vnodes' times is not known, and they are left out.
    """
    grouped = defaultdict(list)
    for each in vnodes:
        grouped[each.host].append(each)
    return [_host(name, parts, in_utc) for name, parts in grouped.items()]


def check_whole(listed: Sequence[Node], jobs: Iterable[Job], server: Record) -> None:
    """Refuse a list that lacks a host with running jobs, if the server's own sum agrees."""
    booked = or_none(natural, server.attributes.get("resources_assigned.ncpus"))
    if (booked or 0) > sum(node.cpus_used for node in listed):
        used = {host for job in jobs if job.state is JobState.RUNNING for host in job.hosts}
        if used - {node.name for node in listed}:
            raise ReplyError("pbsnodes's output is cut short: it lacks a node on which a job runs")


def _host(name: str, vnodes: Sequence[Vnode], in_utc: bool) -> Node:
    # The parent of several vnodes has no CPUs, and stays "free" whatever they are.
    working = [v for v in vnodes if v.cpus] or vnodes
    state = NodeState.of(
        down=all(v.words & _DOWN for v in working),
        closed=all(v.words & (_DOWN | _CLOSED) for v in working),
        has_jobs=any(v.has_jobs for v in vnodes),
    )
    offered = [v for v in vnodes if v.words <= _OPEN and state.in_service]
    sizes = [v.memory for v in vnodes if v.memory is not None]
    out_since = None
    if in_utc and not state.in_service:
        # The host was out once the last of its vnodes was.
        changes = (or_none(times.epoch, v.changed) for v in working)
        out_since = max(filter(None, changes), default=None)
    # A vnode that several daemons share does not tell which of them is this host's.
    other_names = {v.moms[0] for v in vnodes if len(v.moms) == 1} - {name}
    return Node(
        name=name,
        state=state,
        cpus=sum(v.cpus for v in vnodes),
        cpus_used=sum(v.cpus_used for v in vnodes),
        cpus_free=sum(max(v.cpus - v.cpus_used, 0) for v in offered if "job-busy" not in v.words),
        gpus=sum(v.gpus or 0 for v in vnodes),
        gpus_used=sum(v.gpus_used for v in vnodes),
        gpus_free=sum(max((v.gpus or 0) - v.gpus_used, 0) for v in offered),
        memory=sum(sizes) if sizes else None,
        memory_used=sum(v.memory_used for v in vnodes) if sizes else None,
        reason=next((v.comment for v in vnodes if v.comment), ""),
        out_since=out_since,
        aliases=tuple(sorted(other_names)),
    )
