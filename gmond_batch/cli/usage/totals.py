"""`usage --by`: the totals of a period."""

from __future__ import annotations

import argparse
import shutil
from collections.abc import Collection
from pathlib import Path

from gmond_batch import backends
from gmond_batch.answers.totals import Selection, Totals, total_up
from gmond_batch.cli import complain, options
from gmond_batch.errors import Error, SettingError
from gmond_batch.grid.usage import export
from gmond_batch.grid.usage.config import ProbeConfig
from gmond_batch.runner import NotRecorded, recording
from gmond_batch.runner.live import Live
from gmond_batch.system import moments
from gmond_batch.views import progress
from gmond_batch.views import totals as view

FORMATS = ("table", "text", "csv", "json")
#: A week of a made-up Slurm cluster's accounting.
DEMO = recording.DEMO / "accounting" / "week.json"


def run(args: argparse.Namespace, site: ProbeConfig, program: str) -> int:
    backend = _backend(args, site)
    options.leave_root(args.user)
    selection = Selection(
        *moments.period(args.since, args.until, int(backend.runner.now())),
        owners=options.owners_of(args, backend),
        accounts=tuple(args.account),
        queues=tuple(args.queue),
        cluster=args.cluster or site.cluster or None,
    )
    with progress.bars() as bars:
        found = total_up(backend, args.by, selection, bars)
    options.check_owners(selection.owners, backend, found.users)
    _check_queues(backend, selection, found.queues)
    text = _as_text(found, args.format)
    if not args.output:
        print(text, end="", flush=True)
    elif found.complete:
        with export.output_file(Path(args.output)) as file:
            file.write(text.encode())
    for lack in found.missing:
        complain(f"The totals are not complete. {lack.text}", program)
    if args.output and not found.complete:
        complain(f"{args.output} was not written; without -o, what is known is printed", program)
    return 0 if found.complete else 1


def _as_text(found: Totals, form: str) -> str:
    if form == "json":
        return view.as_json(found)
    if form == "csv":
        return view.as_csv(found)
    return view.as_table(found, shutil.get_terminal_size().columns)


def _check_queues(backend: backends.Backend, selection: Selection, seen: Collection[str]) -> None:
    """Refuse a queue that had no job and does not exist."""
    known = {name for names in seen for name in names.split(",") if name}
    if known >= set(selection.queues) or selection.cluster:
        return
    try:
        snapshot = backend.poll(backends.Scope(jobs=False, extras=False))
        known |= {queue.name for queue in snapshot.queues or ()}
    except NotRecorded:
        pass
    except Error:
        return
    options.check_queues(selection.queues, sorted(known))


def _backend(args: argparse.Namespace, site: ProbeConfig) -> backends.Backend:
    """The one scheduler to ask. A ProbeConfig and --cluster can only mean Slurm."""
    settings = options.settings_of(args)
    if site.programs and not args.path:
        settings = settings.with_params({"path": site.programs})
    if (site.path or args.cluster) and not args.backend:
        settings = settings.with_params({"backend": "slurm"})
    if args.cluster and list(settings.backends) != ["slurm"]:
        raise SettingError("--cluster goes only with Slurm")
    if settings.demo and list(settings.backends) in ([], ["slurm"]):
        return backends.create("slurm", recording.load(DEMO), settings)
    try:
        schedulers = options.chosen_schedulers(settings)
    except SettingError:
        # A host may have sacct alone, or a module that publishes only its cards.
        if args.backend or settings.replay or not Live(settings).which("sacct"):
            raise
        return backends.create("slurm", Live(settings), settings)
    if args.backend and len(schedulers) > 1:
        raise SettingError("--by adds up one scheduler at a time; name one with --backend")
    return next(iter(schedulers.values()))
