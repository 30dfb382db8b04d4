"""Tell whether this code came from the deb or the rpm, and find a venv that it replaces."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Optional

import gmond_batch

#: Where the packages keep our code, and the deb its loader, below their prefix.
_CODE = "share/gmond-batch/gmond_batch"
_LOADER = "lib/gmond-batch/modpython.so"
#: The link to a venv's command that the manual suggests. It comes before /usr/bin on PATH.
_VENV_LINK = "/usr/local/sbin/gmond-batch"


def prefix() -> Optional[Path]:
    """Return /usr, or wherever the package was unpacked; `None` if this code is from no package."""
    code = Path(gmond_batch.__file__).resolve().parent
    return code.parents[2] if code.match(_CODE) else None


def loader(root: Path = Path("/")) -> Optional[str]:
    """Return the path of the package's loader, as a gmond under `root` sees it."""
    top = prefix()
    if top is None or not (top / _LOADER).exists():
        return None
    return str("/" / top.relative_to(root) / _LOADER if top.is_relative_to(root) else top / _LOADER)


def owns(loader_file: str) -> bool:
    """Whether that loader is the deb's, which only dpkg may change."""
    return Path(loader_file).match(_LOADER)


def supersedes(command: str) -> bool:
    """Whether this code is from the deb or the rpm, and `command` belongs to a venv."""
    return prefix() is not None and (_venv_of(command) / "pyvenv.cfg").exists()


def takeover_note(command: str) -> str:
    """Say that the package has taken over from a venv's command."""
    old = [str(_venv_of(command)), *filter(os.path.lexists, [_VENV_LINK])]
    return (
        f"this package takes over from {command}. Once nothing else runs it (a cron job, or a "
        "module or service not yet taken over, which doctor would name): "
        f"rm -r {shlex.join(old)}"
    )


def shadowed() -> Iterator[str]:
    """Yield a warning if typing gmond-batch runs a venv's command, and not the package's."""
    if supersedes(_VENV_LINK):
        yield f"{_VENV_LINK} hides this package's command; remove it"


def _venv_of(command: str) -> Path:
    return Path(os.path.realpath(command)).parent.parent
