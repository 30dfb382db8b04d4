"""Values as PBS writes them. A parser raises `ValueError` for anything else, or says otherwise."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import partial
from typing import Callable, Optional, TypeVar

from gmond_batch.backends.parsing.records import Memo
from gmond_batch.backends.parsing.values import duration, or_none
from gmond_batch.model import CpuUse, JobState

V = TypeVar("V")

_SIZE = re.compile(r"(\d{1,20})([kmgtpe]?)([bw]?)", re.A | re.I)
_JOB_ID = re.compile(r"(\d{1,20})(?:\[(\d{0,12})\])?(?:[.@]\S+)?", re.A)
_STATES = {
    "R": JobState.RUNNING,
    "E": JobState.EXITING,
    "S": JobState.SUSPENDED,
    **dict.fromkeys("QHWT", JobState.PENDING),
}


def size(text: str, word: int) -> int:
    """The bytes of `16gb`, `512mw` or `1024`, where a word has `word` of them."""
    match = _SIZE.fullmatch(text)
    if not match:
        raise ValueError(f"{text[:40]!r} is not a size")
    power = " kmgtpe".index(match[2].lower() or " ")
    return (int(match[1]) << 10 * power) * (word if match[3].lower() == "w" else 1)


def integer(text: str) -> int:
    if not re.fullmatch(r"[-+]?[0-9]{1,20}", text):
        raise ValueError(f"{text[:40]!r} is not a whole number")
    return int(text)


def epoch(text: Optional[str]) -> Optional[int]:
    """Read a time in epoch seconds, or return `None` if it is absent or unreadable."""
    return int(text) if text and text.isdecimal() and len(text) <= 11 else None


def job_id(text: str) -> tuple[str, Optional[str]]:
    """The number and the index of `12[3].server`. A whole array's index is empty."""
    match = _JOB_ID.fullmatch(text)
    if not match:
        raise ValueError("a job's id is not a number")
    return match[1], match[2]


def job_state(letter: str, *, placed: bool) -> JobState:
    """The state of an unfinished job. One that we have not met goes by whether it has hosts."""
    if letter in _STATES:
        return _STATES[letter]
    if len(letter) != 1 or not letter.isalpha():
        raise ValueError("a job's state is not a letter")
    return JobState.RUNNING if placed else JobState.PENDING


def owner(text: str) -> str:
    """The user of `user@host`. A user's name may itself hold a domain."""
    return text.rpartition("@")[0] or text


def cpu_use(job: Mapping[str, str]) -> Optional[CpuUse]:
    """Read the CPU time that a running job's node last reported, if it has reported yet."""
    cpu_time = or_none(duration, job.get("resources_used.cput"))
    wall_time = or_none(duration, job.get("resources_used.walltime"))
    return None if cpu_time is None or wall_time is None else CpuUse(cpu_time, wall_time)


def optional(parse: Callable[[str], V]) -> Memo[Optional[str], Optional[V]]:
    """Cache `or_none(parse, text)` for each distinct text."""
    return Memo(partial(or_none, parse))
