"""Where a ledger begins: at the checkpoint file, with Gratia's meter's spool.

Both are kept so that a new ledger, or Gratia's meter, could go on from them and miss no job.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Collection, Iterator
from itertools import chain
from pathlib import Path
from typing import Optional

from gmond_batch.backends.slurm.history.windows import BATCH
from gmond_batch.errors import Error, failing_to
from gmond_batch.grid.usage import legacy, log, trust
from gmond_batch.grid.usage.config import ProbeConfig
from gmond_batch.grid.usage.intake import specimen
from gmond_batch.grid.usage.ledger import NAME, Entry, Ledger
from gmond_batch.grid.usage.quarantine import Quarantine
from gmond_batch.grid.usage.record import Fate
from gmond_batch.system import files
from gmond_batch.system.durations import DAY

#: The folder in which Gratia's spool's files wait until their records are delivered.
KEPT = "slurm-inherited"
#: How far two clocks may differ before one of them counts as wrong.
SKEW = 3600


class Takeover:
    def __init__(self, config: ProbeConfig, now: int) -> None:
        self._config = config
        self._now = now
        self._file = legacy.Checkpoint(config)
        self._kept_folder = config.working_folder / KEPT
        #: The files there whose records this run has stored.
        self._kept: list[Path] = []

    @contextlib.contextmanager
    def ledger(self, *, create: bool = True) -> Iterator[Ledger]:
        """The site's ledger. A first one begins at the checkpoint file."""
        path = self._config.working_folder / NAME
        if path.exists() or path.is_symlink():
            ledger = Ledger.open(path)
        else:
            ledger = Ledger.blank(path, self._beginning(), specimen(self._config, self._now))
            if create:
                files.make_folder(path.parent)
                with contextlib.closing(ledger):
                    ledger.save()
                ledger = Ledger.open(path)
        with contextlib.closing(ledger):
            yield ledger

    def floor(self, ledger: Ledger) -> int:
        """The ledger's floor, or the checkpoint file's time if Gratia's meter has run since."""
        marks = ledger.marks
        try:
            theirs = self._file.read() or 0
        except Error:
            log.warning("%s is unusable; the ledger's checkpoint counts", self._file.path)
            return marks.floor
        return self._plausible(theirs) if theirs > marks.checkpoint else marks.floor

    def mended_floor(self, ledger: Ledger, now: int) -> Optional[int]:
        """A better floor, if the first run reckoned its own from a clock that was ahead.

        Any other floor stands for jobs that were reported, so no clock may lower it.
        """
        made, period = ledger.made, self._config.keep_days * DAY
        if made is None or made <= now + SKEW or ledger.marks.floor != made - period:
            return None
        return max(now - period, 0)

    def move_checkpoint(self, ledger: Ledger, moment: int) -> None:
        """Move both checkpoints so that the file's is never ahead, even after a crash."""
        safe = _first_unreported(ledger, moment, [Fate.PENDING, Fate.REFUSED])
        if moment < ledger.marks.checkpoint:
            self._file.write(safe)
            ledger.mark(checkpoint=moment)
        else:
            ledger.mark(checkpoint=moment)
            self._file.write(safe)

    def update_file(self, ledger: Ledger, owed: Collection[Fate]) -> int:
        """Set the file to where a new ledger would have to begin, and return that time."""
        marks = ledger.marks
        moment = _first_unreported(ledger, marks.checkpoint, owed)
        try:
            written = self._file.read()
        except Error:
            written = 0
        if written is None:
            # A ledger that has read nothing yet has nothing to lose.
            due = marks.checkpoint > marks.floor or ledger.count(owed) > 0
        else:
            # A time that is ahead of the ledger's is Gratia's meter's, which `inherit` is to take.
            due = written != moment and written <= marks.checkpoint
        if due:
            self._file.write(moment)
        return moment

    def inherit(self, ledger: Ledger, quarantine: Quarantine) -> None:
        """Take the checkpoint file, and move Gratia's spool into the ledger."""
        for path in (ledger.path, self._file.path):
            files.remove_drafts(path)
        if (floor := self.floor(ledger)) > ledger.marks.floor:
            log.info("Gratia's meter has reported up to %d; going on from there", floor)
            ledger.mark(floor=floor, checkpoint=floor)
        entries: list[Entry] = []
        read: dict[Path, Optional[str]] = {}

        def store() -> None:
            # Gratia's meter repeats a job without the DN that it had the first time.
            ledger.add([e for e in entries if b"<DN>" in e.body], replacing=Fate.PENDING)
            ledger.add(entries)
            for path, fault in read.items():
                if fault:
                    log.error("%s cannot be read (%s); see %s", path, fault, quarantine.take(path))
                else:
                    self._keep(path)
            entries.clear()
            read.clear()

        for path in self._spool():
            try:
                for entry in legacy.entries(path):
                    if not ledger.covers(entry.run):
                        entries.append(entry)
                    if len(entries) >= BATCH:
                        store()
                read[path] = None
            except ValueError as error:
                read[path] = str(error)
        store()

    def spooled(self) -> Iterator[Entry]:
        """The records that `inherit` would take."""
        for path in self._spool():
            try:
                yield from legacy.entries(path)
            except ValueError as error:
                log.warning("%s cannot be read (%s)", path, error)

    def discard_kept(self, ledger: Ledger) -> None:
        """Delete Gratia's spool's files once the ledger is no longer their only other copy."""
        if self._kept and not ledger.owes_inherited():
            with files.open_folder(self._kept_folder) as folder:
                for path in self._kept:
                    folder.remove(path.name)
            with contextlib.suppress(OSError), files.open_folder(self._kept_folder.parent) as work:
                os.rmdir(KEPT, dir_fd=work.descriptor)

    def _keep(self, path: Path) -> None:
        """Move a file to where Gratia's meter does not look.

        It is not deleted, as Slurm could not give its records again.
        """
        if path.parent != self._kept_folder:
            with (
                failing_to(f"move {path} into", self._kept_folder),
                files.open_folder(path.parent) as spool,
                files.open_folder(self._kept_folder, create=True) as kept,
            ):
                trust.make_private(kept)
                legacy.move(path.name, spool, kept)
        self._kept.append(self._kept_folder / path.name)

    def _spool(self) -> Iterator[Path]:
        for folder in sorted(legacy.foreign_spools(self._config)):
            log.warning("%s has unsent records of another ProbeName, which are left alone", folder)
        trusted = trust.owners(self._config.working_folder)
        spooled = map(legacy.spooled, legacy.spools(self._config))
        for path in chain(sorted(self._kept_folder.glob("[!.]*")), *spooled):
            if objection := trust.objection_to(path, trusted):
                log.warning("%s is ignored: %s", path, objection)
            else:
                yield path

    def _beginning(self) -> int:
        if (theirs := self._file.read()) is not None:
            return self._plausible(theirs)
        days = self._config.keep_days
        if legacy.spools(self._config):
            log.warning(
                "Gratia's meter left no %s, so the last %d days are reported, perhaps again",
                self._file.path,
                days,
            )
        return max(self._now - days * DAY, 0)

    def _plausible(self, checkpoint: int) -> int:
        if checkpoint > self._now + SKEW:
            raise self._file.unusable("lies in the future")
        return checkpoint


def _first_unreported(ledger: Ledger, checkpoint: int, owed: Collection[Fate]) -> int:
    oldest = ledger.oldest_end(owed)
    return checkpoint if oldest is None else min(oldest, checkpoint)
