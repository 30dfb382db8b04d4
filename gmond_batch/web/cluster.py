"""One scheduler for all visitors: a shared poll, and a few cached queries at a time."""

from __future__ import annotations

import logging
import math
import queue
import threading
import time
from collections.abc import Hashable
from typing import Callable, Optional, TypeVar

from gmond_batch.backends import Backend, Scope
from gmond_batch.backends.why import lookup
from gmond_batch.model import Snapshot
from gmond_batch.model.explanation import Explanation
from gmond_batch.model.privacy import HIDES_ALL, Privacy
from gmond_batch.poller import Outcome, Poller
from gmond_batch.web.cache import Cache

V = TypeVar("V")

_SCOPE = Scope(limits=True, hosts=True, plans=True, usage=True)
#: How many queries run at once, and how many more may wait for their turn.
QUERIES_AT_ONCE, QUERIES_WAITING = 2, 6
#: How many answers are kept: of queries, and of each poll.
_QUERIES_KEPT, _ANSWERS_KEPT = 32, 64
#: For how many seconds the scheduler's settings of privacy are trusted.
_PRIVACY_SECONDS = 60
#: For how many seconds a visitor waits for the cards' readings.
_GMETAD_PATIENCE = 3

_log = logging.getLogger(__name__)


class Busy(Exception):
    """Too many queries wait already."""


class Poll:
    """A poll's outcome, with the answers that were worked out from it."""

    def __init__(self, outcome: Outcome, clock: Callable[[], float]) -> None:
        self.outcome = outcome
        self.began = outcome.ended - outcome.seconds
        self.answers = Cache(_ANSWERS_KEPT, clock)


class Cluster:
    """One scheduler, shared by all visitors.

    A backend serves one thread at a time, so the polls and each running query have their own.
    """

    def __init__(
        self, name: str, connect: Callable[[], Backend], clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.name = name
        self.clock = clock
        #: Whoever asks the scheduler through this backend must hold `_polling`.
        self.backend = connect()
        self.settings = self.backend.settings
        self._poller = Poller(
            *(name, self.backend, self.settings, clock),
            scope=_SCOPE,
            records=False,
            patience=_GMETAD_PATIENCE,
        )
        self._polling = threading.Lock()
        self._last: Optional[Poll] = None
        self._privacy, self._privacy_asked = HIDES_ALL, -math.inf
        self._queries = Cache(_QUERIES_KEPT, clock)
        self._places = threading.Semaphore(QUERIES_AT_ONCE + QUERIES_WAITING)
        self._idle_backends: queue.LifoQueue[Backend] = queue.LifoQueue()
        for _ in range(QUERIES_AT_ONCE):
            self._idle_backends.put(connect())

    def poll(self) -> Poll:
        """Return the last poll, or a new one if that is due."""
        last = self._last
        if last and not self._is_due(last):
            return last
        # While another visitor polls, the last figures serve until they expire.
        may_pass = last is not None and last.outcome.remaining(self.clock()) > 0
        if not self._polling.acquire(blocking=not may_pass):
            assert last
            return last
        try:
            if self._last is None or self._is_due(self._last):
                self._last = self._new_poll()
            return self._last
        finally:
            self._polling.release()

    def privacy(self) -> Privacy:
        """Return what the scheduler hides, which is asked again each `_PRIVACY_SECONDS`."""
        age = self.clock() - self._privacy_asked
        # While another visitor waits for the scheduler, a recent answer still serves.
        if age >= _PRIVACY_SECONDS and self._polling.acquire(blocking=age > 5 * _PRIVACY_SECONDS):
            try:
                if self.clock() - self._privacy_asked >= _PRIVACY_SECONDS:
                    self._privacy = self.backend.privacy_with_history()
                    self._privacy_asked = self.clock()
            finally:
                self._polling.release()
        return self._privacy

    def explain(
        self, snapshot: Snapshot, job_id: str, asker: str, privacy: Privacy
    ) -> Optional[Explanation]:
        """Explain a listed job. This uses the polls' backend, which knows what they have read."""
        with self._polling:
            return lookup.explain_listed(self.backend, snapshot, job_id, asker, privacy)

    def query(
        self, key: Hashable, ask: Callable[[Backend], V], seconds: float, patience: Optional[float]
    ) -> V:
        """Return what `ask` answers, or what it answered for this key in the last `seconds`."""

        def in_turn() -> V:
            if not self._places.acquire(blocking=False):
                raise Busy
            backend = self._idle_backends.get()
            try:
                return ask(backend)
            finally:
                self._idle_backends.put(backend)
                self._places.release()

        try:
            return self._queries.get(key, in_turn, seconds, patience)
        except Busy:
            self._queries.forget(key)
            raise

    def _is_due(self, poll: Poll) -> bool:
        return self.clock() >= poll.began + poll.outcome.interval

    def _new_poll(self) -> Poll:
        outcome = self._poller.poll()
        if outcome.error and outcome.error != (self._last and self._last.outcome.error):
            _log.warning("%s: %s", self.name, outcome.error)
        return Poll(outcome, self.clock)
