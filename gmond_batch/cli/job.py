"""Say how a job ended or what it is doing, what it used, and what to ask for next time.

A pending job gets the answer of `why`. Exits with 1 if a job is hidden or unknown, or if the
scheduler cannot be asked.
"""

from __future__ import annotations

import argparse
import json
import shutil
import sys
from collections.abc import Sequence
from dataclasses import replace

from gmond_batch.answers.job import examples
from gmond_batch.answers.job.report import JobReport, report
from gmond_batch.backends import Backend
from gmond_batch.backends.why import ids
from gmond_batch.cli import options
from gmond_batch.errors import Error, SettingError
from gmond_batch.model.explanation import Standing
from gmond_batch.settings import POLLING
from gmond_batch.views import job as job_view
from gmond_batch.views import job_data

EXAMPLE = "gmond-batch job 123\ngmond-batch job 123_4 --format json\ngmond-batch job --demo"

_WIDEST = 100


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s JOB ... [options]"
    parser.add_argument(
        "jobs", nargs="*", metavar="JOB", help="such as 123, 123_4, 123[4].server or 123.4"
    )
    options.add_format(parser, text="json is an object for one JOB, else a list of them")
    options.add_settings(parser, [*options.ASKING, "archive"], also=options.settings_in(POLLING))


def run(args: argparse.Namespace) -> int:
    job_ids = options.split_ids(args.jobs)
    for job_id in job_ids:
        ids.parse(job_id)
    settings = options.settings_of(args)
    if not job_ids and not settings.demo:
        raise SettingError(
            "name a job, as in `gmond-batch job 123`; `gmond-batch jobs` lists yours"
        )
    options.leave_root(args.user)
    schedulers = list(options.chosen_schedulers(settings).values())
    reports = [_first_to_know(schedulers, name) for name in job_ids or examples.pick(schedulers[0])]
    if args.format == "json":
        objects = [job_data.report_object(answer) for answer in reports]
        print(json.dumps(objects[0] if len(job_ids) == 1 else objects))
    else:
        width = min(shutil.get_terminal_size().columns, _WIDEST) if sys.stdout.isatty() else None
        print("\n\n\n".join(job_view.as_text(answer, width) for answer in reports))
    return 0 if all(answer.found for answer in reports) else 1


def _first_to_know(schedulers: Sequence[Backend], job_id: str) -> JobReport:
    """Ask each scheduler until one knows the job.

    A host may have the clients of several schedulers, of which some have no server.
    """
    misses, failures = [], []
    for backend in schedulers:
        try:
            answer = report(backend, job_id)
        except Error as error:
            failures.append(f"{backend.title}: {error}")
            continue
        if answer.found:
            return answer
        misses.append(answer)
    if not misses:
        raise Error("; ".join(failures))
    best = min(misses, key=lambda answer: answer.state is not Standing.HIDDEN)
    return replace(best, notes=(*best.notes, *(f"{failure}." for failure in failures)))
