"""The nodes' own readings, joined with the scheduler's bookings: waste, faults and the archive."""

from gmond_batch.readings.finder import Finder

__all__ = ["Finder"]
