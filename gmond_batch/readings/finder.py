"""When waste is looked for, and what stands in between."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import threading
import time
from collections.abc import Mapping, Sequence
from typing import Callable, Optional

from gmond_batch.backends import Backend, Scope
from gmond_batch.backends.idle import longest_gap
from gmond_batch.backends.parts import RETRY, Part
from gmond_batch.errors import Error
from gmond_batch.model import Job, Placement, Snapshot
from gmond_batch.model.waste import Waste
from gmond_batch.readings import gmetad, readings, sources
from gmond_batch.readings.history import History
from gmond_batch.readings.hosts import Dump
from gmond_batch.readings.judge import judge, still_running
from gmond_batch.readings.readings import Readings
from gmond_batch.settings import Settings
from gmond_batch.system import accounts
from gmond_batch.system.clock import pause
from gmond_batch.system.state import State

#: The seconds from one dump to the next.
EVERY = 300
#: The names of the parts that can fail.
PARTS = GMETAD, NUMBERS, WASTE = "gmetad", "card numbers", "waste"
#: A dump that fails within so many seconds was refused.
_AT_ONCE = 1.0


class Finder:
    """Polls a backend, and adds `Snapshot.waste` where there is a source of readings.

    A poll waits `patience` seconds for a dump. A later poll picks up one that is slower.
    """

    def __init__(
        self,
        backend: Backend,
        *,
        patience: float = math.inf,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        #: Whether it may write its state file.
        self.saves = False
        #: The seconds that the last poll waited for gmetad, which are not the scheduler's.
        self.waited = 0.0
        self._backend, self._settings = backend, backend.settings
        self._patience, self._clock = patience, clock
        self._gap = longest_gap(self._settings.refresh_rate)
        self._history: Optional[History] = None
        self._download: Optional[_Download] = None
        self._next_dump = self._expiry = float("-inf")
        self._waste: Optional[Waste] = None
        self._errors: dict[str, str] = {}
        self._finding = Part(WASTE, self._find, every=0)
        self._locating = Part(NUMBERS, backend.locate, every=0)

    def poll(self, scope: Scope) -> Snapshot:
        backend, self.waited = self._backend, 0.0
        if backend.per_host or scope.narrow or not scope.jobs:
            return backend.poll(scope)
        recorded = backend.runner.kept(readings.REPLY)
        dumping = bool(self._settings.gmetad) and self._clock() >= self._next_dump
        snapshot = backend.poll(
            scope._replace(hosts=True, usage=True) if dumping or recorded else scope
        )
        if snapshot.jobs is None or snapshot.nodes is None:
            return snapshot
        self._finding.get(snapshot, recorded, dumping)
        errors = {**snapshot.errors, **self._errors}
        if self._finding.error:
            self._waste, errors[WASTE] = None, self._finding.error
        waste = self._waste if self._clock() < self._expiry else None
        return dataclasses.replace(snapshot, waste=waste, errors=errors)

    def _find(self, snapshot: Snapshot, recorded: Optional[bytes], dumping: bool) -> None:
        found = readings.decode(recorded) if recorded else self._read(snapshot, dumping)
        if found is None:
            self._waste = self._waste and still_running(self._waste, snapshot)
        else:
            self._backend.runner.keep(readings.REPLY, lambda: readings.encode(found))
            self._errors = {GMETAD: found.error} if found.error else {}
            self._waste = self._judge(snapshot, found)
            self._expiry = self._clock() + EVERY + self._gap
        if (
            self.saves
            and self._history
            and (found or self._history.listed.cards or self._history.suspended)
        ):
            self._save(self._history)

    def _read(self, snapshot: Snapshot, dumping: bool) -> Optional[Readings]:
        """New readings, if there are any."""
        if not self._settings.gmetad and not self._backend.lists_cards:
            return None
        if self._history is None:
            self._history = self._load()
        self._history.note_suspended(snapshot.jobs or (), snapshot.taken)
        own = sources.listed(snapshot, self._history)
        dump, taken = self._dump(snapshot.taken) if dumping else (None, snapshot.taken)
        if dump is None and (self._settings.gmetad or not own):
            return None
        suffix = self._settings.host_suffix
        return sources.joined(snapshot.nodes or (), own, dump, self._history, taken, suffix)

    def _dump(self, now: float) -> tuple[Optional[Dump], float]:
        """The dump, if it has come, and when it was asked for."""
        # One that has waited through an outage of the scheduler is of no use.
        if not self._download or self._clock() - self._download.began > EVERY + self._gap:
            self._download = _Download(self._settings, now, self._clock())
            self._download.wait(self._patience)
            self.waited = self._clock() - self._download.began
        download = self._download
        if download.dump:
            # At boot, gmond is often up before gmetad.
            refused = not download.dump.hosts and download.seconds < _AT_ONCE
            self._download, self._next_dump = None, download.began + (RETRY if refused else EVERY)
        return download.dump, download.taken

    def _judge(self, snapshot: Snapshot, found: Readings) -> Waste:
        waste, misnumbered = judge(snapshot, found, self._settings, self._locate)
        # A card is still busy in the readings for a moment after its job has ended.
        vacated = {job.host for job in snapshot.ended or ()}
        for name in misnumbered:
            if self._history is not None and name not in vacated:
                self._history.distrust(name, found.taken)
        return waste

    def _locate(self, jobs: Sequence[Job]) -> Mapping[Job, tuple[Placement, ...]]:
        located = self._locating.get(jobs)
        if self._locating.error:
            self._errors[NUMBERS] = self._locating.error
        return located or {}

    def _load(self) -> History:
        """Our own, or for a command typed by root that of the module's user."""
        history, settings = History(self._gap, EVERY + self._gap), self._settings
        if not settings.replay and not settings.demo:
            with contextlib.suppress(Error):
                name = self._state_name
                own = State(settings).load(name)
                history.restore(
                    own or State(settings, accounts.find(settings.user).pw_uid).load(name)
                )
        return history

    def _save(self, history: History) -> None:
        """Only other commands and a restart lose by a failure, and the collector reports one."""
        if not self._settings.replay and not self._settings.demo:
            with contextlib.suppress(Error):
                State(self._settings).save(self._state_name, history.as_data())

    @property
    def _state_name(self) -> str:
        return f"waste-{type(self._backend).__name__.lower()}"


class _Download:
    """A dump that is read in a thread of its own."""

    def __init__(self, settings: Settings, taken: float, began: float) -> None:
        #: When it began: the time of day, and on the finder's clock.
        self.taken, self.began = taken, began
        self.dump: Optional[Dump] = None
        self.seconds = 0.0
        self._thread = threading.Thread(target=self._read, args=[settings], daemon=True)
        self._thread.start()

    def wait(self, seconds: float) -> None:
        # Not `join`, which most Pythons time by the wall clock.
        deadline = time.monotonic() + seconds
        while self._thread.is_alive() and time.monotonic() < deadline:
            pause(0.02)

    def _read(self, settings: Settings) -> None:
        began = time.monotonic()
        try:
            dump = gmetad.read(settings)
        except Exception as error:  # A thread that dies would take the collector with it.
            dump = Dump([], f"internal error: {type(error).__name__}; please report it")
        self.seconds, self.dump = time.monotonic() - began, dump
