"""Changes to a system, gathered first, so that a refusal or a dry run changes nothing."""

from __future__ import annotations

import contextlib
import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from gmond_batch import files
from gmond_batch.errors import Error


@dataclass
class Plan:
    writes: dict[Path, bytes] = field(default_factory=dict)
    removals: list[Path] = field(default_factory=list)
    #: Removed in this order, each only if it is empty by then.
    folders: list[Path] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    #: The commands that the administrator should type afterwards.
    next_steps: list[str] = field(default_factory=list)

    def carry_out(self, dry_run: bool) -> Iterator[str]:
        """Make the changes, and yield a line for each."""
        changed = {path: data for path, data in self.writes.items() if not _holds(path, data)}
        removals = list(filter(os.path.lexists, self.removals))
        if not dry_run:
            for path in (*changed, *removals):
                _check_writable(path)
        for path, data in self.writes.items():
            if path not in changed:
                yield f"unchanged {path}"
            elif dry_run:
                yield f"would write {path}"
            else:
                _write(path, data)
                yield f"wrote {path}"
        for path in removals:
            if not dry_run:
                path.unlink()
            yield f"{'would remove' if dry_run else 'removed'} {path}"
        for folder in () if dry_run else self.folders:
            with contextlib.suppress(OSError):
                folder.rmdir()


def _holds(path: Path, data: bytes) -> bool:
    try:
        return path.read_bytes() == data
    except OSError:
        return False


def _check_writable(path: Path) -> None:
    folder = next(filter(os.path.exists, path.parents))
    if not os.access(folder, os.W_OK | os.X_OK):
        raise Error(f"cannot write in {folder}; run this as root, or try it with --root DIR")


def _write(path: Path, data: bytes) -> None:
    for folder in reversed(path.parents):
        if not folder.exists():
            folder.mkdir()
            folder.chmod(0o755)  # Whatever the umask: gmond reads these again after it leaves root.
    if path.exists():
        # Its owner may have made it a link, or closed it to others.
        target, old = path.resolve(), path.stat()
        files.replace(target, data, stat.S_IMODE(old.st_mode))
        with contextlib.suppress(PermissionError):
            os.chown(target, old.st_uid, old.st_gid)
    else:
        files.replace(path, data)
