"""One run of the meter: store what has ended, then deliver what is owed.

Nothing is lost because a record is in the ledger before the ledger's checkpoint passes it, and is
delivered before the checkpoint file passes it and its sources are deleted. Nothing counts twice
because only the ledger's bytes are ever sent.
"""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Callable, Optional

from gmond_batch.backends.slurm.history.accounting import BATCH, Accounting, FinishedRun, Horizon
from gmond_batch.errors import Error
from gmond_batch.grid.usage import certinfo, log, trust
from gmond_batch.grid.usage.config import ProbeConfig
from gmond_batch.grid.usage.delivery import Collector, bundles
from gmond_batch.grid.usage.identity import Identities
from gmond_batch.grid.usage.intake import Intake, Step, released
from gmond_batch.grid.usage.ledger import Entry, Ledger, Stored
from gmond_batch.grid.usage.lock import locked
from gmond_batch.grid.usage.markup import instant
from gmond_batch.grid.usage.quarantine import Quarantine
from gmond_batch.grid.usage.record import Fate
from gmond_batch.grid.usage.takeover import SKEW, Takeover
from gmond_batch.system.durations import DAY
from gmond_batch.system.progress import Progress, unseen

#: How far before the checkpoint each run looks for late rows, and how far one run a day does.
OVERLAP, SWEEP = 900, 2 * DAY
#: How much longer than records we keep certinfo files, whose jobs may be waiting or running.
_CERTINFO_GRACE = 60 * DAY


