"""Tell where the `archive` setting points."""

from __future__ import annotations

from pathlib import Path
from typing import Optional

from gmond_batch.settings import SETTINGS, Settings

DEFAULT = SETTINGS["archive"].default


def is_url(settings: Settings) -> bool:
    return "://" in settings.archive


def file_of(settings: Settings) -> Optional[Path]:
    """The archive's file on this host, if the setting names one."""
    if is_url(settings) or settings.archive.lower() in ("off", "no", "none"):
        return None
    # This site's archive says nothing about a recorded cluster.
    if settings.is_recorded and settings.archive == DEFAULT:
        return None
    return Path(settings.archive)
