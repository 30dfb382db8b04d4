"""Reading a long stretch of accounting in pieces that strain neither slurmdbd nor our memory."""

from __future__ import annotations

import contextlib
from collections.abc import Generator, Iterator, Sequence
from itertools import islice
from typing import Callable, Optional, TypeVar

from gmond_batch.system.durations import DAY, HOUR

T = TypeVar("T")

#: How many runs a window should have. One with four times as many is given up for a shorter one.
TARGET = 10_000
#: How many jobs one sacct is asked about by number.
BATCH = 2_500


def windows(
    ended: Callable[[int, int], Generator[T, None, None]],
    first: int,
    last: int,
    *,
    longest_query: Optional[int] = None,
    target: int = TARGET,
) -> Iterator[tuple[int, list[T]]]:
    """Yield the last second of each window from `first` to `last`, and what `ended` lists in it.

    A query that fails in the database looks like one that found nothing. So an empty window proves
    nothing, and is asked for again as part of the next, as far as `longest_query` allows.
    """
    widest = longest_query or last - first + 1
    # After an empty window nothing tells how full the next will be.
    longest_blind_step = max(DAY, (last - first) // 50)
    reached, step = first - 1, min(HOUR, widest)
    while reached < last:
        step = min(step, last - reached)
        first = max(first, reached + step - widest + 1)
        most = 4 * target if step > 1 else None
        with contextlib.closing(ended(first, reached + step)) as listing:
            found = list(islice(listing, most))
        if len(found) == most:
            step = max(step // 8, 1)
            continue
        reached += step
        yield reached, found
        if found:
            first = reached + 1
        fitting = step * target // len(found) if found else longest_blind_step
        step = max(min(fitting, step * 8, widest), 1)


def batches(items: Sequence[T]) -> Iterator[Sequence[T]]:
    return (items[i : i + BATCH] for i in range(0, len(items), BATCH))
