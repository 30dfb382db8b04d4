"""Queues, nodes that are out, users and cards, each with the most telling row first."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Callable, Optional

from rich.text import Text

from gmond_batch.metrics.colours import COLOURS, Colour
from gmond_batch.metrics.figures import Figures, Values
from gmond_batch.model import Gpu, Node, NodeState
from gmond_batch.screen.listing import Column, Listing, Row
from gmond_batch.screen.pen import Pen, duration, number, size, style, tinted

_BAR = 10
_NAME, _FULLNESS = Column("", "name"), Column("", "bar")
_WORST_FIRST = (NodeState.DOWN, NodeState.OFFLINE, NodeState.DRAINING)
#: The nodes that a row names, before it only counts the rest.
_NAMED = 2

_Cell = Callable[[Values], Text]


def queues(pen: Pen, found: Figures) -> Listing:
    def has(key: str) -> bool:
        return any(key in values for values in found.queues.values())

    def demand(name: str) -> float:
        values = found.queues[name]
        taken = values.get("cpus_total", 0) - values.get("cpus_free", 0)
        return values.get("cpus_used", taken) + values.get("cpus_pending", 0)

    columns: list[tuple[Column, _Cell]] = [(_FULLNESS, lambda q: _fullness(pen, q, found.cluster))]
    for label in ("CPUs", "GPUs"):
        kind = label.lower()
        if kind == "cpus" or has("gpus_total") or has("gpus_used"):
            columns.append((Column(label), _if_any(kind, _share(kind))))
        if has(f"{kind}_free"):
            columns.append((Column("Free"), _if_any(kind, _figure(f"{kind}_free"))))
    columns += [
        (Column("Run"), _figure("jobs_running")),
        (Column("Pend"), _figure("jobs_pending")),
        (Column("For room"), _figure("pending_capacity")),
        (Column("Wait"), _wait),
    ]
    rows = []
    for name in sorted(found.queues, key=demand, reverse=True):
        values, title = found.queues[name], pen.foreign(name)
        if values.get("state_open") == 0:
            title.append(" (closed)", style(Colour.BLOCKED))
        rows.append(Row([title, *(cell(values) for _, cell in columns)]))
    return Listing("queue", [_NAME, *(column for column, _ in columns)], rows)


def _fullness(pen: Pen, queue: Values, cluster: Values) -> Text:
    used, free = queue.get("cpus_used"), queue.get("cpus_free")
    total = queue.get("cpus_total", cluster.get("cpus_total"))
    if used is None or total is None:
        return Text()
    # A queue that owns no nodes shows its share of the cluster, and nothing about the rest.
    rest = (total - used - (free or 0), None if free is None else Colour.SET_ASIDE)
    return pen.bar([(used, Colour.WORKING), (free or 0, Colour.FREE), rest], _BAR)


def _figure(key: str) -> _Cell:
    return lambda values: tinted(number(values.get(key)), COLOURS[key], values.get(key))


def _share(kind: str) -> _Cell:
    def cell(values: Values) -> Text:
        total = values.get(f"{kind}_total")
        used = _figure(f"{kind}_used")(values)
        return used if total is None else Text.assemble(used, f"/{number(total)}")

    return cell


def _if_any(kind: str, cell: _Cell) -> _Cell:
    """A queue with no GPUs has no figures for them, which is not the same as unknown ones."""
    return lambda q: cell(q) if kind == "cpus" or any(k.startswith(kind) for k in q) else Text()


def _wait(queue: Values) -> Text:
    if queue.get("pending_capacity") == 0:
        return Text()
    return tinted(duration(queue.get("wait_oldest")), Colour.WAITING, queue.get("wait_oldest"))


def nodes_out(pen: Pen, nodes: Sequence[Node], *, grouped: bool) -> Listing:
    """With `grouped`, nodes that are out in the same way for the same reason share a row."""
    groups: defaultdict[tuple[NodeState, str, str], list[str]] = defaultdict(list)
    for node in sorted((n for n in nodes if not n.state.in_service), key=lambda n: n.name):
        groups[node.state, node.reason, "" if grouped else node.name].append(node.name)
    rows = []
    for key in sorted(groups, key=lambda key: (_WORST_FIRST.index(key[0]), -len(groups[key]))):
        (state, reason, _), names = key, groups[key]
        more = f" +{len(names) - _NAMED}" if len(names) > _NAMED else ""
        cells = [
            pen.foreign(" ".join(names[:_NAMED]) + more),
            Text(state.value, style(COLOURS[f"nodes_{state.value}"])),
            pen.foreign(reason) if reason else Text("none given", "dim"),
        ]
        rows.append(Row(cells, len(names)))
    return Listing("node out", [_NAME, Column("State", "word"), Column("Reason", "name")], rows)


def users(pen: Pen, found: Figures) -> Listing:
    keys = {"CPUs": "cpus_used", "GPUs": "gpus_used", "Run": "jobs_running", "Pend": "jobs_pending"}
    if not any(values.get("gpus_used") for values in found.users.values()):
        del keys["GPUs"]
    rows = [
        Row(
            [
                pen.foreign(name),
                _fullness(pen, values, found.cluster),
                *(_figure(key)(values) for key in keys.values()),
            ]
        )
        for name, values in found.users.items()
    ]
    return Listing("user", [_NAME, _FULLNESS, *map(Column, keys)], rows, enough=5)


def cards(pen: Pen, gpus: Sequence[Gpu]) -> Listing:
    headings = ("Busy", "Memory", "Temp", "Watts", "In use")
    rows = [Row(_card(pen, card)) for card in gpus]
    return Listing("card", [_NAME, _FULLNESS, *map(Column, headings)], rows)


def _card(pen: Pen, card: Gpu) -> list[Text]:
    known: Mapping[str, float] = {k: v for k, v in card.readings.items() if not isinstance(v, str)}
    busy = card.utilization
    shares = [] if busy is None else [(busy, Colour.WORKING), (100 - busy, Colour.FREE)]
    return [
        pen.foreign(f"{card.index} {card.readings.get('type', '')}"),
        pen.bar(shares, _BAR),
        tinted(_whole(busy, "%"), Colour.WORKING, busy),
        Text(f"{size(known.get('fb_memory'))}/{size(known.get('mem_total'))}"),
        Text(_whole(known.get("temp"), "C")),
        Text(f"{_whole(known.get('power_usage_report'))}/{_whole(known.get('power_man_limit'))}"),
        Text({True: "yes", False: "no", None: number(None)}[card.computing]),
    ]


def _whole(value: Optional[float], unit: str = "") -> str:
    return number(None) if value is None else f"{int(value)}{unit}"
