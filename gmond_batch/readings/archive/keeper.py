"""Feed the archive from the collector's polls. A failure here costs only the archive."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Callable, Optional

from gmond_batch.backends import Backend
from gmond_batch.backends.idle import longest_gap
from gmond_batch.backends.parts import Part
from gmond_batch.errors import Error, JobsHidden
from gmond_batch.model import Job, JobState, Placement, Snapshot
from gmond_batch.model.waste import Waste
from gmond_batch.readings import bookings
from gmond_batch.readings.archive import location
from gmond_batch.readings.archive.interval import Interval
from gmond_batch.readings.archive.record import RunRecord, unpack
from gmond_batch.readings.archive.store import RunKey, Store, key_of
from gmond_batch.readings.bookings import Tenant
from gmond_batch.readings.readings import Readings

#: The key of its failure in `Snapshot.errors`.
ARCHIVE = "archive"
#: The most ended runs that are held in memory while the file cannot be written.
_MOST_UNSAVED = 50_000
#: The seconds after which the scheduler is asked again what it hides.
_PRIVACY_AGE = 300


class Keeper:
    """Keeps one scheduler's runs. It touches no file until `note_poll` is called."""

    def __init__(self, backend: Backend, clock: Callable[[], float]) -> None:
        self.backend_name = backend.name
        self.path = location.file_of(backend.settings)
        #: Whether the file is there to be written.
        self.is_on = False
        #: Whether anyone may read it. `None` until that is known.
        self.is_public: Optional[bool] = None
        self.errors: dict[str, str] = {}
        self.warnings: tuple[str, ...] = ()
        self._settings = backend.settings
        self._privacy = Part("privacy", backend.privacy_with_history, _PRIVACY_AGE, clock=clock)
        self._store = Store(self.path, self.backend_name) if self.path else None
        self._poll_gap = longest_gap(self._settings.refresh_rate)
        self._last_poll = 0.0
        self._earlier: Optional[Readings] = None
        #: Each node's booked CPUs and GPUs, if every poll since the earlier readings saw the same.
        self._steady: dict[str, tuple[int, Optional[float]]] = {}
        self._running: dict[RunKey, RunRecord] = {}
        self._unsaved: dict[RunKey, RunRecord] = {}
        self._failures: dict[str, str] = {}

    def note_poll(self, snapshot: Snapshot) -> None:
        """Follow the scheduler's privacy, and notice what changes between two readings."""
        if self._store is None or self.path is None:
            return
        # A job could have been suspended unseen while there were no polls, or no jobs in them.
        if snapshot.jobs is None or not 0 <= snapshot.taken - self._last_poll <= self._poll_gap:
            self._earlier = None
        self._last_poll = snapshot.taken
        booked = _booked(snapshot)
        self._steady = {name: was for name, was in self._steady.items() if booked.get(name) == was}
        if self._settings.archive == location.DEFAULT and not self.path.parent.is_dir():
            self.is_on = False
            self.warnings = (
                f"no archive is kept, as {self.path.parent} is missing; run gmond-batch install "
                "again, or set archive to a file or to off",
            )
            return
        self.warnings, self.is_on = (), False
        is_hidden = isinstance(snapshot.jobs_failure, JobsHidden) or self._hides_jobs()
        if is_hidden:
            self.is_public = False
        with self._failing("open"):
            self.is_public = self._store.set_hidden(is_hidden)
            self.is_on = True

    def jobs_to_locate(self, snapshot: Snapshot, readings: Readings) -> list[Job]:
        """List the jobs whose card numbers are needed, as none has all cards of their node."""
        tenants = bookings.tenants(snapshot, readings.taken, readings.suspended)
        on_node, jobs = bookings.by_node(tenants), {}
        for node in snapshot.nodes or ():
            reading = readings.nodes.get(node.name)
            if not node.gpus_used or not reading or not reading.cards:
                continue
            holders = bookings.possible_holders(node, on_node.get(node.name, []))
            is_whole = len(holders) == 1 and node.gpus_used == node.gpus
            if not is_whole or len(holders[0].hosts) > 1 or holders[0].job.gpus != node.gpus:
                jobs.update({t.key: t.job for t in holders if t.placements is None})
        return list(jobs.values())

    def note_readings(
        self,
        snapshot: Snapshot,
        readings: Readings,
        located: Mapping[Job, tuple[Placement, ...]],
        waste: Waste,
    ) -> None:
        """Add the time since the last readings to each running job's record, and save them."""
        earlier, self._earlier = self._earlier, readings
        quiet_nodes, self._steady = self._steady, _booked(snapshot)
        if earlier and readings.taken <= earlier.taken:
            earlier = None
        tenants = [
            Tenant(key, job, hosts, age, located.get(job) if placements is None else placements)
            for key, job, hosts, age, placements in bookings.tenants(
                snapshot, readings.taken, readings.suspended
            )
        ]
        with self._failing("write"):
            running = [t for t in tenants if t.job.state is JobState.RUNNING and t.age]
            records = self._records(running, readings.taken)
            interval = Interval(earlier, readings, quiet_nodes, self._settings)
            interval.add(snapshot.nodes or (), tenants, records)
            for idle in waste.jobs:
                if record := self._running.get(key_of(idle.job)):
                    record.gpus = max(record.gpus, idle.gpus)
                    record.note_waste(idle.spells, readings.taken - record.started)
            self._save(readings.taken)

    def _records(self, running: Sequence[Tenant], now: float) -> dict[int, RunRecord]:
        """The record of each tenant, by its key: from memory, from the file, or a new one."""
        assert self._store
        keys = {t.key: key_of(t.job) for t in running if t.job.started}
        known = {**self._unsaved, **self._running}
        stored = self._store.load(key for key in keys.values() if key not in known)
        self._running, records = {}, {}
        self._failures.pop("damage", None)
        for tenant in running:
            key = keys.get(tenant.key)
            if key is None or now <= key.started:
                continue
            try:
                record = unpack(*stored[key]) if key in stored else known.get(key)
            except Error:
                self._failures["damage"] = f"{self.path} has a damaged record, which is left alone"
                continue
            record = record or RunRecord(key.started, max(self._settings.gmetad_rate, 1))
            # A record knows its nodes by their positions, which shift if the job gives some up.
            if record.nodes_seen > len(tenant.hosts):
                continue
            record.gpus = max(record.gpus, tenant.job.gpus or 0)
            record.advance(now - key.started)
            self._running[key] = records[tenant.key] = record
        return records

    def _save(self, now: float) -> None:
        """Write the records. If that fails they stay in memory, and go with the next write."""
        assert self._store
        for key, record in self._running.items():
            if record.cards or record.wasted or record.alone_seconds:
                self._unsaved[key] = record
        excess = len(self._unsaved) - _MOST_UNSAVED - len(self._running)
        for key in list(self._unsaved)[: max(excess, 0)]:
            del self._unsaved[key]
        runs = (
            (key, key.started + int(record.last_seen), record.pack())
            for key, record in self._unsaved.items()
        )
        self._store.save(runs, now)
        self._unsaved = {}

    def _hides_jobs(self) -> bool:
        privacy = self._privacy.get()
        return privacy is None or privacy.jobs or privacy.history

    @contextlib.contextmanager
    def _failing(self, step: str) -> Iterator[None]:
        """Report the block's failure until that step next succeeds."""
        try:
            yield
            self._failures.pop(step, None)
        except Error as error:
            self._failures[step] = str(error)
        except Exception as error:  # A fault of ours must not cost the poll its other figures.
            self._failures[step] = f"internal error: {type(error).__name__}; please report it"
        causes = "; ".join(dict.fromkeys(self._failures.values()))
        self.errors = {ARCHIVE: causes} if causes else {}


def _booked(snapshot: Snapshot) -> dict[str, tuple[int, Optional[float]]]:
    return {node.name: (node.cpus_used, node.gpus_used) for node in snapshot.nodes or ()}
