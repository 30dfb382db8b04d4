"""The module's child process. It speaks JSON lines on its input and output."""

from __future__ import annotations

import argparse
import json
import signal
import sys

from gmond_batch.collector import report
from gmond_batch.collector.pipe import Line
from gmond_batch.collector.session import serve
from gmond_batch.errors import SettingError
from gmond_batch.settings import Settings

EXAMPLE = "gmond-batch metrics    # to see the figures yourself"


def configure(parser: argparse.ArgumentParser) -> None:
    # The module sends the settings on the input. `doctor` passes a backend and its params as JSON.
    parser.add_argument("--trial", nargs=2, help=argparse.SUPPRESS)


def run(args: argparse.Namespace) -> int:
    if args.trial:
        name, params = args.trial
        print(report.poll_once(name, _settings(params)).as_json())
        return 0
    # systemd signals us together with gmond, and the outputs must still be closed.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    serve(Line(0, 1))
    return 0


def _settings(params: str) -> Settings:
    try:
        return Settings().with_params(json.loads(params))
    except (ValueError, AttributeError):
        raise SettingError("--trial is for doctor, not for use by hand") from None
