"""Turn a Torque job's `nodes` and `procs` into demands on the nodes."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import NamedTuple, Optional

from gmond_batch.backends.parsing.values import natural
from gmond_batch.backends.pbs import shapes
from gmond_batch.backends.pbs.shapes import Part, Shape, Spread
from gmond_batch.backends.why.request import CPU, GPU, Demand, Pool, Request, amounts
from gmond_batch.model import Snapshot

#: Resources that Torque leaves to the scheduler, or that decide where a job may run.
_UNWEIGHED = ("ncpus", "gres", "mem", "pmem", "feature", "host", "software", "advres", "arch")
_UNWEIGHED_KEYS = tuple((name, f"Resource_List.{name}") for name in _UNWEIGHED)
#: The `request_version` of a job that was submitted with `-L`.
BY_TASK = "2"


class Ask(NamedTuple):
    """The attributes of a job on which its shape rests."""

    nodes: str
    procs: str
    #: Whether each of `nodes` takes a host of its own. pbs_sched sees to that, and Maui does not.
    apart: bool
    unweighed: tuple[str, ...]

    @classmethod
    def of(cls, job: Mapping[str, str]) -> Ask:
        if job.get("request_version") == BY_TASK:
            return cls("", "", False, ("its -L request",))
        if "Resource_List.mppwidth" in job:
            return cls("", "", False, ("its mppwidth",))
        return cls(
            job.get("Resource_List.nodes", ""),
            job.get("Resource_List.procs", ""),
            # Only pbs_sched writes such comments.
            job.get("comment", "").startswith("Not Running"),
            tuple(f"its {name}" for name, key in _UNWEIGHED_KEYS if key in job),
        )


class Cluster:
    """The nodes, against which jobs' requests are weighed.

    `properties` has each node's properties, by the node's name.
    """

    def __init__(self, snapshot: Snapshot, properties: Mapping[str, Collection[str]]) -> None:
        self._all = shapes.whole_cluster(snapshot)
        self._properties = properties
        self._known = {word for words in properties.values() for word in words}
        self._pools: dict[tuple[str, ...], Pool] = {}

    def shape(self, ask: Ask) -> Shape:
        try:
            return self._shape(ask)
        except ValueError:
            return Shape(unweighed=("its nodes", *ask.unweighed))

    def _shape(self, ask: Ask) -> Shape:
        text, _, mode = ask.nodes.partition("#")
        if "shared" in mode:
            raise ValueError("a job that shares slots needs none to be free")
        unweighed = list(ask.unweighed)
        parts = [self._part(each, unweighed) for each in text.split("+") if each]
        demands = shapes.demands(parts, Spread(apart=ask.apart), self._all) if parts else ()
        if procs := natural(ask.procs or "0"):
            demands += (Demand(Request(total=((CPU, procs),)), [self._all]),)
        if not demands and not unweighed:
            demands = (Demand(Request(total=((CPU, 1),), most_nodes=1), [self._all]),)
        return Shape(demands, tuple(dict.fromkeys(unweighed)))

    def _part(self, text: str, unweighed: list[str]) -> Part:
        """Read `2:bigmem:ppn=4:gpus=1`, and add the words that no node has to `unweighed`."""
        words = text.split(":")
        number = natural(words.pop(0)) if words[0].isdigit() else 1
        options = dict(word.split("=", 1) for word in words if "=" in word)
        names = [word for word in words if "=" not in word]
        gpus = 0 if "shared" in names else natural(options.pop("gpus", "0"))
        needs = amounts({GPU: gpus, CPU: natural(options.pop("ppn", "1"))})
        host = next((name for name in names if name in self._all.by_name), None)
        wanted = tuple(name for name in names if name in self._known and not host)
        others = [*(name for name in names if name != host and name not in wanted), *options]
        unweighed += [f"the {name} in its nodes" for name in others]
        return Part(number, needs, host, self._having(wanted))

    def _having(self, wanted: tuple[str, ...]) -> Optional[Pool]:
        if wanted and wanted not in self._pools:
            hosts = [h for h in self._all.hosts if {*self._properties.get(h.name, ())} >= {*wanted}]
            self._pools[wanted] = Pool(
                f"the pool of {':'.join(wanted)} nodes", hosts, self._all.can_grow
            )
        return self._pools.get(wanted)
