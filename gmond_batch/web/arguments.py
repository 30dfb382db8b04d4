"""Read and check a URL's arguments. Only what passes here can reach a scheduler's command."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import Generic, NamedTuple, Optional, TypeVar

from flask import request
from werkzeug.exceptions import BadRequest

from gmond_batch.backends.why import ids
from gmond_batch.errors import Error
from gmond_batch.system import hostlist, moments
from gmond_batch.system.durations import DAY

V = TypeVar("V")

ROWS_PER_PAGE = 100
_NAME = re.compile(r"\w[\w.@+:/ -]{0,127}")
_MOST_NAMES, _MOST_HOSTS = 20, 10_000
_LONGEST_TEXT = 200
#: In characters. Escaped in a URL, such a list still fits into Apache's 8,190.
LONGEST_HOSTS = 2500
_LARGEST_NUMBER = 1e9


def text(key: str, longest: int = _LONGEST_TEXT) -> str:
    """Return an argument, or an empty text. It is unchecked, so it must not reach a command."""
    value = request.args.get(key, "").strip()
    if len(value) > longest:
        raise BadRequest(f"The {key} is over {longest:,} characters long.")
    return value


def is_name(word: str) -> bool:
    return _NAME.fullmatch(word) is not None


def names(key: str) -> tuple[str, ...]:
    """Return the users, accounts or queues of an argument, which separates them by commas."""
    found = [word.strip() for word in text(key).split(",") if word.strip()]
    return _checked(key, found, _MOST_NAMES)


def hosts(key: str, *, patterns: bool = False) -> tuple[str, ...]:
    """Return the hosts of a list such as `node[001-004]`. With `patterns`, `gpu*` passes too."""
    typed = text(key, LONGEST_HOSTS)
    try:
        found = hostlist.expand(typed)
    except Error as error:
        raise BadRequest(f"The {key} is no list of hosts: {error}.") from None
    _checked(key, [name.replace("*", "x") for name in found] if patterns else found, _MOST_HOSTS)
    if len(found) > _MOST_NAMES and "*" in typed:
        raise BadRequest(f"The {key} has over {_MOST_NAMES} patterns.")
    return tuple(dict.fromkeys(found))


def _checked(key: str, found: Sequence[str], most: int) -> tuple[str, ...]:
    if len(found) > most:
        raise BadRequest(f"The {key} has over {most:,} names.")
    for word in found:
        if not is_name(word):
            raise BadRequest(f"{word[:60]!r} cannot be used as the {key}.")
    return tuple(dict.fromkeys(found))


def is_job_id(word: str) -> bool:
    try:
        ids.parse(word)
    except Error:
        return False
    return len(word) <= _LONGEST_TEXT and word.isprintable()


def choice(key: str, choices: Sequence[str]) -> str:
    """Return one of the choices. The first is the default."""
    value = text(key).lower() or choices[0]
    if value not in choices:
        raise BadRequest(f"The {key} must be one of: {', '.join(filter(None, choices))}.")
    return value


def number(key: str) -> float:
    """Return a number that is not negative. The default is 0."""
    try:
        value = float(text(key) or 0)
    except ValueError:
        value = math.nan
    if not 0 <= value <= _LARGEST_NUMBER:
        raise BadRequest(f"The {key} must be a number from 0 to {_LARGEST_NUMBER:,.0f}.")
    return value


class Period(NamedTuple):
    """A period as it was typed, so that "7d" is the same question a second later."""

    since: moments.Moment
    until: Optional[moments.Moment]

    def ends(self, now: float) -> tuple[int, int]:
        return moments.period(self.since, self.until, int(now))


def period(now: float, default: str, most_days: int) -> Period:
    """Return the period of `since` and `until`. `default` is the text of a missing `since`."""
    typed = Period(_moment("since", default), _moment("until", "") if text("until") else None)
    try:
        since, until = typed.ends(now)
    except Error:
        raise BadRequest("The period must begin in the past, and before its end.") from None
    if min(until, int(now)) - since > most_days * DAY:
        raise BadRequest(f"The period is over {most_days} days long. Choose a shorter one.")
    return typed


def _moment(key: str, default: str) -> moments.Moment:
    moment = moments.parse(text(key) or default)
    if moment is None:
        raise BadRequest(f"The {key} is not a time such as {moments.EXAMPLES}.")
    return moment


class Page(Generic[V]):
    """The part of a long list that the argument `page` names."""

    def __init__(self, rows: Sequence[V]) -> None:
        self.total = len(rows)
        self.last = max(math.ceil(len(rows) / ROWS_PER_PAGE), 1)
        self.number = min(max(int(number("page")), 1), self.last)
        self.skipped = (self.number - 1) * ROWS_PER_PAGE
        self.rows = list(rows[self.skipped : self.skipped + ROWS_PER_PAGE])

    def as_object(self) -> dict[str, int]:
        return {"page": self.number, "pages": self.last, "total_rows": self.total}
