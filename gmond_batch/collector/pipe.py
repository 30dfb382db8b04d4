"""The pipes to the module. docs/design.rst describes the lines that go through them."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Container, Iterator
from typing import Any, Optional

from gmond_batch.collector.loop import Loop
from gmond_batch.collector.publisher import Bulletin
from gmond_batch.errors import SettingError
from gmond_batch.ganglia import describe
from gmond_batch.metrics.samples import blanks
from gmond_batch.metrics.stat import Level
from gmond_batch.poller import Outcome
from gmond_batch.settings import Settings

PROTOCOL = 1


class Line:
    """The collector's ends of the two pipes to the module."""

    def __init__(self, incoming: int, outgoing: int) -> None:
        self.incoming = incoming
        self._outgoing = open(outgoing, "w", closefd=False)  # noqa: SIM115
        self._unread = b""

    def send(self, kind: str, **fields: Any) -> None:
        message = {"protocol": PROTOCOL, "type": kind, **fields}
        print(json.dumps(message, separators=(",", ":")), file=self._outgoing, flush=True)

    def log(self, level: str, text: str) -> None:
        self.send("log", level=level, text=text)

    def receive(self) -> Iterator[dict[str, Any]]:
        """Read once, and return the whole messages. Raise `EOFError` if the module has hung up."""
        data = os.read(self.incoming, 1 << 16)
        if not data:
            raise EOFError
        *lines, self._unread = (self._unread + data).split(b"\n")
        for line in lines:
            try:
                message = json.loads(line)
                version = message["protocol"]
            except (ValueError, KeyError, TypeError):
                raise SettingError("collect is started by the module, not by hand") from None
            if version != PROTOCOL:
                raise SettingError("the module is newer than this program; install both again")
            yield message


class Results:
    """An output that fills the module's cache: with the registered values, or with all."""

    def __init__(self, line: Line, wanted: Optional[Container[str]]) -> None:
        self._line = line
        self._wanted = wanted
        self._begun: set[str] = set()

    def publish(self, bulletin: Bulletin) -> None:
        """Send only new polls. The module expires values itself, as it must if we die."""
        latest, standing = bulletin.latest, bulletin.standing
        if bulletin.is_news and latest:
            if standing and standing is not latest and bulletin.backend not in self._begun:
                self._send(standing, bulletin)
            self._send(latest, bulletin)
            self._begun.add(bulletin.backend)

    def close(self) -> None:
        """Do nothing, since the module has hung up already."""

    def _send(self, outcome: Outcome, bulletin: Bulletin) -> None:
        values, wanted = None, self._wanted
        if outcome.samples is not None:
            samples = (s for s in outcome.samples if wanted is None or s.name in wanted)
            values = {sample.name: sample.value for sample in samples}
        # The module works out poll_ok and poll_age itself.
        health = [s for s in bulletin.health if s.stat.key not in ("poll_ok", "poll_age")]
        self._line.send(
            "result",
            backend=outcome.backend,
            ok=outcome.ok,
            age=time.monotonic() - outcome.ended,
            lifetime=outcome.lifetime,
            health={sample.name: sample.value for sample in health},
            values=values,
        )


class Offers:
    """An output that tells the module which metrics to register, until gmond's first callback."""

    def __init__(self, line: Line, loop: Loop, settings: Settings, terminal: bool) -> None:
        self._line = line
        self._loop = loop
        self._settings = settings
        self._terminal = terminal
        self._offered: set[str] = set()
        self._results = Results(line, None if terminal else self._offered)
        self._bulletins: dict[str, Bulletin] = {}
        self._complete = False

    def publish(self, bulletin: Bulletin) -> None:
        if self._complete:
            self._results.publish(bulletin)
        else:
            self.offer(bulletin)

    def close(self) -> None:
        """Do nothing, since the module has hung up already."""

    def offer(self, bulletin: Optional[Bulletin] = None) -> None:
        known, settings = self._loop.samples(), self._settings
        if settings.push:
            # The module has one metric of its own.
            chosen = describe.worth_registering(known, max(settings.max_registered - 1, 0))
        else:
            health = (s for name in self._loop.names for s in blanks(name, Level.HEALTH))
            chosen = list({s.name: s for s in (*health, *known)}.values())
        self._offered.update(sample.name for sample in chosen)
        # Values go first, so that gmond's first callback finds them.
        if bulletin:
            self._bulletins[bulletin.backend] = bulletin
        for each in self._bulletins.values():
            self._results.publish(each._replace(is_news=True))
        self._complete = len(self._loop.names) == sum(
            each.latest is not None for each in self._bulletins.values()
        )
        metrics = [] if self._terminal else list(map(describe.descriptor, chosen))
        self._line.send("offer", metrics=metrics, complete=self._complete)
