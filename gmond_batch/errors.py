"""The failures that we expect. Each message is one line that names the cause."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator

__all__ = ["CommandError", "Error", "LimitError", "ReplyError", "SettingError"]


class Error(Exception):
    """A failure that the user can mend, so it is reported without a traceback."""


class SettingError(Error):
    """A setting, flag or configuration file cannot be used."""


class CommandError(Error):
    """A program is missing, failed or ran out of time."""


class ReplyError(Error):
    """A program's output cannot be read."""


class LimitError(Error):
    """Input is larger than `gmond_batch.limits` allows."""


class JobsHidden(Error):
    """A scheduler hides other users' jobs from the user who asks."""

    def __init__(self, scheduler: str, user: str, setting: str = "", remedy: str = "") -> None:
        because = f" ({setting})" if setting else ""
        fix = f"; to show them: {remedy}" if remedy else ""
        super().__init__(f"{scheduler} hides other users' jobs from {user}{because}{fix}")
        self.user = user
        #: The scheduler's setting that hides them, and the command that shows them.
        self.setting = setting
        self.remedy = remedy


@contextlib.contextmanager
def failing_to(
    action: str, path: str | os.PathLike[str], kind: type[Error] = Error
) -> Iterator[None]:
    """Turn the block's `OSError` into "cannot ACTION PATH: CAUSE"."""
    try:
        yield
    except OSError as error:
        raise kind(f"cannot {action} {os.fspath(path)}: {error.strerror or error}") from None
