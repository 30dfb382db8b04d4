"""Reading ganglia-web's files. Some folders may be the web server's own, so no link is followed."""

from __future__ import annotations

import contextlib
import json
import os
from pathlib import Path
from typing import Any, Optional

from gmond_batch.errors import Error
from gmond_batch.system import files


def backup_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.before-gmond-batch")


def content_of(path: Path) -> Optional[bytes]:
    """Read a file. `None` if it is missing, and no bytes if it is not a small, regular file."""
    if not os.path.lexists(path):
        return None
    try:
        return files.read(path)
    except Error:
        return b""


def json_object(content: bytes) -> Optional[dict[str, Any]]:
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(found := json.loads(content), dict):
            return found
    return None
