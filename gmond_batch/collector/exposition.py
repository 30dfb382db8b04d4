"""Every backend's latest bulletin as Prometheus' text."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from typing import Optional

from gmond_batch.collector.publisher import Bulletin
from gmond_batch.metrics.stat import Sample
from gmond_batch.prometheus import text as prometheus


class Exposition:
    """The text is made once for each change, by whichever thread first asks for it."""

    def __init__(self) -> None:
        self._bulletins: Mapping[str, Bulletin] = {}
        self._rendering = threading.Lock()
        self._rendered: Optional[Mapping[str, Bulletin]] = None
        self._text = b""

    def note(self, bulletin: Bulletin) -> None:
        """This never waits for a reader."""
        self._bulletins = {**self._bulletins, bulletin.backend: bulletin}

    def text(self) -> bytes:
        with self._rendering:
            bulletins = self._bulletins
            if bulletins is not self._rendered:
                found: list[Sample] = []
                for bulletin in bulletins.values():
                    found += bulletin.health
                    if standing := bulletin.standing:
                        found += [*(standing.samples or ()), *standing.node_samples]
                self._text, self._rendered = prometheus.render(found).encode(), bulletins
            return self._text
