"""Reading a site's files, which may lie in a folder that another user can write."""

from __future__ import annotations

import os
from pathlib import Path

from gmond_batch.errors import SettingError, failing_to
from gmond_batch.system import files
from gmond_batch.system.text import decode


def read_regular(path: str | os.PathLike[str]) -> str:
    """As `text.read_text`, but it waits for no FIFO, and root follows no other user's link."""
    with failing_to("read", path, SettingError):
        target = files.resolve(Path(path))
        with files.open_folder(target.parent) as folder:
            return decode(folder.read(target.name)[0])
