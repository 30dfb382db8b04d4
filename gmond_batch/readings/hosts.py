"""Which of Ganglia's hosts each of the scheduler's nodes is."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Callable, NamedTuple, Optional

from gmond_batch.model import Node
from gmond_batch.model.waste import Doubt
from gmond_batch.readings.readings import Reading


class Host(NamedTuple):
    name: str
    address: str
    cluster: str
    reading: Reading


class Dump(NamedTuple):
    hosts: list[Host]
    #: Why it ends early. The hosts that came whole before that stand.
    error: Optional[str] = None


class Matches(NamedTuple):
    """Each node's name is in one of the two."""

    readings: dict[str, Reading]
    doubts: dict[str, Doubt]


class _Rule(NamedTuple):
    """A node and a host fit if they have a key in common."""

    of_node: Callable[[Node], Iterable[str]]
    of_host: Callable[[Host], Iterable[str]]


def match(nodes: Sequence[Node], hosts: Sequence[Host], suffix: str = "") -> Matches:
    """Try each rule in turn. It pairs a node and a host only if neither fits another."""
    found = Matches({}, {node.name: Doubt.UNMATCHED for node in nodes})
    left = dict(enumerate(_without_old_addresses(hosts)))
    clusters = defaultdict(set)
    for host in left.values():
        clusters[_whole(host.name).partition(".")[0]].add(host.cluster)
    for number, host in left.items():
        # A bare name that two clusters use must not pass for an exact match.
        if len(clusters.get(_whole(host.name), ())) > 1:
            left[number] = host._replace(name=f"{_whole(host.name)}.?")
    for rule in _rules(suffix.lower()):
        by_key: defaultdict[str, set[int]] = defaultdict(set)
        for number, host in left.items():
            for key in rule.of_host(host):
                by_key[key].add(number)
        fitting = {
            node.name: {number for key in rule.of_node(node) for number in by_key.get(key, ())}
            for node in nodes
            if node.name in found.doubts
        }
        claims = Counter(number for numbers in fitting.values() for number in numbers)
        for name, numbers in fitting.items():
            if len(numbers) == 1 and claims[min(numbers)] == 1:
                found.readings[name] = left.pop(min(numbers)).reading
                del found.doubts[name]
            elif numbers:
                found.doubts[name] = Doubt.AMBIGUOUS
    return found


def _rules(suffix: str) -> list[_Rule]:
    """The surest first: the name, an alias, the address, and a name without its domain."""

    def names(node: Node) -> list[str]:
        return [_whole(name) for name in (node.name, *node.aliases)]

    def short(name: str) -> str:
        is_address = ":" in name or name.replace(".", "").isdigit()
        return name if is_address else name.lower().partition(".")[0].removesuffix(suffix)

    return [
        _Rule(lambda node: [node.name], lambda host: [host.name]),
        _Rule(lambda node: [_whole(node.name)], lambda host: [_whole(host.name)]),
        _Rule(names, lambda host: [_whole(host.name)]),
        _Rule(names, lambda host: [_whole(host.address)]),
        _Rule(lambda node: [short(node.name)], lambda host: [short(host.name)]),
        _Rule(lambda node: map(short, names(node)), lambda host: [short(host.name)]),
    ]


def _whole(name: str) -> str:
    return name.lower().rstrip(".")


def _without_old_addresses(hosts: Sequence[Host]) -> list[Host]:
    """gmond keeps a host that has changed its address twice, the old one with nothing fresh."""

    def is_fresh(host: Host) -> bool:
        return bool(host.reading.cards) or host.reading.cpus_busy is not None

    fresh = {(host.cluster, host.name) for host in hosts if is_fresh(host)}
    return [host for host in hosts if is_fresh(host) or (host.cluster, host.name) not in fresh]
