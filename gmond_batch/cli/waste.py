"""Show the jobs that hold GPUs and CPUs which they do not use, the worst first.

The nodes' readings come from Ganglia, if gmetad is set, and from the scheduler where it has them.
It only reports. Exits with 1 if the scheduler or gmetad could not be read.
"""

from __future__ import annotations

import argparse
import json
import locale
import sys
from collections.abc import Mapping, Sequence
from typing import Any, Optional

from rich.console import Console

from gmond_batch.backends import Backend, Scope
from gmond_batch.cli import complain, options
from gmond_batch.errors import SettingError
from gmond_batch.model import Job
from gmond_batch.poller import Outcome, Poller, rounds
from gmond_batch.readings import finder
from gmond_batch.readings.judge import without_readings
from gmond_batch.settings import POLLING, SCHEDULER, SETTINGS, WASTE
from gmond_batch.views.terminal.pen import Pen
from gmond_batch.views.waste import Report, draw

EXAMPLE = """gmond-batch waste --demo
gmond-batch waste --gmetad localhost --idle-after 1800 --format json"""

_PIPE_WIDTH = 100
_NO_SOURCE = "the GPUs and the nodes' CPUs: set gmetad, such as with --gmetad localhost"
_NO_PLACES = "the GPUs: the scheduler does not say on which nodes they are booked"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--format", choices=["text", "json"], default="text", help="how to print [text]"
    )
    parser.add_argument("--all", action="store_true", help="cut no list short, as in a pipe")
    parser.add_argument("--watch", action="store_true", help="print again after each poll")
    wanted = [name for name, s in SETTINGS.items() if s.group in (WASTE, POLLING, SCHEDULER)]
    options.add_settings(parser, [*wanted, "path", "env", "user", "gmond_conf", "state_dir"])


def run(args: argparse.Namespace) -> int:
    schedulers = _schedulers(args)
    scope = Scope(hosts=True, usage=True, extras=False)
    pollers = [
        Poller(name, backend, backend.settings, scope=scope, records=False)
        for name, backend in schedulers.items()
    ]
    for outcomes in rounds(pollers):
        found = (_report(outcome, schedulers[outcome.backend]) for outcome in outcomes)
        reports = [report for report in found if report]
        if args.format == "json" and reports:
            print(json.dumps(_as_object(reports)), flush=True)
        elif reports:
            _print(reports, cut=not args.all, end="\n\n" if args.watch else "\n")
        if not args.watch:
            break
    return 0 if all(outcome.ok and not _failures(outcome) for outcome in outcomes) else 1


def _schedulers(args: argparse.Namespace) -> dict[str, Backend]:
    settings = options.settings_of(args)
    options.leave_root(args.user)
    chosen = options.chosen_backends(settings)
    schedulers = {name: backend for name, backend in chosen.items() if not backend.per_host}
    if not schedulers:
        raise SettingError(f"{', '.join(chosen)} has no jobs; name a scheduler with --backend")
    # A recording brings its own idle_after, and a flag is there to try another.
    flags = options.flag_params(args)
    for backend in schedulers.values():
        backend.settings = backend.settings.with_params(
            {name: text for name, text in flags.items() if SETTINGS[name].group == WASTE}
        )
    # The demo's schedulers are not one site's.
    return dict(list(schedulers.items())[: 1 if settings.demo and not settings.backends else None])


def _failures(outcome: Outcome) -> list[str]:
    return [f"{part}: {why}" for part, why in outcome.errors.items() if part in finder.PARTS]


def _report(outcome: Outcome, backend: Backend) -> Optional[Report]:
    notes = _failures(outcome)
    for message in filter(None, [outcome.error, *notes]):
        complain(f"{outcome.backend}: {message}")
    snapshot = outcome.snapshot
    if outcome.error or snapshot is None or outcome.sums is None:
        return None
    waste = snapshot.waste or without_readings(snapshot, backend.settings)
    if not waste.cards_read and not notes:
        notes.append(_NO_PLACES if backend.settings.gmetad else _NO_SOURCE)
    gpus_used = outcome.sums.cluster.get("gpus_used")

    def label(job: Job) -> str:
        return backend.task_id.format(id=job.id, task=job.task) if job.task else job.id

    return Report(outcome.backend, snapshot.taken, waste, gpus_used, label, notes)


def _print(reports: Sequence[Report], *, cut: bool, end: str) -> None:
    console = Console()
    # Under LC_ALL=C Python writes UTF-8 all the same, which the terminal may not read.
    codesets = (console.encoding, locale.nl_langinfo(locale.CODESET))
    pen = Pen(unicode=all(codeset.lower() == "utf-8" for codeset in codesets))
    width = console.width if console.is_terminal else _PIPE_WIDTH
    height = console.height - 1 if cut and console.is_interactive else None
    screens = [draw(pen, report, console, width, height) for report in reports]
    with console.capture() as captured:
        console.print(*screens, sep="\n\n", end=end, soft_wrap=True)
    sys.stdout.write(captured.get())
    sys.stdout.flush()


def _as_object(reports: Sequence[Report]) -> dict[str, Any]:
    """One object, in which each entry of a list names its scheduler."""
    whole: dict[str, Any] = {"idle_after": _plain(reports[0].waste.idle_after)}
    for key in ("gpus_wasted", "gpus_unjudged", "cpus_wasted"):
        known = [value for r in reports if (value := getattr(r.waste, key)) is not None]
        whole[key] = _plain(sum(known)) if known else None
    for report in reports:
        for key, entries in _lists(report).items():
            whole.setdefault(key, []).extend({**e, "backend": report.backend} for e in entries)
    whole["notes"] = [f"{report.backend}: {note}" for report in reports for note in report.notes]
    return whole


def _lists(report: Report) -> Mapping[str, list[dict[str, Any]]]:
    def who(job: Job) -> dict[str, Any]:
        return {"id": report.label(job), "user": job.user, "queue": ",".join(job.queues)}

    waste = report.waste
    return {
        "jobs": [
            {
                **who(idle.job),
                "hosts": idle.hosts,
                "gpus": _plain(idle.gpus),
                "gpus_wasted": _plain(idle.gpus_wasted),
                "idle_seconds": int(idle.idle_seconds),
                "gpu_hours": _plain(idle.gpu_seconds / 3600),
                "holds_memory": idle.holds_memory,
            }
            for idle in waste.jobs
        ],
        "shared_nodes": [
            {
                "host": node.host,
                "gpus": _plain(node.gpus),
                "gpus_wasted": _plain(node.gpus_wasted),
                "idle_seconds": int(node.idle_seconds),
                "candidates": [who(job) for job in node.jobs],
                "why": node.why,
            }
            for node in waste.shared
        ],
        "low_cpu_jobs": [
            {
                **who(low.job),
                "hosts": low.hosts,
                "cpus": low.job.cpus,
                "cpus_busy": _plain(low.cpus_busy),
                "whole_run": low.whole_run,
            }
            for low in waste.low_cpu
        ],
        "unjudged": [
            {"host": entry.host, "gpus": _plain(entry.gpus), "why": entry.doubt.value}
            for entry in waste.unjudged
        ],
    }


def _plain(value: float) -> float:
    """To three places, and a whole number without any."""
    return int(value) if value == int(value) else round(value, 3)
