"""Say why a job has not started, what blocks it, when it may start and what to do.

With no job, it explains your own pending jobs. Several jobs get a line each, the broken ones first.
Exits with 1 if a job is hidden or unknown, or if the scheduler cannot be asked.
"""

from __future__ import annotations

import argparse
import json
import shutil
import sys
from collections.abc import Sequence

from gmond_batch.answers import why
from gmond_batch.backends import Backend
from gmond_batch.backends.why import ids
from gmond_batch.cli import options
from gmond_batch.errors import SettingError
from gmond_batch.model.explanation import Explanation
from gmond_batch.settings import POLLING, Settings
from gmond_batch.system import words
from gmond_batch.system.text import printable
from gmond_batch.views import why as view

EXAMPLE = "gmond-batch why 123\ngmond-batch why -u user2 -p gpu\ngmond-batch why --demo --all"

_WIDEST = 100


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [JOB ...] [options]"
    parser.add_argument(
        "jobs", nargs="*", metavar="JOB", help="such as 123, 123_4, 123[4].server or 123.4"
    )
    options.add_owner(parser, "explain these users' pending jobs")
    parser.add_argument("--all", action="store_true", help="explain everyone's pending jobs")
    options.add_queue(parser)
    parser.add_argument("-l", "--long", action="store_true", help="whole answers, not a table")
    options.add_format(parser, text="json is an object for one JOB, else a list of them")
    options.add_settings(parser, options.ASKING, also=options.settings_in(POLLING))


def run(args: argparse.Namespace) -> int:
    job_ids = options.split_ids(args.jobs)
    if job_ids and (args.owner or args.me or args.all or args.queue):
        raise SettingError("name jobs, or give --owner, --me, --all or --queue, but not both")
    if args.all and (args.owner or args.me):
        raise SettingError("give --all, or --owner or --me, but not both")
    for job_id in job_ids:
        ids.parse(job_id)
    settings = options.settings_of(args)
    options.leave_root(args.user)
    if job_ids:
        schedulers = _schedulers(settings)
        found = why.about_jobs(schedulers, job_ids)
    else:
        schedulers = list(options.chosen_schedulers(settings).values())
        found = _pending(schedulers, args)
    if args.format == "json":
        objects = [view.as_object(answer) for answer in found]
        print(json.dumps(objects[0] if len(job_ids) == 1 else objects))
    elif found:
        print(_as_text(why.worst_first(found), args.long))
    else:
        print(printable(_none_pending(_owners(args, schedulers[0]), args.queue)))
    return 0 if all(answer.found for answer in found) else 1


def _schedulers(settings: Settings) -> list[Backend]:
    """An id is looked for in all of them, even in the demo's unrelated clusters."""
    if settings.demo and not settings.backends:
        return [each for each in options.chosen_backends(settings).values() if not each.per_host]
    return list(options.chosen_schedulers(settings).values())


def _owners(args: argparse.Namespace, backend: Backend) -> tuple[str, ...]:
    """Whose jobs are asked about. An empty tuple stands for everyone."""
    return () if args.all else options.owners_of(args, backend) or (backend.runner.user,)


def _pending(schedulers: Sequence[Backend], args: argparse.Namespace) -> list[Explanation]:
    found = []
    for backend in schedulers:
        pending = why.about_pending(backend, _owners(args, backend), args.queue)
        # Whoever made a recording is not the one who asks now, and seldom has jobs.
        if backend.settings.is_recorded and not (pending.answers or args.owner or args.me):
            pending = why.about_pending(backend, (), args.queue)
        found.append(pending)
    first = schedulers[0]
    users = (user for pending in found for user in pending.users)
    options.check_owners(options.owners_of(args, first), first, users)
    if queues := [queue for pending in found for queue in pending.queues]:
        options.check_queues(args.queue, queues)
    return [answer for pending in found for answer in pending.answers]


def _as_text(answers: Sequence[Explanation], long: bool) -> str:
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else None
    if long or len(answers) == 1:
        return "\n\n".join(view.as_text(each, width and min(width, _WIDEST)) for each in answers)
    return f"{view.as_table(answers, width)}\nFor what to do, name one job, or add --long."


def _none_pending(owners: Sequence[str], queues: Sequence[str]) -> str:
    who = f"{words.listed(owners)} {'has' if len(owners) == 1 else 'have'} no"
    where = f" in {words.listed(queues, word='or')}" if queues else ""
    return f"{who if owners else 'Nobody has a'} pending job{where}."
