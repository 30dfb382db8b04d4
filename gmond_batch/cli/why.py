"""Say why a job has not started, what blocks it, when it may start and what to do.

With no job, it explains your own pending jobs, alike ones together. Exits with 1 if a job is
hidden or unknown, or if the scheduler cannot be asked.
"""

from __future__ import annotations

import argparse
import json
import shutil
import sys
from collections.abc import Sequence
from typing import Optional

from gmond_batch.answers import why
from gmond_batch.backends import Backend
from gmond_batch.backends.why import ids
from gmond_batch.cli import options
from gmond_batch.errors import SettingError
from gmond_batch.model.explanation import Explanation
from gmond_batch.settings import POLLING, SCHEDULER, SETTINGS, Settings
from gmond_batch.system.text import printable
from gmond_batch.views import why as answers

EXAMPLE = "gmond-batch why 123\ngmond-batch why 123_4 --format json\ngmond-batch why --demo"

_WIDEST = 100


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [JOB ...] [options]"
    parser.add_argument(
        "jobs", nargs="*", metavar="JOB", help="such as 123, 123_4, 123[4].server or 123.4"
    )
    whose = parser.add_mutually_exclusive_group()
    whose.add_argument("--owner", metavar="NAME", help="explain this user's pending jobs")
    whose.add_argument("--all", action="store_true", help="explain everyone's pending jobs")
    parser.add_argument(
        "--format",
        choices=["text", "json"],
        default="text",
        help="json is an object for one JOB, else a list of them [text]",
    )
    wanted = [name for name, s in SETTINGS.items() if s.group in (POLLING, SCHEDULER)]
    options.add_settings(parser, [*wanted, "path", "env", "user", "gmond_conf"])


def run(args: argparse.Namespace) -> int:
    if args.jobs and (args.owner or args.all):
        raise SettingError("name jobs, or give --owner or --all, but not both")
    if args.owner is not None and (not args.owner or "," in args.owner or args.owner.isdigit()):
        raise SettingError(f"--owner: {args.owner!r} is not one user's name")
    for job_id in args.jobs:
        ids.parse(job_id)
    settings = options.settings_of(args)
    options.leave_root(args.user)
    schedulers = _schedulers(settings)
    if args.jobs:
        found = [why.about_job(schedulers, job_id) for job_id in args.jobs]
    else:
        found = _pending(schedulers, args, settings)
    if args.format == "json":
        objects = [answers.as_object(answer) for answer in found]
        print(json.dumps(objects[0] if len(args.jobs) == 1 else objects))
    elif found:
        print("\n\n".join(answers.as_text(answer, _width()) for answer in found))
    else:
        who = "Nobody has a" if args.all else f"{args.owner or schedulers[0].runner.user} has no"
        print(printable(f"{who} pending job."))
    return 0 if all(answer.found for answer in found) else 1


def _schedulers(settings: Settings) -> list[Backend]:
    chosen = options.chosen_backends(settings)
    schedulers = [backend for backend in chosen.values() if not backend.per_host]
    if not schedulers:
        raise SettingError(f"{', '.join(chosen)} has no jobs; name a scheduler with --backend")
    return schedulers


def _pending(
    schedulers: Sequence[Backend], args: argparse.Namespace, settings: Settings
) -> list[Explanation]:
    # The demo's schedulers are not one site's.
    asked = schedulers[:1] if settings.demo and not settings.backends else schedulers
    found = []
    for backend in asked:
        own = why.about_pending(backend, () if args.all else [args.owner or backend.runner.user])
        # Whoever made a recording is not the one who asks now, and seldom has jobs.
        if not own and (settings.demo or settings.replay) and not args.owner:
            own = why.about_pending(backend)
        found += own
    return found


def _width() -> Optional[int]:
    return min(shutil.get_terminal_size().columns, _WIDEST) if sys.stdout.isatty() else None