class Meter:
    def __init__(
        self,
        config: ProbeConfig,
        accounting: Accounting,
        *,
        resend: bool = False,
        progress: Progress = unseen,
    ) -> None:
        #: How many records met each fate in this run.
        self.tally = Counter[Fate]()
        self._config = config
        self._endpoint = config.check()
        trust.refuse_if_open(config.working_folder, "change the ledger")
        self._accounting = accounting
        self._resend = resend
        self._progress = progress
        self._due = [Fate.PENDING, Fate.DELIVERED, Fate.REFUSED] if resend else [Fate.PENDING]
        self._now = int(accounting.runner.now())
        self._quarantine = Quarantine(config)
        self._takeover = Takeover(config, self._now)
        self._faults: set[str] = set()
        #: Up to when this run has read all that there is.
        self._read_until = 0
        self._certinfo: Optional[certinfo.Files] = None
        self._known_identities: Optional[Identities] = None

    def run(self) -> bool:
        """Collect and deliver. Return whether all went well, and nothing is undelivered."""
        with locked(self._config.lock_file), self._takeover.ledger() as ledger:
            # No part waits for another: what is stored is delivered even while Slurm is down.
            for part in (
                self._inherit_and_collect,
                self._release,
                self._tidy,
                self._deliver,
                self._delete_sources,
            ):
                with self._noting_failure():
                    part(ledger)
            self._summarise(ledger)
        return not self._faults

    def rehearse(self, show: Callable[[bytes], object]) -> bool:
        """Show each record that a run would send. Nothing is sent, and no file changes."""
        with self._takeover.ledger(create=False) as ledger:
            for record in ledger.stored(self._due, self._fail):
                self.tally[Fate.PENDING] += 1
                show(record.body)
            for entry in self._upcoming(ledger):
                self.tally[entry.fate] += 1
                if entry.fate is Fate.PENDING:
                    show(entry.body)
        return not self._faults

    def _upcoming(self, ledger: Ledger) -> Iterator[Entry]:
        inherited = ledger.inherited(0)
        for entry in self._takeover.spooled():
            key = entry.run.job, entry.run.end
            if key not in inherited and not ledger.covers(entry.run):
                inherited.add(key)
                yield entry
        horizon = self._horizon()
        floor = self._takeover.floor(ledger)
        if floor == ledger.marks.floor:
            floor = self._checked_floor(ledger, horizon)
        intake = self._intake(ledger, horizon)
        made = set()
        for step in self._steps(intake, ledger, horizon, floor, inherited):
            made |= {(entry.run.key, entry.run.end) for entry in step.entries if self._resend}
            yield from step.entries
        yield from (e for e in self._released(ledger) if (e.run.key, e.run.end) not in made)

    def _identities(self, ledger: Ledger) -> Identities:
        """Return the users' identities. The map is read once in a run."""
        if not self._known_identities:
            self._known_identities = Identities(self._config, ledger.credential)
            for fault in self._known_identities.faults:
                self._fail(fault)
        return self._known_identities

    def _intake(self, ledger: Ledger, horizon: Horizon) -> Intake:
        sources = self._config, self._accounting, ledger, horizon, self._identities(ledger)
        return Intake(*sources, reconsider=self._resend)

    def _released(self, ledger: Ledger) -> Iterator[Entry]:
        waiting = ledger.stored([Fate.QUARANTINED], self._fail)
        return released(waiting, self._identities(ledger), self._config)

    def _release(self, ledger: Ledger) -> None:
        """Make the quarantined records due whose users have got a VO."""
        entries = self._released(ledger)
        while batch := list(islice(entries, BATCH)):
            ledger.rewrite(batch)
            self.tally.update(entry.fate for entry in batch)
            for entry in batch:
                self._quarantine.release(entry.run)
        self._identities(ledger).remember_map()

    @contextlib.contextmanager
    def _noting_failure(self) -> Iterator[None]:
        """A failure in the block fails the run, but does not end it."""
        try:
            yield
        except Error as error:
            self._fail(str(error))
        except OSError as error:
            self._fail(f"{error.filename}: {error.strerror}")

    def _fail(self, message: str) -> None:
        if message not in self._faults:
            self._faults.add(message)
            log.error("%s", message)

    def _inherit_and_collect(self, ledger: Ledger) -> None:
        self._takeover.inherit(ledger, self._quarantine)
        horizon = self._horizon()
        self._check_for_purge(ledger, horizon)
        floor = self._checked_floor(ledger, horizon)
        if floor < ledger.marks.floor:
            # The floor comes last, so that a run after a crash finds the same fault.
            self._takeover.move_checkpoint(ledger, floor)
            ledger.mark(floor=floor)
        elif _clock_went_back(ledger, horizon):
            log.warning("the clock has gone back: looking again at all that the ledger covers")
            self._takeover.move_checkpoint(ledger, floor)
        intake = self._intake(ledger, horizon)
        for entries, complete in self._steps(intake, ledger, horizon, floor, ledger.inherited(0)):
            if entries:
                self._store(entries, ledger)
            if complete is None or complete < floor:
                continue
            if complete > ledger.marks.checkpoint:
                ledger.mark(checkpoint=complete)
            elif intake.held:
                # Only a run that is held back may draw the checkpoint back.
                self._takeover.move_checkpoint(ledger, complete)
        if horizon.current:
            self._read_until = horizon.time
            if _sweep_is_due(ledger, horizon):
                ledger.mark(swept=horizon.time)
            self._certinfo = self._identities(ledger).files

    def _horizon(self) -> Horizon:
        if hidden := self._accounting.database.hidden():
            raise Error(f"{hidden.cause} {hidden.remedy}")
        try:
            horizon = self._accounting.controller.horizon()
        except Error as error:
            self._fail(f"the checkpoint stays, as Slurm's controller cannot be asked: {error}")
            return Horizon(self._now, current=False)
        if not horizon.current:
            log.warning("the checkpoint stays, as Slurm's database lags behind its controller")
        return horizon

    def _check_for_purge(self, ledger: Ledger, horizon: Horizon) -> None:
        """Say if Slurm may have deleted jobs during a long pause of the meter."""
        _, checkpoint, swept = ledger.marks
        unread = max(checkpoint, swept)
        has_paused = swept and horizon.time - unread > DAY
        if has_paused and (purged := self._accounting.database.purged(unread)):
            self._fail(f"jobs that ended after {instant(unread)} may be lost: {purged.cause}")

    def _checked_floor(self, ledger: Ledger, horizon: Horizon) -> int:
        """The floor to go by. One that lies in the future would silence the meter."""
        floor = ledger.marks.floor
        if not horizon.current:
            return floor
        if (mended := self._takeover.mended_floor(ledger, horizon.time)) is not None:
            log.warning(
                "the clock was ahead at the first run, or the clock has gone back since: reporting "
                "the jobs that ended from %s on, not from %s",
                instant(mended),
                instant(floor),
            )
            return mended
        message = (
            f"Slurm's clock says {instant(horizon.time)}, but {ledger.path} takes every job until "
            f"{instant(floor)} for reported; if that clock is right, move the ledger away and "
            "write into the checkpoint file the epoch second from which jobs are unreported"
        )
        if floor > horizon.time + SWEEP:
            self._fail(message)
        elif floor > horizon.time + SKEW:
            log.warning("%s", message)
        return floor

    def _steps(
        self,
        intake: Intake,
        ledger: Ledger,
        horizon: Horizon,
        floor: int,
        inherited: set[tuple[str, int]],
    ) -> Iterator[Step]:
        """The records to be made, from as far back as this run must look."""
        if self._resend:
            # The quarantine remembers its runs, even if the ledger that had them is lost.
            since = min(floor, self._quarantine.oldest_end() or floor)
        elif floor < ledger.marks.floor or _clock_went_back(ledger, horizon):
            since = floor
        else:
            depth = SWEEP if _sweep_is_due(ledger, horizon) else OVERLAP
            since = max(ledger.marks.checkpoint - depth, floor)

        def wanted(run: FinishedRun) -> bool:
            return run.end >= floor or self._quarantine.holds(run)

        return intake.steps(since, inherited, self._progress, wanted)

    def _store(self, entries: Sequence[Entry], ledger: Ledger) -> None:
        for run, fate, body, _ in entries:
            if fate is Fate.QUARANTINED and self._config.suppress_without_vo:
                log.info("job %s is not suppressed until a map shows that it has no VO", run.job)
            elif fate is Fate.QUARANTINED:
                log.warning("job %s: user %s has no VO, so it is quarantined", run.job, run.user)
                with self._noting_failure():
                    self._quarantine.keep(run, body)
            elif fate is Fate.SUPPRESSED:
                log.info("job %s is suppressed", run.job)
        ledger.add(entries)
        self.tally.update(entry.fate for entry in entries)
        for entry in entries:
            if self._resend and entry.fate is not Fate.QUARANTINED:
                self._quarantine.release(entry.run)

    def _expired(self, ledger: Ledger) -> int:
        """The time before which records may be forgotten. The overlap is spared until long past."""
        checkpoint = ledger.marks.checkpoint
        spared = 0 if checkpoint < self._read_until - SWEEP else OVERLAP
        return min(self._today(ledger) - self._config.keep_days * DAY, checkpoint - spared)

    def _today(self, ledger: Ledger) -> int:
        """The earlier of our time and Slurm's: a clock that is ahead must expire nothing."""
        return min(self._now, self._read_until or ledger.marks.checkpoint)

    def _owed(self) -> list[Fate]:
        """The fates of undelivered records. A refused one counts until a person gives it up."""
        return [Fate.PENDING, Fate.REFUSED] if self._quarantine.refused() else [Fate.PENDING]

    def _tidy(self, ledger: Ledger) -> None:
        owed = self._owed()
        with self._noting_failure():
            # A late row can lie behind the file, and delivering it may take long.
            self._takeover.update_file(ledger, owed)
        ledger.prune(self._expired(ledger), [*owed, Fate.QUARANTINED])
        self._quarantine.tidy(self._today(ledger) - max(self._config.keep_days, 1) * DAY)

    def _deliver(self, ledger: Ledger) -> None:
        done, total = 0, ledger.count(self._due)
        with contextlib.closing(Collector(self._endpoint, self._config.probe)) as collector:
            for bundle in bundles(ledger.stored(self._due, self._fail), self._config.bundle_size):
                for records, refusal in collector.send(bundle):
                    if refusal:
                        self._set_aside(records, refusal, ledger)
                    else:
                        self._note_delivery(records, ledger)
                done += len(bundle)
                self._progress("Sending records", done, total)

    def _note_delivery(self, records: Sequence[Stored], ledger: Ledger) -> None:
        if self._resend:
            for record in records:
                self._quarantine.release(record.run)
        ledger.settle(records, Fate.DELIVERED)
        self.tally[Fate.DELIVERED] += len(records)

    def _set_aside(self, records: Sequence[Stored], refusal: str, ledger: Ledger) -> None:
        """Move refused records to the quarantine.

        A record that cannot be written to the quarantine stays due, and stops no other.
        """
        for record in records:
            job = record.run.job
            try:
                path = self._quarantine.set_aside(record.run, record.body)
            except Error as error:
                self._fail(f"job {job} was refused ({refusal}); {error}")
                continue
            log.error("job %s was refused (%s); see %s", job, refusal, path)
            ledger.settle([record], Fate.REFUSED)
            self.tally[Fate.REFUSED] += 1

    def _delete_sources(self, ledger: Ledger) -> None:
        """Move the checkpoint file on, and delete what a new ledger would no longer need."""
        reported = self._takeover.update_file(ledger, self._owed())
        gone = []
        for file in ledger.spent_files(before=reported):
            try:
                certinfo.delete(self._config.data_folder, file)
                gone.append(file)
            except OSError as error:
                log.warning("cannot delete %s: %s", file, error.strerror)
        ledger.forget_files(gone)
        if self._certinfo:
            self._certinfo.expire(min(self._expired(ledger), reported) - _CERTINFO_GRACE)
        self._takeover.discard_kept(ledger)

    def _summarise(self, ledger: Ledger) -> None:
        if waiting := ledger.count([Fate.PENDING]):
            self._fail(f"undelivered records that wait in {ledger.path}: {waiting:,}")
        if refused := self._quarantine.refused():
            more = f" and {len(refused) - 1:,} more" if len(refused) > 1 else ""
            self._fail(f"set aside and undelivered: {refused[0]}{more}; delete to give up")
        if quarantined := ledger.count([Fate.QUARANTINED]):
            log.info("records that wait for a VO: %s", f"{quarantined:,}")
        fates = (Fate.DELIVERED, Fate.REFUSED, Fate.QUARANTINED, Fate.SUPPRESSED)
        log.info("records: %s", ", ".join(f"{self.tally[f]:,} {f.value}" for f in fates))


def _clock_went_back(ledger: Ledger, horizon: Horizon) -> bool:
    marks = ledger.marks
    return horizon.current and marks.checkpoint > max(horizon.time + 1, marks.floor)


def _sweep_is_due(ledger: Ledger, horizon: Horizon) -> bool:
    return not 0 <= horizon.time - ledger.marks.swept < DAY
