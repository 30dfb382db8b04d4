"""Polling one backend: the one place where its failures are caught."""

from __future__ import annotations

import dataclasses
import gc
import os
import socket
import time
import traceback
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Callable, Optional

from gmond_batch.backends import Backend, Scope
from gmond_batch.clock import pause
from gmond_batch.errors import Error
from gmond_batch.ganglia.jobs import Report, Reporter
from gmond_batch.ganglia.wire import Metric
from gmond_batch.metrics.catalogue import Level, Sample
from gmond_batch.metrics.samples import named, samples
from gmond_batch.model import Snapshot
from gmond_batch.settings import Settings
from gmond_batch.text import printable

#: A scheduler rests at least this many times as long as it took to answer.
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
    warnings: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        return self.error is None

    @property
    def lifetime(self) -> float:
        """For how long after its end the figures may be shown."""
        return 3 * self.interval + self.seconds

    def remaining(self, now: float) -> float:
        return self.ended + self.lifetime - now


class Poller:
    def __init__(
        self,
        name: str,
        backend: Backend,
        settings: Settings,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.name = name
        self._backend = backend
        self._settings = settings
        self._clock = clock
        self._reporter: Optional[Reporter] = None

    def poll(self) -> Outcome:
        # A parser's caches can be left in cycles that are large, but too few for Python to notice.
        gc.collect()
        began = self._clock()
        try:
            snapshot = self._backend.poll(Scope(hosts=self._settings.job_metrics != "off"))
            found = samples(self.name, snapshot, self._settings)
            ended, seconds, interval = self._timing(began)
            records, left_out = self._job_records(snapshot, interval, seconds)
        except Exception as error:
            return Outcome(self.name, *self._timing(began), error=describe(error))
        warnings = [*snapshot.warnings, snapshot.reservations_error]
        if left_out:
            warnings.append(f"{left_out} jobs get no record, as they are past max_job_metrics")
        return Outcome(
            self.name,
            ended,
            seconds,
            interval,
            error=snapshot.jobs_error,
            snapshot=snapshot,
            samples=found,
            records=records,
            skipped=snapshot.skipped,
            warnings=tuple(filter(None, warnings)),
        )

    def _job_records(self, snapshot: Snapshot, interval: float, seconds: float) -> Report:
        if self._settings.job_metrics == "off":
            return Report([], 0)
        # Not made sooner, since a name server can be slow.
        self._reporter = self._reporter or Reporter(self._settings, socket.getfqdn())
        return self._reporter.report(snapshot, interval, seconds)

    def _timing(self, began: float) -> tuple[float, float, float]:
        ended = self._clock()
        seconds = ended - began
        rest = min(REST * seconds, LONGEST_REST)
        return ended, seconds, max(self._settings.refresh_rate, seconds + rest)


def pollers(backends: Mapping[str, Backend], settings: Settings) -> list[Poller]:
    """Only the first scheduler's jobs get records, as their names do not say whose they are."""
    first = next((name for name, backend in backends.items() if not backend.per_host), None)
    without = dataclasses.replace(settings, job_metrics="off")
    return [Poller(n, b, settings if n == first else without) for n, b in backends.items()]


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
        self._good: Optional[tuple[float, float, int]] = None

    def note(self, outcome: Outcome) -> None:
        self._ok_until = outcome.ended + outcome.lifetime if outcome.ok else float("-inf")
        if outcome.ok:
            self._good = (outcome.ended, outcome.seconds, outcome.skipped)

    def samples(self, now: float) -> list[Sample]:
        # A poll that hangs has not failed yet, but stops counting as good with its figures.
        values: dict[str, float] = {"poll_ok": int(now < self._ok_until)}
        if self._good:
            ended, seconds, skipped = self._good
            values.update(
                poll_age=int(now - ended), poll_seconds=round(seconds, 3), poll_skipped=skipped
            )
        return named(self._backend, Level.HEALTH, values)


def rounds(polled: Sequence[Poller]) -> Iterator[list[Outcome]]:
    """Poll all backends in turn, again and again, at their pace. For commands at a terminal."""
    while True:
        began = time.monotonic()
        outcomes = [poller.poll() for poller in polled]
        due = began + max(outcome.interval for outcome in outcomes)
        yield outcomes
        pause(due - time.monotonic())
