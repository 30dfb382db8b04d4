"""The colours that the stats declare."""

from gmond_batch.metrics.catalogue import STATS
from gmond_batch.metrics.stat import Colour

__all__ = ["COLOURS", "Colour"]

#: By the key of a stat.
COLOURS = {key: stat.colour for key, stat in STATS.items() if stat.colour}
