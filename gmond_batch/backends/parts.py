"""Optional queries, each of which has its own interval and fails alone."""

from __future__ import annotations

import time
from typing import Any, Callable, Generic, Optional, TypeVar

from gmond_batch.backends.parsing.records import UNREADABLE
from gmond_batch.errors import Error
from gmond_batch.runner import NotRecorded

V = TypeVar("V")

#: A part that failed is tried again after this many seconds, if its interval is longer.
RETRY = 60.0


class Part(Generic[V]):
    """Calls `read` at most once in `every` seconds.

    After a failure the value is unknown. With `keep` the last one stands instead, which suits a
    configuration and never a figure. A reply that a recording lacks is unknown, and no failure.
    """

    def __init__(
        self,
        name: str,
        read: Callable[..., V],
        every: float,
        *,
        keep: bool = False,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.name = name
        self.value: Optional[V] = None
        #: Why the last reading failed.
        self.error: Optional[str] = None
        self._read = read
        self._every = every
        self._keep = keep
        self._clock = clock
        self._read_at = float("-inf")

    def get(self, *arguments: Any, max_age: Optional[float] = None) -> Optional[V]:
        """Return the value. First call `read(*arguments)` if it is due, or older than `max_age`."""
        interval = self._every if max_age is None else min(self._every, max_age)
        if self.error:
            interval = min(interval, RETRY)
        if self._clock() - self._read_at >= interval:
            self._refresh(arguments)
        return self.value

    def _refresh(self, arguments: tuple[Any, ...]) -> None:
        self._read_at = self._clock()
        if not self._keep:
            self.value = None
        try:
            self.value, self.error = self._read(*arguments), None
        except NotRecorded:
            self.error = None
        except Error as error:
            self.error = str(error)
        except UNREADABLE as error:
            # Its own message could quote a job's environment.
            self.error = f"the reply cannot be read ({type(error).__name__})"
