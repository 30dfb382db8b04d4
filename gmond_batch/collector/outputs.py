"""Set up the outputs that the settings ask for, in the module's collector or the service."""

from __future__ import annotations

from collections.abc import Container, Sequence
from pathlib import Path
from typing import Optional, Protocol

from gmond_batch.collector.loop import Loop
from gmond_batch.collector.publisher import Bulletin, Output, Publisher
from gmond_batch.collector.pusher import Pusher
from gmond_batch.errors import Error
from gmond_batch.metrics.stat import Sample
from gmond_batch.settings import Settings
from gmond_batch.system.state import State


def attach(
    publisher: Publisher,
    loop: Loop,
    settings: Settings,
    pusher: Optional[Output],
    *,
    alone: bool = False,
) -> None:
    """Add the outputs.

    `alone` is for a collector without a module: it raises `errors.Error` at once for an output that
    cannot work, unless only the port fails and others remain.
    """
    if pusher:
        publisher.remember_in(State(settings))
        publisher.add("pushing", pusher)
    # Prometheus' library is slow to import.
    if settings.textfile:
        from gmond_batch.prometheus.textfile import TextFile

        textfile = TextFile(Path(settings.textfile))
        if alone:
            textfile.write()
        publisher.add("the textfile", _ToPrometheus(textfile))
    if settings.listen:
        from gmond_batch.prometheus.listener import Listener

        listener = Listener(
            settings.listen, settings.refresh_rate, {"/archive": loop.archived_runs}
        )
        try:
            listener.open()
        except Error:
            if alone and not pusher and not settings.textfile:
                raise
        publisher.add("/metrics", _ToPrometheus(listener))


class _Exporter(Protocol):
    def show(self, backend: str, samples: Sequence[Sample]) -> None: ...

    def close(self) -> None: ...


class _ToPrometheus:
    """An output that passes each backend's samples to the text file or the port."""

    def __init__(self, exporter: _Exporter) -> None:
        self._exporter = exporter

    def publish(self, bulletin: Bulletin) -> None:
        samples = list(bulletin.health)
        if standing := bulletin.standing:
            samples += [*(standing.samples or ()), *standing.node_samples]
        self._exporter.show(bulletin.backend, samples)

    def close(self) -> None:
        self._exporter.close()


class PatientPusher:
    """The module's pusher. It tries to read gmond.conf at each poll, until it can."""

    def __init__(self, settings: Settings, registered: Container[str]) -> None:
        self._settings = settings
        self._registered = registered
        self._pusher: Optional[Pusher] = None

    def publish(self, bulletin: Bulletin) -> None:
        if self._pusher is None:
            settings = self._settings
            try:
                self._pusher = Pusher(settings.gmond_conf, self._registered, settings.refresh_rate)
            except Error as error:
                raise Error(f"only registered metrics are published: {error}") from None
        self._pusher.publish(bulletin)

    def close(self) -> None:
        if self._pusher:
            self._pusher.close()
