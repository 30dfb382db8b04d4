"""Changes to a system, gathered first, so that a refusal or a dry run changes nothing."""

from __future__ import annotations

import contextlib
import os
import stat
from dataclasses import dataclass, field
from pathlib import Path
from typing import Callable, NamedTuple, Optional

from gmond_batch.errors import Error, failing_to
from gmond_batch.system import files


class Access(NamedTuple):
    """The mode and the owner of a file or folder. An id of -1 leaves that of whoever runs us."""

    mode: int
    uid: int = -1
    gid: int = -1

    @classmethod
    def of(cls, status: os.stat_result) -> Access:
        return cls(status.st_mode & 0o777, status.st_uid, status.st_gid)


@dataclass
class Plan:
    """Files to write and remove. If one step fails, the earlier ones are undone."""

    #: Made in this order, before the removals.
    writes: dict[Path, bytes] = field(default_factory=dict)
    removals: list[Path] = field(default_factory=list)
    #: A written file that is not named here keeps its access, or gets mode 0644 if it is new.
    access: dict[Path, Access] = field(default_factory=dict)
    #: Folders to make if they are missing.
    new_folders: dict[Path, Access] = field(default_factory=dict)
    #: Folders to remove last, in this order, each only if it is empty by then.
    empty_folders: list[Path] = field(default_factory=list)
    #: Further files beside which a killed run may have left a draft (a half-written copy).
    drafts_of: list[Path] = field(default_factory=list)
    #: Whether a web server may own the folders. A link is then replaced and never followed, and a
    #: new file belongs to its folder's owner.
    in_web_folders: bool = False
    #: Called once the changes are made. If it raises, they are undone.
    check: Optional[Callable[[], None]] = None

    #: Lines such as "write 3 files in FOLDER", for a plan with too many files to list each.
    summary: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    #: Why something had to be left as it is.
    faults: list[Error] = field(default_factory=list)
    #: The commands that the administrator should type if anything has changed.
    next_steps: list[str] = field(default_factory=list)
    #: The files and folders that `carry_out` changed, or would have.
    changed: list[Path] = field(default_factory=list)

    def back_up(self, original: Path, backup: Path, content: bytes) -> None:
        """Plan a backup of a file's content, with that file's owner and mode."""
        self.writes[backup] = content
        with failing_to("read", original):
            self.access[backup] = Access.of(original.lstat())

    def carry_out(self, dry_run: bool = False) -> list[str]:
        """Make all of the changes or none, and return a line for each file."""
        folders = [path for path in self.new_folders if not os.path.lexists(path)]
        writes = [path for path in self.writes if not self._is_written(path)]
        removals = list(filter(os.path.lexists, dict.fromkeys(self.removals)))
        self.changed = [*folders, *writes, *removals]
        if not dry_run:
            for path in self.changed:
                _check_writable(path)
        drafts = self._clear_drafts(dry_run)
        if not dry_run:
            self._change(folders, writes, removals)
        cleared, made, wrote, removed = "cleared", "made", "wrote", "removed"
        if dry_run:
            cleared, made, wrote, removed = (
                "would clear",
                "would make",
                "would write",
                "would remove",
            )
        return [
            *(f"{cleared} {path}, left by a killed run" for path in drafts),
            *(f"{made} {path}" for path in folders),
            *(f"{wrote if path in writes else 'unchanged'} {path}" for path in self.writes),
            *(f"{removed} {path}" for path in removals),
        ]

    def _change(self, folders: list[Path], writes: list[Path], removals: list[Path]) -> None:
        with contextlib.ExitStack() as undo:
            for path in folders:
                with failing_to("make the folder", path):
                    _make_folders(path, undo)
                    _set_folder_access(path, self.new_folders[path])
            for path in writes:
                with failing_to("write", path):
                    _make_folders(path.parent, undo)
                    self._write(path, undo)
            for path in removals:
                with failing_to("remove", path):
                    restore = _restorer(path)
                    _unlink(path)
                    undo.callback(restore)
            if self.check:
                self.check()
            undo.pop_all()
        for folder in self.empty_folders:
            _remove_if_empty(folder)

    def _target(self, path: Path) -> Path:
        return path if self.in_web_folders else files.resolve(path)

    def _is_written(self, path: Path) -> bool:
        try:
            return files.read(self._target(path)) == self.writes[path]
        except (OSError, Error):
            return False

    def _clear_drafts(self, dry_run: bool) -> list[Path]:
        drafts = []
        for path in dict.fromkeys([*self.drafts_of, *self.writes, *self.removals]):
            with contextlib.suppress(OSError):
                drafts += files.remove_drafts(self._target(path), dry_run=dry_run)
        return drafts

    def _write(self, path: Path, undo: contextlib.ExitStack) -> None:
        target = self._target(path)
        restore = _restorer(target)
        _replace(target, self.writes[path], self.access.get(path) or self._usual_access(target))
        undo.callback(restore)

    def _usual_access(self, path: Path) -> Access:
        if path.is_file() and not path.is_symlink():
            return Access.of(path.lstat())
        # The umask is ignored, since gmond and the web server must read these files.
        if self.in_web_folders:
            return Access.of(path.parent.stat())._replace(mode=0o644)
        return Access(0o644)


