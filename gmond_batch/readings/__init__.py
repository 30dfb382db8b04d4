"""Who holds GPUs and CPUs that they do not use: the bookings, joined with the hosts' readings."""

from gmond_batch.readings.finder import Finder

__all__ = ["Finder"]
