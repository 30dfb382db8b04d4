"""Find where each subjob runs and which are suspended, which an array's record does not tell.

`qstat -t` would make the server write out every queued subjob too. But the nodes already say which
subjobs run where. So the server is asked only about one that is new, and about an array that
counts more running subjobs than the nodes hold.
"""

from __future__ import annotations

import contextlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Callable, NamedTuple, Optional

from gmond_batch.backends.openpbs.jobs import Reader
from gmond_batch.backends.openpbs.nodes import Vnode
from gmond_batch.backends.pbs.blocks import Record
from gmond_batch.backends.pbs.values import cpu_use, job_id
from gmond_batch.errors import Error
from gmond_batch.model import CpuUse, Job, JobState, Placement

#: How many running subjobs are asked about in one poll. The others follow at later ones.
_MOST_SUBJOBS = 2000
#: How many whole arrays a poll asks about. Each can have 10,000 subjobs.
_MOST_ARRAYS = 5
#: The seconds after which a subjob's CPU time is read again. Waste is judged no more often.
_USAGE_AGE = 300


class _Run(NamedTuple):
    #: The job's first host first, if the server was asked.
    hosts: tuple[str, ...]
    started: Optional[int] = None
    placements: Optional[tuple[Placement, ...]] = None
    cpu_use: Optional[CpuUse] = None
    #: When the server was asked, by the runner's clock.
    read_at: float = 0


class Subjobs:
    """Remembers what the server has said of running and suspended subjobs.

    `ask` gives the records of some subjobs by their full ids, and for `7[]` all of an array.
    """

    def __init__(
        self, ask: Callable[[Sequence[str]], Iterable[Record]], clock: Callable[[], float]
    ) -> None:
        self._ask = ask
        self._clock = clock
        self._known: dict[str, _Run] = {}
        #: For each array that was asked about, the indices of its suspended subjobs.
        self._suspended: dict[str, list[str]] = {}

    def split(
        self,
        jobs: Sequence[Job],
        vnodes: Sequence[Vnode],
        reader: Reader,
        *,
        each_running: bool = True,
        with_usage: bool = False,
    ) -> list[Job]:
        """Give suspended subjobs their own record, and with `each_running` each running one."""
        if not reader.arrays:
            return list(jobs)
        placed = {k: v for k, v in _placed(vnodes).items() if job_id(k)[0] in reader.arrays}
        absent = _absent(jobs, placed, reader)
        self._learn(placed if each_running else {}, absent, reader, with_usage)
        runs: defaultdict[str, dict[str, _Run]] = defaultdict(dict)
        for name, hosts in placed.items():
            number, index = job_id(name)
            runs[number][index or ""] = self._known.get(name) or _Run(hosts)
        split: list[Job] = []
        for job in jobs:
            if job.state is not JobState.RUNNING or job.id not in reader.arrays:
                split.append(job)
                continue
            # Where the server has not told, the nodes do.
            count, indices = min(absent[job.id], job.tasks), None
            if (told := self._suspended.get(job.id)) is not None:
                count, indices = len(told[:count]), ",".join(told[:count])
            if count:
                split.append(job._replace(state=JobState.SUSPENDED, tasks=count, indices=indices))
            running = job._replace(tasks=job.tasks - count)
            if each_running:
                split += _each_subjob(running, runs[job.id])
            elif running.tasks:
                split.append(running._replace(indices=",".join(runs[job.id]) or None))
        return split

    def _learn(
        self,
        placed: dict[str, tuple[str, ...]],
        absent: Counter[str],
        reader: Reader,
        with_usage: bool,
    ) -> None:
        """Ask the server about new subjobs, and about arrays that may have suspended ones."""
        # One that has moved was requeued, and has a new start.
        self._known = {
            name: run
            for name, run in self._known.items()
            if set(run.hosts) == set(placed.get(name, ()))
        }
        self._suspended = {n: found for n, found in self._suspended.items() if absent[n]}
        now = self._clock()
        new = [name for name in placed if name not in self._known]
        if with_usage:
            oldest_first = sorted(self._known, key=lambda name: self._known[name].read_at)
            new += [name for name in oldest_first if now - self._known[name].read_at >= _USAGE_AGE]
        new = new[:_MOST_SUBJOBS]
        # A subjob that started after the nodes were asked is absent too, so the server must tell.
        doubtful = [
            n for n, count in absent.most_common() if count != len(self._suspended.get(n, ()))
        ]
        doubtful = doubtful[:_MOST_ARRAYS]
        if not new and not doubtful:
            return
        wanted = {name.partition(".")[0]: name for name in new}
        suspended: dict[str, list[str]] = {}
        # Unknown details of subjobs are no reason to lose the poll.
        with contextlib.suppress(Error):
            for record in self._ask([*new, *(f"{number}[]" for number in doubtful)]):
                short, values = record.name.partition(".")[0], record.attributes
                number, _, index = short.removesuffix("]").partition("[")
                if number in doubtful:
                    suspended.setdefault(number, [])
                if (
                    values.get("job_state") in ("S", "U")
                    and number in suspended
                    and index.isdigit()
                ):
                    suspended[number].append(index)
                elif values.get("job_state") == "R" and (name := wanted.get(short)):
                    self._known[name] = _Run(
                        hosts=reader.hosts[values.get("exec_vnode", "")] or placed[name],
                        started=reader.times[values.get("stime")],
                        placements=reader.placements[values.get("exec_vnode")],
                        cpu_use=cpu_use(values),
                        read_at=now,
                    )
            self._suspended.update(suspended)


def _placed(vnodes: Iterable[Vnode]) -> dict[str, tuple[str, ...]]:
    hosts: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for vnode in vnodes:
        for name in vnode.subjobs:
            hosts[name][vnode.host] = None
    return {name: tuple(found) for name, found in hosts.items()}


def _absent(jobs: Iterable[Job], placed: Iterable[str], reader: Reader) -> Counter[str]:
    """For each array, how many of the subjobs that it counts as started are on no node."""
    started: Counter[str] = Counter()
    for job in jobs:
        if job.state is not JobState.PENDING and job.id in reader.arrays:
            started[job.id] += job.tasks
    return started - Counter(job_id(name)[0] for name in placed)


def _each_subjob(array: Job, runs: dict[str, _Run]) -> Iterator[Job]:
    """Yield a job for each running subjob of an array.

    The array's own count stands, since the nodes were asked at another instant.
    """
    for index in sorted(runs, key=int)[: array.tasks]:
        run = runs[index]
        yield array._replace(
            tasks=1,
            task=index,
            hosts=run.hosts,
            node_count=len(run.hosts),
            started=run.started,
            placements=run.placements,
            cpu_use=run.cpu_use,
        )
    if array.tasks > len(runs):
        yield array._replace(tasks=array.tasks - len(runs))
