"""Keep what the collector remembers through a restart, in small files that may be lost."""

from __future__ import annotations

import contextlib
import json
import os
import stat
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Protocol

from gmond_batch.errors import Error, failing_to
from gmond_batch.system import files

FORMAT = 1


class StateSettings(Protocol):
    """The settings that say where the state is."""

    @property
    def state_dir(self) -> str: ...

    @property
    def gmond_conf(self) -> str: ...


class State:
    """The state that one user keeps for one gmond. Only that user may write its folder."""

    def __init__(self, settings: StateSettings, uid: int | None = None) -> None:
        self._uid = os.geteuid() if uid is None else uid
        self.folder = Path(settings.state_dir or f"/var/tmp/gmond-batch-{self._uid}")
        self._gmond = f"{zlib.crc32(os.fsencode(os.path.abspath(settings.gmond_conf))):08x}"

    def load(self, name: str) -> Any:
        """Load the data saved under a name; `None` if it is missing, damaged or not trusted."""
        try:
            with self._opened() as folder:
                saved = json.loads(folder.read(self._file(name))[0])
            return saved["data"] if saved["format"] == FORMAT else None
        except (Error, OSError, ValueError, LookupError, TypeError, RecursionError):
            return None

    def save(self, name: str, data: Any) -> None:
        """Save data under a name. Raises `errors.Error`."""
        file = self._file(name)
        text = json.dumps({"format": FORMAT, "data": data}, separators=(",", ":"))
        with failing_to("write", self.folder / file):
            self.folder.mkdir(mode=0o700, exist_ok=True)
            with self._opened() as folder:
                folder.replace(file, text.encode(), files.PRIVATE)

    def _file(self, name: str) -> str:
        return f"{name}-{self._gmond}.json"

    @contextlib.contextmanager
    def _opened(self) -> Iterator[files.Folder]:
        """Open the folder if it is ours alone. Any user can make one of its name in /var/tmp."""
        descriptor = os.open(self.folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        with files.Folder(self.folder, descriptor) as folder:
            found = os.fstat(descriptor)
            if found.st_uid != self._uid or found.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
                raise Error(f"another user can write {self.folder}; remove it, or set state_dir")
            yield folder
