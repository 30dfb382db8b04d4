"""Writing files that others may be reading."""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from gmond_batch.errors import Error


def replace(path: Path, data: bytes, mode: int = 0o644) -> None:
    """Write a file so that a reader, or a crash, sees the old content or all of the new."""
    with drafted(path, mode) as draft:
        draft.write_bytes(data)


@contextlib.contextmanager
def drafted(path: Path, mode: int = 0o644) -> Iterator[Path]:
    """An empty file that takes the place of `path`, durably, if the block succeeds."""
    try:
        descriptor, draft = tempfile.mkstemp(
            dir=path.parent, prefix=f".{path.name}.", suffix=".draft"
        )
        try:
            yield Path(draft)
            os.fchmod(descriptor, mode)
            os.fsync(descriptor)
            os.replace(draft, path)
        finally:
            os.close(descriptor)
            Path(draft).unlink(missing_ok=True)
    except OSError as error:
        raise Error(f"cannot write {path}: {error.strerror}") from None
    # Not every folder can be read, and not every file system can sync one.
    with contextlib.suppress(OSError):
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def remove_drafts(path: Path) -> None:
    """Remove what a killed `drafted` has left."""
    for draft in path.parent.glob(f".{path.name}.*.draft"):
        draft.unlink(missing_ok=True)


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Error(f"cannot make the folder {path}: {error.strerror}") from None
