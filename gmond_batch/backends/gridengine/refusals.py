"""Where a job may not run, however empty the cell is: by the queues' lists, or by `qstat -j`.

A place is named as `queue`, `queue@host`, `*@host` or `*`.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple, Optional

from gmond_batch.backends.gridengine.config import ACCESS_LISTS, listed_names, passes
from gmond_batch.backends.gridengine.rules import Rules
from gmond_batch.backends.parsing.records import Memo

_DENIED = re.compile(
    r"(?:has no permission for|the correct project to run in|is not allowed to run in) "
    r'(?:cluster )?(queue|host) "([^"]+)"'
)
_WRONG_TYPE = re.compile(r'cannot run in queue(?: instance)? "([^"]+)" because it is not of type')
_NO_ENVIRONMENT = re.compile(r'no access to PE "([^"]+)"')
_OWNER = "does not admit its owner"
_PROJECT = "does not admit its project, or the lack of one"

#: Whether one set of lists admits a job's owner, and its project. `None` is not known.
_Verdict = tuple[Optional[bool], Optional[bool]]


class Access(NamedTuple):
    #: A sentence for each place that refuses the job.
    sentences: Mapping[str, str]
    refused: frozenset[str]
    #: The places that have lists, and are known to admit the job.
    admitted: frozenset[str]


class Lists:
    """The queues' `user_lists`, `projects` and their opposites."""

    def __init__(self, rules: Optional[Rules]) -> None:
        self._rules = rules
        self._places = defaultdict(list)
        for place, settings in rules.queues.items() if rules else ():
            lists = tuple(tuple(listed_names(settings[key])) for key in ACCESS_LISTS)
            if any(lists):
                self._places[lists].append(place)
        self._access = Memo[tuple[_Verdict, ...], Access](self._gather)

    def access(self, user: str, project: Optional[str]) -> Access:
        """`project` is empty for a job without one, and `None` if it is not known."""

        def has_user(name: str) -> Optional[bool]:
            return self._rules.has_member(name, user) if self._rules else None

        def is_project(name: str) -> Optional[bool]:
            return None if project is None else name == project

        verdicts = tuple(
            (passes(users, other_users, has_user), passes(projects, other_projects, is_project))
            for users, other_users, projects, other_projects in self._places
        )
        return self._access[verdicts]

    def _gather(self, verdicts: tuple[_Verdict, ...]) -> Access:
        sentences, admitted = {}, []
        for (by_owner, by_project), places in zip(verdicts, self._places.values()):
            if by_owner and by_project:
                admitted += places
            elif False in (by_owner, by_project):
                refusal = _OWNER if by_owner is False else _PROJECT
                sentences.update({place: f"Queue {place} {refusal}." for place in places})
        return Access(sentences, frozenset(sentences), frozenset(admitted))


def in_messages(messages: Iterable[str]) -> dict[str, str]:
    """A sentence for each place that the scheduler says refuses the job."""
    sentences = {}
    for message in messages:
        if match := _WRONG_TYPE.search(message):
            sentences[match[1]] = f"Queue {match[1]} takes no jobs of its type (qtype)."
        elif match := _DENIED.search(message):
            kind, name = match.groups()
            place = name
            if kind == "host":
                place = "*" if name == "global" else f"*@{name}"
            refusal = _OWNER if "permission" in match[0] else _PROJECT
            sentences[place] = f"{kind.title()} {name} {refusal}."
    return sentences


def environments(messages: Iterable[str]) -> set[str]:
    """The parallel environments that do not admit the job's owner."""
    return {match[1] for match in map(_NO_ENVIRONMENT.search, messages) if match}
