"""Run the collector without the module, and push every metric."""

from __future__ import annotations

from gmond_batch import backends
from gmond_batch.collector import claim, handover, outputs
from gmond_batch.collector.identity import Identity
from gmond_batch.collector.log import Log
from gmond_batch.collector.loop import Loop
from gmond_batch.collector.publisher import Publisher
from gmond_batch.collector.pusher import Pusher
from gmond_batch.errors import Error
from gmond_batch.settings import Settings


class Service:
    """The collector as `gmond-batch run` starts it."""

    def __init__(self, settings: Settings, log: Log, identity: Identity) -> None:
        """Raises `errors.Error` for whatever would keep it from ever working."""
        self._settings = settings
        self._log = log
        self._identity = identity
        self._loop = Loop(backends.connect(settings), settings, log)
        self._publisher = Publisher(self._loop, settings.refresh_rate, log)
        pusher = Pusher(settings.gmond_conf, (), settings.refresh_rate) if settings.push else None
        self._claims = claim.Claims()
        self._stopping = False
        self._claim()
        if other := handover.other_publisher(settings):
            raise Error(f"{other}; stop it there first, or use --no-push")
        outputs.attach(self._publisher, self._loop, settings, pusher, alone=True)

    def stop(self) -> None:
        """Ask `run` to return. A signal handler may call this."""
        self._stopping = True
        self._loop.wake()

    def run(self) -> None:
        self._log.say("info", f"publishing {', '.join(self._loop.names)}")
        self._loop.allow_files()
        self._loop.start()
        try:
            while not self._stopping:
                self._publisher.step(self._settings.refresh_rate)
                self._claim()
        finally:
            self._publisher.close()

    def _claim(self) -> None:
        self._identity.announce(self._claims)
        for name in self._loop.names if self._settings.push else ():
            for key in (name, claim.as_service(name)):
                if (pid := self._claims.take(key)) is not None:
                    raise Error(claim.refusal(name, pid))
