"""A backend that passes on only what one visitor may see."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator, Sequence
from typing import Callable, Optional

from gmond_batch.backends import Backend, Scope
from gmond_batch.errors import Error, LimitError
from gmond_batch.model import Job, Placement, Snapshot
from gmond_batch.model.explanation import Explanation, Standing
from gmond_batch.model.history import History, HistoryQuery, Resource, Run
from gmond_batch.web.sight import Sight

#: The attributes of the real backend that the answers read.
_FACTS = ("name", "title", "queue_word", "task_id", "array_id", "lists_cards")


class Shield(Backend):
    """Only the methods below reach the real backend. The others answer as if nothing were known."""

    def __init__(
        self,
        real: Backend,
        sight: Sight,
        snapshot: Callable[[], Snapshot],
        explain: Callable[[str], Optional[Explanation]],
        most_runs: Optional[int],
    ) -> None:
        """`snapshot` gives the visitor's part of the shared poll, and `explain` why a job waits."""
        runner = copy.copy(real.runner)
        # The answers take the runner's user for the one who asks. A recording is a frozen class.
        object.__setattr__(runner, "user", sight.user or runner.user)
        super().__init__(runner, real.settings)
        for fact in _FACTS:
            setattr(self, fact, getattr(real, fact))
        self._real = real
        self._sight = sight
        self._snapshot = snapshot
        self._explain = explain
        self._most_runs = most_runs

    def poll(self, scope: Scope) -> Snapshot:
        return self._snapshot()

    def history(self, query: HistoryQuery) -> History:
        history = self._sight.history(self._real, query)
        if self._most_runs is not None:
            history.runs = _at_most(self._most_runs, history.runs)
        return history

    def explain(self, job_id: str) -> Explanation:
        return self._explain(job_id) or Explanation(job_id, Standing.UNKNOWN, "")

    def locate(self, jobs: Sequence[Job]) -> dict[Job, tuple[Placement, ...]]:
        return self._real.locate(jobs)

    def directive(self, resource: Resource, wanted: Run) -> Optional[str]:
        return self._real.directive(resource, wanted)

    def drain_command(self, host: str, reason: str) -> Optional[list[str]]:
        return self._real.drain_command(host, reason)

    def programs(self) -> tuple[str, ...]:
        return ()

    def detect(self) -> Optional[str]:
        return None


class WithoutHistory(Shield):
    """A shield that asks the scheduler nothing, for use while a slow history is awaited."""

    def history(self, query: HistoryQuery) -> History:
        raise Error(f"{self.title} has not answered yet")

    def locate(self, jobs: Sequence[Job]) -> dict[Job, tuple[Placement, ...]]:
        return {}


def _at_most(most: int, runs: Iterable[Run]) -> Iterator[Run]:
    for count, run in enumerate(runs, 1):
        if count > most:
            raise LimitError(f"it has over {most:,} runs; choose a shorter period, or one user")
        yield run
