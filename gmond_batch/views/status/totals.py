"""The lines that sum up a cluster."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, Optional

from rich.text import Text

from gmond_batch.metrics.catalogue import COLOURS
from gmond_batch.metrics.failing import recent_seconds
from gmond_batch.metrics.stat import Colour
from gmond_batch.metrics.sums import Sums, Values
from gmond_batch.metrics.topics.gpus import ANY
from gmond_batch.model import Node, NodeState, Snapshot
from gmond_batch.views.terminal.pen import (
    NO_WORDS,
    UNKNOWN,
    Pen,
    Shares,
    duration,
    number,
    size,
    tinted,
)

_CAUSES = {"capacity": "wait for room", "policy": "on policy", "held": "held", "broken": "broken"}
_WAITS = {"median": "median", "p90": "90th percentile", "oldest": "longest"}
_ENDS = {
    "completed": "completed",
    "failed": "failed",
    "timeout": "timed out",
    "cancelled": "cancelled",
}
_STATES = (NodeState.BUSY, NodeState.IDLE, NodeState.DRAINING, NodeState.OFFLINE, NodeState.DOWN)
#: How many types of GPU, and how many licences, a terminal shows.
_MOST_KINDS = 4


class Total(NamedTuple):
    label: str
    amount: str
    parts: Text
    shares: Shares = ()
    #: Whether it gives way on a full screen.
    minor: bool = False
    colour: Optional[Colour] = None


def summary(
    pen: Pen, snapshot: Snapshot, sums: Sums, state_words: Mapping[NodeState, str], *, whole: bool
) -> Iterator[Total]:
    """The cluster's totals, with its types of GPU, its licences and the jobs that just ended."""
    most = None if whole else _MOST_KINDS
    for total in totals(sums.cluster, state_words):
        if total.label == "Nodes" and sums.licenses:
            yield _kinds(pen, "Licences", sums.licenses, "seats", most)
        yield total
        if total.label == "GPUs" and sums.gpu_types:
            types = _with_withheld(sums, snapshot.nodes or ())
            yield _kinds(pen, " by type", types, "gpus", most)._replace(minor=False)
    yield from _ended(sums.cluster, recent_seconds(snapshot))


def totals(cluster: Values, state_words: Mapping[NodeState, str] = NO_WORDS) -> Iterator[Total]:
    yield _resource(cluster, "CPUs")
    if cluster.get("gpus_total") or cluster.get("gpus_pending"):
        yield _resource(cluster, "GPUs")
    if total := cluster.get("memory_total"):
        used = cluster.get("memory_used")
        shares = [] if used is None else [(used, Colour.WORKING), (total - used, Colour.FREE)]
        booked = tinted(f"{size(used)} booked", Colour.WORKING, used)
        yield Total("Memory", size(total), booked, shares, minor=True)
    if cluster.get("reserved_total"):
        yield _split(cluster, "Reserved", "reserved", {"used": "used", "free": "free"})
    states = [state for state in _STATES if cluster.get(f"nodes_{state.value}")]
    yield _split(cluster, "Nodes", "nodes", {s.value: state_words.get(s, s.value) for s in states})
    yield from _jobs(cluster)


def open_to_all(values: Values, kind: str) -> Optional[float]:
    """What is free, less what a reservation or maintenance withholds."""
    free = values.get(f"{kind}_free")
    return None if free is None else max(free - values.get(f"{kind}_withheld", 0), 0)


