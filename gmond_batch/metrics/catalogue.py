"""Every stat of a scheduler, gathered from the topics."""

from gmond_batch.metrics.stat import Level, Sample, Stat
from gmond_batch.metrics.topics import TOPICS, health, slots

__all__ = ["SLOT_STATS", "STATS", "Level", "Sample", "Stat"]

STATS = {stat.key: stat for topic in TOPICS for stat in topic.stats}
STATS |= {stat.key: stat for stat in health.STATS}
SLOT_STATS = slots.STATS
