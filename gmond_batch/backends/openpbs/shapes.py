"""Turn an OpenPBS job's `select` and `place` into demands on the hosts."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Set
from typing import NamedTuple, Optional

from gmond_batch.backends.openpbs.nodes import WORD
from gmond_batch.backends.parsing.values import natural
from gmond_batch.backends.pbs import shapes
from gmond_batch.backends.pbs.shapes import Part, Shape, Spread
from gmond_batch.backends.pbs.values import size
from gmond_batch.backends.why.request import CPU, GPU, MEMORY, amounts
from gmond_batch.model import Snapshot

#: These only shape the job's node file.
_NOT_BOOKED = ("mpiprocs", "ompthreads")


class Ask(NamedTuple):
    """The attributes of a job on which its shape rests."""

    select: str
    place: str

    @classmethod
    def of(cls, job: Mapping[str, str]) -> Ask:
        return cls(job.get("Resource_List.select", ""), job.get("Resource_List.place", ""))


class Cluster:
    """The nodes, against which jobs' requests are weighed.

    `split_hosts` are the hosts that have several vnodes.
    """

    def __init__(
        self, snapshot: Snapshot, gpu_resource: str, split_hosts: Set[str], *, can_grow: bool
    ) -> None:
        nodes = snapshot.nodes or ()
        self._all = shapes.whole_cluster(snapshot, can_grow=can_grow)
        # `excl` takes whole vnodes, and a host with jobs may still have an empty one.
        hosts = [
            h._replace(has_jobs=False) if h.name in split_hosts else h for h in self._all.hosts
        ]
        self._for_excl = dataclasses.replace(self._all, hosts=hosts)
        self._names = {node.name.lower(): node.name for node in nodes}
        # If no host has the resource, the scheduler may not be checking it.
        self._gpu_resource = gpu_resource if any(node.gpus for node in nodes) else ""

    def shape(self, ask: Ask) -> Shape:
        unweighed: list[str] = []
        try:
            parts = [self._part(text, unweighed) for text in ask.select.split("+")]
        except ValueError:
            return Shape(unweighed=("its select",))
        place = ask.place.split(":")
        spread = Spread(
            apart="scatter" in place,
            together="pack" in place,
            exclusive="exclhost" in place or "excl" in place,
        )
        if not ask.place:
            unweighed.append("its place")
        unweighed += [f"its place={w}" for w in place if w == "vscatter" or w.startswith("group")]
        pool = self._for_excl if "excl" in place else self._all
        return Shape(shapes.demands(parts, spread, pool), tuple(dict.fromkeys(unweighed)))

    def _part(self, text: str, unweighed: list[str]) -> Part:
        """Read `2:ncpus=4:mem=2gb`, and add the resources that we do not count to `unweighed`."""
        words = text.split(":")
        number = 1 if "=" in words[0] else natural(words.pop(0))
        asked = dict(word.split("=", 1) for word in words)
        needs = {
            GPU: natural(asked.pop(self._gpu_resource, "0")),
            CPU: natural(asked.pop("ncpus", "0")),
            MEMORY: size(asked.pop("mem", "0"), WORD),
        }
        host = self._host(asked, "host") or self._host(asked, "vnode")
        unweighed += [f"its {name}={asked[name]}" for name in asked if name not in _NOT_BOOKED]
        return Part(number, amounts(needs), host)

    def _host(self, asked: dict[str, str], key: str) -> Optional[str]:
        """Take the host that a chunk names out of `asked`, if we know it."""
        host = self._names.get(asked.get(key, "").lower())
        if host:
            del asked[key]
        return host
