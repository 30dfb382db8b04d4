"""Keep gmetad's sums right when a scheduler's publisher stops, or moves to another host.

gmetad adds up a metric over all hosts. It writes 0 when no host has the metric, and a gap when any
host has NaN. So a publisher leaves NaN behind when it stops, and its successor makes those expire.
"""

from __future__ import annotations

import itertools
import threading
from collections.abc import Container, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple, Optional

from gmond_batch import backends
from gmond_batch.collector.publisher import Bulletin
from gmond_batch.errors import Error
from gmond_batch.ganglia import conf, describe
from gmond_batch.ganglia.sender import Sender
from gmond_batch.ganglia.wire import Metadata, Metric
from gmond_batch.metrics.stat import Sample
from gmond_batch.module import COLLECTOR_OK
from gmond_batch.settings import Settings
from gmond_batch.system import durations
from gmond_batch.system.clock import pause

# Reading XML takes lxml, which the collectors on GPU nodes can often do without.
if TYPE_CHECKING:
    from gmond_batch.ganglia.dump import GangliaHost

#: Seconds for which our last NaNs stand: where a successor can find them, and where it cannot.
_LONG_GAP, _SHORT_GAP = durations.WEEK, 5 * durations.MINUTE
#: The lifetime that a successor gives to leftovers. gmetad, which reads every 15 s, must see it.
_CLEARED = 20
#: Seconds between looks at gmond. The last one repeats, since a host that was down can come back.
_LOOKS = (5, 15, 40, 300)
_READ_SECONDS, _SEND_SECONDS = 10, 10


class Publishing(NamedTuple):
    backend: str
    host: str

    def __str__(self) -> str:
        return f"{self.host} already publishes {self.backend}, and Ganglia would add up both hosts"


def other_publisher(settings: Settings) -> Optional[Publishing]:
    """Find another host that gmond shows as publishing one of our schedulers."""
    schedulers = backends.schedulers(settings)
    if not settings.push or not schedulers:
        return None
    from gmond_batch.ganglia import observed

    try:
        gmond = conf.read(settings.gmond_conf)
    except Error:
        return None  # The caller needs that file too, and reports it.
    flags = [f"batch_{name}_poll_ok" for name in schedulers]
    hosts = observed.read_others(gmond, flags, _READ_SECONDS).hosts
    for name, host in itertools.product(schedulers, hosts):
        if observed.publishes(host, name):
            return Publishing(name, host.name)
    return None


class Handover:
    """Clears what earlier publishers left on other hosts, and leaves NaN when we stop."""

    def __init__(
        self, gmond: conf.GmondConf, refresh_rate: float, registered: Container[str]
    ) -> None:
        self._gmond = gmond
        self._refresh_rate = refresh_rate
        self._registered = registered
        self._bulletins: Mapping[str, Bulletin] = {}
        self._can_be_cleared = False

    def note(self, bulletin: Bulletin) -> None:
        # Every host publishes its own cards, so one host's NaN would blank the others' sum.
        if backends.backend_class(bulletin.backend).per_host:
            return
        is_first = not self._bulletins
        self._bulletins = {**self._bulletins, bulletin.backend: bulletin}
        if is_first:
            threading.Thread(target=self._keep_clearing, daemon=True).start()

    def leave(self) -> None:
        """Send NaN under every name that we have published."""
        if not self._bulletins:
            return
        from gmond_batch.ganglia import observed

        channels = self._gmond.channels
        if COLLECTOR_OK in self._registered:
            # The module's own gmond is ending. Its successor on that port must not get our NaNs.
            own = observed.heard(self._gmond)
            channels = [channel for channel in channels if channel.multicast or channel not in own]
        if channels:
            Sender(channels, self._gmond.spoof).send(self._last_metrics(), _SEND_SECONDS)

    def _last_metrics(self) -> Iterator[Metric]:
        samples: list[Sample] = []
        for bulletin in self._bulletins.values():
            figures = bulletin.standing.samples if bulletin.standing else None
            samples += [*bulletin.health, *(figures or ()), *bulletin.unknown]
        # gmond seldom repeats a registered metric's lifetime, so that one must stay endless.
        registered = [sample for sample in samples if sample.name in self._registered]
        yield from describe.unknown(registered, self._refresh_rate, 0)
        if COLLECTOR_OK in self._registered:
            yield Metric(COLLECTOR_OK, "0", Metadata("double", groups="batch"))
        pushed = [sample for sample in samples if sample.name not in self._registered]
        gap = _LONG_GAP if self._can_be_cleared else _SHORT_GAP
        yield from describe.unknown(pushed, self._refresh_rate, gap)

    def _keep_clearing(self) -> None:
        for seconds in itertools.chain(_LOOKS, itertools.repeat(_LOOKS[-1])):
            self._clear()
            pause(seconds)

    def _clear(self) -> None:
        """Make the NaNs expire that a stopped publisher has left under its own host."""
        from gmond_batch.ganglia import observed, sender

        prefixes = {name: _prefixes(name) for name in self._bulletins}
        wanted = itertools.chain(*prefixes.values())
        found = observed.read_others(self._gmond, wanted, _READ_SECONDS)
        # A successor sends under our address, and gmond takes no IPv6 address for that.
        is_ipv6 = any(":" in ip for ip in sender.source_addresses(self._gmond.channels))
        self._can_be_cleared = not found.failure and not is_ipv6
        for host, (name, starts) in itertools.product(found.hosts, prefixes.items()):
            has_published = f"batch_{name}_poll_ok" in host.metrics
            if has_published and not observed.publishes(host, name) and ":" not in host.address:
                as_that_host = Sender(self._gmond.channels, f"{host.address}:{host.name}")
                as_that_host.send(_expiring(_leftovers(host, starts)), durations.HOUR)


def _prefixes(name: str) -> tuple[str, ...]:
    return (f"batch_{name}_", *backends.live(name, Settings()).other_prefixes())


def _leftovers(host: GangliaHost, prefixes: tuple[str, ...]) -> list[str]:
    """Return a stopped publisher's metrics that gmetad would go on adding up for long."""
    from gmond_batch.ganglia import observed

    return [
        name
        for name, metric in host.metrics.items()
        if name.startswith(prefixes)
        and observed.number(host, name) is None
        and (not metric.dmax or metric.dmax - (metric.age or 0) > _CLEARED)
    ]


def _expiring(names: Iterable[str]) -> Iterator[Metric]:
    return (
        Metric(name, "nan", Metadata("double", dmax=_CLEARED, groups="batch")) for name in names
    )
