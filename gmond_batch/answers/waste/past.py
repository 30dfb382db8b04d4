"""Rank users by what their jobs held and did not use in a period. Each figure is a lower bound."""

from __future__ import annotations

import operator
from collections import defaultdict
from typing import NamedTuple, Optional

from gmond_batch.answers.job.record import label
from gmond_batch.answers.totals import Part, Reading, Selection
from gmond_batch.backends import Backend
from gmond_batch.model.history import KilledBy, Missing
from gmond_batch.readings.archive.lookup import lookup
from gmond_batch.system.durations import HOUR

#: How many of a user's jobs are named.
WORST_JOBS = 3
#: A peak of memory counts only if it rests on this many samples.
_FEWEST_SAMPLES = 4
_GIB = 2**30


class Unused(NamedTuple):
    """What was held and not used. `None` is a figure that was never measured."""

    gpu_hours: Optional[float] = None
    cpu_hours: Optional[float] = None
    memory_gib_hours: Optional[float] = None

    def plus(self, other: Unused) -> Unused:
        return Unused(*map(_known_sum, self, other))

    @property
    def rank(self) -> tuple[float, ...]:
        """A key that sorts the worst first: by GPUs, then by CPUs, then by memory."""
        return -(self.gpu_hours or 0), -(self.cpu_hours or 0), -(self.memory_gib_hours or 0)


class Held(NamedTuple):
    """What was held, and the part of it whose use is not known."""

    gpu_hours: float = 0
    gpu_hours_unseen: float = 0
    cpu_hours: float = 0
    cpu_hours_unseen: float = 0
    memory_gib_hours: float = 0
    memory_gib_hours_unseen: float = 0
    #: The runs of which the history does not tell whether they held GPUs.
    runs_of_unknown_gpus: float = 0

    def plus(self, other: Held) -> Held:
        return Held(*map(operator.add, self, other))


class WastefulRun(NamedTuple):
    id: str
    started: int
    unused: Unused
    held: Held


class UserWaste(NamedTuple):
    name: str
    unused: Unused
    held: Held
    worst: tuple[WastefulRun, ...]


class WasteSince(NamedTuple):
    since: int
    until: int
    #: The worst first.
    users: tuple[UserWaste, ...]
    unused: Unused
    held: Held
    has_archive: bool
    #: Why the history may lack runs, and, in whole sentences, why the archive could not be read.
    missing: tuple[Missing, ...] = ()
    failures: tuple[str, ...] = ()
    #: The users of all runs that were read, whether or not the selection passed them.
    known_users: frozenset[str] = frozenset()

    @property
    def complete(self) -> bool:
        return not self.missing and not self.failures


def waste_since(backend: Backend, selection: Selection) -> WasteSince:
    """Read the history and the archive once. Raises `errors.Error`."""
    reading = Reading(backend, selection)
    tally = WasteTally(backend, reading)
    for part in reading:
        tally.add(part)
    return tally.waste()


class WasteTally:
    """Adds up the waste in the parts of one `Reading`."""

    def __init__(self, backend: Backend, reading: Reading) -> None:
        self._backend, self._reading = backend, reading
        self._users = defaultdict[str, _Sums](_Sums)

    def add(self, part: Part) -> None:
        run = part.run
        if run.started is None or not part.seconds_with_pauses:
            return
        unused, held = _figures(part, self._reading.since, self._reading.until)
        sums = self._users[run.user]
        sums.add(unused, held)
        if sums.is_among_worst(unused):
            name = label(run, self._backend.task_id)
            sums.add_to_worst(WastefulRun(name, run.started, _with_known_zero(unused, held), held))

    def waste(self) -> WasteSince:
        """Return the waste. Call this once all parts of the reading have been added."""
        reading, whole, users = self._reading, _Sums(), []
        for name, sums in self._users.items():
            whole.add(sums.unused, sums.held)
            unused = _with_known_zero(sums.unused, sums.held)
            users.append(UserWaste(name, unused, sums.held, tuple(sums.worst)))
        return WasteSince(
            since=reading.since,
            until=reading.until,
            users=tuple(sorted(users, key=lambda user: (user.unused.rank, user.name))),
            unused=_with_known_zero(whole.unused, whole.held),
            held=whole.held,
            has_archive=lookup(self._backend, []).exists,
            missing=tuple(reading.missing),
            failures=tuple(reading.notes),
            known_users=frozenset(reading.users),
        )


