"""Every stat of a scheduler, gathered from the topics."""

from gmond_batch.metrics.topics import TOPICS, health

STATS = {stat.key: stat for topic in TOPICS for stat in topic.stats}
STATS |= {stat.key: stat for stat in health.STATS}
#: The colour of each stat that has one, by its key.
COLOURS = {key: stat.colour for key, stat in STATS.items() if stat.colour}
