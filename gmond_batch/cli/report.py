"""Write a month's figures as one HTML page, to mail or to print.

It shows how full the cluster was, who used it, the waits, how jobs ended, and the waste, against
the period before. If the history lacks jobs, the page says so, and the exit status is 1.
"""

from __future__ import annotations

import argparse
import re
from datetime import date
from pathlib import Path
from typing import Union

from gmond_batch import backends
from gmond_batch.answers.report import period_report
from gmond_batch.answers.report.periods import Period
from gmond_batch.cli import complain, options
from gmond_batch.errors import SettingError
from gmond_batch.grid.usage import export
from gmond_batch.runner import recording
from gmond_batch.system import moments
from gmond_batch.views import progress
from gmond_batch.views.report import as_html

EXAMPLE = """gmond-batch report --demo -o demo.html
gmond-batch report --month 2026-11 --title Aurora -o november.html
gmond-batch report --since 2026-01-01 --until 2026-04-01 >quarter.html"""

#: Two months of a made-up Slurm cluster's accounting.
DEMO = recording.DEMO / "months" / "months.json"


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--month", type=_month, help="such as 2026-11, or `this` or `last` [last]")
    add("--since", type=moments.typed, metavar="TIME", help=f"or from {moments.EXAMPLES}")
    add("--until", type=moments.typed, metavar="TIME", help="the end of --since [now]")
    add("-o", "--output", metavar="FILE", help="write this file, and print nothing")
    add("--title", metavar="TEXT", help="the cluster's name, for the heading")
    add("--all", action="store_true", help="name every account and user, not only the largest")
    add("--cluster", type=_cluster, metavar="NAME", help="another cluster of Slurm's database")
    options.add_settings(parser, [*options.ASKING, "archive"], also=["state_dir"])


def run(args: argparse.Namespace) -> int:
    if args.month and (args.since or args.until):
        raise SettingError("--month goes with neither --since nor --until")
    backend = _backend(args)
    options.leave_root(args.user)
    period = _period(args, int(backend.runner.now()))
    with progress.bars() as bars:
        report = period_report(
            backend, period, cluster=args.cluster, cut=not args.all, progress=bars
        )
    title = args.title or args.cluster
    page = as_html(report, title, cut=not args.all, is_demo=backend.settings.demo)
    if args.output:
        with export.output_file(Path(args.output)) as file:
            file.write(page.encode())
    else:
        print(page, end="", flush=True)
    for lack in report.gaps.missing:
        complain(f"The report is not complete. {lack.text}")
    return 1 if report.gaps.missing else 0


def _month(text: str) -> Union[date, str]:
    """Return a month's first day, or the word `this` or `last`. This is an argparse `type`."""
    word = text.strip().lower()
    if word in ("this", "last"):
        return word
    if match := re.fullmatch(r"(19[7-9][0-9]|2[0-9]{3})[-/](0?[1-9]|1[0-2])", word):
        return date(int(match[1]), int(match[2]), 1)
    raise argparse.ArgumentTypeError(f"{text[:40]!r} is not a month such as 2026-11, this or last")


def _cluster(text: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,63}", text, re.ASCII):
        raise argparse.ArgumentTypeError(f"{text[:40]!r} is not the name of one cluster")
    return text


def _period(args: argparse.Namespace, now: int) -> Period:
    if args.since or args.until:
        since, until = moments.period(args.since, args.until, now)
        return Period(since, until if args.until else now)
    if isinstance(args.month, date):
        return Period.month_of(args.month)
    this_month = Period.month_of(date.fromtimestamp(now))
    return this_month if args.month == "this" else this_month.before()


def _backend(args: argparse.Namespace) -> backends.Backend:
    """The one scheduler to report on."""
    settings = options.settings_of(args)
    if args.cluster and not args.backend:
        settings = settings.with_params({"backend": "slurm"})
    if args.cluster and list(settings.backends) != ["slurm"]:
        raise SettingError("--cluster goes only with Slurm")
    if settings.demo:
        if list(settings.backends) not in ([], ["slurm"]):
            raise SettingError("only the Slurm demo has a past to report on; leave out --backend")
        return backends.create("slurm", recording.load(DEMO), settings)
    first, *others = options.chosen_schedulers(settings).values()
    if others:
        raise SettingError("a report is of one scheduler; name it with --backend")
    return first
