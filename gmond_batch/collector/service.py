"""The collector by itself, pushing everything."""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import Optional

from gmond_batch import backends, files
from gmond_batch.collector import claim
from gmond_batch.collector.log import Log
from gmond_batch.collector.loop import Loop
from gmond_batch.collector.pusher import Pusher
from gmond_batch.errors import Error
from gmond_batch.settings import Settings


class Service:
    def __init__(self, settings: Settings, log: Log, textfile: Optional[Path] = None) -> None:
        """Raises `errors.Error` for whatever would keep it from ever working."""
        self._settings = settings
        self._log = log
        self._textfile = textfile
        self._loop = Loop(backends.connect(settings), settings, log)
        self._pusher = Pusher(settings.gmond_conf) if settings.push else None
        self._claims = claim.Claims()
        self._stopping = False
        self._claim()
        self._write_textfile()

    def stop(self) -> None:
        """A signal handler may call this."""
        self._stopping = True
        self._loop.wake()

    def run(self) -> None:
        self._log.say("info", f"publishing {', '.join(self._loop.names)}")
        self._loop.start()
        rate = self._settings.refresh_rate
        while not self._stopping:
            # Health goes out at least once an interval, so that a poll that hangs shows.
            outcomes, _ = self._loop.wait(rate)
            self._claim()
            if self._pusher:
                for name in self._loop.latest if outcomes else self._loop.names:
                    self._pusher.push_health(name, self._loop.health(name), rate)
                for outcome in outcomes:
                    if outcome.samples is not None:
                        self._pusher.push(outcome)
                self._log.state("push", self._pusher.trouble, mended="pushing works again")
            try:
                self._write_textfile()
                self._log.state("textfile", None, mended=f"{self._textfile} is written again")
            except Error as error:
                self._log.state("textfile", str(error))
        if self._textfile:
            # node_exporter would go on showing the last figures as if they were current.
            with contextlib.suppress(OSError):
                self._textfile.unlink()

    def _claim(self) -> None:
        for name in self._loop.names if self._pusher else ():
            for key in (name, claim.as_service(name)):
                if (pid := self._claims.take(key)) is not None:
                    raise Error(claim.refusal(name, pid))

    def _write_textfile(self) -> None:
        if self._textfile:
            from gmond_batch.metrics import prometheus

            files.replace(self._textfile, prometheus.render(self._loop.samples()).encode())
