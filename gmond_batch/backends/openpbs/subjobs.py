"""Telling an array's running subjobs apart, for job records.

`qstat -t` would make the server write out every queued subjob too. But the nodes already say
which subjobs run where, so only a start is left to ask for, once in each subjob's life.
"""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Callable, NamedTuple, Optional

from gmond_batch.backends.openpbs.jobs import Reader
from gmond_batch.backends.openpbs.nodes import Vnode
from gmond_batch.backends.pbs.blocks import Record
from gmond_batch.backends.pbs.values import job_id
from gmond_batch.errors import Error
from gmond_batch.model import Job, JobState

#: How many are asked about in one poll. The others get their start at a later one.
_MOST_ASKED = 2000


class _Run(NamedTuple):
    #: The job's first host first, if the server was asked.
    hosts: tuple[str, ...]
    started: Optional[int] = None


class Subjobs:
    """`ask` gives the records of some subjobs, by their full ids."""

    def __init__(self, ask: Callable[[Sequence[str]], Iterable[Record]]) -> None:
        self._ask = ask
        self._known: dict[str, _Run] = {}

    def split(self, jobs: Sequence[Job], vnodes: Sequence[Vnode], reader: Reader) -> list[Job]:
        """The jobs, with one of its own for each running subjob."""
        placed = _placed(vnodes)
        self._learn({k: v for k, v in placed.items() if job_id(k)[0] in reader.arrays}, reader)
        runs: defaultdict[str, dict[str, _Run]] = defaultdict(dict)
        for name, hosts in placed.items():
            number, index = job_id(name)
            runs[number][index or ""] = self._known.get(name) or _Run(hosts)
        split: list[Job] = []
        for job in jobs:
            if job.state is JobState.RUNNING and job.id in runs:
                split += _each_subjob(job, runs[job.id])
            else:
                split.append(job)
        return split

    def _learn(self, placed: dict[str, tuple[str, ...]], reader: Reader) -> None:
        # One that has moved was requeued, and has a new start.
        self._known = {
            name: run
            for name, run in self._known.items()
            if set(run.hosts) == set(placed.get(name, ()))
        }
        new = [name for name in placed if name not in self._known][:_MOST_ASKED]
        wanted = {name.partition(".")[0]: name for name in new}
        # A start that stays unknown is no reason to lose the poll.
        with contextlib.suppress(Error):
            for record in self._ask(new) if new else ():
                name, values = wanted.get(record.name.partition(".")[0]), record.attributes
                if name and values.get("job_state") == "R":
                    hosts = reader.hosts[values.get("exec_vnode", "")] or placed[name]
                    self._known[name] = _Run(hosts, reader.times[values.get("stime")])


def _placed(vnodes: Iterable[Vnode]) -> dict[str, tuple[str, ...]]:
    hosts: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for vnode in vnodes:
        for name in vnode.subjobs:
            hosts[name][vnode.host] = None
    return {name: tuple(found) for name, found in hosts.items()}


def _each_subjob(array: Job, runs: dict[str, _Run]) -> Iterator[Job]:
    """The array's own count stands, since the nodes were asked at another instant."""
    for index in sorted(runs, key=int)[: array.tasks]:
        hosts, started = runs[index]
        yield array._replace(
            tasks=1, task=index, hosts=hosts, node_count=len(hosts), started=started
        )
    if array.tasks > len(runs):
        yield array._replace(tasks=array.tasks - len(runs))
