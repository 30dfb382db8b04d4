"""The site's status probe, which says whether its CE takes new jobs."""

from __future__ import annotations

import os
import shlex

from gmond_batch.errors import CommandError, Error
from gmond_batch.grid.glue.config import unquoted
from gmond_batch.grid.glue.deadline import Deadline
from gmond_batch.grid.glue.log import Warn
from gmond_batch.runner import Command

_TIMEOUT = 30
#: From this status on, `timeout` or a shell says that its command hung, is missing or was killed.
_NOT_RUN = 124


def says_off(probe: str, deadline: Deadline, warn: Warn) -> bool:
    """Whether the probe exits with 1 or 2, or gives no answer. Then no queue is in production."""
    try:
        argv = _words(probe)
        if not argv:
            return False
        # A probe that hangs must leave the scheduler its time.
        runner = deadline.runner(min(_TIMEOUT, deadline.seconds / 4))
        status = runner.attempt(Command("probe", argv)).status
        if not 0 <= status < _NOT_RUN:
            raise CommandError(f"{argv[0]} was killed or could not run (status {status})")
    except (Error, ValueError) as error:
        warn(f"status-probe: {error}; every queue is published as draining")
        return True
    return status in (1, 2)


def _words(probe: str) -> list[str]:
    """Split the probe's command into words.

    Outer quotes usually hold the whole command, but may be those of a path with a space.
    """
    inner = unquoted(probe)
    if inner != probe and os.path.isfile(inner.partition(probe[0])[0]):
        return shlex.split(probe)
    return shlex.split(inner)
