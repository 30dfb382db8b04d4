"""Keep answers for a short while, so that many visitors cost what one does."""

from __future__ import annotations

import math
import threading
from collections.abc import Hashable
from concurrent import futures
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Callable, Optional, TypeVar

V = TypeVar("V")


class Late(Exception):
    """The result is still being worked out."""


@dataclass
class _Entry:
    result: futures.Future[Any] = field(default_factory=futures.Future)
    #: An entry does not expire while its value is being worked out.
    expiry: float = math.inf


class Cache:
    """Holds at most `size` results, failures among them. Whoever asks first works a result out."""

    def __init__(self, size: int, clock: Callable[[], float]) -> None:
        self._size = size
        self._clock = clock
        self._lock = threading.Lock()
        self._entries: dict[Hashable, _Entry] = {}

    def get(
        self,
        key: Hashable,
        compute: Callable[[], V],
        seconds: float = math.inf,
        patience: Optional[float] = None,
    ) -> V:
        """Return the result for `key`, which is computed if need be and then kept for `seconds`.

        After `patience` seconds, raise `Late` and let the work go on.
        """
        with self._lock:
            now = self._clock()
            self._entries = {k: e for k, e in self._entries.items() if e.expiry > now}
            is_first = key not in self._entries
            # The entry moves to the end, so that the least recently used one is dropped first.
            entry = self._entries[key] = self._entries.pop(key, _Entry())
            if len(self._entries) > self._size:
                del self._entries[next(iter(self._entries))]

        def work() -> None:
            try:
                settle = partial(entry.result.set_result, compute())
            except Exception as error:
                settle = partial(entry.result.set_exception, error)
            entry.expiry = self._clock() + seconds
            settle()

        if is_first and patience is None:
            work()
        elif is_first:
            threading.Thread(target=work, daemon=True).start()
        if not futures.wait([entry.result], patience).done:
            raise Late
        value: V = entry.result.result()
        return value

    def forget(self, key: Hashable) -> None:
        with self._lock:
            self._entries.pop(key, None)
