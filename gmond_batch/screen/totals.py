"""The lines that sum up a cluster."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from rich.text import Text

from gmond_batch.metrics.colours import COLOURS, Colour
from gmond_batch.metrics.figures import Values
from gmond_batch.screen.pen import UNKNOWN, Shares, duration, number, size, tinted

_CAUSES = {"capacity": "wait for room", "policy": "on policy", "held": "held", "broken": "broken"}
_WAITS = {"median": "median", "p90": "90th percentile", "oldest": "longest"}


class Total(NamedTuple):
    label: str
    amount: str
    parts: Text
    shares: Shares = ()


def totals(cluster: Values) -> Iterator[Total]:
    yield _resource(cluster, "CPUs")
    if cluster.get("gpus_total") or cluster.get("gpus_pending"):
        yield _resource(cluster, "GPUs")
    if total := cluster.get("memory_total"):
        used = cluster.get("memory_used")
        shares = [] if used is None else [(used, Colour.WORKING), (total - used, Colour.FREE)]
        booked = tinted(f"{size(used)} booked", Colour.WORKING, used)
        yield Total("Memory", size(total), booked, shares)
    if cluster.get("reserved_total"):
        yield _split(cluster, "Reserved", "reserved", ["used", "free"])
    states = ["busy", "idle", "draining", "offline", "down"]
    yield _split(cluster, "Nodes", "nodes", [s for s in states if cluster.get(f"nodes_{s}")])
    yield from _jobs(cluster)


def _resource(cluster: Values, label: str) -> Total:
    kind = label.lower()
    parts = [_part(cluster, f"{kind}_{use}", use) for use in ("used", "free", "unavailable")]
    shares = {use: cluster.get(f"{kind}_{use}") for use in ("used", "free", "unavailable")}
    stranded = cluster.get(f"{kind}_stranded")
    if stranded is not None:
        parts[1] = Text.assemble(parts[1], " (", _part(cluster, "gpus_stranded", "stranded"), ")")
    bar: Shares = ()
    if None not in shares.values():
        used, free, unavailable = (share or 0 for share in shares.values())
        amounts = [used, free - (stranded or 0), stranded or 0, unavailable]
        colours = [Colour.WORKING, Colour.FREE, Colour.BLOCKED, Colour.SET_ASIDE]
        bar = list(zip(amounts, colours))
    return Total(label, number(cluster.get(f"{kind}_total")), Text(", ").join(parts), bar)


def _split(cluster: Values, label: str, kind: str, states: list[str]) -> Total:
    keys = {f"{kind}_{state}": state for state in states}
    parts = Text(", ").join(_part(cluster, key, state) for key, state in keys.items())
    bar = [(cluster[key], COLOURS[key]) for key in keys]
    return Total(label, number(cluster.get(f"{kind}_total")), parts, bar)


def _jobs(cluster: Values) -> Iterator[Total]:
    if "jobs_pending" not in cluster:
        yield Total("Jobs", UNKNOWN, Text("cannot be seen"))
        return
    states = ["running", "pending"]
    states += [state for state in ("suspended", "exiting") if cluster[f"jobs_{state}"]]
    parts = Text(", ").join(_part(cluster, f"jobs_{state}", state) for state in states)
    yield Total("Jobs", number(sum(cluster[f"jobs_{state}"] for state in states)), parts)
    if cluster["jobs_pending"]:
        causes = (_part(cluster, f"pending_{cause}", words) for cause, words in _CAUSES.items())
        yield Total("Pending", number(cluster["jobs_pending"]), Text(", ").join(causes))
    if cluster["pending_capacity"]:
        waits = (f"{words} {duration(cluster.get(f'wait_{k}'))}" for k, words in _WAITS.items())
        yield Total("For room", number(cluster["pending_capacity"]), Text(", ".join(waits)))


def _part(cluster: Values, key: str, words: str) -> Text:
    value = cluster.get(key)
    return tinted(f"{number(value)} {words}", COLOURS[key], value)
