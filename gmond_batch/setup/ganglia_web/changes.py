"""Changes to ganglia-web's files, gathered first, so that a refusal or a dry run changes nothing.

Some of its folders may be the web server's own, so no link in them is followed.
"""

from __future__ import annotations

import contextlib
import os
import stat
from dataclasses import dataclass, field
from pathlib import Path
from typing import Optional

from gmond_batch.errors import Error, failing_to
from gmond_batch.system import files


@dataclass
class Changes:
    #: Made in this order.
    writes: dict[Path, bytes] = field(default_factory=dict)
    removals: list[Path] = field(default_factory=list)
    #: What they come to, a line each, such as "write 3 files in FOLDER".
    summary: list[str] = field(default_factory=list)
    #: What had to be left as it is.
    faults: list[Error] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.writes or self.removals)

    def carry_out(self) -> None:
        for parent in sorted({path.parent for path in (*self.writes, *self.removals)}):
            with failing_to("write in", parent):
                files.open_folder(parent).close()
            if not os.access(parent, os.W_OK | os.X_OK):
                raise Error(f"cannot write in {parent}; run this as root")
        for path, content in self.writes.items():
            _write(path, content)
        for path in self.removals:
            with failing_to("remove", path), files.open_folder(path.parent) as folder:
                folder.remove(path.name)


def backup_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.before-gmond-batch")


def content_of(path: Path) -> Optional[bytes]:
    """`None` if there is nothing, and no bytes if what is there is no plain, small file."""
    if not os.path.lexists(path):
        return None
    try:
        return files.read(path)
    except Error:
        return b""


def _write(path: Path, content: bytes) -> None:
    """A file keeps its owner and mode, and a backup gets those of its original."""
    original = path.with_suffix("") if backup_of(path.with_suffix("")) == path else path
    with failing_to("write", path), files.open_folder(path.parent) as folder:
        old = folder.status(original.name) if folder.has(original.name) else None
        mode = stat.S_IMODE(old.st_mode) & 0o666 if old else 0o644
        # Where a site lets its users edit views, it gives the folder to the web server.
        owner = old or os.fstat(folder.descriptor)
        with folder.writing(path.name, mode) as file:
            file.write(content)
            with contextlib.suppress(PermissionError):
                os.fchown(file.fileno(), owner.st_uid, owner.st_gid)
