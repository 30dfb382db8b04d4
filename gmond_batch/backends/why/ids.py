"""Job ids as people type them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple, Optional

from gmond_batch.errors import SettingError
from gmond_batch.model import EndedJob, Job

_ID = re.compile(
    r"""(?:(?P<queue>[^#\s]+)\#)?              # HTCondor's global ids begin with the schedd
        (?P<number>\d{1,18})
        (?: _(?P<task>\d{1,12})                # 123_4
          | \.(?P<dotted>\d{1,12})(?!\.\d)     # 123.4, but not a server's address
          | _?\[(?P<element>\d{1,12})\]        # 123[4]
          | \+(?P<component>\d{1,4})           # 123+1, of a heterogeneous job
          | _?\[[\d,:%.-]*\]? | _\*            # 123[], 123_[5-9%2]: the whole array
          | \.\d+-\d+(?::\d+)?                 # 123.5-9:1
        )?
        (?:[.@\#][\w.@*-]*)?                   # a server, a step or a time of submission
    """,
    re.VERBOSE | re.ASCII,
)
_RANGE = re.compile(r"(\d{1,12})(?:-(\d{1,12})(?::([1-9]\d{0,11}))?)?", re.ASCII)


class JobId(NamedTuple):
    number: str
    task: Optional[str] = None
    queue: Optional[str] = None
    #: Whether the task followed a dot. For a job that is no array, that names one of its steps.
    dotted: bool = False


def parse(text: str) -> JobId:
    match = _ID.fullmatch(text.strip())
    if not match:
        raise SettingError(f"{text[:60]!r} is not a job id, such as 123, 123_4, 123[4] or 123.4")
    # The components of a heterogeneous job have consecutive numbers.
    number = int(match["number"]) + int(match["component"] or 0)
    task = match["task"] or match["dotted"] or match["element"]
    return JobId(str(number), task and str(int(task)), match["queue"], bool(match["dotted"]))


def find_listed(wanted: JobId, jobs: Sequence[Job]) -> list[Job]:
    """The records that an id stands for. A task is cut out of a record of several."""
    number = wanted.number
    family = [job for job in jobs if job.id == number or job.serial == number]
    if wanted.queue:
        family = [job for job in family if wanted.queue in job.queues]
    is_array = any(job.task or job.indices or job.tasks > 1 for job in family)
    if wanted.task is None or (wanted.dotted and not is_array):
        return family
    return [job for job in family if job.task == wanted.task] or [
        job._replace(task=wanted.task, tasks=1, indices=None)
        for job in family
        if job.task is None and _holds(job, int(wanted.task))
    ]


def find_ended(wanted: JobId, jobs: Sequence[EndedJob]) -> list[EndedJob]:
    family = [job for job in jobs if job.id == wanted.number]
    is_array = any(job.task or job.tasks > 1 for job in family)
    if wanted.task is None or (wanted.dotted and not is_array):
        return family
    return [job for job in family if job.task == wanted.task]


def tasks_before(task: Optional[str], indices: Optional[str]) -> int:
    """How many of a record's tasks have a lower index."""
    if not (task and task.isdigit() and indices):
        return 0
    return sum(len(range(s.start, min(s.stop, int(task)), s.step)) for s in spans(indices))


def _holds(job: Job, task: int) -> bool:
    """Whether a task is among those of a record, or may be."""
    if job.indices is None:
        return job.tasks > 1
    return any(task in span for span in spans(job.indices))


def spans(indices: str) -> list[range]:
    return [
        range(int(first), int(last or first) + 1, int(step or 1))
        for first, last, step in _RANGE.findall(indices)
    ]
