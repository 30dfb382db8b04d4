"""The module's child process. It speaks JSON lines on its input and output."""

from __future__ import annotations

import argparse
import signal
import sys

from gmond_batch.collector.pipe import Line
from gmond_batch.collector.session import serve

EXAMPLE = "gmond-batch metrics    # to see the figures yourself"


def configure(parser: argparse.ArgumentParser) -> None:
    """It has no flags: the module sends the settings."""


def run(args: argparse.Namespace) -> int:
    # systemd signals us together with gmond, and the outputs must still be closed.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    serve(Line(0, 1))
    return 0
