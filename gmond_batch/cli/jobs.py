"""List jobs, present and past, with how each ended and the share of its request that it used.

Without --owner or --all it lists your own jobs. For root, and with --node or --at, it lists
everyone's. Exits with 1 if the list may lack jobs, and says why.
"""

from __future__ import annotations

import argparse
import json
import shutil
import sys

from gmond_batch.answers.jobs import JobFilter, JobList, list_jobs, with_allowances
from gmond_batch.backends import Backend
from gmond_batch.cli import complain, options
from gmond_batch.errors import Error, ReplyError, SettingError
from gmond_batch.settings import POLLING
from gmond_batch.system import hostlist, moments
from gmond_batch.system.durations import DAY
from gmond_batch.views import job_data
from gmond_batch.views import jobs as jobs_view

EXAMPLE = """gmond-batch jobs
gmond-batch jobs --failed --since 7d
gmond-batch jobs --node node007 --at '2026-03-01 03:12'
gmond-batch jobs --demo"""


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_owner(parser)
    parser.add_argument("--all", action="store_true", help="everyone's jobs")
    options.add_queue(parser)
    parser.add_argument(
        *("-w", "--node"),
        metavar="NAMES",
        type=_hosts,
        action="extend",
        default=[],
        help="only the jobs that ran on these nodes, such as node[001-004]",
    )
    for flag, text in {
        "--since": "from this date or time, or so long ago, as in 7d [a day before --until]",
        "--until": "up to this time [now]",
        "--at": "only the jobs that were running at this time",
    }.items():
        parser.add_argument(flag, metavar="TIME", type=moments.typed, help=text)
    parser.add_argument("--failed", action="store_true", help="only those that failed or timed out")
    options.add_format(parser, "text", "csv", "json")
    options.add_settings(parser, [*options.ASKING, "archive"], also=options.settings_in(POLLING))


def _hosts(text: str) -> list[str]:
    try:
        return options.names(",".join(hostlist.expand(text)))
    except Error as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def run(args: argparse.Namespace) -> int:
    if args.at and (args.since or args.until):
        raise SettingError("give --at, or --since and --until, but not both")
    if args.all and (args.owner or args.me):
        raise SettingError("give --all or --owner, but not both")
    settings = options.settings_of(args)
    options.leave_root(args.user)
    lists, failures = [], []
    for backend in options.chosen_schedulers(settings).values():
        try:
            lists.append(_ask(backend, args))
        except SettingError:
            raise
        except Error as error:
            failures.append(f"{backend.title}: {error}")
    if not lists:
        raise ReplyError("; ".join(failures))
    if args.format == "json":
        print(json.dumps(job_data.list_object(lists)))
    elif args.format == "csv":
        sys.stdout.write(job_data.list_csv(lists))
    else:
        width = shutil.get_terminal_size().columns if sys.stdout.isatty() else None
        print("\n\n".join(jobs_view.as_text(answer, width) for answer in lists))
    sys.stdout.flush()
    for answer in lists:
        for lack in answer.missing:
            complain(f"The list may lack jobs. {lack.text}")
        failures += answer.notes
    for message in failures:
        complain(message)
    return 0 if all(answer.complete for answer in lists) else 1


def _ask(backend: Backend, args: argparse.Namespace) -> JobList:
    wanted, caller = _filter(backend, args), backend.runner.user
    try:
        answer = list_jobs(backend, wanted)
    except Error:
        options.check_owners(wanted.owners, backend, ())
        raise
    options.check_owners(wanted.owners, backend, {job.last.user for job in answer.jobs})
    if not answer.jobs and answer.known_queues:
        options.check_queues(wanted.queues, answer.known_queues)
    # A node that has been taken away may still have jobs in the history.
    if not answer.jobs and answer.unknown_nodes:
        name = answer.unknown_nodes[0]
        raise SettingError(f"--node: {backend.title} lists no node {name!r}, and no job on it")
    if wanted.owners == (caller,) and args.format != "csv":
        return with_allowances(answer, backend, caller)
    return answer


def _filter(backend: Backend, args: argparse.Namespace) -> JobFilter:
    now, caller = int(backend.runner.now()), backend.runner.user
    until = args.at or args.until
    last = until.at(now) if until else None
    first = args.at or args.since
    since = first.at(now) if first else min(last or now, now) - DAY
    if since > now:
        raise SettingError(f"{'--at' if args.at else '--since'} must lie in the past")
    if last is not None and last < since:
        raise SettingError("--since must lie before --until")
    owners = options.owners_of(args, backend)
    # A question about a node or a moment is seldom about one's own jobs alone.
    is_everyones = args.all or args.node or args.at or caller == "root" or backend.settings.demo
    return JobFilter(
        since=since,
        until=last,
        owners=owners or (() if is_everyones else (caller,)),
        queues=tuple(dict.fromkeys(args.queue)),
        nodes=tuple(dict.fromkeys(args.node)),
        ran=bool(args.at),
        failed=args.failed,
    )
