"""The server's own record, and whether its counts show that a list of jobs is incomplete."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from operator import attrgetter
from typing import Callable, NamedTuple, Optional

from gmond_batch.backends.base import only_own_jobs
from gmond_batch.backends.pbs.blocks import Record, records
from gmond_batch.errors import CommandError, Error, JobsHidden, ReplyError
from gmond_batch.model import Job
from gmond_batch.model.privacy import HIDES_ALL, Privacy
from gmond_batch.runner import Command, Reply, Runner
from gmond_batch.system.text import printable

_UNFINISHED = re.compile(r"(?:Transit|Queued|Held|Waiting|Running|Exiting|Begun):(-?\d{1,12})")
_HIDING = "query_other_jobs = False"


class ListedJobs(NamedTuple):
    jobs: list[Job]
    #: How many more were listed, but are finished or could not be read.
    others: int


def ask(runner: Runner, command: Command) -> Record:
    """The server, from some form of `qstat -B -f`."""
    return only(records([runner.run(command)], "Server: ", "qstat"), "qstat")


def only(servers: Iterable[Record], program: str) -> Record:
    found = list(islice(servers, 2))
    if len(found) > 1:
        raise ReplyError(f"{program}'s output is garbled: it describes several servers")
    if not found:
        raise ReplyError(f"{program} printed nothing about the server")
    return found[0]


def host(server: Record) -> str:
    return server.attributes.get("server_host") or server.name.partition(":")[0]


def privacy(read_server: Callable[[], Record]) -> Privacy:
    """Tell what the server hides. With a list of users who may ask at all, that is everything."""
    try:
        server = read_server()
    except Error:
        return HIDES_ALL
    if server.attributes.get("acl_user_enable") == "True":
        return HIDES_ALL._replace(setting="acl_user_enable = True")
    if _hides_jobs(server):
        return Privacy(jobs=True, history=True, owners=True, setting=_HIDING)
    return Privacy()


def _hides_jobs(server: Record) -> bool:
    return server.attributes.get("query_other_jobs") != "True"


def node_list(reply: Reply, listed: Iterable[Record]) -> Iterator[Record]:
    """Yield the records of pbsnodes, which reports a server without nodes as an error."""
    empty = True
    try:
        for record in listed:
            empty = False
            yield record
    except CommandError:
        if empty and b"Server has no node list" in reply.ending.stderr:
            return
        raise
    if empty:
        raise ReplyError("pbsnodes listed no node, and did not say that there is none")


def check_queues(queues: Sequence[Record], server: Record) -> None:
    """Refuse an empty list of queues if the server has jobs.

    qstat prints nothing both for a server without queues and for a reply that was lost.
    """
    if not queues and _total(server):
        raise ReplyError("qstat listed no queue, although the server has jobs")


def why_incomplete(
    listing: ListedJobs,
    queues: Sequence[Record],
    server: Record,
    user: str,
    cpus_booked: int = 0,
    *,
    entries: Optional[int] = None,
) -> Optional[Error]:
    """Return the error that shows that jobs are missing from a list, if there is one.

    The queues must have been asked before the list and the server after it, so that jobs which
    came or went meanwhile raise no alarm. Raises `ReplyError` if it is queues that are missing.

    `entries` is how many the listed jobs are in the server's totals, if that is not one a task.
    """
    named = {name for names in set(map(attrgetter("queues"), listing.jobs)) for name in names}
    unlisted = named - {queue.name for queue in queues}
    in_queues, in_server = sum(map(_unfinished, queues)), _unfinished(server)
    if unlisted and in_queues < in_server:
        name = printable(min(unlisted)[:40])
        raise ReplyError(f"the list of queues is cut short: it lacks {name}, which has jobs")
    tasks = sum(map(attrgetter("tasks"), listing.jobs))
    if entries is None:
        entries = tasks
    listed = entries + listing.others
    # If the list has all that the server holds, a node's booking is of a job that has gone.
    if (held := _total(server)) is not None and listed >= held:
        return None
    counted = min(in_queues, in_server)
    # Torque 2.5 counts completed jobs as running.
    unfinished = counted if "Complete:" in _state_count(server) else counted - listing.others
    total = tasks + unfinished - entries
    if _hides_jobs(server) and only_own_jobs(
        listing.jobs, user, cpus_booked=cpus_booked, total=total
    ):
        return JobsHidden(
            "the server", user, _HIDING, 'qmgr -c "set server query_other_jobs = True"'
        )
    if 2 * listed < counted:
        return ReplyError(
            f"the job list is incomplete: it has {listed} of the server's {counted} jobs"
        )
    return None


def _state_count(record: Record) -> str:
    return record.attributes.get("state_count", "")


def _unfinished(record: Record) -> int:
    """Count unfinished jobs by the lesser of two counters, since both can drift."""
    total = _total(record)
    by_state = sum(map(int, _UNFINISHED.findall(_state_count(record))))
    return by_state if total is None else min(by_state, total)


def _total(record: Record) -> Optional[int]:
    """Read `total_jobs`, which includes finished jobs."""
    text = record.attributes.get("total_jobs", "")
    return int(text) if re.fullmatch("[0-9]{1,12}", text) else None
