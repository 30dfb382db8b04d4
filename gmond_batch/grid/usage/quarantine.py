"""Records that a person should look at: those without a VO, and those that were refused.

Any user may be able to write DataFolder, so no link below it is followed.
"""

from __future__ import annotations

import contextlib
import os
import re
import shutil
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Optional

from gmond_batch.backends.slurm.history.accounting import FinishedRun
from gmond_batch.errors import failing_to
from gmond_batch.grid.usage import trust
from gmond_batch.grid.usage.config import ProbeConfig
from gmond_batch.grid.usage.markup import DECLARATION
from gmond_batch.system import files

#: What the names of the two kinds of file begin with.
_WITHOUT_VO, _REFUSED = "r.", "refused."
_END_IN_NAME = re.compile(r"r\.\d+-(\d{1,11})-\d+\.gratia\.xml", re.ASCII)


class Quarantine:
    """The folder of the records that have no VO, or were refused.

    A record's file is named for its run, so writing it again makes no second one.
    """

    def __init__(self, config: ProbeConfig) -> None:
        self.folder = config.data_folder / "quarantine" / f"subdir.{config.fragment}"
        self._config = config
        self._room = config.quarantine_bytes
        self._written = 0

    def keep(self, run: FinishedRun, body: bytes) -> None:
        """Keep a copy of a record without a VO. The ledger has the original."""
        self._written += len(body)
        if self._written > self._room:
            return
        name = _name(_WITHOUT_VO, run)
        with self._own_folder() as folder:
            # Syncing each of a backlog's copies, as `replace` would, takes too long.
            folder.remove(name)
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            with open(folder.open(name, flags, files.PRIVATE), "wb") as file:
                file.write(DECLARATION.encode() + body)

    def set_aside(self, run: FinishedRun, body: bytes) -> Path:
        """Write a refused record. It stays until it is delivered, or a person deletes it."""
        name = _name(_REFUSED, run)
        with self._own_folder() as folder:
            folder.replace(name, DECLARATION.encode() + body, files.PRIVATE)
        return self.folder / name

    def take(self, path: Path) -> Path:
        """Move in a file of Gratia's meter's spool that cannot be read."""
        name = _REFUSED + path.name
        with files.open_folder(path.parent) as spool, open(spool.open(path.name), "rb") as source:
            with self._own_folder() as folder, folder.writing(name, files.PRIVATE) as copy:
                shutil.copyfileobj(source, copy)
            spool.remove(path.name)
        return self.folder / name

    def holds(self, run: FinishedRun) -> bool:
        """Whether an earlier run of the meter found this one to have no VO."""
        return _name(_WITHOUT_VO, run) in self._from_earlier_runs

    def oldest_end(self) -> Optional[int]:
        """The earliest end among the runs without a VO."""
        matches = map(_END_IN_NAME.fullmatch, self._from_earlier_runs)
        return min((int(match[1]) for match in matches if match), default=None)

    def release(self, run: FinishedRun) -> None:
        for kind in (_WITHOUT_VO, _REFUSED):
            for path in self._from_earlier_runs.pop(_name(kind, run), ()):
                self._remove(path)

    def refused(self) -> list[Path]:
        return sorted(path for path, _ in self._files(_REFUSED))

    def tidy(self, before: int) -> None:
        """Delete the copies that are too old or too many, and close the folders to other users."""
        for path in self._config.subfolders(self.folder.parent):
            with contextlib.suppress(OSError), self._open(path.name) as folder:
                trust.make_private(folder)
        found = [(s.st_mtime, s.st_size, path) for path, s in self._files(_WITHOUT_VO)]
        room = self._room
        for modified, size, path in sorted(found, reverse=True):
            room -= size
            if modified < before or room < 0:
                self._remove(path)

    @cached_property
    def _from_earlier_runs(self) -> dict[str, list[Path]]:
        """The files by name. They are listed once, since a resend asks about every record."""
        found: dict[str, list[Path]] = {}
        for path, _ in self._files(_WITHOUT_VO, _REFUSED):
            found.setdefault(path.name, []).append(path)
        return found

    def _files(self, *kinds: str) -> Iterator[tuple[Path, os.stat_result]]:
        """List our files of these kinds. Those that another user has put here are left out."""
        trusted = trust.owners(self._config.data_folder)
        for path in self._config.subfolders(self.folder.parent):
            # A folder that cannot be used is named when something is to be written.
            with contextlib.suppress(FileNotFoundError, NotADirectoryError, PermissionError):
                if path.is_symlink() or path.parent.is_symlink():
                    continue
                with self._open(path.name) as folder:
                    for name, status in _statuses(folder, kinds):
                        if not trust.objection(status, trusted):
                            yield path / name, status

    def _remove(self, path: Path) -> None:
        with failing_to("delete", path), self._open(path.parent.name) as folder:
            folder.remove(path.name)

    @contextlib.contextmanager
    def _own_folder(self) -> Iterator[files.Folder]:
        with failing_to("make the folder", self.folder):
            folder = self._open(self.folder.name, create=True)
        with folder, failing_to("write into", self.folder):
            yield folder

    def _open(self, name: str, *, create: bool = False) -> files.Folder:
        with (
            files.open_folder(self._config.data_folder, create=create) as data,
            data.subfolder("quarantine", create=create) as quarantine,
        ):
            return quarantine.subfolder(name, create=create, mode=0o700)


def _statuses(folder: files.Folder, kinds: tuple[str, ...]) -> Iterator[tuple[str, os.stat_result]]:
    for name in folder.names():
        if name.startswith(kinds):
            with contextlib.suppress(FileNotFoundError):
                yield name, folder.status(name)


def _name(kind: str, run: FinishedRun) -> str:
    stem = re.sub(r"[^\w-]", "_", f"{run.job[:20]}-{run.end}-{run.key[-40:]}", flags=re.ASCII)
    return f"{kind}{stem}.gratia.xml"
