"""The meter's dealings with files: drafts, folders and the lock."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import os
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from gmond_batch.errors import Error


@contextlib.contextmanager
def drafted(path: Path, mode: int = 0o644) -> Iterator[Path]:
    """An empty file that takes the place of `path`, durably, if the block succeeds."""
    try:
        descriptor, draft = tempfile.mkstemp(
            dir=path.parent, prefix=f".{path.name}.", suffix=".draft"
        )
        try:
            os.fchmod(descriptor, mode)
            yield Path(draft)
            os.fsync(descriptor)
            os.replace(draft, path)
        finally:
            os.close(descriptor)
            Path(draft).unlink(missing_ok=True)
        folder = os.open(path.parent, os.O_RDONLY)
        with contextlib.suppress(OSError):  # Not every file system can sync a folder.
            os.fsync(folder)
        os.close(folder)
    except OSError as error:
        raise Error(f"cannot write {path}: {error.strerror}") from None


def remove_drafts(path: Path) -> None:
    """Remove what a killed `drafted` has left."""
    for draft in path.parent.glob(f".{path.name}.*.draft"):
        draft.unlink(missing_ok=True)


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Error(f"cannot make the folder {path}: {error.strerror}") from None


@contextlib.contextmanager
def locked(path: Path, patience: int = 5) -> Iterator[None]:
    """Hold the lock that the old meter takes too. The kernel frees it however we end."""
    make_folder(path.parent)
    try:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o644)
    except OSError as error:
        raise Error(f"cannot open the lock {path}: {error.strerror}") from None
    try:
        for attempt in range(patience):
            time.sleep(min(attempt, 1))
            if _lock(descriptor, path):
                break
        else:
            holder = os.read(descriptor, 20).decode(errors="replace").strip()
            who = f"another run (process {holder})" if holder.isdigit() else "another run"
            raise Error(f"{who} holds {path}")
        with contextlib.suppress(OSError):
            os.ftruncate(descriptor, 0)
            os.write(descriptor, b"%d\n" % os.getpid())
        yield
    finally:
        os.close(descriptor)


def _lock(descriptor: int, path: Path) -> bool:
    try:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        if error.errno in (errno.EACCES, errno.EAGAIN):
            return False
        raise Error(f"cannot lock {path}: {error.strerror}") from None
    return True
