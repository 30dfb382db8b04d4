"""Whose files the meter believes, and who may read its own.

It runs as root, in folders that other users may write.
"""

from __future__ import annotations

import contextlib
import os
import pwd
import shlex
import stat
from collections.abc import Collection
from pathlib import Path
from typing import Optional

from gmond_batch.errors import SettingError
from gmond_batch.system import files


def owners(folder: Path) -> set[int]:
    """The users whose files count in this folder: root, its owner, and whoever runs the meter."""
    trusted = {0, os.geteuid()}
    try:
        return trusted | {folder.stat().st_uid}
    except OSError:
        return trusted


def refuse_if_open(path: Path, harm: str) -> None:
    """Refuse a file or folder that every user can change, and name the command that closes it."""
    for opening in files.openings(path):
        if opening.who == files.EVERY_USER:
            command = shlex.join(["chmod", "o-w", str(opening.path)])
            raise SettingError(f"{opening}, and so could {harm}; run: {command}")
    # In a folder like /tmp nobody can replace a file, but anyone can be the first to make it.
    for place in files.way_to(path):
        with contextlib.suppress(OSError):
            maker = place.lstat().st_uid
            if place.parent.stat().st_mode & stat.S_IWOTH and maker not in owners(place.parent):
                command = shlex.join(["chown", "-h", user_name(os.geteuid()), str(place)])
                raise SettingError(
                    f"{place} is {user_name(maker)}'s, but every user could have made it, and so "
                    f"could {harm}; close its folder with chmod o-w, or check it and run: {command}"
                )


def make_private(folder: files.Folder, name: str = ".") -> None:
    """Close a folder, or a file in it, to other users. One that is not ours stays as it is."""
    with contextlib.suppress(OSError):
        is_folder = name == "."
        descriptor = (
            os.open(name, os.O_RDONLY, dir_fd=folder.descriptor) if is_folder else folder.open(name)
        )
        try:
            status = os.fstat(descriptor)
            if status.st_mode & stat.S_IRWXO and (is_folder or status.st_nlink == 1):
                os.fchmod(descriptor, stat.S_IMODE(status.st_mode) & ~0o077)
        finally:
            os.close(descriptor)


def objection(status: os.stat_result, trusted: Collection[int]) -> Optional[str]:
    """What speaks against a file, if anything."""
    if stat.S_ISLNK(status.st_mode):
        return "it is a symbolic link"
    if not stat.S_ISREG(status.st_mode):
        return "it is not a regular file"
    if status.st_uid not in trusted:
        return f"it belongs to {user_name(status.st_uid)}"
    if status.st_mode & stat.S_IWOTH:
        return "every user can write it"
    return None


def objection_to(path: Path, trusted: Collection[int]) -> Optional[str]:
    """What speaks against the file at a path, or against a link on the way to it."""
    try:
        with files.open_folder(path.parent) as folder:
            return objection(folder.status(path.name), trusted)
    except OSError as error:
        return error.strerror


def user_name(uid: int) -> str:
    """Return a user's name, or like sacct the number of a user who has none."""
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)
