"""Where the meter's messages go: to the user, and to the day's file in LogFolder."""

from __future__ import annotations

import contextlib
import logging
import os
import re
import time
from collections.abc import Iterator
from typing import Callable

from gmond_batch.grid.usage import log, trust
from gmond_batch.grid.usage.config import ProbeConfig
from gmond_batch.system import files
from gmond_batch.system.durations import DAY
from gmond_batch.system.text import printable

#: How many messages of one kind the user gets. A backlog can have one for every job.
_REPEATS = 10
_DAY_FILE = "%Y-%m-%d.log"


class _Console(logging.Handler):
    def __init__(self, say: Callable[[str], None], verbose: bool) -> None:
        super().__init__(logging.INFO if verbose else logging.WARNING)
        self._say = say
        self._verbose = verbose
        self._counts: dict[str, int] = {}

    def emit(self, record: logging.LogRecord) -> None:
        count = self._counts[record.msg] = self._counts.get(record.msg, 0) + 1
        # Messages that come ready-made, as "%s", are not of one kind.
        unlimited = self._verbose or record.msg == "%s" or hasattr(record, "every_time")
        if count <= _REPEATS or unlimited:
            warning = "warning: " if record.levelno == logging.WARNING else ""
            self._say(warning + record.getMessage())
        elif count == _REPEATS + 1:
            self._say("there are more such messages; --verbose shows them")


class _DayFile(logging.Handler):
    def __init__(self, descriptor: int) -> None:
        super().__init__()
        self._descriptor = descriptor

    def emit(self, record: logging.LogRecord) -> None:
        clock = time.strftime("%H:%M:%S %Z", time.localtime(record.created))
        line = (
            f"{clock} slurm_meter: {record.levelname.lower()}: {printable(record.getMessage())}\n"
        )
        # A full disk must not keep records from being delivered.
        with contextlib.suppress(OSError):
            os.write(self._descriptor, line.encode())


@contextlib.contextmanager
def to_user(say: Callable[[str], None], verbose: bool) -> Iterator[None]:
    log.setLevel(logging.INFO)
    with _attached(_Console(say, verbose)):
        yield


@contextlib.contextmanager
def to_file(config: ProbeConfig) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        try:
            with files.open_folder(config.log_folder, create=True) as folder:
                flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND
                descriptor = folder.open(time.strftime(_DAY_FILE), flags, files.PRIVATE)
                stack.callback(os.close, descriptor)
                stack.enter_context(_attached(_DayFile(descriptor)))
                _tidy_logs(folder, config.log_days)
        except OSError as error:
            log.warning("cannot keep the log in %s: %s", config.log_folder, error.strerror)
        yield


def _tidy_logs(folder: files.Folder, days: int) -> None:
    """Delete the old logs, and close the others to other users: they name jobs and their owners."""
    oldest = time.strftime(_DAY_FILE, time.localtime(max(time.time() - days * DAY, 0)))
    for name in folder.names():
        if not re.fullmatch(r"[0-9]{4}-[0-9]{2}-[0-9]{2}\.log", name):
            continue
        if name < oldest:
            folder.remove(name)
        else:
            trust.make_private(folder, name)


@contextlib.contextmanager
def _attached(handler: logging.Handler) -> Iterator[None]:
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)
        handler.close()
