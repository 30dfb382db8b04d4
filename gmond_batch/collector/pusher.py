"""Push metrics to gmond from a thread, since a paced send can take seconds."""

from __future__ import annotations

import itertools
import threading
import time
from collections.abc import Container, Iterable, Iterator, Sequence
from typing import Optional

from gmond_batch.collector.handover import Handover
from gmond_batch.collector.publisher import Bulletin
from gmond_batch.errors import Error, SettingError
from gmond_batch.ganglia import conf, describe, sender
from gmond_batch.ganglia.wire import Metric
from gmond_batch.metrics.stat import Sample
from gmond_batch.poller import Outcome

#: The least lifetime of a NaN: four of gmetad's usual polls, as it must not miss the NaN.
_NAN_SECONDS = 60
#: Seconds by which a figure outlives its NaN's due time. gmetad writes 0 for one that expires.
_OVERLAP = 2


class Pusher:
    """An output that sends every metric that the module has not registered with gmond."""

    def __init__(
        self, gmond_conf: str, registered: Container[str] = (), refresh_rate: float = 1
    ) -> None:
        """Raises `errors.Error` if gmond.conf names no channel that we could use."""
        gmond = conf.read(gmond_conf)
        if not gmond.channels:
            cause = next((f" ({why})" for why in gmond.unread.values()), "")
            raise SettingError(f"{gmond_conf} has no udp_send_channel{cause}")
        self._sender = sender.Sender(gmond.channels, gmond.spoof)
        self._registered = registered
        self._refresh_rate = refresh_rate
        self._pushed: dict[str, Outcome] = {}
        self._waiting: dict[str, Iterator[Metric]] = {}
        self._changed = threading.Condition()
        self._sending = threading.Lock()
        self._is_closed = False
        self._handover = Handover(gmond, refresh_rate, registered)
        threading.Thread(target=self._keep_sending, daemon=True).start()

    @property
    def trouble(self) -> Optional[str]:
        return self._sender.trouble

    def publish(self, bulletin: Bulletin) -> None:
        backend, standing = bulletin.backend, bulletin.standing
        self._handover.note(bulletin)
        self.push_health(backend, list(bulletin.health), self._refresh_rate)
        # Figures and NaNs share a topic, so that the older never overtakes the newer.
        if standing is None:
            self._submit(backend, self._as_nan(bulletin.unknown))
        elif standing is not self._pushed.get(backend):
            self._pushed[backend] = standing
            self.push(standing, bulletin.unknown)
        if self.trouble:
            raise Error(self.trouble)

    def close(self) -> None:
        """Stop sending figures for good, and leave NaN in their place."""
        self._is_closed = True
        with self._sending:
            self._handover.leave()

    def push_health(self, backend: str, health: list[Sample], interval: float) -> None:
        samples = self._unregistered(health)
        self._submit(f"{backend} health", describe.pushed(samples, interval, 3 * interval + 1))

    def push(self, outcome: Outcome, unknown: Sequence[Sample] = ()) -> None:
        samples = self._unregistered(outcome.samples or ())
        # Nothing may expire only because a long list takes a while to come round again.
        lifetime = max(outcome.remaining(time.monotonic()), 0) + _OVERLAP
        lifetime += sender.seconds_for(len(samples) + len(unknown) + len(outcome.records))
        figures = describe.pushed(samples, outcome.interval, lifetime)
        nans = self._as_nan(unknown, lifetime)
        self._submit(outcome.backend, itertools.chain(figures, nans, outcome.records))

    def _as_nan(self, unknown: Sequence[Sample], lifetime: float = 0) -> Iterator[Metric]:
        samples = self._unregistered(unknown)
        least = max(3 * self._refresh_rate, _NAN_SECONDS) + sender.seconds_for(len(samples))
        return describe.unknown(samples, self._refresh_rate, max(lifetime, least))

    def _unregistered(self, samples: Iterable[Sample]) -> list[Sample]:
        return [sample for sample in samples if sample.name not in self._registered]

    def _submit(self, topic: str, metrics: Iterator[Metric]) -> None:
        """Queue metrics behind the topic's current list. A newer list replaces a waiting one."""
        with self._changed:
            self._waiting[topic] = metrics
            self._changed.notify()

    def _keep_sending(self) -> None:
        sending: dict[str, Iterator[Metric]] = {}
        while True:
            with self._changed:
                self._changed.wait_for(lambda: sending or self._waiting)
                fresh = [topic for topic in self._waiting if topic not in sending]
                sending.update({topic: self._waiting.pop(topic) for topic in fresh})
            if fresh:
                self._sender.reconnect()
            # Topics take turns, so that one backend's long list does not delay another's.
            for topic, metrics in list(sending.items()):
                if burst := list(itertools.islice(metrics, sender.BURST)):
                    with self._sending:
                        if self._is_closed:
                            return
                        self._sender.burst(burst)
                else:
                    del sending[topic]
