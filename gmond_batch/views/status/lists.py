"""Draw the tables of `status`: nodes that are not in service, queues, users and accounts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Callable, Optional

from rich.text import Text

from gmond_batch.answers.status.concerns import NodeGroup
from gmond_batch.answers.status.figures import Capacity, OwnerLoad, QueueLoad
from gmond_batch.metrics.catalogue import COLOURS
from gmond_batch.metrics.stat import Colour
from gmond_batch.system import durations, hostlist
from gmond_batch.views.status.totals import shares
from gmond_batch.views.terminal.listing import Column, Listing, Need, Row
from gmond_batch.views.terminal.pen import Pen, duration, number, style, tinted

_BAR = 10
_NAME, _FULLNESS = Column("", "name"), Column("", "bar")
#: This many of the busiest queues get room before the users do.
_MAIN_QUEUES = 4
_MOST_OWNERS = 5
#: A longer list of hosts gets a line of its own.
_HOSTS_WIDTH = 24


def not_in_service(pen: Pen, groups: Sequence[NodeGroup], now: float) -> Listing:
    rows = []
    for group in groups:
        folded = pen.foreign(hostlist.fold(group.hosts))
        fits = folded.cell_len <= _HOSTS_WIDTH
        cells = [
            folded if fits else Text(),
            Text(group.state.value, style(COLOURS[f"nodes_{group.state.value}"])),
            Text(_since(group, now)),
            pen.foreign(group.by),
            pen.foreign(group.reason) if group.reason else Text("none given", "dim"),
        ]
        rows.append(Row(cells, len(group.hosts), Need.URGENT, () if fits else group.hosts))
    columns = [
        Column("", "hosts"),
        Column("State", "word"),
        Column("Since" if any(group.latest is not None for group in groups) else "", "word"),
        Column("By" if any(group.by for group in groups) else "", "name"),
        Column("Reason", "name"),
    ]
    return Listing("node not in service", columns, rows)


def _since(group: NodeGroup, now: float) -> str:
    """As in "5m ago", or "5m-3d ago" for nodes that left service one by one."""
    if group.latest is None or group.earliest is None:
        return ""
    ages = (durations.rough(now - moment) for moment in (group.latest, group.earliest))
    return f"{'-'.join(dict.fromkeys(ages))} ago"


def queues(
    pen: Pen, loads: Sequence[QueueLoad], cluster_cpus: Optional[float], noun: str
) -> Listing:
    gpus = [queue.gpus for queue in loads if queue.gpus]
    columns: list[tuple[Column, Callable[[QueueLoad], Text]]] = [
        (_FULLNESS, lambda queue: _fullness(pen, queue.cpus, cluster_cpus)),
        (Column("CPUs"), lambda queue: _used(queue.cpus)),
    ]
    if any(queue.cpus.free is not None for queue in loads):
        columns.append((Column("Free"), lambda queue: _free(queue.cpus)))
    if gpus:
        columns.append((Column("GPUs"), lambda queue: _used(queue.gpus)))
    if any(figures.free is not None for figures in gpus):
        columns.append((Column("Free"), lambda queue: _free(queue.gpus)))
    columns += [
        (Column("Run"), lambda queue: _figure(queue.running, Colour.WORKING)),
        (Column("Pend"), lambda queue: _figure(queue.pending, Colour.WAITING)),
        (Column("For room"), lambda queue: _figure(queue.waiting_for_room, Colour.WAITING)),
        (Column("Wait"), _wait),
    ]
    rows: list[Row] = []
    for queue in loads:
        title = pen.foreign(queue.name)
        if queue.is_open is False:
            title.append(" (closed)", style(Colour.BLOCKED))
        need = Need.MAIN if len(rows) < _MAIN_QUEUES else Need.USEFUL
        cells = [title, *(cell(queue) for _, cell in columns)]
        rows.append(Row(cells, need=Need.SPARE if queue.is_empty else need))
    return Listing(noun, [_NAME, *(column for column, _ in columns)], rows)


def _fullness(pen: Pen, cpus: Capacity, cluster_cpus: Optional[float]) -> Text:
    if cpus.unavailable is not None:
        return pen.bar(shares(cpus), _BAR)
    # A queue that owns no nodes shows its share of the cluster, and nothing about the rest.
    return _share_of(pen, cpus.used, cluster_cpus)


def _share_of(pen: Pen, used: Optional[float], total: Optional[float]) -> Text:
    if used is None or total is None:
        return Text()
    return pen.bar([(used, Colour.WORKING), (total - used, None)], _BAR)


def _used(figures: Optional[Capacity]) -> Text:
    """Draw "used/total". A queue without GPUs gets a blank, and an unknown figure a "?"."""
    if figures is None:
        return Text()
    used = _figure(figures.used, Colour.WORKING)
    return used if figures.total is None else Text.assemble(used, f"/{number(figures.total)}")


def _free(figures: Optional[Capacity]) -> Text:
    return Text() if figures is None else _figure(figures.free, Colour.FREE)


def _figure(value: Optional[float], colour: Colour) -> Text:
    return tinted(number(value), colour, value)


def _wait(queue: QueueLoad) -> Text:
    if queue.waiting_for_room == 0:
        return Text()
    return tinted(duration(queue.longest_wait), Colour.WAITING, queue.longest_wait)


def users(pen: Pen, loads: Sequence[OwnerLoad], cluster_cpus: Optional[float]) -> Listing:
    has_gpus = any(user.gpus for user in loads)
    rows = []
    for user in loads:
        cells = [pen.foreign(user.name), _share_of(pen, user.cpus, cluster_cpus)]
        cells.append(_figure(user.cpus, Colour.WORKING))
        if has_gpus:
            cells.append(_figure(user.gpus, Colour.WORKING))
        rows.append(Row([*cells, *_job_counts(user)]))
    headings = ["CPUs", "GPUs", "Run", "Pend"] if has_gpus else ["CPUs", "Run", "Pend"]
    return Listing("user", [_NAME, _FULLNESS, *map(Column, headings)], rows, _MOST_OWNERS)


def accounts(pen: Pen, loads: Sequence[OwnerLoad]) -> Listing:
    """Draw the accounts that have a fair share. Without one, the table of users says as much."""
    rows = []
    for account in loads:
        if account.share_allowed is not None and account.share_used is not None:
            cells = [pen.foreign(account.name), _figure(account.cpus, Colour.WORKING)]
            cells += _job_counts(account)
            cells += [Text(f"{account.share_allowed:.0%}"), Text(f"{account.share_used:.0%}")]
            rows.append(Row(cells, need=Need.SPARE))
    headings = ("CPUs", "Run", "Pend", "Share", "Usage")
    return Listing("account", [_NAME, *map(Column, headings)], rows, _MOST_OWNERS)


def _job_counts(owner: OwnerLoad) -> list[Text]:
    return [_figure(owner.running, Colour.WORKING), _figure(owner.pending, Colour.WAITING)]