def _resource(cluster: Values, label: str) -> Total:
    kind = label.lower()
    used, unavailable = cluster.get(f"{kind}_used"), cluster.get(f"{kind}_unavailable")
    free, withheld = open_to_all(cluster, kind), cluster.get(f"{kind}_withheld", 0)
    stranded = min(cluster.get(f"{kind}_stranded", 0), free or 0)
    parts = [
        _part(cluster, f"{kind}_used", "used"),
        tinted(f"{number(free)} free", Colour.FREE, free),
    ]
    if stranded:
        parts[-1].append_text(
            Text.assemble(
                " (", tinted(f"{number(stranded)} stranded", Colour.BLOCKED, stranded), ")"
            )
        )
    if withheld:
        parts.append(_part(cluster, f"{kind}_withheld", "withheld"))
    parts.append(_part(cluster, f"{kind}_unavailable", "unavailable"))
    bar: Shares = ()
    if used is not None and free is not None and unavailable is not None:
        bar = [
            (used, Colour.WORKING),
            (free - stranded, Colour.FREE),
            (stranded + withheld, Colour.BLOCKED),
            (unavailable, Colour.SET_ASIDE),
        ]
    return Total(label, number(cluster.get(f"{kind}_total")), Text(", ").join(parts), bar)


def _with_withheld(sums: Sums, nodes: Sequence[Node]) -> dict[str, Values]:
    """The types' figures, with the withheld cards of each, which no stat gives."""
    withheld: Counter[str] = Counter()
    for node in nodes:
        if node.withheld:
            withheld.update({kind.name: kind.free for kind in node.gpu_types})
    untyped = sums.cluster.get("gpus_withheld", 0) - sum(withheld.values())
    withheld.update({ANY: max(untyped, 0)})
    return {name: {**v, "gpus_withheld": withheld[name]} for name, v in sums.gpu_types.items()}


def _kinds(
    pen: Pen, label: str, kinds: Mapping[str, Values], stat: str, most: Optional[int]
) -> Total:
    """As in "a100 0/6 free, 5 wanted; v100 2/2 free". What is shortest comes first."""

    def shortage(name: str) -> float:
        asked = kinds[name].get(f"{stat}_pending", 0)
        # A request that names no type can have any card.
        return 0 if name == ANY else max(asked - (open_to_all(kinds[name], stat) or 0), 0)

    def urgency(name: str) -> tuple[bool, float]:
        """Held jobs ask too, so what is sold out goes before what is only much asked for."""
        return bool(shortage(name)) and not open_to_all(kinds[name], stat), shortage(name)

    names = [n for n, v in kinds.items() if v.get(f"{stat}_total") or v.get(f"{stat}_pending")]
    parts = []
    for name in sorted(names, key=urgency, reverse=True)[:most]:
        values = kinds[name]
        free, asked = open_to_all(values, stat), values.get(f"{stat}_pending")
        if name == ANY and not values.get(f"{stat}_total"):
            parts.append(Text(f"{number(asked)} wanted of any type"))
            continue
        text = f" {number(free)}/{number(values.get(f'{stat}_total'))} free"
        text += f", {number(asked)} wanted" if asked else ""
        colour = Colour.WAITING if shortage(name) else Colour.FREE
        parts.append(Text.assemble(pen.foreign(name), tinted(text, colour, shortage(name) or free)))
    if len(names) > len(parts):
        parts.append(Text(f"{len(names) - len(parts)} more"))
    return Total(label, "", Text("; ").join(parts), minor=not any(map(shortage, names)))


def _ended(cluster: Values, seconds: float) -> Iterator[Total]:
    counts = {f"rate_{end}": round(cluster.get(f"rate_{end}", 0) * seconds / 60) for end in _ENDS}
    if any(counts.values()):
        parts = [
            _part(counts, f"rate_{e}", words) for e, words in _ENDS.items() if counts[f"rate_{e}"]
        ]
        text = Text.assemble(f"in the last {duration(seconds)}: ", Text(", ").join(parts))
        yield Total("Ended", number(sum(counts.values())), text, minor=True)


def _split(cluster: Values, label: str, kind: str, states: Mapping[str, str]) -> Total:
    keys = {f"{kind}_{state}": word for state, word in states.items()}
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
        waiting = number(cluster["pending_capacity"])
        yield Total("For room", waiting, Text(", ".join(waits)), minor=True)


def _part(cluster: Mapping[str, float], key: str, words: str) -> Text:
    value = cluster.get(key)
    return tinted(f"{number(value)} {words}", COLOURS[key], value)