def _check_writable(path: Path) -> None:
    folder = next(filter(os.path.exists, path.parents))
    if not os.access(folder, os.W_OK | os.X_OK):
        raise Error(f"cannot write in {folder}; run this as root, or try it with --root DIR")


def _make_folders(path: Path, undo: contextlib.ExitStack) -> None:
    # The umask is ignored, since gmond reads these folders again after it gives up root.
    umask = os.umask(0o022)
    try:
        for folder in (*reversed(path.parents), path):
            if not folder.exists():
                files.make_folder(folder)
                undo.callback(_remove_if_empty, folder)
    finally:
        os.umask(umask)


def _set_folder_access(path: Path, access: Access) -> None:
    with files.open_folder(path) as folder:
        os.chmod(".", access.mode, dir_fd=folder.descriptor)
        with contextlib.suppress(PermissionError):
            os.chown(".", access.uid, access.gid, dir_fd=folder.descriptor)


def _restorer(path: Path) -> Callable[[], None]:
    """Note what is at `path` now, and return a function that puts it back."""
    with files.open_folder(path.parent) as folder:
        kind = folder.status(path.name).st_mode if folder.has(path.name) else 0
        if stat.S_ISREG(kind):
            data, status = folder.read(path.name)
            return lambda: _replace(path, data, Access.of(status))
        if stat.S_ISLNK(kind):
            target = os.readlink(path.name, dir_fd=folder.descriptor)
            owner = Access.of(folder.status(path.name))
            return lambda: _link(path, target, owner)
    return lambda: _unlink(path)


def _replace(path: Path, data: bytes, access: Access) -> None:
    with files.writing(path, access.mode) as file:
        file.write(data)
        with contextlib.suppress(PermissionError):
            os.fchown(file.fileno(), access.uid, access.gid)


def _link(path: Path, target: str, owner: Access) -> None:
    with failing_to("restore", path), files.open_folder(path.parent) as folder:
        folder.remove(path.name)
        os.symlink(target, path.name, dir_fd=folder.descriptor)
        # Root follows its own links, so another user's link must not come back as root's.
        with contextlib.suppress(PermissionError):
            os.chown(
                path.name, owner.uid, owner.gid, dir_fd=folder.descriptor, follow_symlinks=False
            )


def _unlink(path: Path) -> None:
    with failing_to("remove", path), files.open_folder(path.parent) as folder:
        folder.remove(path.name)


def _remove_if_empty(path: Path) -> None:
    with contextlib.suppress(OSError), files.open_folder(path.parent) as folder:
        os.rmdir(path.name, dir_fd=folder.descriptor)
