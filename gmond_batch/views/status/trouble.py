"""What needs a person. It stands at the top of the screen."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Optional

from rich.text import Text

from gmond_batch.metrics.catalogue import COLOURS
from gmond_batch.metrics.stat import Colour
from gmond_batch.metrics.sums import Sums, Values
from gmond_batch.model import Cause, EndedJob, Job, Node, NodeState, Snapshot
from gmond_batch.model.waste import Waste
from gmond_batch.system import hostlist
from gmond_batch.views.status.totals import Total
from gmond_batch.views.terminal import hosts
from gmond_batch.views.terminal.listing import Column, Listing, Need, Row
from gmond_batch.views.terminal.pen import NO_WORDS, Pen, counted, duration, style

_WORST_FIRST = (NodeState.DOWN, NodeState.OFFLINE, NodeState.DRAINING)
#: A longer list of hosts gets a line of its own.
_HOSTS_WIDTH = 24
#: What a terminal shows of broken jobs: the characters of ids with reasons, else so many ids.
_BROKEN_WIDTH, _BROKEN_IDS = 110, 6
_CALLERS = 3

#: A poll that takes this many seconds is slow.
SLOW_POLL = 5
#: The server's figures that are signs of strain: from which value, and how they are told.
_STRAIN = {
    "server_threads": (128, "{} threads"),
    "server_backlog": (100, "{} messages wait for the nodes"),
    "accounting_backlog": (1000, "{} wait for accounting"),
    "cycle_main": (5, "a scheduling cycle took {}s"),
    "cycle_backfill": (60, "backfill took {}s"),
    "server_duty": (95, "busy {}% of the time"),
}


def alerts(
    pen: Pen, snapshot: Snapshot, sums: Sums, poll_seconds: float, *, whole: bool
) -> Iterator[Total]:
    found = {
        "Failing": _failing(pen, sums.failing, snapshot.taken, whole),
        "Slow": _slow(pen, snapshot, sums.cluster, poll_seconds),
        "Broken": _broken(pen, snapshot.jobs or (), whole),
        "Wasted": _wasted(pen, snapshot.waste),
    }
    for label, text in found.items():
        if text is not None:
            yield Total(
                label, "", text, colour=Colour.BLOCKED if label == "Wasted" else Colour.BROKEN
            )


def _failing(
    pen: Pen, failing: Mapping[str, Sequence[EndedJob]], now: float, whole: bool
) -> Optional[Text]:
    if not failing:
        return None
    jobs = [job for failed in failing.values() for job in failed]
    users = counted(len({job.user for job in jobs}), "user")
    latest = max(jobs, key=lambda job: job.ended)
    names = Text(" ").join(hosts.lines(pen, list(failing), 40, whole=whole))
    age = duration(max(now - latest.ended, 0))
    return Text.assemble(
        names, f": {len(jobs)} jobs in a row failed, of {users}; the last {age} ago"
    )


def _slow(pen: Pen, snapshot: Snapshot, cluster: Values, poll_seconds: float) -> Optional[Text]:
    signs = [f"the poll took {duration(poll_seconds)}"] if poll_seconds >= SLOW_POLL else []
    for key, (least, words) in _STRAIN.items():
        if cluster.get(key, 0) >= least:
            signs.append(words.format(round(cluster[key])))
    if not signs:
        return None
    text = ", ".join(signs)
    if callers := snapshot.server.callers[:_CALLERS] if snapshot.server else ():
        each = (
            f"{c.user} ({counted(c.requests, 'request')}, {duration(c.seconds)})" for c in callers
        )
        text += f"; busiest callers: {', '.join(each)}"
    return pen.foreign(text)


def _broken(pen: Pen, jobs: Sequence[Job], whole: bool) -> Optional[Text]:
    by_reason: defaultdict[Optional[str], dict[str, None]] = defaultdict(dict)
    broken = [job for job in jobs if job.cause is Cause.BROKEN]
    for job in sorted(broken, key=lambda job: (len(job.id), job.id)):
        by_reason[job.reason][job.id] = None
    if not by_reason:
        return None
    text = ", ".join(
        " ".join(ids) + (f" ({reason})" if reason else "") for reason, ids in by_reason.items()
    )
    if not whole and len(text) > _BROKEN_WIDTH:
        ids = list(dict.fromkeys(job_id for ids in by_reason.values() for job_id in ids))
        rest = f" +{len(ids) - _BROKEN_IDS}" if len(ids) > _BROKEN_IDS else ""
        text = f"{' '.join(ids[:_BROKEN_IDS])}{rest}; see gmond-batch why ID"
    return pen.foreign(f"{counted(sum(job.tasks for job in broken), 'job')}: {text}")


def _wasted(pen: Pen, waste: Optional[Waste]) -> Optional[Text]:
    if waste is None or not waste.gpus_wasted:
        return None
    text = (
        f"{counted(waste.gpus_wasted, 'booked GPU')} idle for {duration(waste.idle_after)} or more"
    )
    return pen.foreign(f"{text}; see gmond-batch waste")


def nodes_out(
    pen: Pen,
    nodes: Sequence[Node],
    *,
    grouped: bool,
    now: Optional[float] = None,
    state_words: Mapping[NodeState, str] = NO_WORDS,
) -> Listing:
    """The newest first. With `grouped`, nodes that are out alike share a row."""
    groups: defaultdict[tuple[object, ...], list[Node]] = defaultdict(list)
    for node in sorted((n for n in nodes if not n.state.in_service), key=lambda n: n.name):
        groups[node.state, node.reason, node.out_by, "" if grouped else node.name].append(node)

    def order(group: Sequence[Node]) -> tuple[float, int, int]:
        # A node that went down by itself often has no time, and is news until someone gives one.
        untimed = float("inf") if group[0].state is NodeState.DOWN else 0
        newest = max((n.out_since for n in group if n.out_since is not None), default=untimed)
        return -newest, _WORST_FIRST.index(group[0].state), -len(group)

    rows = []
    for group in sorted(groups.values(), key=order):
        node, names = group[0], [node.name for node in group]
        folded = pen.foreign(hostlist.fold(names))
        fits = folded.cell_len <= _HOSTS_WIDTH
        cells = [
            folded if fits else Text(),
            Text(
                state_words.get(node.state, node.state.value),
                style(COLOURS[f"nodes_{node.state.value}"]),
            ),
            Text(_since(group, now)),
            pen.foreign(node.out_by),
            pen.foreign(node.reason) if node.reason else Text("none given", "dim"),
        ]
        rows.append(Row(cells, len(names), Need.URGENT, () if fits else names))
    since, by = (any(row.cells[i] for row in rows) for i in (2, 3))
    columns = [
        Column("", "hosts"),
        Column("State", "word"),
        Column("Since" if since else "", "word"),
        Column("By" if by else "", "name"),
        Column("Reason", "name"),
    ]
    return Listing("node out", columns, rows)


def _since(group: Sequence[Node], now: Optional[float]) -> str:
    """As in "5m ago", or "5m-3d ago" for nodes that went out one by one."""
    times = [node.out_since for node in group if node.out_since is not None]
    if now is None or not times:
        return ""
    ages = (_age(now - moment) for moment in (max(times), min(times)))
    return f"{'-'.join(dict.fromkeys(ages))} ago"


def _age(seconds: float) -> str:
    for unit, length in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * length:
            return f"{int(seconds // length)}{unit}"
    return f"{max(int(seconds), 0)}s"
