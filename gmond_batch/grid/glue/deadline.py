"""One deadline for the whole run, since a BDII kills a slow plugin and keeps none of its output."""

from __future__ import annotations

import dataclasses
import math
import os
import time

from gmond_batch.errors import CommandError
from gmond_batch.runner import Command, Reply, Runner
from gmond_batch.runner.live import Live
from gmond_batch.settings import Settings

#: Seconds kept for Python's start, for ending a command that hangs, and for printing.
_MARGIN = 10


class Deadline:
    def __init__(self, read_timeout: float, settings: Settings) -> None:
        self.seconds = max(read_timeout - _MARGIN, read_timeout / 2)
        self._end = time.monotonic() + self.seconds
        self._settings = settings

    def left(self) -> float:
        """The seconds that are left, in whole tenths as messages show them."""
        return math.floor(10 * (self._end - time.monotonic())) / 10

    def runner(self, timeout: float = 0) -> Runner:
        """Runs one command at a time, each for `timeout` (else the setting) or the time left."""
        return _Timed(
            dataclasses.replace(self._settings, timeout=timeout or self._settings.timeout), self
        )


class _Timed(Live):
    def __init__(self, settings: Settings, deadline: Deadline) -> None:
        super().__init__(settings)
        self._deadline = deadline

    def start(self, command: Command) -> Reply:
        left = self._deadline.left()
        if left <= 0:
            program = os.path.basename(command.argv[0])
            raise CommandError(f"BDII_READ_TIMEOUT leaves no time to run {program}")
        return super().start(command._replace(timeout=min(command.timeout or left, left)))
