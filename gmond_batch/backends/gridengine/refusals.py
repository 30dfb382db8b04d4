"""Read from the scheduler's messages where a job may not run, however empty the cell is."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple, Optional

_DENIED = re.compile(
    r"(?:has no permission for|the correct project to run in|is not allowed to run in) "
    r'(?:cluster )?(queue|host) "([^"]+)"'
)
_WRONG_TYPE = re.compile(r'cannot run in (queue)(?: instance)? "([^"]+)" because it is not of type')
_NO_ENVIRONMENT = re.compile(r'no access to PE "([^"]+)"')


class Refusal(NamedTuple):
    #: The queue instances, as `-q` would name them.
    pattern: str
    sentence: str


def of_place(message: str) -> Optional[Refusal]:
    if match := _WRONG_TYPE.search(message):
        return Refusal(match[2], f"Queue {match[2]} takes no jobs of its type (qtype).")
    if match := _DENIED.search(message):
        kind, name = match.groups()
        whom = "its owner" if "permission" in match[0] else "its project, or the lack of one"
        pattern = name if kind == "queue" else "*" if name == "global" else f"*@{name}"
        return Refusal(pattern, f"{kind.title()} {name} does not admit {whom}.")
    return None


def environments(messages: Iterable[str]) -> set[str]:
    """The parallel environments that do not admit the job's owner."""
    return {match[1] for match in map(_NO_ENVIRONMENT.search, messages) if match}
