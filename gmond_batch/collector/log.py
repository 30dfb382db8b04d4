"""Messages, once for each change of state."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Callable, Optional

from gmond_batch.text import printable

LEVELS = ("debug", "info", "warning", "error")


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
        """Report those of a topic's warnings that it did not have last time."""
        self._say_new("warning", topic, current)

    def _say_new(self, level: str, topic: str, messages: Iterable[str]) -> None:
        # A message that differs only in a count or a time tells nothing new.
        gists = {re.sub(r"\d+", "0", message): message for message in messages}
        for gist, message in gists.items():
            if gist not in self._standing.get((level, topic), ()):
                self.say(level, message)
        self._standing[level, topic] = set(gists)
