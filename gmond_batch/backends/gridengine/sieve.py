"""Find the requests that can never be met, without weighing each one.

Workflow managers give each job a time limit and memory of its own. If the largest of such requests
fits, all do. So they are weighed together, and halved only where that fails.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence

from gmond_batch.backends.gridengine.asks import Ask
from gmond_batch.backends.gridengine.config import Complex
from gmond_batch.backends.parsing.records import Memo

_Request = tuple[str, str]


def failing(
    asks: Iterable[Ask], complexes: Mapping[str, Complex], fails: Callable[[Ask], bool]
) -> set[Ask]:
    """`fails` must hold for a larger amount of a complex if it holds for a smaller one."""

    def amount_of(request: _Request) -> float:
        """0 stands for a request that is not for an amount."""
        known = complexes.get(request[0])
        if known is None or known.relation != "<=" or known.is_text:
            return 0
        return known.amount(request[1]) or 0

    def extreme(group: Sequence[Ask], pick: Callable[..., _Request]) -> Ask:
        columns = zip(*(ask.resources for ask in group))
        resources = tuple(pick(column, key=amounts.__getitem__) for column in columns)
        return group[0]._replace(resources=resources)

    def sift(group: Sequence[Ask]) -> Iterator[Ask]:
        if not fails(extreme(group, max)):
            return
        if len(group) == 1 or fails(extreme(group, min)):
            yield from group
        else:
            yield from sift(group[: len(group) // 2])
            yield from sift(group[len(group) // 2 :])

    amounts = Memo(amount_of)
    groups: defaultdict[Hashable, list[Ask]] = defaultdict(list)
    for ask in asks:
        kinds = tuple([each[0] if amounts[each] else each for each in ask.resources])
        groups[kinds, ask.queues, ask.environment, ask.slots, ask.refused].append(ask)
    return {ask for group in groups.values() for ask in sift(group)}
