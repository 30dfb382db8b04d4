"""Keep every backend's latest samples, and render them as one page."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from typing import Optional

from gmond_batch.metrics.stat import Sample
from gmond_batch.prometheus.text import render


class Exposition:
    """The page of /metrics. It is rendered once for each change, when it is first asked for."""

    def __init__(self) -> None:
        self._samples: Mapping[str, Sequence[Sample]] = {}
        self._rendering = threading.Lock()
        self._rendered: Optional[Mapping[str, Sequence[Sample]]] = None
        self._text = b""

    def note(self, backend: str, samples: Sequence[Sample]) -> None:
        """Replace a backend's samples. This never waits for a reader."""
        self._samples = {**self._samples, backend: samples}

    def text(self) -> bytes:
        with self._rendering:
            current = self._samples
            if current is not self._rendered:
                self._text = render([s for samples in current.values() for s in samples]).encode()
                self._rendered = current
            return self._text
