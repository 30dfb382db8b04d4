"""How long the jobs that only lack room have been waiting."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections import defaultdict
from itertools import accumulate

from gmond_batch.metrics.stat import CLUSTER, WITH_QUEUES, Colour, Series, Stat
from gmond_batch.metrics.subject import Found, Subject
from gmond_batch.model import Cause

# fmt: off
STATS = [
    Stat("wait_oldest", "seconds", "Longest wait of the jobs that wait for room", WITH_QUEUES,
         colour=Colour.WAITING, series=Series("wait_oldest_seconds"), core=WITH_QUEUES),
    Stat("wait_median", "seconds", "Median wait of the jobs that wait for room",
         colour=Colour.WAITING, series=Series("wait_median_seconds"), core=CLUSTER),
    Stat("wait_p90", "seconds", "90th percentile wait of the jobs that wait for room",
         colour=Colour.WAITING, series=Series("wait_p90_seconds"), core=CLUSTER),
]
# fmt: on
_PERCENTILES = {"wait_median": 50, "wait_p90": 90, "wait_oldest": 100}


def compute(subject: Subject) -> Found:
    if subject.jobs is None:
        return {}
    # Tasks are counted by the time since which they wait. An unknown time is the key 0.
    tasks_since: defaultdict[int, int] = defaultdict(int)
    capacity = Cause.CAPACITY  # Looking up an enum's member is slow in a loop over every job.
    for job in subject.jobs:
        if job.cause is capacity:
            tasks_since[job.eligible or job.submitted or 0] += job.tasks
    if not tasks_since:
        return dict.fromkeys(_PERCENTILES, 0)
    tasks_since.pop(0, None)
    if not tasks_since:
        return {}
    moments = sorted(tasks_since, reverse=True)
    ranks = list(accumulate(tasks_since[moment] for moment in moments))
    waits = {}
    for key, percent in _PERCENTILES.items():
        since = moments[bisect_left(ranks, math.ceil(ranks[-1] * percent / 100))]
        waits[key] = max(int(subject.snapshot.taken) - since, 0)
    return waits
