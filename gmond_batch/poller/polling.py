"""Poll a backend, catch its failures, and pace the polls."""

from __future__ import annotations

import dataclasses
import gc
import math
import socket
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Callable, Optional

from gmond_batch.backends import Backend, Scope
from gmond_batch.metrics.samples import samples
from gmond_batch.metrics.stat import Level, Sample
from gmond_batch.metrics.sums import Sums, sums
from gmond_batch.metrics.topics import trouble
from gmond_batch.model import Snapshot
from gmond_batch.poller.failures import describe
from gmond_batch.poller.outcome import Outcome
from gmond_batch.runner.live import Live
from gmond_batch.runner.recording import Recording
from gmond_batch.settings import Settings
from gmond_batch.system.clock import pause

# Most polls need neither of these, and importing them is a tenth of a cold one's own time.
if TYPE_CHECKING:
    from gmond_batch.ganglia.jobs import Reporter
    from gmond_batch.ganglia.wire import Metric
    from gmond_batch.readings.finder import Finder

#: After two slow polls in a row, a scheduler rests this many times as long as it took to answer.
REST = 3
#: The longest rest in seconds, so that a recovery is still seen.
LONGEST_REST = 600


class Poller:
    """Polls one backend, turns any failure into an `Outcome`, and sets the next interval."""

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
            node_samples = self._node_samples(snapshot, summed)
            timed = self._timed(began)
            records, left_out = self._job_records(snapshot, timed)
        except Exception as error:
            return dataclasses.replace(self._timed(began), error=describe(error))
        warnings = list(snapshot.warnings)
        if snapshot.reservations_error and not snapshot.errors:
            warnings.append(snapshot.reservations_error)
        if left_out:
            warnings.append(f"{left_out} jobs get no record, as they are past max_job_metrics")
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
            node_samples=node_samples,
        )

    def _node_samples(self, snapshot: Snapshot, summed: Sums) -> list[Sample]:
        """Make the samples of nodes in trouble. They are public, so hidden nodes get none."""
        found = list(trouble.samples(self.name, snapshot, summed.failing))
        nameless = [sample for sample in found if sample.level is not Level.NODE]
        if len(nameless) < len(found) and self._hides_nodes():
            return nameless
        return found

    def _hides_nodes(self) -> bool:
        privacy = self._backend.privacy()
        # A recording need not hold the scheduler's settings, so it hides only by one that it has.
        is_recorded = isinstance(self._backend.runner, Recording)
        return privacy.nodes and (bool(privacy.setting) or not is_recorded)

    def _job_records(self, snapshot: Snapshot, timed: Outcome) -> tuple[Sequence[Metric], int]:
        if not self._records:
            return [], 0
        from gmond_batch.ganglia.jobs import Reporter

        # The reporter is made only now, since `getfqdn` can wait for a name server.
        self._reporter = self._reporter or Reporter(self._settings, socket.getfqdn())
        return self._reporter.report(snapshot, timed.interval, timed.seconds)

    def _timed(self, began: float) -> Outcome:
        """Return an outcome with only its times. The interval grows after two slow polls."""
        ended, refresh_rate = self._clock(), self._settings.refresh_rate
        seconds = ended - began - (self.finder.waited if self.finder else 0)
        with_rest = seconds + min(REST * seconds, LONGEST_REST)
        slow = with_rest > refresh_rate
        interval = with_rest if slow and self._was_slow else max(refresh_rate, seconds)
        self._was_slow = slow
        return Outcome(self.name, ended, seconds, interval, refresh_rate=refresh_rate)


def _finder(backend: Backend, patience: float, clock: Callable[[], float]) -> Optional[Finder]:
    """Return a finder of waste, if gmetad, the backend or a recording can give readings."""
    if isinstance(backend.runner, Live) and not backend.settings.gmetad and not backend.lists_cards:
        return None
    from gmond_batch.readings.finder import Finder

    return Finder(backend, patience=patience, clock=clock)


def pollers(
    backends: Mapping[str, Backend],
    settings: Settings,
    *,
    brief: bool = False,
    patience: float = math.inf,
) -> list[Poller]:
    """Make a poller for each backend. Pass `brief` if nobody will look at the Snapshots.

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


def rounds(polled: Sequence[Poller]) -> Iterator[list[Outcome]]:
    """Poll all backends in turn, again and again, at their pace. For commands at a terminal."""
    while True:
        began = time.monotonic()
        outcomes = [poller.poll() for poller in polled]
        due = began + max(outcome.interval for outcome in outcomes)
        yield outcomes
        pause(due - time.monotonic())
