"""Polling one backend: the one place where its failures are caught."""

from __future__ import annotations

import dataclasses
import gc
import math
import os
import socket
import time
import traceback
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Callable, Optional

from gmond_batch.backends import Backend, Scope
from gmond_batch.errors import Error
from gmond_batch.metrics.samples import named, samples
from gmond_batch.metrics.stat import Level, Sample
from gmond_batch.metrics.sums import Sums, sums
from gmond_batch.metrics.topics import health, trouble
from gmond_batch.model import Snapshot
from gmond_batch.runner.live import Live
from gmond_batch.settings import Settings
from gmond_batch.system.clock import pause
from gmond_batch.system.text import printable

# Most polls need neither of these, and importing them is a tenth of a cold one's own time.
if TYPE_CHECKING:
    from gmond_batch.ganglia.jobs import Reporter
    from gmond_batch.ganglia.wire import Metric
    from gmond_batch.readings import Finder

#: After two slow polls in a row, a scheduler rests this many times as long as it took to answer.
REST = 3
#: But no longer than this many seconds, so that its recovery is seen.
LONGEST_REST = 600


@dataclass(frozen=True)
class Outcome:
    """What came of one poll. With hidden jobs it has both an error and the nodes' figures."""

    backend: str
    #: When it ended, on the poller's clock, and how long it took.
    ended: float
    seconds: float
    #: The time from its start to that of the next poll.
    interval: float
    error: Optional[str] = None
    snapshot: Optional[Snapshot] = None
    #: `None` if the poll gave no figures, so that the last ones stand.
    samples: Optional[Sequence[Sample]] = None
    #: The job records, if `job_metrics` asks for them.
    records: Sequence[Metric] = ()
    skipped: int = 0
    #: These include a line for each of `errors`.
    warnings: tuple[str, ...] = ()
    sums: Optional[Sums] = None
    #: Why each optional part that failed did so.
    errors: Mapping[str, str] = field(default_factory=dict)
    #: A sample for each node that needs a person, for Prometheus.
    node_samples: Sequence[Sample] = ()
    #: The setting, where `interval` is longer.
    refresh_rate: Optional[float] = None

    @property
    def ok(self) -> bool:
        return self.error is None

    @property
    def lifetime(self) -> float:
        """For how long after its end the figures may be shown.

        That is until the next poll should have ended, and then for two more that are lost.
        """
        return self.interval + 2 * (self.refresh_rate or self.interval)

    def remaining(self, now: float) -> float:
        return self.ended + self.lifetime - now


class Poller:
    def __init__(
        self,
        name: str,
        backend: Backend,
        settings: Settings,
        clock: Callable[[], float] = time.monotonic,
        *,
        scope: Optional[Scope] = None,
        records: bool = True,
        patience: float = math.inf,
    ) -> None:
        """Without `records` it builds no job records, whatever `job_metrics` says.

        A poll waits `patience` seconds for gmetad. A later one picks up readings that are slower.
        """
        self.name = name
        self._records = records and settings.job_metrics != "off"
        self.scope = scope or Scope(hosts=self._records)
        self._backend = backend
        self.finder = _finder(backend, patience, clock)
        self._settings = settings
        self._clock = clock
        self._reporter: Optional[Reporter] = None
        self._has_polled = self._was_slow = False

    def poll(self) -> Outcome:
        # A parser's caches can be left in cycles that are large, but too few for Python to notice.
        if self._has_polled:
            gc.collect()
        self._has_polled = True
        began = self._clock()
        try:
            snapshot = (self.finder or self._backend).poll(self.scope)
            summed = sums(snapshot)
            found = samples(self.name, snapshot, self._settings, summed)
            timed = self._timed(began)
            records, left_out = self._job_records(snapshot, timed)
        except Exception as error:
            return dataclasses.replace(self._timed(began), error=describe(error))
        warnings = list(snapshot.warnings)
        if snapshot.reservations_error and not snapshot.errors:
            warnings.append(snapshot.reservations_error)
        if left_out:
            warnings.append(f"{left_out} jobs get no record, as they are past max_job_metrics")
        # These come last, which is how `doctor` tells them from the others.
        warnings += [f"{part}: {cause}" for part, cause in snapshot.errors.items()]
        return dataclasses.replace(
            timed,
            error=snapshot.jobs_error,
            snapshot=snapshot,
            samples=found,
            records=records,
            skipped=snapshot.skipped,
            warnings=tuple(warnings),
            sums=summed,
            errors=snapshot.errors,
            node_samples=list(trouble.samples(self.name, snapshot, summed.failing)),
        )

    def _job_records(self, snapshot: Snapshot, timed: Outcome) -> tuple[Sequence[Metric], int]:
        if not self._records:
            return [], 0
        from gmond_batch.ganglia.jobs import Reporter

        # Not made sooner, since a name server can be slow.
        self._reporter = self._reporter or Reporter(self._settings, socket.getfqdn())
        return self._reporter.report(snapshot, timed.interval, timed.seconds)

    def _timed(self, began: float) -> Outcome:
        """An outcome with only its times. One slow poll is no reason to ask less often."""
        ended, refresh_rate = self._clock(), self._settings.refresh_rate
        seconds = ended - began - (self.finder.waited if self.finder else 0)
        with_rest = seconds + min(REST * seconds, LONGEST_REST)
        slow = with_rest > refresh_rate
        interval = with_rest if slow and self._was_slow else max(refresh_rate, seconds)
        self._was_slow = slow
        return Outcome(self.name, ended, seconds, interval, refresh_rate=refresh_rate)


