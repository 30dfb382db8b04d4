"""Find which of Ganglia's hosts each of the scheduler's nodes is."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Sequence
from typing import Callable, NamedTuple

from gmond_batch.model import Node
from gmond_batch.model.waste import Doubt
from gmond_batch.readings.readings import NodeReading


class HostReading(NamedTuple):
    """A host in Ganglia, which may or may not be one of the nodes."""

    name: str
    address: str
    cluster: str
    reading: NodeReading


class Matches(NamedTuple):
    """The host of each node that has one, and for each other node why it has none."""

    hosts: dict[str, HostReading]
    doubts: dict[str, Doubt]


class _Rule(NamedTuple):
    """A node and a host fit if they have a key in common."""

    of_node: Callable[[Node], Iterable[str]]
    of_host: Callable[[HostReading], str]


def match(
    nodes: Sequence[Node], hosts: Sequence[HostReading], suffix: str, our_clusters: Container[str]
) -> Matches:
    """Try each rule in turn. A rule pairs a node and a host only if neither fits another.

    Many clusters have a node001, so outside `our_clusters` it takes an address or a full name.
    """
    suffix = suffix.lower()
    found = Matches({}, {node.name: Doubt.UNMATCHED for node in nodes})
    left = dict(enumerate(_without_old_addresses(hosts)))
    for rule in _rules(suffix, our_clusters, _names_in_several_clusters(hosts, our_clusters)):
        _pair(rule, [node for node in nodes if node.name in found.doubts], left, found)
    foreign = {_short(h.name, suffix) for h in left.values() if h.cluster not in our_clusters}
    for node in nodes:
        is_unmatched = found.doubts.get(node.name) is Doubt.UNMATCHED
        if is_unmatched and any(_short(name, suffix) in foreign for name in _names(node)):
            found.doubts[node.name] = Doubt.OTHER_CLUSTER
    return found


def _pair(rule: _Rule, nodes: list[Node], left: dict[int, HostReading], found: Matches) -> None:
    """Move the hosts that the rule pairs from `left` into `found`."""
    by_key: defaultdict[str, set[int]] = defaultdict(set)
    for number, host in left.items():
        if key := rule.of_host(host):
            by_key[key].add(number)
    fitting = {
        node.name: {number for key in rule.of_node(node) for number in by_key.get(key, ())}
        for node in nodes
    }
    claims = Counter(number for numbers in fitting.values() for number in numbers)
    for name, numbers in fitting.items():
        if len(numbers) == 1 and claims[min(numbers)] == 1:
            found.hosts[name] = left.pop(min(numbers))
            del found.doubts[name]
        elif numbers:
            found.doubts[name] = Doubt.AMBIGUOUS


def _rules(suffix: str, our_clusters: Container[str], repeated: Container[str]) -> list[_Rule]:
    """List the rules, the surest first: the name, an alias, the address, the short name."""

    def exact_name(host: HostReading) -> str:
        name = _whole(host.name)
        if "." in name:
            return host.name
        return host.name if host.cluster in our_clusters and name not in repeated else ""

    def whole_name(host: HostReading) -> str:
        return _whole(exact_name(host))

    def address(host: HostReading) -> str:
        # Every gmond that sends to itself has this one.
        is_vague = host.address in ("127.0.0.1", "::1") and host.cluster not in our_clusters
        return "" if is_vague else _whole(host.address)

    def short_name(host: HostReading) -> str:
        return _short(host.name, suffix) if host.cluster in our_clusters else ""

    return [
        _Rule(lambda node: [node.name], exact_name),
        _Rule(lambda node: [_whole(node.name)], whole_name),
        _Rule(_names, whole_name),
        _Rule(_names, address),
        _Rule(lambda node: [_short(node.name, suffix)], short_name),
        _Rule(lambda node: [_short(name, suffix) for name in _names(node)], short_name),
    ]


def _names_in_several_clusters(hosts: Iterable[HostReading], clusters: Container[str]) -> set[str]:
    """The names, less their domains, that more than one of those clusters uses."""
    pairs = {(_short(host.name, ""), host.cluster) for host in hosts if host.cluster in clusters}
    return {name for name, count in Counter(name for name, _ in pairs).items() if count > 1}


def _names(node: Node) -> list[str]:
    return [_whole(name) for name in (node.name, *node.aliases)]


def _whole(name: str) -> str:
    """Normalise a name, and keep its domain."""
    return name.lower().rstrip(".")


def _short(name: str, suffix: str) -> str:
    """Normalise a name, and take off its domain and `host_suffix`. An address stays as it is."""
    is_address = ":" in name or name.replace(".", "").isdigit()
    return name if is_address else name.lower().partition(".")[0].removesuffix(suffix)


def _without_old_addresses(hosts: Sequence[HostReading]) -> list[HostReading]:
    """Drop the stale twin of a host whose address has changed, which gmond goes on listing."""

    def is_fresh(host: HostReading) -> bool:
        reading = host.reading
        return bool(reading.cards) or reading.cpus_busy is not None or reading.poll_fails

    fresh = {(host.cluster, host.name) for host in hosts if is_fresh(host)}
    return [host for host in hosts if is_fresh(host) or (host.cluster, host.name) not in fresh]
