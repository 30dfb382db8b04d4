"""Find the nodes that a person's host names stand for."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from gmond_batch.model import Node


def named_nodes(nodes: Sequence[Node], names: Iterable[str]) -> tuple[list[Node], list[str]]:
    """Return the nodes of these names, and the names that fit none.

    A name may be in any case, short or full, an alias or an address, or a pattern with `*`.
    """
    exact = {node.name: [node] for node in nodes}
    full: defaultdict[str, list[Node]] = defaultdict(list)
    short: defaultdict[str, list[Node]] = defaultdict(list)
    for node in nodes:
        short[node.name.lower().partition(".")[0]].append(node)
        for spelling in (node.name, *node.aliases):
            full[spelling.lower()].append(node)

    def find(name: str) -> list[Node]:
        lower = name.lower()
        if "*" in name or "?" in name:
            return [node for node in nodes if fnmatchcase(node.name.lower(), lower)]
        # A full name may stand for a node that has a short one, but not for another domain's.
        undotted = [n for n in short.get(lower.partition(".")[0], ()) if "." not in n.name]
        return exact.get(name) or short.get(lower) or full.get(lower) or undotted

    found: dict[str, Node] = {}
    unknown = []
    for name in dict.fromkeys(names):
        matches = find(name)
        found.update((node.name, node) for node in matches)
        if not matches:
            unknown.append(name)
    return list(found.values()), unknown


def natural_order(name: str) -> list[tuple[str, int]]:
    """A sort key that puts node9 before node10."""
    return [(text, int(digits or -1)) for text, digits in re.findall(r"(\D*)(\d{0,18})", name)]