def _finder(backend: Backend, patience: float, clock: Callable[[], float]) -> Optional[Finder]:
    """What adds waste to a poll, if there can be readings: gmetad's, its own, or recorded ones."""
    # A script may bring a backend of its own, which has only `poll`.
    if not isinstance(backend, Backend):
        return None
    if isinstance(backend.runner, Live) and not backend.settings.gmetad and not backend.lists_cards:
        return None
    from gmond_batch.readings import Finder

    return Finder(backend, patience=patience, clock=clock)


def pollers(
    backends: Mapping[str, Backend],
    settings: Settings,
    *,
    brief: bool = False,
    patience: float = math.inf,
) -> list[Poller]:
    """A poller for each. Pass `brief` if nobody will look at the Snapshots.

    Only the first scheduler's jobs get records, as their names do not say whose they are.
    """
    first = next((name for name, backend in backends.items() if not backend.per_host), None)
    found = []
    for name, backend in backends.items():
        records = name == first and settings.job_metrics != "off"
        scope = Scope(hosts=records, brief=brief and not records)
        found.append(
            Poller(name, backend, settings, scope=scope, records=records, patience=patience)
        )
    return found


def describe(error: BaseException) -> str:
    """One line for any exception, so that a fault of ours costs one poll and can be reported."""
    if isinstance(error, Error):
        return printable(str(error))
    # Its own message could quote a job's environment.
    place = traceback.extract_tb(error.__traceback__)[-1]
    missing = f" ({error})" if isinstance(error, ImportError) else ""
    return (
        f"internal error: {type(error).__name__}{missing} at {os.path.basename(place.filename)}:"
        f"{place.lineno}; please report it with a `gmond-batch capture`"
    )


class Health:
    """The `poll_*` figures of one backend."""

    def __init__(self, backend: str) -> None:
        self._backend = backend
        self._ok_until = float("-inf")
        self._good: Optional[health.GoodPoll] = None

    def note(self, outcome: Outcome) -> None:
        self._ok_until = outcome.ended + outcome.lifetime if outcome.ok else float("-inf")
        if outcome.ok:
            self._good = health.GoodPoll(
                outcome.ended, outcome.seconds, outcome.skipped, len(outcome.errors)
            )

    def samples(self, now: float) -> list[Sample]:
        # A poll that hangs has not failed yet, but stops counting as good with its figures.
        values = health.compute(now < self._ok_until, self._good, now)
        return named(self._backend, Level.HEALTH, values)


def rounds(polled: Sequence[Poller]) -> Iterator[list[Outcome]]:
    """Poll all backends in turn, again and again, at their pace. For commands at a terminal."""
    while True:
        began = time.monotonic()
        outcomes = [poller.poll() for poller in polled]
        due = began + max(outcome.interval for outcome in outcomes)
        yield outcomes
        pause(due - time.monotonic())
