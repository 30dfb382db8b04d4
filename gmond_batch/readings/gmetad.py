"""Read the gmetad that the settings name, and find the scheduler's nodes among its hosts."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

from gmond_batch.errors import Error
from gmond_batch.ganglia import conf, dump
from gmond_batch.ganglia.dump import Dump
from gmond_batch.model import Node
from gmond_batch.model.waste import Doubt
from gmond_batch.readings import hosts, published
from gmond_batch.readings.hosts import HostReading, Matches
from gmond_batch.settings import Settings, split_address

PORT = 8651
#: The most time that one reading may take, unless `timeout` is shorter.
SECONDS = 30


def read(settings: Settings) -> Dump:
    """One dump from the address in `gmetad`. Never raises."""
    host, port = split_address(settings.gmetad)
    seconds = min(settings.timeout, SECONDS)
    return dump.read(host or "localhost", port or PORT, seconds, published.METRICS)


def answers_here(port: int = PORT) -> bool:
    """Whether this host serves Ganglia's XML on gmetad's port."""
    return dump.answers("127.0.0.1", port, 3)


def match(nodes: Sequence[Node], found: Dump, settings: Settings) -> Matches:
    """Pair the nodes with the hosts of a dump."""
    return hosts.match(nodes, _hosts(found), settings.host_suffix, _our_clusters(found, settings))


def unmatched(nodes: Sequence[Node], settings: Settings) -> dict[str, str]:
    """The nodes with GPUs that have no host in Ganglia, each with why. Raises `errors.Error`."""
    doubts = match(nodes, _whole_dump(settings), settings).doubts
    return {n.name: doubts[n.name].value for n in nodes if n.gpus and n.name in doubts}


def clusters_to_name(nodes: Sequence[Node], settings: Settings) -> list[str]:
    """A value for `ganglia_clusters` under which more nodes would match, or else an empty list.

    The names may belong to another scheduler's cluster, so a person must choose. Raises `Error`.
    """
    found = _whole_dump(settings)
    doubts = match(nodes, found, settings).doubts
    lost = [node for node in nodes if doubts.get(node.name) is Doubt.OTHER_CLUSTER]
    foreign = found.clusters - _our_clusters(found, settings)
    readings = _hosts(found)
    helpful = [
        name
        for name in sorted(foreign)
        if hosts.match(lost, readings, settings.host_suffix, {name}).hosts
    ]
    return [*settings.ganglia_clusters, *helpful] if helpful else []


def _whole_dump(settings: Settings) -> Dump:
    found = read(settings)
    if found.failure:
        raise found.failure
    return found


def _hosts(found: Dump) -> list[HostReading]:
    return [HostReading(h.name, h.address, h.cluster, published.reading_of(h)) for h in found.hosts]


def _our_clusters(found: Dump, settings: Settings) -> frozenset[str]:
    """The dump's clusters in which a host's bare name is enough to make it one of our nodes."""
    if len(found.clusters) <= 1 and not found.failure:
        return found.clusters
    names = list(settings.ganglia_clusters)
    with contextlib.suppress(Error):
        names.append(conf.read(settings.gmond_conf, tolerant=True).cluster)
    # gmetad does not tell clusters apart by letter case.
    folded = {name.lower() for name in names}
    return frozenset(name for name in found.clusters if name.lower() in folded)
