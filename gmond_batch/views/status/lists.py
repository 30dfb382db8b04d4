"""Queues, users, accounts and cards, each with the most telling row first."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Callable, Optional

from rich.text import Text

from gmond_batch.metrics.catalogue import COLOURS
from gmond_batch.metrics.stat import Colour
from gmond_batch.metrics.sums import Sums, Values
from gmond_batch.model import Gpu
from gmond_batch.views.status.totals import open_to_all
from gmond_batch.views.status.trouble import nodes_out
from gmond_batch.views.terminal.listing import Column, Listing, Need, Row
from gmond_batch.views.terminal.pen import Pen, duration, number, size, style, tinted

__all__ = ["accounts", "cards", "nodes_out", "queues", "users"]

_BAR = 10
_NAME, _FULLNESS = Column("", "name"), Column("", "bar")
#: So many of the busiest queues get room before the users do.
_MAIN_QUEUES = 4

_Cell = Callable[[Values], Text]


def queues(pen: Pen, found: Sums, noun: str = "queue") -> Listing:
    def has(key: str) -> bool:
        return any(key in values for values in found.queues.values())

    def demand(name: str) -> tuple[bool, float]:
        values = found.queues[name]
        taken = values.get("cpus_total", 0) - values.get("cpus_free", 0)
        cpus = values.get("cpus_used", taken) + values.get("cpus_pending", 0)
        return not _is_empty(values), cpus

    columns: list[tuple[Column, _Cell]] = [(_FULLNESS, lambda q: _fullness(pen, q, found.cluster))]
    for label in ("CPUs", "GPUs"):
        kind = label.lower()
        if kind == "cpus" or has("gpus_total") or has("gpus_used"):
            columns.append((Column(label), _if_any(kind, _share(kind))))
        if has(f"{kind}_free"):
            columns.append((Column("Free"), _if_any(kind, _free(kind))))
    columns += [
        (Column("Run"), _figure("jobs_running")),
        (Column("Pend"), _figure("jobs_pending")),
        (Column("For room"), _figure("pending_capacity")),
        (Column("Wait"), _wait),
    ]
    rows: list[Row] = []
    for name in sorted(found.queues, key=demand, reverse=True):
        values, title = found.queues[name], pen.foreign(name)
        if values.get("state_open") == 0:
            title.append(" (closed)", style(Colour.BLOCKED))
        need = Need.MAIN if len(rows) < _MAIN_QUEUES else Need.USEFUL
        cells = [title, *(cell(values) for _, cell in columns)]
        rows.append(Row(cells, need=Need.SPARE if _is_empty(values) else need))
    return Listing(noun, [_NAME, *(column for column, _ in columns)], rows)


def _is_empty(queue: Values) -> bool:
    return queue.get("jobs_running") == 0 and queue.get("jobs_pending") == 0


def _fullness(pen: Pen, queue: Values, cluster: Values) -> Text:
    used, free = queue.get("cpus_used"), queue.get("cpus_free")
    total = queue.get("cpus_total", cluster.get("cpus_total"))
    if used is None or total is None:
        return Text()
    # A queue that owns no nodes shows its share of the cluster, and nothing about the rest.
    rest = (total - used - (free or 0), None if free is None else Colour.SET_ASIDE)
    withheld = queue.get("cpus_withheld", 0)
    shares = [(used, Colour.WORKING), ((free or 0) - withheld, Colour.FREE)]
    return pen.bar([*shares, (withheld, Colour.BLOCKED), rest], _BAR)


def _free(kind: str) -> _Cell:
    def cell(values: Values) -> Text:
        free = open_to_all(values, kind)
        return tinted(number(free), Colour.FREE, free)

    return cell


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


def users(pen: Pen, found: Sums) -> Listing:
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


def accounts(pen: Pen, found: Sums) -> Listing:
    """Those with a fair share. Without one, the users tell as much."""
    keys = {"CPUs": "cpus_used", "Run": "jobs_running", "Pend": "jobs_pending"}
    rows = [
        Row(
            [
                pen.foreign(name),
                *(_figure(key)(values) for key in keys.values()),
                *(Text(f"{values[key]:.0f}%") for key in ("share_allowed", "share_used")),
            ],
            need=Need.SPARE,
        )
        for name, values in found.accounts.items()
        if "share_allowed" in values and "share_used" in values
    ]
    return Listing("account", [_NAME, *map(Column, [*keys, "Share", "Usage"])], rows, enough=5)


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