class _Sums:
    """The sums of one user's runs, and the worst of those runs."""

    def __init__(self) -> None:
        self.unused, self.held = Unused(), Held()
        self.worst: list[WastefulRun] = []

    def add(self, unused: Unused, held: Held) -> None:
        self.unused, self.held = self.unused.plus(unused), self.held.plus(held)

    def is_among_worst(self, unused: Unused) -> bool:
        if len(self.worst) < WORST_JOBS:
            return any(unused)
        return unused.rank < self.worst[-1].unused.rank

    def add_to_worst(self, run: WastefulRun) -> None:
        self.worst = sorted([*self.worst, run], key=lambda r: r.unused.rank)[:WORST_JOBS]


def _with_known_zero(unused: Unused, held: Held) -> Unused:
    """Set the idle GPU-hours to 0 where no GPU was held: that needs no archive."""
    return unused if held.gpu_hours or held.runs_of_unknown_gpus else unused._replace(gpu_hours=0)


def _figures(part: Part, since: int, until: int) -> tuple[Unused, Held]:
    run, hours = part.run, part.seconds / HOUR
    gpu_hours = (run.gpus or 0) * part.seconds_with_pauses / HOUR
    cpu_hours, memory = (run.cpus or 0) * hours, (run.memory_asked or 0) / _GIB * hours
    idle, seen = _idle_gpu_hours(part, since, until)
    unused = Unused(idle, _unused_cpu_hours(part), _unused_memory(part))
    return unused, Held(
        gpu_hours=gpu_hours,
        gpu_hours_unseen=max(gpu_hours - seen, 0),
        cpu_hours=cpu_hours,
        cpu_hours_unseen=cpu_hours if unused.cpu_hours is None else 0,
        memory_gib_hours=memory,
        memory_gib_hours_unseen=memory if unused.memory_gib_hours is None else 0,
        runs_of_unknown_gpus=run.gpus is None,
    )


def _idle_gpu_hours(part: Part, since: int, until: int) -> tuple[Optional[float], float]:
    """The GPU-hours within the period that were surely idle, and those that were surely seen."""
    use = part.archived
    if use is None or use.gpu_idle_seconds is None:
        return None, 0
    # The archive has sums for the whole run, so what may lie outside the period is taken off.
    outside = max(since - use.started, 0) + max(use.last_seen - until, 0)
    idle = max(use.gpu_wasted_seconds - use.most_gpus_wasted * outside, 0)
    seen = max(use.gpu_seconds_seen - use.gpus * outside, idle)
    return idle / HOUR, seen / HOUR


def _unused_cpu_hours(part: Part) -> Optional[float]:
    """The CPU-hours that were surely unused, even if all CPU time fell within the period."""
    run = part.run
    if not run.cpus or run.cpu_seconds is None or run.measurement.partial:
        return None
    # What a run did after its last sample is not counted in its CPU time.
    counted = part.seconds - (run.measurement.cpu_sampled_every or 0)
    return max(run.cpus * counted - run.cpu_seconds, 0) / HOUR


def _unused_memory(part: Part) -> Optional[float]:
    """The GiB-hours that were asked for above the run's peak."""
    run, measured = part.run, part.run.measurement
    if run.killed_by is KilledBy.MEMORY:
        return 0
    is_brief = (run.wall_seconds or 0) < _FEWEST_SAMPLES * (measured.memory_sampled_every or 0)
    if not run.memory_asked or run.memory_peak is None or measured.partial or is_brief:
        return None
    return max(run.memory_asked - run.memory_peak, 0) / _GIB * part.seconds / HOUR


def _known_sum(one: Optional[float], other: Optional[float]) -> Optional[float]:
    """Add two figures. The sum is unknown only if both are."""
    return other if one is None else one + (other or 0)
