"""The polling loop: a thread for each backend, so that each fails and hangs alone."""

from __future__ import annotations

import dataclasses
import gc
import os
import queue
import select
import threading
import time
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Optional

from gmond_batch.backends import Backend
from gmond_batch.collector.log import Log
from gmond_batch.metrics.stat import Sample
from gmond_batch.poller import Health, Outcome, Poller, describe, pollers
from gmond_batch.settings import Settings
from gmond_batch.system.clock import pause


class Loop:
    """Keeps the latest outcome of each backend. Only the thread that made it may call it."""

    def __init__(self, backends: Mapping[str, Backend], settings: Settings, log: Log) -> None:
        self.names = list(backends)
        self.latest: dict[str, Outcome] = {}
        #: The backends not to poll for now.
        self.paused: set[str] = set()
        self._log = log
        self._pollers = pollers(backends, settings, brief=True, patience=1)
        self._health = {name: Health(name) for name in backends}
        self._standing: dict[str, Outcome] = {}
        self._finished: queue.SimpleQueue[Outcome] = queue.SimpleQueue()
        # Waiting is left to select and sleep: most Pythons time a lock by the wall clock.
        self._wakeup_reader, self._wakeup_writer = os.pipe()

    def start(self) -> None:
        # The objects made so far live for good, so the garbage collector can skip them.
        gc.freeze()
        threading.excepthook = _exit_on_failure
        for poller in self._pollers:
            threading.Thread(target=self._keep_polling, args=[poller], daemon=True).start()

    def allow_files(self) -> None:
        """Let the pollers keep their state. Until then they write nothing."""
        for poller in self._pollers:
            if poller.finder:
                poller.finder.saves = True

    def archived_runs(self, query: str) -> tuple[HTTPStatus, bytes]:
        """Answer the port's request for the runs that a query names. Any thread may call this."""
        from gmond_batch.readings.archive import port

        return port.answer(query, [p.finder.keeper for p in self._pollers if p.finder])

    def wake(self) -> None:
        """End the current `wait`. Any thread or signal handler may call this."""
        os.write(self._wakeup_writer, b".")

    def wait(self, timeout: float, also: Optional[int] = None) -> tuple[list[Outcome], bool]:
        """Return the polls that end within `timeout`, and whether the file `also` is readable."""
        files = [self._wakeup_reader] if also is None else [self._wakeup_reader, also]
        readable = select.select(files, [], [], max(timeout, 0))[0]
        if self._wakeup_reader in readable:
            os.read(self._wakeup_reader, 4096)
        outcomes = []
        while not self._finished.empty():
            outcomes.append(self._finished.get())
            self._note(outcomes[-1])
        return outcomes, also in readable

    def health(self, name: str) -> list[Sample]:
        return self._health[name].samples(time.monotonic())

    def standing(self, name: str) -> Optional[Outcome]:
        """Return a backend's last outcome that has figures, unless they have expired."""
        outcome = self._standing.get(name)
        return outcome if outcome and outcome.remaining(time.monotonic()) > 0 else None

    def samples(self) -> Sequence[Sample]:
        """Return every backend's health, and the figures that have not expired."""
        found = []
        for name in self.names:
            outcome = self.standing(name)
            found += [*self.health(name), *((outcome and outcome.samples) or ())]
        return found

    def _keep_polling(self, poller: Poller) -> None:
        while True:
            if poller.name in self.paused:
                pause(1)
                continue
            # The Snapshot is dropped at once, since its jobs are most of our memory.
            outcome = dataclasses.replace(poller.poll(), snapshot=None)
            self._finished.put(outcome)
            self.wake()
            due = outcome.ended - outcome.seconds + outcome.interval
            pause(due - time.monotonic())

    def _note(self, outcome: Outcome) -> None:
        name = outcome.backend
        self.latest[name] = outcome
        self._health[name].note(outcome)
        if outcome.samples is not None:
            self._standing[name] = outcome
            self._log.warnings(name, [f"{name}: {warning}" for warning in outcome.warnings])
        error = outcome.error and f"{name}: {outcome.error}"
        self._log.state(name, error, mended=f"{name}: polling works again")
        self._log.say("debug", f"{name}: the poll took {outcome.seconds:.3f} s")


def _exit_on_failure(failure: threading.ExceptHookArgs) -> None:
    """Exit, so that we are started again: a collector that has lost a thread seems alive."""
    cause = describe(failure.exc_value) if failure.exc_value else "a thread ended"
    os.write(2, f"{cause}\n".encode())
    os._exit(1)
