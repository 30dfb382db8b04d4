"""Changes to a system, gathered first, so that a refusal or a dry run changes nothing."""

from __future__ import annotations

import contextlib
import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Callable, Optional

from gmond_batch.errors import Error, failing_to
from gmond_batch.system import files


@dataclass
class Plan:
    writes: dict[Path, bytes] = field(default_factory=dict)
    removals: list[Path] = field(default_factory=list)
    #: Removed in this order, each only if it is empty by then.
    folders: list[Path] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    #: The commands that the administrator should type if anything has changed.
    next_steps: list[str] = field(default_factory=list)
    #: The files whose drafts a killed run may have left.
    drafts_of: list[Path] = field(default_factory=list)
    #: Called once the changes are made. If it raises, they are undone.
    check: Optional[Callable[[], None]] = None
    #: The files that `carry_out` changed, or would have.
    changed: list[Path] = field(default_factory=list)

    def carry_out(self, dry_run: bool) -> Iterator[str]:
        """Make all of the changes or none, and then yield a line for each."""
        writes = {path: data for path, data in self.writes.items() if not _holds(path, data)}
        removals = list(filter(os.path.lexists, self.removals))
        self.changed = [*writes, *removals]
        if not dry_run:
            for path in self.changed:
                _check_writable(path)
        for path in dict.fromkeys(self.drafts_of):
            for draft in _drafts(path, remove=not dry_run):
                yield f"{'would clear' if dry_run else 'cleared'} {draft}, left by a killed run"
        if not dry_run:
            self._change(writes, removals)
        for path in self.writes:
            if path in writes:
                yield f"{'would write' if dry_run else 'wrote'} {path}"
            else:
                yield f"unchanged {path}"
        for path in removals:
            yield f"{'would remove' if dry_run else 'removed'} {path}"

    def _change(self, writes: dict[Path, bytes], removals: list[Path]) -> None:
        with contextlib.ExitStack() as undo:
            for path, data in writes.items():
                with failing_to("write", path):
                    _make_folders(path.parent, undo)
                    _write(files.resolve(path), data, undo)
            for path in removals:
                with failing_to("remove", path):
                    _remove(path, undo)
            if self.check:
                self.check()
            undo.pop_all()
        for folder in self.folders:
            _remove_if_empty(folder)


def _holds(path: Path, data: bytes) -> bool:
    try:
        return files.read(files.resolve(path)) == data
    except (OSError, Error):
        return False


def _check_writable(path: Path) -> None:
    folder = next(filter(os.path.exists, path.parents))
    if not os.access(folder, os.W_OK | os.X_OK):
        raise Error(f"cannot write in {folder}; run this as root, or try it with --root DIR")


def _drafts(path: Path, *, remove: bool) -> list[Path]:
    found = []
    with contextlib.suppress(OSError):
        path = files.resolve(path)
        with files.open_folder(path.parent) as folder:
            for draft in folder.drafts(path.name):
                if remove:
                    folder.remove(draft)
                found.append(path.parent / draft)
    return found


def _make_folders(path: Path, undo: contextlib.ExitStack) -> None:
    # Whatever the umask: gmond reads these again after it leaves root.
    umask = os.umask(0o022)
    try:
        for folder in (*reversed(path.parents), path):
            if not folder.exists():
                files.make_folder(folder)
                undo.callback(_remove_if_empty, folder)
    finally:
        os.umask(umask)


def _write(path: Path, data: bytes, undo: contextlib.ExitStack) -> None:
    with files.open_folder(path.parent) as folder:
        old, status = folder.read(path.name) if folder.has(path.name) else (None, None)
    _replace(path, data, status)
    if old is None:
        undo.callback(_unlink, path)
    else:
        undo.callback(_replace, path, old, status)


def _replace(path: Path, data: bytes, like: Optional[os.stat_result]) -> None:
    """With the mode and the owner that it had, as it may have been closed to others."""
    with files.writing(path, stat.S_IMODE(like.st_mode) if like else 0o644) as file:
        file.write(data)
        if like:
            with contextlib.suppress(PermissionError):
                os.fchown(file.fileno(), like.st_uid, like.st_gid)


def _remove(path: Path, undo: contextlib.ExitStack) -> None:
    with files.open_folder(path.parent) as folder:
        if stat.S_ISREG(folder.status(path.name).st_mode):
            undo.callback(_replace, path, *folder.read(path.name))
        folder.remove(path.name)


def _unlink(path: Path) -> None:
    with failing_to("remove", path), files.open_folder(path.parent) as folder:
        folder.remove(path.name)


def _remove_if_empty(path: Path) -> None:
    with contextlib.suppress(OSError), files.open_folder(path.parent) as folder:
        os.rmdir(path.name, dir_fd=folder.descriptor)
