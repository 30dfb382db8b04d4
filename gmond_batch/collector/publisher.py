"""Tell the outputs which figures are valid, which have expired, and how healthy the polls are."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Callable, NamedTuple, Optional, Protocol

from gmond_batch.collector.closing import ClosingZeros
from gmond_batch.collector.log import Log
from gmond_batch.collector.loop import Loop
from gmond_batch.collector.remembered import RememberedNames
from gmond_batch.errors import Error
from gmond_batch.metrics.stat import Sample
from gmond_batch.poller import Outcome
from gmond_batch.system.state import State


class Bulletin(NamedTuple):
    """What may be shown of one backend now."""

    backend: str
    health: Sequence[Sample]
    #: The last poll.
    latest: Optional[Outcome]
    #: The last poll that had figures, unless they have expired.
    standing: Optional[Outcome]
    #: Whether this output has yet to hear of `latest`.
    is_news: bool
    #: The names that were published before, and whose values are not known now.
    unknown: Sequence[Sample] = ()


class Output(Protocol):
    """A destination of the figures."""

    def publish(self, bulletin: Bulletin) -> None:
        """Send the figures. An `errors.Error` is logged once, and the other outputs go on."""

    def close(self) -> None:
        """Clean up, since the collector is about to end."""


class Publisher:
    """Tells each output of every poll, of every expiry, and at least once a `refresh_rate`."""

    def __init__(
        self,
        loop: Loop,
        refresh_rate: float,
        log: Log,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._loop = loop
        self._refresh_rate = refresh_rate
        self._log = log
        self._clock = clock
        self._outputs: dict[str, Output] = {}
        self._remembered: dict[str, RememberedNames] = {}
        self._closing = {name: ClosingZeros() for name in loop.names}
        self._due = dict.fromkeys(loop.names, 0.0)
        #: The last poll of a backend that an output was told of.
        self._told: dict[tuple[str, str], Optional[Outcome]] = {}
        # An earlier collector's figures may stand for this long while our first poll runs.
        self._first_poll_due = clock() + 2 * refresh_rate

    def add(self, name: str, output: Output) -> None:
        """Add an output, in place of any other of that name, and tell it all that is known."""
        self._outputs[name] = output
        self._told = {key: told for key, told in self._told.items() if key[0] != name}
        self._due = dict.fromkeys(self._loop.names, 0.0)

    def remember_in(self, state: State) -> None:
        """Keep the published names, so that they turn unknown even after a restart."""
        self._remembered = {name: RememberedNames(name, state) for name in self._loop.names}
        for name, remembered in self._remembered.items():
            self._closing[name].note(remembered.samples)

    def stop_waiting(self) -> None:
        """Tell the outputs what is unknown at once, even if the first poll still runs."""
        self._first_poll_due = 0.0

    def step(self, timeout: float, also: Optional[int] = None) -> bool:
        """Wait until there is news, and publish it. Returns whether the file `also` is readable."""
        next_due = min(self._due.values(), default=float("inf"))
        outcomes, readable = self._loop.wait(min(timeout, next_due - self._clock()), also)
        polled = {outcome.backend for outcome in outcomes}
        for backend, due in self._due.items():
            if backend in polled or due <= self._clock():
                self._publish(backend)
        return readable

    def close(self) -> None:
        for output in self._outputs.values():
            output.close()

    def _publish(self, backend: str) -> None:
        now = self._clock()
        latest = self._closing[backend].added_to(self._loop.latest.get(backend))
        standing = self._closing[backend].added_to(self._loop.standing(backend))
        left = standing.remaining(now) if standing else self._refresh_rate
        self._due[backend] = now + min(left, self._refresh_rate)
        if backend in self._loop.paused:
            return
        # Until the first poll has ended or is overdue, not even a failure is known.
        if latest is None and now < self._first_poll_due:
            return
        health = self._loop.health(backend)
        unknown = self._unknown(backend, health, standing)
        for name, output in self._outputs.items():
            is_news = latest is not self._told.get((name, backend))
            try:
                output.publish(Bulletin(backend, health, latest, standing, is_news, unknown))
            except Error as error:
                self._log.state(name, str(error))
            else:
                self._told[name, backend] = latest
                self._log.state(name, None, mended=f"{name} works again")

    def _unknown(
        self, backend: str, health: Sequence[Sample], standing: Optional[Outcome]
    ) -> Sequence[Sample]:
        """Return the samples that need a NaN, and save the names that have been published."""
        remembered = self._remembered.get(backend)
        if remembered is None:
            return ()
        unknown = remembered.update(health, standing)
        try:
            remembered.save()
            trouble = []
        except Error as error:
            trouble = [f"old values may outlive a restart on other gmonds: {error}"]
        self._log.warnings(f"{backend} state", trouble)
        return unknown
