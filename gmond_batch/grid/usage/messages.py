"""Where the meter's messages go: to the user, and to the day's file in LogFolder."""

from __future__ import annotations

import contextlib
import logging
import time
from collections.abc import Iterator
from typing import Callable

from gmond_batch.grid.usage import DAY, log
from gmond_batch.grid.usage.config import ProbeConfig
from gmond_batch.text import printable

#: How many messages of one kind the user gets. A backlog can have one for every job.
_REPEATS = 10


class _Console(logging.Handler):
    def __init__(self, say: Callable[[str], None], verbose: bool) -> None:
        super().__init__(logging.INFO if verbose else logging.WARNING)
        self._say = say
        self._verbose = verbose
        self._counts: dict[str, int] = {}

    def emit(self, record: logging.LogRecord) -> None:
        count = self._counts[record.msg] = self._counts.get(record.msg, 0) + 1
        if count <= _REPEATS or self._verbose or record.msg == "%s":
            warning = "warning: " if record.levelno == logging.WARNING else ""
            self._say(warning + record.getMessage())
        elif count == _REPEATS + 1:
            self._say("there are more such messages; --verbose shows them")


class _DayFile(logging.FileHandler):
    def format(self, record: logging.LogRecord) -> str:
        clock = time.strftime("%H:%M:%S %Z", time.localtime(record.created))
        return f"{clock} slurm_meter: {record.levelname.lower()}: {printable(record.getMessage())}"

    def handleError(self, record: logging.LogRecord) -> None:
        """A full disk must not keep records from being delivered."""


@contextlib.contextmanager
def to_user(say: Callable[[str], None], verbose: bool) -> Iterator[None]:
    log.setLevel(logging.INFO)
    with _attached(_Console(say, verbose)):
        yield


@contextlib.contextmanager
def to_file(config: ProbeConfig) -> Iterator[None]:
    handler: logging.Handler = logging.NullHandler()
    try:
        config.log_folder.mkdir(parents=True, exist_ok=True)
        handler = _DayFile(config.log_folder / time.strftime("%Y-%m-%d.log"), encoding="utf-8")
        expired = max(time.time() - config.log_days * DAY, 0)
        oldest = time.strftime("%Y-%m-%d.log", time.localtime(expired))
        for path in config.log_folder.glob("[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9].log"):
            if path.name < oldest:
                path.unlink()
    except OSError as error:
        log.warning("cannot keep the log: %s: %s", error.filename, error.strerror)
    with _attached(handler):
        yield


@contextlib.contextmanager
def _attached(handler: logging.Handler) -> Iterator[None]:
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)
        with contextlib.suppress(OSError):
            handler.close()
