"""What the controller says of itself: its health (sdiag), its licences and fair share (sshare)."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple, Optional

from gmond_batch.backends.slurm import scontrol, table
from gmond_batch.errors import ReplyError
from gmond_batch.model import Caller, License, Server, Share
from gmond_batch.runner import Command, Runner
from gmond_batch.system import hostlist

#: The figures of the jobs and nodes must not wait longer than this many seconds for an extra.
_TIMEOUT = 30
_MICROSECONDS = 1e6
#: slurmctld counts its jobs this often, in seconds.
COUNT_AGE = 30

_CALLER = re.compile(
    r"(?m)^\t(\S[^\n(]{0,255})\( *\d+\) count:(\d{1,20}) +ave_time:\d+ +total_time:(\d{1,20})",
    re.ASCII,
)
_LICENSE = re.compile(
    r"(?ms)^LicenseName=(.{0,1000}?) Total=(\d{1,20}) Used=(\d{1,20}) Free=(\d{1,20})"
    r"(?: Reserved=(\d{1,20}))?(?:[^\n]*? Nodes=(\S+) Mode=(\d))?",
    re.ASCII,
)
_SHARE = re.compile(r"(?m)^(\d\.\d{1,20})\|(\d\.\d{1,20})\|\| *(\S.*)$", re.ASCII)


class Diagnosis(NamedTuple):
    server: Server
    #: The pending and running jobs of all users, hidden or not. It is up to `COUNT_AGE` old.
    jobs: int


class _Layer(NamedTuple):
    """A row of scontrol's licences. That of a plain licence has no hosts and no mode."""

    seats: License
    hosts: frozenset[str]
    mode: str


def diagnosis(runner: Runner) -> Diagnosis:
    return parse_sdiag(_text(runner, Command("diagnosis", ["sdiag"], table.ENVIRONMENT)))


def licenses(runner: Runner) -> list[License]:
    return parse_licenses(_text(runner, scontrol.command("licenses", "show", "licenses")))


def shares(runner: Runner) -> dict[str, Share]:
    # The account comes last, as its name may hold the delimiter.
    argv = ["sshare", "--noheader", "--parsable2", "--format=NormShares,EffectvUsage,User,Account"]
    return parse_shares(_text(runner, Command("shares", argv, table.ENVIRONMENT)))


def _text(runner: Runner, command: Command) -> str:
    output = runner.run(command._replace(timeout=_TIMEOUT))
    if output and not output.endswith(b"\n"):
        raise ReplyError(f"{command.argv[0]}'s output is cut short: it ends in mid-line")
    return output.decode(errors="replace")


def parse_sdiag(text: str) -> Diagnosis:
    # The same labels occur in several sections.
    top, _, rest = text.partition("Main schedule statistics")
    main, _, backfill = rest.partition("Backfilling stats")
    by_user = backfill.partition("Remote Procedure Call statistics by user")[2]
    threads = _figure("Server thread count", top)
    if threads is None:
        raise ReplyError("sdiag's output is garbled: it has no count of server threads")
    callers = sorted(_callers(by_user), key=attrgetter("seconds"), reverse=True)
    server = Server(
        threads=threads,
        backlog=_figure("Agent queue size", top),
        accounting_backlog=_figure("DBD Agent queue size", top),
        cycle_main=_seconds("Last cycle", main),
        cycle_backfill=_seconds("Last cycle", backfill),
        backfill_depth=_figure("Last depth cycle", backfill),
        callers=tuple(callers),
    )
    jobs = (_figure("Jobs pending", top) or 0) + (_figure("Jobs running", top) or 0)
    return Diagnosis(server, jobs)


def _figure(label: str, section: str) -> Optional[int]:
    match = re.search(rf"(?m)^\t?{label}: *(\d{{1,20}})$", section, re.ASCII)
    return int(match[1]) if match else None


def _seconds(label: str, section: str) -> Optional[float]:
    microseconds = _figure(label, section)
    return None if microseconds is None else microseconds / _MICROSECONDS


def _callers(section: str) -> Iterator[Caller]:
    for user, requests, microseconds in _CALLER.findall(section.partition("\n\n")[0]):
        yield Caller(user.rstrip(), int(requests), int(microseconds) / _MICROSECONDS)


def parse_licenses(text: str) -> list[License]:
    layers = defaultdict(list)
    for name, total, used, free, reserved, nodes, mode in _LICENSE.findall(text):
        # Slurm counts reserved seats as free.
        seats = License(name, int(total), int(used), max(int(free) - int(reserved or 0), 0))
        layers[name].append(_Layer(seats, frozenset(hostlist.expand(nodes)), mode))
    if not layers and not text.startswith("No licenses"):
        raise ReplyError("scontrol's output is garbled: it is no list of licences")
    return [whole for each in layers.values() if (whole := _whole(each))]


def _whole(layers: Sequence[_Layer]) -> Optional[License]:
    """The seats of a licence, which has several layers if it is a hierarchical resource."""
    hosts = frozenset[str]().union(*(layer.hosts for layer in layers))
    if sum(len(layer.hosts) for layer in layers) == len(hosts):
        each = [layer.seats for layer in layers]
        return License(
            name=each[0].name,
            total=sum(seats.total for seats in each),
            used=sum(seats.used for seats in each),
            free=sum(seats.free for seats in each),
        )
    # In mode 1 a job is booked on one layer alone. In the others the top layer counts all.
    tops = [layer.seats for layer in layers if layer.hosts == hosts and layer.mode != "1"]
    return tops[0] if len(tops) == 1 else None


def parse_shares(text: str) -> dict[str, Share]:
    """Read each account's share. `root` is the whole cluster, so it is left out."""
    return {
        account: Share(100 * float(allowed), 100 * float(used))
        for allowed, used, account in _SHARE.findall(text)
        if account != "root"
    }
