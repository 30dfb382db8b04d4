"""Why a job waits."""

from __future__ import annotations

from typing import NamedTuple, Optional


class Details(NamedTuple):
    """What a scheduler can add, on demand, to what a Snapshot says of a pending job."""

    #: Its own words, if it has better ones than `Job.reason`.
    reason: Optional[str] = None
    #: What blocks the job, with figures, as whole sentences.
    blockers: tuple[str, ...] = ()
    #: When it expects to start the job, if that is an honest forecast.
    start: Optional[int] = None
    #: What the user can do, as whole sentences.
    advice: tuple[str, ...] = ()
