"""The answer of `report`: a period's figures, compared with those of the period before.

Each of the two periods is read once and separately, so that each knows which jobs it lacks.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, Optional

from gmond_batch.answers.report.endings import Endings, EndingTally
from gmond_batch.answers.report.fullness import ALL_GPUS, Fullness, FullnessTally, Resource
from gmond_batch.answers.report.owners import Ranking, Use, UseTally, ranking
from gmond_batch.answers.report.periods import Period, so_far
from gmond_batch.answers.report.waits import QueueWaits, WaitTally
from gmond_batch.answers.totals import Part, Reading, Row, Selection
from gmond_batch.answers.waste.past import WasteSince, WasteTally
from gmond_batch.backends import Backend
from gmond_batch.errors import Error
from gmond_batch.model.history import Missing, MissingKind
from gmond_batch.system.durations import DAY
from gmond_batch.system.progress import Progress, unseen

#: If a period begins with this long a time without a job, the records may begin only after it.
_LONGEST_SILENCE = 3 * DAY


class Gaps(NamedTuple):
    """What the history lacks of a period."""

    missing: Sequence[Missing] = ()
    #: When the records begin, if that is after the period does. Its end, if there are none.
    records_begin: Optional[int] = None

    @property
    def exist(self) -> bool:
        return bool(self.missing or self.records_begin)

    def may_cover(self, period: Period) -> bool:
        """Whether the history may lack all jobs of that period."""
        return bool(self.missing) or period.until <= (self.records_begin or 0)


class PeriodReport(NamedTuple):
    scheduler: str
    made: int
    #: The period that was asked for, and what has passed of it.
    asked: Period
    period: Period
    gaps: Gaps
    before: Period
    gaps_before: Gaps
    total: Row
    #: `None` if the periods cannot be compared, as one of them has gaps.
    total_before: Optional[Row]
    #: The CPUs, then the GPUs by type.
    fullness: list[Fullness]
    #: `None` on a cluster without GPUs.
    all_gpus: Optional[Fullness]
    #: Whether the GPUs have types that the history does not name for every run.
    lacks_gpu_types: bool
    cpu_owners: Ranking
    gpu_owners: Ranking
    #: How many users ran jobs.
    active_users: int
    queues: list[QueueWaits]
    endings: Endings
    waste: WasteSince
    notes: Sequence[str]

    @property
    def is_over(self) -> bool:
        return self.period == self.asked


def period_report(
    backend: Backend,
    asked: Period,
    *,
    cluster: Optional[str] = None,
    cut: bool = True,
    progress: Progress = unseen,
) -> PeriodReport:
    """Read both periods and build the report. Raises `errors.Error`.

    With `cut`, only the largest accounts and users are named.
    """
    now = int(backend.runner.now())
    period, before = so_far(asked, now)
    books = _Books(backend, period, cluster, progress)
    waits, endings, wasted = WaitTally(), EndingTally(), WasteTally(backend, books.reading)
    for part in books.reading:
        books.add(part)
        waits.add(part)
        endings.add(part)
        wasted.add(part)
    waste, use = wasted.waste(), books.use()

    earlier, gaps_before = _read_before(backend, before, cluster, progress)
    gaps = books.gaps(follows_jobs=bool(earlier and earlier.has_jobs))
    if gaps.exist or gaps_before.exist:
        earlier = None
    use_before = earlier.use() if earlier else None

    def fullness(resource: Resource) -> Fullness:
        found = books.fullness(resource, gaps)
        if earlier is None or (resource != ALL_GPUS and resource not in earlier.resources):
            return found
        return found._replace(share_before=earlier.fullness(resource, gaps_before).whole.share)

    resources = books.resources
    return PeriodReport(
        scheduler=backend.title,
        made=now,
        asked=asked,
        period=period,
        gaps=gaps,
        before=before,
        gaps_before=gaps_before,
        total=use.accounts.total,
        total_before=use_before.accounts.total if use_before else None,
        fullness=[fullness(resource) for resource in resources],
        all_gpus=fullness(ALL_GPUS) if any(each.is_gpu for each in resources) else None,
        lacks_gpu_types=books.lacks_gpu_types,
        cpu_owners=ranking(use, use_before, of_gpus=False, cut=cut),
        gpu_owners=ranking(use, use_before, of_gpus=True, cut=cut),
        active_users=use.active_users,
        queues=waits.queues(),
        endings=endings.endings(),
        waste=waste,
        notes=books.reading.notes,
    )


class _Books:
    """The sums that both periods need. Add each part of `reading` before asking for any sum."""

    def __init__(
        self, backend: Backend, period: Period, cluster: Optional[str], progress: Progress
    ) -> None:
        self.reading = Reading(backend, Selection(*period, cluster=cluster), progress)
        self._use, self._fullness = UseTally(), FullnessTally(period)

    def add(self, part: Part) -> None:
        self._use.add(part)
        self._fullness.add(part)

    @property
    def has_jobs(self) -> bool:
        return self.reading.first_use < self.reading.until

    @property
    def resources(self) -> list[Resource]:
        return self._fullness.resources(self.reading)

    @property
    def lacks_gpu_types(self) -> bool:
        return self._fullness.lacks_types(self.reading)

    def use(self) -> Use:
        return self._use.use(self.reading)

    def fullness(self, resource: Resource, gaps: Gaps) -> Fullness:
        begin = gaps.records_begin or 0
        sizes = [size._replace(since=max(size.since, begin)) for size in self.reading.sizes]
        return self._fullness.fullness(resource, sizes, gaps.may_cover)

    def gaps(self, *, follows_jobs: bool = False) -> Gaps:
        """Tell what the history lacks. `follows_jobs` is whether earlier jobs are on record."""
        reading, begin = self.reading, None
        is_silent = not self.has_jobs or reading.first_use - reading.since > _LONGEST_SILENCE
        if reading.size_is_on_record:
            begin = reading.sizes[0].since
        elif is_silent and not follows_jobs and not reading.missing:
            begin = reading.first_use
        return Gaps(reading.missing, None if begin == reading.since else begin)


def _read_before(
    backend: Backend, before: Period, cluster: Optional[str], progress: Progress
) -> tuple[Optional[_Books], Gaps]:
    """Read the period before. If that fails, the report only lacks its comparison."""

    def renamed(_task: str, done: int, total: int) -> None:
        progress("Reading the period before", done, total)

    try:
        books = _Books(backend, before, cluster, renamed)
        for part in books.reading:
            books.add(part)
    except Error as error:
        return None, Gaps([Missing(MissingKind.UNREADABLE, f"Its jobs cannot be read: {error}.")])
    return books, books.gaps()
