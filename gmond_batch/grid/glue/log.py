"""Messages. A BDII throws stderr away, so sites describe a log in scheduler.conf itself."""

from __future__ import annotations

import configparser
import contextlib
import logging.config
import os
import re
import sys
from pathlib import Path
from typing import Callable, Optional

from gmond_batch.system import files

Warn = Callable[[str], None]

#: A handler's first argument, or its `filename`.
_FILE_NAME = re.compile(r"""(?:\(|filename\W?\s*[:=])\s*["']([^"'\0]+)""")


def site_log(parser: configparser.RawConfigParser, warn: Warn) -> Optional[logging.Logger]:
    """The log that the file describes in the format of `logging.config.fileConfig`, if any."""
    if not parser.has_section("loggers"):
        return None
    if os.geteuid() == 0 and (opening := _opening(parser)):
        warn(f"root writes no log of [loggers], as {opening}; run this as the BDII's user")
        return None
    try:
        # A handler for `sys.stdout` would write into the LDIF.
        with contextlib.redirect_stdout(sys.stderr):
            logging.config.fileConfig(parser)
    except Exception as error:  # The format allows any expression, so any failure.
        warn(f"cannot set up the log of [loggers]: {type(error).__name__}: {error}")
        return None
    root = logging.getLogger()
    # Every message goes to stderr as it is.
    kept = [h for h in root.handlers if getattr(h, "stream", None) is not sys.stderr]
    root.handlers = kept
    return root if kept else None


def _opening(parser: configparser.RawConfigParser) -> Optional[str]:
    """How another user could put a link in the place of a log. `logging` would follow it."""
    for handler in parser.sections():
        options = dict(parser.items(handler, raw=True))
        file = _FILE_NAME.search(options.get("kwargs", "") + options.get("args", ""))
        if file and "FileHandler" in options.get("class", ""):
            opening = files.other_writer(Path(file[1]).parent)
            if opening:
                return opening
    return None
