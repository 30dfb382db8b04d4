"""Record one poll, even one that fails, so that it can be replayed with --replay.

With --job, it also records what `job` and `why` ask about that job.
Jobs' environments and command lines are left out. Names are not.
"""

from __future__ import annotations

import argparse
import shlex
from pathlib import Path

from gmond_batch.backends.why import ids
from gmond_batch.cli import options
from gmond_batch.doctor import capture
from gmond_batch.settings import SETTINGS
from gmond_batch.system.text import printable

EXAMPLE = """gmond-batch capture /tmp/report
gmond-batch metrics --replay /tmp/report
gmond-batch capture /tmp/job-report --job 123"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s DIR [options]"
    parser.add_argument("folder", metavar="DIR", type=Path, help="a new or empty folder")
    parser.add_argument("--job", metavar="JOB", help="also what `job` and `why` ask about this job")
    shown = [*options.ASKING, *options.READING_CARDS, "idle_after", "card_order", "archive"]
    options.add_settings(parser, shown, also=SETTINGS)


def run(args: argparse.Namespace) -> int:
    if args.job is not None:
        ids.parse(args.job)
    settings = options.settings_of(args)
    options.leave_root(args.user)
    names = list(options.chosen_backends(settings))
    capture.prepare(args.folder)
    for name in names:
        outcome = capture.capture(name, settings, args.folder, args.job)
        failure = "" if outcome.ok else f", whose poll failed: {outcome.error}"
        print(printable(f"recorded {name}{failure}"))
        for part, why in outcome.errors.items():
            print(printable(f"    {part} failed: {why}"))
    folder = printable(shlex.quote(str(args.folder)))
    replay = f"job {shlex.quote(args.job.strip())}" if args.job else "metrics"
    print(
        f"\n{folder} holds the names of users, accounts, jobs and hosts, and only you can read it."
        f"\nLook through it before you share it. To replay it:\n"
        f"    gmond-batch {printable(replay)} --replay {folder}"
    )
    return 0
