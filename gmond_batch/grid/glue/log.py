"""Messages. A BDII throws stderr away, so sites describe a log in scheduler.conf itself."""

from __future__ import annotations

import configparser
import contextlib
import logging.config
import sys
from typing import Callable, Optional

Warn = Callable[[str], None]


def site_log(parser: configparser.RawConfigParser, warn: Warn) -> Optional[logging.Logger]:
    """The log that the file describes in the format of `logging.config.fileConfig`, if any."""
    if not parser.has_section("loggers"):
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
