"""Going on where the old meter stopped, so that it could go on where we stop."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Optional

from gmond_batch import files
from gmond_batch.errors import Error
from gmond_batch.grid.usage import DAY, legacy, log
from gmond_batch.grid.usage.config import ProbeConfig
from gmond_batch.grid.usage.intake import specimen
from gmond_batch.grid.usage.ledger import NAME, Entry, Ledger
from gmond_batch.grid.usage.quarantine import Quarantine
from gmond_batch.grid.usage.record import Fate
from gmond_batch.grid.usage.windows import BATCH

#: How far the old checkpoint may lie ahead of our clock.
_SKEW = 3600


class Takeover:
    def __init__(self, config: ProbeConfig, now: int) -> None:
        self._config = config
        self._now = now
        self._file = legacy.Checkpoint(config)

    @contextlib.contextmanager
    def ledger(self, *, create: bool = True) -> Iterator[Ledger]:
        """The site's ledger. A first one begins at the old checkpoint."""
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
        """The ledger's floor, or the old checkpoint if the old meter has been run since we were."""
        marks = ledger.marks
        try:
            theirs = self._file.read() or 0
        except Error:
            log.warning("%s is unreadable; the ledger's checkpoint counts", self._file.path)
            return marks.floor
        return self._plausible(theirs) if theirs > marks.checkpoint else marks.floor

    def move_checkpoint(self, ledger: Ledger, moment: int) -> None:
        """The file is never ahead of the ledger, even after a crash: `floor` relies on that."""
        if moment < ledger.marks.checkpoint:
            self._file.write(moment)
            ledger.mark(checkpoint=moment)
        else:
            ledger.mark(checkpoint=moment)
            self._file.write(moment)

    def inherit(self, ledger: Ledger, quarantine: Quarantine) -> None:
        """Take the old checkpoint, and move the old spool into the ledger."""
        for path in (ledger.path, self._file.path):
            files.remove_drafts(path)
        if (floor := self.floor(ledger)) > ledger.marks.floor:
            log.info("the old meter has reported up to %d; going on from there", floor)
            ledger.mark(floor=floor, checkpoint=floor)
        entries: list[Entry] = []
        read: dict[Path, Optional[str]] = {}

        def store() -> None:
            # The old meter repeats a job without the DN that it had the first time.
            ledger.add([e for e in entries if b"<DN>" in e.body], replacing=Fate.PENDING)
            ledger.add(entries)
            for path, fault in read.items():
                if fault:
                    log.error("%s cannot be read (%s); see %s", path, fault, quarantine.take(path))
                else:
                    path.unlink()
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

    def _spool(self) -> Iterator[Path]:
        for folder in sorted(legacy.foreign_spools(self._config)):
            log.warning("%s has unsent records of another ProbeName, which are left alone", folder)
        for spool in legacy.spools(self._config):
            yield from legacy.spooled(spool)

    def _beginning(self) -> int:
        if (theirs := self._file.read()) is not None:
            return self._plausible(theirs)
        days = self._config.keep_days
        if legacy.spools(self._config):
            log.warning(
                "the old meter left no %s, so the last %d days are reported, perhaps again",
                *(self._file.path, days),
            )
        return max(self._now - days * DAY, 0)

    def _plausible(self, checkpoint: int) -> int:
        if checkpoint > self._now + _SKEW:
            raise self._file.unusable("lies in the future")
        return checkpoint
