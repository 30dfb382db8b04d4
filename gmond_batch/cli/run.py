"""Publish everything without the module, for a gmond that has no loader or is on another host.

It stays in the foreground, logs to stderr and stops on SIGTERM.
"""

from __future__ import annotations

import argparse
import os
import signal
import sys

from gmond_batch.cli import complain, options
from gmond_batch.collector.identity import Identity, Role
from gmond_batch.collector.log import Log
from gmond_batch.collector.service import Service
from gmond_batch.errors import SettingError
from gmond_batch.module import SEVERITIES
from gmond_batch.settings import PAGES, SETTINGS, Settings

EXAMPLE = """\
gmond-batch run --backend slurm --job-metrics monarch
gmond-batch run --backend slurm --listen :9780
gmond-batch run --backend slurm --no-push --textfile /var/lib/prometheus/node-exporter/batch.prom"""


def configure(parser: argparse.ArgumentParser) -> None:
    unused = {"command", "startup_wait", "max_registered", *options.settings_in(PAGES)}
    options.add_settings(parser, [name for name in SETTINGS if name not in unused], also=SETTINGS)


def run(args: argparse.Namespace) -> int:
    settings = options.settings_of(args, publishing=True)
    if not settings.names_a_source:
        raise SettingError("name what to publish, as in: gmond-batch run --backend slurm")
    if not (settings.push or settings.textfile or settings.listen):
        raise SettingError("with push = no and no --textfile or --listen there is nothing to do")
    options.leave_root(settings.user)
    # `doctor` compares the flags alone with those in the unit.
    identity = Identity.of(Role.SERVICE, Settings().with_params(options.flag_params(args)))
    service = Service(settings, Log(_write, settings.log_level), identity)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: service.stop())
    service.run()
    return 0


def _write(level: str, text: str) -> None:
    if os.environ.get("JOURNAL_STREAM"):
        print(f"<{SEVERITIES[level]}>{text}", file=sys.stderr)
    else:
        complain(text)
