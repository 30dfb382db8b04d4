"""The site's status probe, which says whether its CE takes new jobs."""

from __future__ import annotations

import os
import shlex

from gmond_batch.errors import Error
from gmond_batch.grid.glue.config import unquoted
from gmond_batch.grid.glue.deadline import Deadline
from gmond_batch.grid.glue.log import Warn
from gmond_batch.runner import Command

_TIMEOUT = 30


def says_off(probe: str, deadline: Deadline, warn: Warn) -> bool:
    """Whether the probe exits with 1 or 2. One that gives no answer does not drain the site."""
    try:
        argv = _words(probe)
        if not argv:
            return False
        # A probe that hangs must leave the scheduler its time.
        runner = deadline.runner(min(_TIMEOUT, deadline.seconds / 4))
        return runner.attempt(Command("probe", argv)).status in (1, 2)
    except (Error, ValueError) as error:
        warn(f"status-probe: {error}; taking the interface to be on")
        return False


def _words(probe: str) -> list[str]:
    """Outer quotes usually hold the whole command, but may be those of a path with a space."""
    inner = unquoted(probe)
    if inner != probe and os.path.isfile(inner.partition(probe[0])[0]):
        return shlex.split(probe)
    return shlex.split(inner)
