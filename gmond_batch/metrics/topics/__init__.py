"""Each topic declares its stats, right above the function that computes them."""

from gmond_batch.metrics.subject import Topic
from gmond_batch.metrics.topics import (
    cpus,
    gpus,
    jobs,
    licenses,
    memory,
    nodes,
    owners,
    queues,
    rates,
    server,
    waits,
    waste,
)

#: In the order in which their stats are published.
_MODULES = (jobs, waits, cpus, gpus, memory, nodes, owners, queues, licenses, rates, server, waste)
TOPICS = [Topic(module.STATS, module.compute) for module in _MODULES]
