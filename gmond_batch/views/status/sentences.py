"""The concerns of `status` in words, as plain strings that any view can escape and draw."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Optional

from gmond_batch.answers.nodes.cards import Card
from gmond_batch.answers.status.concerns import (
    BrokenJobs,
    Concern,
    FailingNodes,
    FaultyGpus,
    FaultyNode,
    Maintenance,
    SlowServer,
    WastedGpus,
)
from gmond_batch.metrics.stat import Colour
from gmond_batch.model.nodes import Window
from gmond_batch.system import hostlist, words
from gmond_batch.views.terminal.pen import clock_time, counted, duration

_STRAIN = {
    "server_threads": "{} threads",
    "server_backlog": "{} messages wait for the nodes",
    "accounting_backlog": "{} wait for accounting",
    "cycle_main": "a scheduling cycle took {}s",
    "cycle_backfill": "backfill took {}s",
    "server_duty": "busy {}% of the time",
}
#: On a screen that is cut to fit: the most alerts of one kind, and the width of a host list.
_MOST_LINES, _HOSTS_WIDTH = 3, 40
#: Broken jobs get this many characters for their ids and reasons, or else only this many ids.
_BROKEN_WIDTH, _BROKEN_IDS = 110, 6


class Alert(NamedTuple):
    label: str
    text: str
    colour: Colour = Colour.BROKEN
    #: A command to paste into a shell.
    command: Optional[str] = None


def alerts(concern: Concern, now: float, *, whole: bool) -> Iterator[Alert]:
    """Put a concern into words. `NodesNotInService` gives none, since it is drawn as a table."""
    most = None if whole else _MOST_LINES
    if isinstance(concern, FaultyGpus):
        shown = concern.nodes[:most]
        for node in shown:
            yield Alert("Faulty", _faulty(node), command=_pasteable(node.drain_command))
        if rest := concern.nodes[len(shown) :]:
            yield Alert("Faulty", f"also {host_list([node.host for node in rest], whole=whole)}")
    elif isinstance(concern, FailingNodes):
        command = _pasteable(concern.drain_command)
        yield Alert("Failing", _failing(concern, now, whole), command=command)
    elif isinstance(concern, SlowServer):
        yield Alert("Slow", _slow(concern))
    elif isinstance(concern, BrokenJobs):
        yield Alert("Broken", _broken(concern, whole))
    elif isinstance(concern, WastedGpus):
        idle = f"{counted(concern.gpus, 'booked GPU')} idle for {duration(concern.idle_after)}"
        yield Alert("Wasted", f"{idle} or more; see gmond-batch waste", Colour.BLOCKED)
    elif isinstance(concern, Maintenance):
        for each in concern.windows[:most]:
            yield Alert("Planned", window(each, now, whole=whole), Colour.BLOCKED)
        if most and len(concern.windows) > most:
            yield Alert("Planned", f"and {len(concern.windows) - most} more", Colour.BLOCKED)


def _pasteable(command: Optional[Sequence[str]]) -> Optional[str]:
    return shlex.join(command) if command else None


def card_fault(card: Card) -> str:
    """As in "card 2 needs a reset"."""
    return f"card {card.number} {card.health_reason or 'is faulty'}"


def _faulty(node: FaultyNode) -> str:
    faults = [card_fault(card) for card in node.cards]
    if node.poll_fails:
        faults.append("it cannot read its cards, so one may be lost")
    state = "it still takes jobs" if node.state.in_service else f"it is {node.state.value}"
    if node.jobs:
        subject = "job {} is" if len(node.jobs) == 1 else "jobs {} are"
        state = f"{subject.format(words.listed(node.jobs, 4))} on the node, and {state}"
    return f"{node.host}: {'; '.join([*faults, state])}"


def _failing(failing: FailingNodes, now: float, whole: bool) -> str:
    return (
        f"{host_list(failing.hosts, whole=whole)}: {failing.jobs} jobs in a row failed, of "
        f"{counted(failing.users, 'user')}; the last {duration(now - failing.last_failure)} ago"
    )


def _slow(slow: SlowServer) -> str:
    signs = [_STRAIN[key].format(round(value)) for key, value in slow.strain.items()]
    if slow.poll_seconds is not None:
        signs.insert(0, f"the poll took {duration(slow.poll_seconds)}")
    callers = ", ".join(
        f"{caller.user} ({counted(caller.requests, 'request')}, {duration(caller.seconds)})"
        for caller in slow.callers
    )
    return ", ".join(signs) + (f"; busiest callers: {callers}" if callers else "")


def _broken(broken: BrokenJobs, whole: bool) -> str:
    text = ", ".join(
        " ".join(group.ids) + (f" ({group.reason})" if group.reason else "")
        for group in broken.groups
    )
    if not whole and len(text) > _BROKEN_WIDTH:
        ids = list(dict.fromkeys(job_id for group in broken.groups for job_id in group.ids))
        rest = f" +{len(ids) - _BROKEN_IDS}" if len(ids) > _BROKEN_IDS else ""
        text = f"{' '.join(ids[:_BROKEN_IDS])}{rest}; see gmond-batch why ID"
    return f"{counted(broken.jobs, 'job')}: {text}"


def window(planned: Window, now: float, *, whole: bool) -> str:
    """As in "maintenance disks on node[001-004], from Tue 08:00 (in 2d03h) until Tue 12:00"."""
    hosts = host_list(planned.hosts, whole=whole)
    return f"{window_name(planned)} on {hosts}, {window_times(planned, now)}"


def window_name(planned: Window) -> str:
    return f"{'maintenance' if planned.maintenance else 'reservation'} {planned.name}"


def window_times(planned: Window, now: float) -> str:
    is_endless = planned.end is None or planned.end - planned.start > words.HORIZON
    end = "with no end" if is_endless else f"until {clock_time(planned.end or 0, now)}"
    if planned.start <= now:
        return end
    return f"from {clock_time(planned.start, now)} (in {duration(planned.start - now)}) {end}"


def host_list(names: Sequence[str], *, whole: bool) -> str:
    """Fold host names. Unless `whole`, a long list gives way to its first hosts and a count."""
    kept = sorted(names)
    while not whole and len(kept) > 1 and len(hostlist.fold(kept)) > _HOSTS_WIDTH:
        kept = kept[: len(kept) // 2]
    rest = len(names) - len(kept)
    return hostlist.fold(kept) + (f" +{rest}" if rest else "")
