"""Keeping two runs of the meter apart."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path

from gmond_batch import files
from gmond_batch.clock import pause
from gmond_batch.errors import Error


@contextlib.contextmanager
def locked(path: Path, patience: int = 5) -> Iterator[None]:
    """Hold the lock that the old meter takes too. The kernel frees it however we end."""
    files.make_folder(path.parent)
    try:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o644)
    except OSError as error:
        raise Error(f"cannot open the lock {path}: {error.strerror}") from None
    try:
        for attempt in range(patience):
            pause(min(attempt, 1))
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
