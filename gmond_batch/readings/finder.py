"""Add the nodes' readings, and the waste that they show, to a poll.

gmetad is read only once in `gmetad_rate`. The polls in between get the last verdict.
"""

from __future__ import annotations

import contextlib
import dataclasses
import math
import time
from collections.abc import Mapping, Sequence
from typing import Callable, Optional

from gmond_batch.backends import Backend, Scope
from gmond_batch.backends.idle import longest_gap
from gmond_batch.backends.parts import RETRY, Part
from gmond_batch.errors import Error
from gmond_batch.model import Job, Placement, Snapshot
from gmond_batch.model.cards import GangliaName, NodeCards
from gmond_batch.model.waste import CARD_NUMBERS, GMETAD, WASTE, Waste
from gmond_batch.readings import faults, recorded, sources
from gmond_batch.readings.archive.keeper import Keeper
from gmond_batch.readings.download import Download
from gmond_batch.readings.gpus import Locate
from gmond_batch.readings.judge import judge, still_running
from gmond_batch.readings.readings import Readings
from gmond_batch.readings.remembered import Remembered
from gmond_batch.system import accounts
from gmond_batch.system.state import State

#: A reading of gmetad that fails within so many seconds was refused, and is tried again soon.
_AT_ONCE = 1.0


class Finder:
    """Polls a backend, and adds `Snapshot.waste` and `node_cards` where there are readings.

    A poll waits `patience` seconds for a dump. A later poll picks up one that is slower.
    """

    def __init__(
        self,
        backend: Backend,
        *,
        patience: float = math.inf,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        #: Whether it may write its state file and the archive. Only a collector sets this.
        self.saves = False
        #: The seconds that the last poll spent on gmetad and the archive, and not on the scheduler.
        self.waited = 0.0
        self.keeper = Keeper(backend, clock)
        self._backend, self._settings = backend, backend.settings
        self._patience, self._clock = patience, clock
        self._poll_gap = longest_gap(self._settings.refresh_rate)
        #: For how long the readings of one dump stand.
        self._lifetime = self._settings.gmetad_rate + self._poll_gap
        self._remembered: Optional[Remembered] = None
        self._download: Optional[Download] = None
        self._next_dump = self._next_archiving = self._expiry = -math.inf
        self._waste: Optional[Waste] = None
        self._cards: Optional[Mapping[str, NodeCards]] = None
        self._names: Optional[Mapping[str, GangliaName]] = None
        self._errors: dict[str, str] = {}
        self._finding = Part(WASTE, self._find, every=0)
        self._locating = Part(CARD_NUMBERS, backend.locate, every=0)

    def poll(self, scope: Scope) -> Snapshot:
        backend, self.waited = self._backend, 0.0
        if backend.per_host or scope.narrow:
            return backend.poll(scope)
        reply = backend.runner.kept(recorded.REPLY)
        reads_gmetad = bool(self._settings.gmetad) and self._clock() >= self._next_dump
        if scope.jobs and (reads_gmetad or reply or self._archives_listed_cards()):
            scope = scope._replace(hosts=True, usage=True)
        snapshot = backend.poll(scope)
        if snapshot.nodes is None:
            return snapshot
        self._finding.get(snapshot, reply, reads_gmetad)
        errors = {**snapshot.errors, **self._errors, **self.keeper.errors}
        if self._finding.error:
            self._waste = self._cards = None
            errors[WASTE] = self._finding.error
        is_fresh = self._clock() < self._expiry
        return dataclasses.replace(
            snapshot,
            waste=self._waste if is_fresh and snapshot.jobs is not None else None,
            node_cards=self._cards if is_fresh else None,
            ganglia_hosts=self._names,
            errors=errors,
            warnings=(*snapshot.warnings, *self.keeper.warnings),
        )

    def _archives_listed_cards(self) -> bool:
        """Whether the archive is due for the readings in the scheduler's own list of nodes."""
        is_source = self._backend.lists_cards and not self._settings.gmetad
        return self.saves and is_source and self._clock() >= self._next_archiving

    def _find(self, snapshot: Snapshot, reply: Optional[bytes], reads_gmetad: bool) -> None:
        """Get new readings if there are any, and otherwise drop the ended jobs from the verdict."""
        found = recorded.decode(reply) if reply else self._read(snapshot, reads_gmetad)
        if self.saves and self._remembered is not None:
            self.keeper.note_poll(snapshot)
        if found is None:
            self._waste = self._waste and still_running(self._waste, snapshot)
        else:
            self._take(snapshot, found)
        remembered = self._remembered
        if self.saves and remembered and (found or remembered.listed.cards or remembered.suspended):
            self._save(remembered)

    def _take(self, snapshot: Snapshot, found: Readings) -> None:
        """Judge new readings, and pass them on to the archive."""
        self._backend.runner.keep(recorded.REPLY, lambda: recorded.encode(found))
        self._errors = {GMETAD: found.error} if found.error else {}
        self._cards = faults.node_cards(snapshot.nodes or (), found)
        self._names = found.names or self._names
        self._expiry = self._clock() + self._lifetime
        if snapshot.jobs is None:
            self._waste = None
        elif self.keeper.is_on and (self._settings.gmetad or self._archives_listed_cards()):
            self._next_archiving = self._clock() + self._settings.gmetad_rate
            # The archive needs the cards of more jobs than waste does, so one question serves both.
            located = self._locate(self.keeper.jobs_to_locate(snapshot, found))
            self._waste = self._judge(snapshot, found, lambda jobs: located)
            began = self._clock()
            self.keeper.note_readings(snapshot, found, located, self._waste)
            self.waited += self._clock() - began
        else:
            self._waste = self._judge(snapshot, found, self._locate)

    def _read(self, snapshot: Snapshot, reads_gmetad: bool) -> Optional[Readings]:
        """New readings, if there are any."""
        if not self._settings.gmetad and not self._backend.lists_cards:
            return None
        if self._remembered is None:
            self._remembered = self._load()
        if snapshot.jobs is not None:
            self._remembered.note_suspended(snapshot.jobs, snapshot.taken)
        listed = sources.listed(snapshot, self._remembered)
        download = self._finished_download(snapshot.taken) if reads_gmetad else None
        if download is None and (self._settings.gmetad or not listed):
            return None
        dump, taken = (download.dump, download.taken) if download else (None, snapshot.taken)
        nodes = snapshot.nodes or ()
        return sources.joined(nodes, listed, dump, self._remembered, taken, self._backend)

    def _finished_download(self, now: float) -> Optional[Download]:
        """Start a download if none runs, and return it once it has ended."""
        # A download that has lain unused through an outage of the scheduler is too old.
        if not self._download or self._clock() - self._download.began > self._lifetime:
            self._download = Download(self._settings, now, self._clock())
            self._download.wait(self._patience)
            self.waited = self._clock() - self._download.began
        download, rate = self._download, self._settings.gmetad_rate
        if download.dump is None:
            return None
        # At boot, gmond is often up before gmetad.
        if not download.dump.hosts and download.seconds < _AT_ONCE:
            rate = min(rate, RETRY)
        # Without some slack, a dump that is due a moment after a poll would wait for the next.
        slack = min(self._settings.refresh_rate, rate) / 4
        self._download, self._next_dump = None, download.began + rate - slack
        return download

    def _judge(self, snapshot: Snapshot, found: Readings, locate: Locate) -> Waste:
        waste, misnumbered = judge(snapshot, found, self._settings, locate)
        # A card is still busy in the readings for a moment after its job has ended.
        vacated = {job.host for job in snapshot.ended or ()}
        for name in misnumbered:
            if self._remembered is not None and name not in vacated:
                self._remembered.distrust(name, found.taken)
        return waste

    def _locate(self, jobs: Sequence[Job]) -> Mapping[Job, tuple[Placement, ...]]:
        located = self._locating.get(jobs)
        if self._locating.error:
            self._errors[CARD_NUMBERS] = self._locating.error
        return located or {}

    def _load(self) -> Remembered:
        """Load this user's state, or for a command typed by root that of the collector's user."""
        remembered, settings = Remembered(self._poll_gap, self._lifetime), self._settings
        if not settings.is_recorded:
            with contextlib.suppress(Error):
                name = self._state_name
                own = State(settings).load(name)
                remembered.restore(
                    own or State(settings, accounts.find(settings.user).pw_uid).load(name)
                )
        return remembered

    def _save(self, remembered: Remembered) -> None:
        """Save the state. A failure is ignored here, since the publisher reports that folder's."""
        if not self._settings.is_recorded:
            with contextlib.suppress(Error):
                State(self._settings).save(self._state_name, remembered.as_data())

    @property
    def _state_name(self) -> str:
        return f"waste-{self._backend.name}"
