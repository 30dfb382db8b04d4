"""The figures in a file, for node_exporter's textfile collector."""

from __future__ import annotations

import contextlib
from pathlib import Path

from gmond_batch.collector.exposition import Exposition
from gmond_batch.collector.publisher import Bulletin
from gmond_batch.system import files


class TextFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._exposition = Exposition()

    def write(self) -> None:
        files.replace(self._path, self._exposition.text(), 0o644)

    def publish(self, bulletin: Bulletin) -> None:
        self._exposition.note(bulletin)
        self.write()

    def close(self) -> None:
        # node_exporter would go on showing the last figures as if they were current.
        with contextlib.suppress(OSError):
            self._path.unlink()
