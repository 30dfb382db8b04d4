"""Requests for queues: wildcards, joined by `!`, `&`, `|` and parentheses."""

from __future__ import annotations

import re
from fnmatch import fnmatchcase

from gmond_batch.model import Queue

_TOKEN = re.compile(r"[()!&|]|(?:\[[^\]]*\]|[^()!&|\s])+")


def admits(queue: Queue, request: str) -> bool:
    """Whether a queue fits a request, which is `queue` or `queue@host`, each maybe a pattern."""
    name, _, host = request.partition("@")
    if not matches(queue.name, name or "*"):
        return False
    # We do not know the members of a host group, written `@@group`.
    if name == queue.name or not host or host.startswith("@"):
        return True
    return any(matches(n, host) or matches(n.partition(".")[0], host) for n in queue.nodes or ())


def matches(name: str, pattern: str) -> bool:
    """Whether a name fits a pattern such as `a*|(b*&!b1)`."""
    # Whether an earlier alternative matched, whether this one does so far, and a pending `!`.
    earlier, current, negated = False, True, False
    outer: list[tuple[bool, bool, bool]] = []
    for token in _TOKEN.findall(pattern):
        if token == "!":
            negated = not negated
        elif token == "|":
            earlier, current = earlier or current, True
        elif token == "(":
            outer.append((earlier, current, negated))
            earlier, current, negated = False, True, False
        elif token == ")" and outer:
            inner = earlier or current
            earlier, current, negated = outer.pop()
            current, negated = current and inner != negated, False
        elif token != "&":
            current, negated = current and fnmatchcase(name, token) != negated, False
    return earlier or current
