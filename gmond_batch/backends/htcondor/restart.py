"""A collector that has restarted knows only the daemons that have reported since."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import partial
from typing import NamedTuple, Optional

from gmond_batch.backends.base import Backend
from gmond_batch.backends.htcondor import tables
from gmond_batch.backends.htcondor.daemons import Daemon
from gmond_batch.backends.htcondor.slots import Slot
from gmond_batch.backends.parts import Part
from gmond_batch.errors import Error, ReplyError
from gmond_batch.runner import Command, Runner
from gmond_batch.system import durations
from gmond_batch.system.text import printable

_COLLECTORS = tables.status_command(
    "collectors",
    ["-collector"],
    {
        "machine": "Machine",
        "started": "MonitorSelfTime - MonitorSelfAge",
        "local": 'regexp("^<(127[.]|.::1.:)", MyAddress)',
    },
)
#: The default of UPDATE_INTERVAL and SCHEDD_INTERVAL, in seconds.
_USUAL_INTERVAL = 300
#: A collector drops an ad that is not renewed for this long, so it cannot be filling any longer.
_LIFETIME = 900
_SLACK = 3


class Start(NamedTuple):
    time: int
    machine: Optional[str]
    #: Whether it gives a loopback address, so that no other machine can be in its pool.
    is_local: bool


class Watch:
    """Tells, poll by poll, whether the collector may still lack some daemons."""

    def __init__(self, backend: Backend) -> None:
        runner = backend.runner
        self._start = backend.part("collector", partial(_read_start, runner), every=0)
        read = partial(_read_interval, runner)
        self._interval = Part("UPDATE_INTERVAL", read, _LIFETIME, clock=runner.elapsed)
        #: The schedds and the machines of the last poll that was whole.
        self._known: set[str] = set()

    def why_still_filling(
        self, now: float, schedds: Sequence[Daemon], slots: Sequence[Slot], busy: Collection[str]
    ) -> Optional[Error]:
        """`busy` are the machines on which the schedds say that jobs run."""
        present = {f"schedd {schedd.name}" for schedd in schedds}
        present |= {slot.machine for slot in slots if not slot.absent}
        start = self._start.get()
        age = max(now - start.time, 0) if start else _LIFETIME
        if start and age < _LIFETIME and not _is_with_the_pool(start, schedds, slots):
            said = f"the collector started {durations.span(age)} ago"
            if silent := _silent_daemon(schedds, slots, busy):
                return ReplyError(f"{said}, and {printable(silent)} has not reported to it yet")
            # A daemon's first report can be lost with its old connection.
            needed = 2 * (self._interval.get() or _USUAL_INTERVAL) + _SLACK
            is_as_before = self._known and self._known <= present
            if age < needed and not is_as_before:
                span = durations.span(needed)
                return ReplyError(f"{said}, and the daemons take up to {span} to report")
        self._known = present
        return None


def _read_start(runner: Runner) -> Optional[Start]:
    """Ask when the youngest collector started."""
    with runner.start(_COLLECTORS) as reply:
        ads = list(tables.status_rows(reply))
    starts = [
        Start(
            tables.whole_number(ad.get("started")) or 0,
            ad.get("machine"),
            ad.get("local") == "true",
        )
        for ad in ads
    ]
    return max(starts, key=lambda start: start.time, default=None)


def _read_interval(runner: Runner) -> int:
    """Ask for the most seconds between two reports of a daemon, as this host is configured."""
    argv = ["condor_config_val", "UPDATE_INTERVAL", "SCHEDD_INTERVAL"]
    lines = runner.attempt(Command("intervals", argv)).stdout.decode(errors="replace").split("\n")
    found = [seconds for seconds in map(tables.whole_number, lines) if seconds]
    return max(found if len(found) == 2 else [*found, _USUAL_INTERVAL])


def _is_with_the_pool(start: Start, schedds: Sequence[Daemon], slots: Sequence[Slot]) -> bool:
    """Whether the whole pool started with the collector. A new daemon reports at once.

    The collector's own machine proves nothing about others: it may have rebooted alone.
    """
    live = [slot for slot in slots if not slot.absent]
    times = [schedd.started for schedd in schedds]
    # A startd that began a little sooner is as good, if all its reports came to this collector.
    older = [slot for slot in live if slot.ad.get("all_heard") != "true"]
    times += [tables.whole_number(slot.ad.get("started")) for slot in older]
    has_machines = any(start.is_local or slot.machine != start.machine for slot in live)
    return has_machines and all(time and time >= start.time - 1 for time in times)


def _silent_daemon(
    schedds: Sequence[Daemon], slots: Sequence[Slot], busy_machines: Collection[str]
) -> Optional[str]:
    """Name a machine that runs a job but has no slot, or a schedd that holds a slot but no ad."""
    machines = set(busy_machines) - {slot.machine for slot in slots}
    holders = {slot.ad.get("job", "").partition("#")[0] for slot in slots if slot.claimed}
    holders -= {"", *(schedd.name for schedd in schedds)}
    return min(machines | holders, default=None)
