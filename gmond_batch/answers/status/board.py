"""Keep each backend's last status through failed polls, for as long as Ganglia keeps figures."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from typing import Callable, NamedTuple

from gmond_batch.answers.status import Status, status_of
from gmond_batch.answers.status.focus import EVERYTHING, Focus
from gmond_batch.backends import Backend
from gmond_batch.poller import Outcome

_STALE = "the figures are those of the last good poll, at the time above"
_OVERDUE = "the poll is overdue, and the last figures have expired"


class _Entry(NamedTuple):
    status: Status
    #: When its figures expire, on the board's clock.
    expiry: float


class Board:
    """The latest status of each backend, for one screen or for `--watch`."""

    def __init__(
        self,
        backends: Mapping[str, Backend],
        focus: Focus = EVERYTHING,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._backends = backends
        self._focus = focus
        self._clock = clock
        self._entries: dict[str, _Entry] = {}

    def note(self, outcomes: Sequence[Outcome]) -> None:
        """Take in one round of polls."""
        # The dictionary is replaced and not changed, as another thread may be reading it.
        self._entries = {**self._entries, **{o.backend: self._entry(o) for o in outcomes}}

    def statuses(self) -> list[Status]:
        return [self._current(entry) for entry in self._entries.values()]

    def _entry(self, outcome: Outcome) -> _Entry:
        name = outcome.backend
        if outcome.snapshot is not None:
            status = status_of(
                name,
                self._backends[name],
                outcome.snapshot,
                self._focus,
                summed=outcome.sums,
                poll_seconds=outcome.seconds,
            )
            return _Entry(status, self._clock() + outcome.lifetime)
        last = self._entries.get(name, _Entry(Status(name), expiry=0))
        errors = (outcome.error,) if outcome.error else ()
        warnings = () if last.status.taken is None else (_STALE,)
        return last._replace(status=last.status._replace(errors=errors, warnings=warnings))

    def _current(self, entry: _Entry) -> Status:
        status = entry.status
        if status.taken is None or self._clock() < entry.expiry:
            return status
        return Status(status.backend, errors=status.errors or (_OVERDUE,))
