"""Keeping two runs of the meter apart."""

from __future__ import annotations

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path

from gmond_batch.errors import Error, failing_to
from gmond_batch.system import files
from gmond_batch.system.clock import pause


@contextlib.contextmanager
def locked(path: Path, patience: int = 5) -> Iterator[None]:
    """Hold the lock that Gratia's meter takes too. The kernel frees it however we end."""
    files.make_folder(path.parent)
    with failing_to("open the lock", path):
        # Whoever can read the file can lock it too, and so keep the meter out.
        descriptor = files.open_regular(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        for attempt in range(patience):
            if attempt:
                pause(1)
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
    with failing_to("lock", path):
        try:
            fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            return False
    return True
