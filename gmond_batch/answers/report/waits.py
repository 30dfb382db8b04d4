"""How long the jobs that started in a period had waited, by queue and job size."""

from __future__ import annotations

import math
from array import array
from bisect import bisect_left
from collections import defaultdict
from itertools import chain
from typing import NamedTuple, Optional

from gmond_batch.answers.totals import Part, median_and_p90

#: The upper ends of the classes of job size. A last class takes all larger jobs.
_CPU_CLASSES, _GPU_CLASSES = (1, 8, 32, 128, 512), (1, 4, 16)


class Size(NamedTuple):
    """A class of jobs. Those with GPUs go by their GPUs, and the others by their CPUs."""

    of_gpus: bool
    #: 0 for the jobs whose size is not known.
    least: int
    #: `None` for the largest class.
    most: Optional[int]


class Waits(NamedTuple):
    jobs: int
    median_seconds: Optional[float]
    p90_seconds: Optional[float]


class QueueWaits(NamedTuple):
    name: str
    waits: Waits
    #: The smallest jobs first.
    by_size: list[tuple[Size, Waits]]


class WaitTally:
    def __init__(self) -> None:
        #: The waits by queue, and then by the arguments of `_size`.
        self._waits: dict[str, dict[tuple[bool, int], array[int]]] = defaultdict(
            lambda: defaultdict(lambda: array("L"))
        )

    def add(self, part: Part) -> None:
        if part.wait is None:
            return
        run = part.run
        if run.gpus:
            size = True, bisect_left(_GPU_CLASSES, math.ceil(run.gpus))
        else:
            size = False, bisect_left(_CPU_CLASSES, run.cpus) if run.cpus else -1
        self._waits[run.queue or ""][size].append(part.wait)

    def queues(self) -> list[QueueWaits]:
        """Return each queue's waits. The queue that started the most jobs comes first."""
        queues = [
            QueueWaits(
                name,
                _waits(*sizes.values()),
                [(_size(*key), _waits(sizes[key])) for key in sorted(sizes)],
            )
            for name, sizes in self._waits.items()
        ]
        return sorted(queues, key=lambda queue: (-queue.waits.jobs, queue.name))


def _size(of_gpus: bool, index: int) -> Size:
    """Return the class at `index` in the table of classes. -1 is the jobs of unknown size."""
    if index < 0:
        return Size(of_gpus, 0, None)
    edges = (0, *(_GPU_CLASSES if of_gpus else _CPU_CLASSES))
    return Size(of_gpus, edges[index] + 1, edges[index + 1] if index + 1 < len(edges) else None)


def _waits(*lists: array[int]) -> Waits:
    return Waits(sum(map(len, lists)), *median_and_p90(chain(*lists)))
