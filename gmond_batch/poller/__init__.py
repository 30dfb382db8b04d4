"""Poll backends, for the collector and for the commands alike."""

from gmond_batch.poller.failures import describe
from gmond_batch.poller.health import Health
from gmond_batch.poller.outcome import Outcome
from gmond_batch.poller.polling import Poller, pollers, rounds

__all__ = ["Health", "Outcome", "Poller", "describe", "pollers", "rounds"]
