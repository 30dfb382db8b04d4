"""Keep the figures in a file, for node_exporter's textfile collector."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path

from gmond_batch.errors import Error
from gmond_batch.metrics.stat import Sample
from gmond_batch.prometheus.exposition import Exposition
from gmond_batch.system import files


class TextFile:
    """The file that node_exporter reads.

    node_exporter shows an old file as current, so one that cannot be kept fresh is removed.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._exposition = Exposition()

    def write(self) -> None:
        """Replace the file. Raises `errors.Error`, for instance on a full disk."""
        try:
            # node_exporter runs as another user, so the umask is ignored.
            files.replace(self._path, self._exposition.text(), 0o644)
        except Error:
            self.close()
            raise

    def show(self, backend: str, samples: Sequence[Sample]) -> None:
        self._exposition.note(backend, samples)
        self.write()

    def close(self) -> None:
        try:
            self._path.unlink(missing_ok=True)
        except OSError:
            # We may have lost the right to change the folder, but the file is still ours.
            with contextlib.suppress(OSError):
                os.close(files.open_regular(self._path, os.O_WRONLY | os.O_TRUNC))
