"""How long the jobs that only lack room have been waiting."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections import defaultdict
from itertools import accumulate
from typing import Optional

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
    tasks_since: defaultdict[Optional[int], int] = defaultdict(int)
    capacity = Cause.CAPACITY  # Looking up an enum's member is slow in a loop over every job.
    for job in subject.jobs:
        if job.cause is capacity:
            tasks_since[job.eligible or job.submitted] += job.tasks
    if not tasks_since:
        return dict.fromkeys(_PERCENTILES, 0)
    moments = sorted((moment for moment in tasks_since if moment is not None), reverse=True)
    if not moments:
        return {}
    ranks = list(accumulate(tasks_since[moment] for moment in moments))
    waits = {}
    for key, percent in _PERCENTILES.items():
        since = moments[bisect_left(ranks, math.ceil(ranks[-1] * percent / 100))]
        waits[key] = max(int(subject.snapshot.taken) - since, 0)
    return waits
