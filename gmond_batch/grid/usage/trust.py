"""Whose files the meter believes. It runs as root, in folders that other users may write."""

from __future__ import annotations

import os
import pwd
import stat
from collections.abc import Collection
from pathlib import Path
from typing import Optional

from gmond_batch.system import files


def owners(folder: Path) -> set[int]:
    """The users whose files count in this folder: root, its owner, and whoever runs the meter."""
    trusted = {0, os.geteuid()}
    try:
        return trusted | {folder.stat().st_uid}
    except OSError:
        return trusted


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
    """As sacct has it, which gives the number of a user without a name."""
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)
