"""Records that a person should look at: those without a VO, and those that were refused."""

from __future__ import annotations

import contextlib
import re
import shutil
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from gmond_batch import files
from gmond_batch.backends.runs import Run
from gmond_batch.errors import Error
from gmond_batch.grid.usage.config import ProbeConfig
from gmond_batch.grid.usage.markup import DECLARATION


class Quarantine:
    """A record's file is named for its run, so writing it again makes no second one."""

    def __init__(self, config: ProbeConfig) -> None:
        self.folder = config.data_folder / "quarantine" / f"subdir.{config.fragment}"
        self._config = config
        self._room = config.quarantine_bytes
        self._written = 0

    def keep(self, run: Run, body: bytes) -> None:
        """A copy of a record without a VO. The ledger has the original."""
        self._written += len(body)
        if self._written > self._room:
            return
        files.make_folder(self.folder)
        try:
            self._path("r", run).write_bytes(DECLARATION.encode() + body)
        except OSError as error:
            raise Error(f"cannot write into {self.folder}: {error.strerror}") from None

    def set_aside(self, run: Run, body: bytes) -> Path:
        """A refused record stays until it is delivered, or a person deletes it."""
        files.make_folder(self.folder)
        files.replace(self._path("refused", run), DECLARATION.encode() + body)
        return self._path("refused", run)

    def take(self, path: Path) -> Path:
        """Move in a file of the old meter's spool that cannot be read."""
        files.make_folder(self.folder)
        return Path(shutil.move(path, self.folder / f"refused.{path.name}"))

    def release(self, run: Run) -> None:
        for folder in filter(Path.is_dir, self._folders):
            for kind in ("r", "refused"):
                (folder / self._path(kind, run).name).unlink(missing_ok=True)

    def refused(self) -> list[Path]:
        return sorted(self._files("refused"))

    def tidy(self, before: int) -> None:
        """Delete the records without a VO that are too old, or the oldest if they are too many."""
        found = []
        for path in self._files("r"):
            with contextlib.suppress(FileNotFoundError):
                status = path.stat()
                found.append((status.st_mtime, status.st_size, path))
        room = self._room
        for modified, size, path in sorted(found, reverse=True):
            room -= size
            if modified < before or room < 0:
                path.unlink(missing_ok=True)

    @cached_property
    def _folders(self) -> set[Path]:
        """Listed once, since a resend releases every record. Only ours can be made later."""
        return {self.folder, *self._config.subfolders(self.folder.parent)}

    def _files(self, kind: str) -> Iterator[Path]:
        return (path for folder in self._folders for path in folder.glob(f"{kind}.*"))

    def _path(self, kind: str, run: Run) -> Path:
        name = re.sub(r"[^\w-]", "_", f"{run.job[:20]}-{run.end}-{run.key[-40:]}", flags=re.ASCII)
        return self.folder / f"{kind}.{name}.gratia.xml"
