"""The ads of the schedds and of the negotiator."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Optional

from gmond_batch.backends.htcondor import tables
from gmond_batch.backends.parsing.records import Tally
from gmond_batch.model import Server
from gmond_batch.runner import Reply

_COLUMNS = {
    "name": "Name",
    "machine": "Machine",
    "version": "CondorVersion",
    "duty": "RecentDaemonCoreDutyCycle",
}
_SCHEDD_COLUMNS = {
    "started": "DaemonStartTime",
    "birth": "JobQueueBirthdate",
    "most_running": "MaxJobsRunning",
}
SCHEDDS = tables.status_command("schedds", ["-schedd"], {**_COLUMNS, **_SCHEDD_COLUMNS})
NEGOTIATORS = tables.status_command(
    "negotiators", ["-negotiator"], {**_COLUMNS, "cycle": "LastNegotiationCycleDuration0"}
)


class Daemon(NamedTuple):
    name: str
    machine: Optional[str]
    version: Optional[str]
    #: The share of its time that it works, from 0 to 1.
    duty: Optional[float]
    #: The seconds of a negotiator's last cycle.
    cycle: Optional[float]
    #: When a schedd started, when its queue was made, and its MAX_JOBS_RUNNING.
    started: Optional[int]
    birth: Optional[int]
    most_running: Optional[int]


def parse(reply: Reply, tally: Tally) -> list[Daemon]:
    return tally.parse(_daemon, tables.status_rows(reply))


def server(daemons: Sequence[Daemon]) -> Server:
    duties = [min(100 * daemon.duty, 100) for daemon in daemons if daemon.duty is not None]
    cycles = [daemon.cycle for daemon in daemons if daemon.cycle is not None]
    return Server(duty=max(duties, default=None), cycle_main=max(cycles, default=None))


def _daemon(ad: Mapping[str, str]) -> Daemon:
    version = re.search(r"\d+(\.\d+)+", ad.get("version", ""))
    return Daemon(
        name=ad["name"],
        machine=ad.get("machine"),
        version=version[0] if version else None,
        duty=tables.number(ad.get("duty")),
        cycle=tables.number(ad.get("cycle")),
        started=tables.whole_number(ad.get("started")),
        birth=tables.whole_number(ad.get("birth")),
        most_running=tables.whole_number(ad.get("most_running")),
    )
