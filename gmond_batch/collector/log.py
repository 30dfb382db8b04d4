"""Log a message when a state changes, and not again at every poll."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Callable, Optional

from gmond_batch.system.text import printable

LEVELS = ("debug", "info", "warning", "error")

#: A count or a time, which differs from poll to poll. The digits in node002 or job 7 are neither.
_VARYING = re.compile(
    r"(?<![\w.-])\d[\d,.]*(?= (?:m?s|seconds?|minutes?|hours?|of|[a-z]*(?:job|record)s?)\b)"
    r"|(?<= of )\d[\d,]*(?![\w.-])"
    r"|(?:\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d(?:\.\d+)?"
)


class Log:
    def __init__(self, write: Callable[[str, str], None], least: str = "info") -> None:
        self._write = write
        self._levels = LEVELS[LEVELS.index(least) :]
        self._standing: dict[tuple[str, str], set[str]] = {}

    def say(self, level: str, text: str) -> None:
        if level in self._levels:
            self._write(level, printable(text))

    def state(self, topic: str, error: Optional[str], mended: str = "") -> None:
        """Report a topic's error when it begins or changes, and `mended` when it ends."""
        if mended and not error and self._standing.get(("error", topic)):
            self.say("info", mended)
        self._say_new("error", topic, [error] if error else [])

    def warnings(self, topic: str, current: Iterable[str]) -> None:
        """Log a topic's warnings, except for those that it also had last time."""
        self._say_new("warning", topic, current)

    def _say_new(self, level: str, topic: str, messages: Iterable[str]) -> None:
        # A message that differs only in a count or a time tells nothing new.
        gists = {_VARYING.sub("0", message): message for message in messages}
        for gist, message in gists.items():
            if gist not in self._standing.get((level, topic), ()):
                self.say(level, message)
        self._standing[level, topic] = set(gists)
