"""Read gmetad in a thread of its own, so that a slow one never holds up a poll."""

from __future__ import annotations

import threading
import time
from typing import Optional

from gmond_batch.errors import Error
from gmond_batch.ganglia.dump import Dump
from gmond_batch.readings import gmetad
from gmond_batch.settings import Settings
from gmond_batch.system.clock import pause


class Download:
    """One reading of gmetad, which begins when this is made."""

    def __init__(self, settings: Settings, taken: float, began: float) -> None:
        #: When it began: the time of day, and on the caller's own clock.
        self.taken, self.began = taken, began
        #: The dump once it has come, and the seconds that it took.
        self.dump: Optional[Dump] = None
        self.seconds = 0.0
        self._thread = threading.Thread(target=self._read, args=[settings], daemon=True)
        self._thread.start()

    def wait(self, seconds: float) -> None:
        # `Thread.join` is not used, since most Pythons time it by the wall clock, which can step.
        deadline = time.monotonic() + seconds
        while self._thread.is_alive() and time.monotonic() < deadline:
            pause(0.02)

    def _read(self, settings: Settings) -> None:
        began = time.monotonic()
        try:
            dump = gmetad.read(settings)
        except Exception as error:  # A thread that dies would take the collector with it.
            dump = Dump([], Error(f"internal error: {type(error).__name__}; please report it"))
        self.seconds, self.dump = time.monotonic() - began, dump
