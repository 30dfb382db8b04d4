"""The result of one poll, and how long its figures may be shown."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Optional

from gmond_batch.metrics.stat import Sample
from gmond_batch.metrics.sums import Sums
from gmond_batch.model import Snapshot

if TYPE_CHECKING:
    from gmond_batch.ganglia.wire import Metric


@dataclass(frozen=True)
class Outcome:
    """One poll's result. With hidden jobs it has both an error and the nodes' figures."""

    backend: str
    #: When the poll ended, on the poller's clock, and how long it took.
    ended: float
    seconds: float
    #: The seconds from this poll's start to the next one's.
    interval: float
    error: Optional[str] = None
    snapshot: Optional[Snapshot] = None
    #: `None` if the poll gave no figures, so that the last ones stand.
    samples: Optional[Sequence[Sample]] = None
    #: The job records, if `job_metrics` asks for them.
    records: Sequence[Metric] = ()
    skipped: int = 0
    #: The Snapshot's warnings, and then a line for each of `errors`.
    warnings: tuple[str, ...] = ()
    sums: Optional[Sums] = None
    #: Why each optional part that failed did so.
    errors: Mapping[str, str] = field(default_factory=dict)
    #: A sample for each node that needs a person, for Prometheus. Hidden nodes get none.
    node_samples: Sequence[Sample] = ()
    #: The `refresh_rate` setting. `interval` is longer while a slow scheduler rests.
    refresh_rate: Optional[float] = None

    @property
    def ok(self) -> bool:
        return self.error is None

    @property
    def lifetime(self) -> float:
        """The seconds for which the figures stand: until the next poll, and two lost ones."""
        return self.interval + 2 * (self.refresh_rate or self.interval)

    def remaining(self, now: float) -> float:
        return self.ended + self.lifetime - now
