"""Add up who used a Slurm cluster, or report its finished jobs to a grid's accounting.

With --by it prints totals for a period. With --format alone it prints a record for each job. Both
need no ProbeConfig and send nothing.

Otherwise it is the meter: it reports every finished job, once, to the Gratia or GRACC collector of
a ProbeConfig, and exits with 1 while anything is undelivered.
"""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import os
import random
import re
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Optional

from gmond_batch.answers import totals
from gmond_batch.backends.slurm.history.accounting import Accounting
from gmond_batch.backends.slurm.history.books import History
from gmond_batch.backends.slurm.history.windows import Progress, unseen
from gmond_batch.cli import PROGRAM, complain, guarded, make_parser, options
from gmond_batch.errors import Error, SettingError
from gmond_batch.grid.usage import config, export, log, markup, messages
from gmond_batch.grid.usage.config import ProbeConfig
from gmond_batch.grid.usage.meter import Meter
from gmond_batch.grid.usage.record import Fate
from gmond_batch.runner import recording
from gmond_batch.runner.live import Live
from gmond_batch.settings import Settings, flag
from gmond_batch.system import files, moments
from gmond_batch.system.clock import pause
from gmond_batch.views import totals as tables

EXAMPLE = """\
gmond-batch usage --since 7d --by user
gmond-batch usage --format json --since 2026-03-01 --until 2026-04-01
slurm_meter -c --dry-run
slurm_meter -s 900 -c"""

#: A week of a made-up cluster's accounting.
_DEMO = recording.DEMO / "accounting" / "week.json"
_METER_FLAGS = ("checkpoint", "dry_run")
_PERIOD_FLAGS = ("since", "until", "output", "cluster")
_RECORD_FLAGS = ("site", "service_level")


def main(argv: Optional[Sequence[str]] = None) -> int:
    """The `slurm_meter` command."""
    parser = make_parser("slurm_meter", __doc__, EXAMPLE)
    configure(parser)
    return guarded(lambda: run(parser.parse_args(argv), parser.prog), parser.prog)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.allow_abbrev = True  # As the old meter did, for a cron line that says --check.
    add = parser.add_argument_group("totals and exports").add_argument
    add(
        "--by",
        type=_grouping,
        choices=totals.GROUPINGS,
        help="print totals for each user, account or queue (partition)",
    )
    add(
        "--format",
        choices=list({**tables.FORMATS, **export.FORMATS}),
        metavar="FORMAT",
        help=f"of totals: {', '.join(tables.FORMATS)} [table]; without --by, print each job's "
        f"record as {', '.join(export.FORMATS)}",
    )
    add(
        "--since",
        type=_moment,
        metavar="TIME",
        help="the period's beginning: 7d or 12h ago, 2026-03-01[T12:00] in UTC, or an epoch second "
        f"[{moments.DEFAULT_DAYS} days before its end]",
    )
    add("--until", type=_moment, metavar="TIME", help="its end, which is not a part of it [now]")
    add(
        "-o",
        "--output",
        metavar="PATH",
        help=f"write this file; into a FOLDER/, files of {export.FILE_RECORDS} records",
    )
    add(
        "--cluster",
        type=_cluster,
        metavar="NAME",
        help="the cluster [SlurmCluster, else that of slurm.conf]",
    )
    add("--site", metavar="NAME", help="the site's name, which APEL requires [SiteName]")
    add(
        "--service-level",
        type=_service_level,
        metavar="TYPE=N",
        help="for APEL, a CPU's score, such as hepscore23=12.5",
    )
    add("--demo", action="store_true", help="with --by: add up a made-up cluster's week")

    add = parser.add_argument_group("the meter").add_argument
    add(
        "-f",
        "--gratia_config",
        type=Path,
        metavar="FILE",
        help=f"the ProbeConfig [{config.DEFAULT_PATH}, but none with --by or --format]",
    )
    add("-s", "--sleep", type=_seconds, metavar="N", help="first wait 1 to N seconds, at random")
    add("-v", "--verbose", action="store_true", help="say what is done")
    add(
        "-c",
        "--checkpoint",
        action="store_true",
        help="send only what is undelivered; without it, also resend what the ledger holds",
    )
    add("--dry-run", action="store_true", help="print what would be sent, and change nothing")
    options.add_settings(parser, ("timeout", "path", "env"))


def run(args: argparse.Namespace, program: str = PROGRAM) -> int:
    _check_flags(args)
    path = args.gratia_config or (None if args.by or args.format else config.DEFAULT_PATH)
    site = config.load(path) if path else ProbeConfig()
    with messages.to_user(lambda message: complain(message, program), args.verbose):
        if args.by:
            return _total_up(args, site)
        if args.format:
            return _export(args, site)
        return _rehearse(args, site, program) if args.dry_run else _report(args, site)


def _check_flags(args: argparse.Namespace) -> None:
    def refuse(names: Sequence[str], fault: str) -> None:
        for name in names:
            if getattr(args, name) not in (None, False):
                raise SettingError(f"{flag(name)} {fault}")

    if args.by:
        refuse(_METER_FLAGS + _RECORD_FLAGS, "does not go with --by")
        if args.format and args.format not in tables.FORMATS:
            raise SettingError(f"--format {args.format} does not go with --by")
        return
    refuse(["demo"], "needs --by")
    if not args.format:
        refuse(_PERIOD_FLAGS, "needs --format or --by")
        refuse(_RECORD_FLAGS, "needs --format")
    elif args.format in export.FORMATS:
        refuse(_METER_FLAGS, "does not go with --format")
    else:
        raise SettingError(f"--format {args.format} needs --by")


def _total_up(args: argparse.Namespace, site: ProbeConfig) -> int:
    if args.demo:
        history = History(recording.load(_DEMO), pause=lambda seconds: None)
    else:
        history = History(_runner(args, site), args.cluster or site.cluster)
    since, until = moments.period(args.since, args.until, int(history.runner.now()))
    with _progress() as progress:
        found = totals.total_up(history, args.by, since, until, progress)
    text = tables.FORMATS[args.format or "table"](found)
    if args.output:
        with export.output_file(Path(args.output)) as file:
            file.write(text.encode())
    else:
        print(text, end="", flush=True)
    if found.hidden:
        log.error("these are not the whole cluster's totals: %s", found.hidden)
        return 1
    return 0


def _report(args: argparse.Namespace, site: ProbeConfig) -> int:
    site.check()
    if not site.enabled:
        raise SettingError(f'{site.path}: the probe is off; set EnableProbe="1"')
    if args.sleep:
        pause(random.randint(1, args.sleep))
    with messages.to_file(site), _progress() as progress:
        if os.geteuid() == 0 and (opening := files.other_writer(site.working_folder)):
            log.info("%s, and so could change the ledger", opening)
        meter = Meter(site, _accounting(args, site), resend=not args.checkpoint, progress=progress)
        try:
            return 0 if meter.run() else 1
        except Error as error:
            log.error("%s", error)
            return 1


def _rehearse(args: argparse.Namespace, site: ProbeConfig, program: str) -> int:
    opening, closing = markup.ENVELOPE
    write = sys.stdout.buffer.write
    with _progress(printing=True) as progress:
        meter = Meter(site, _accounting(args, site), resend=not args.checkpoint, progress=progress)
        write(opening.encode())
        sound = meter.rehearse(lambda body: write(body + b"\n"))
        write(closing.encode())
    sys.stdout.flush()
    sent, kept, dropped = (
        meter.tally[f] for f in (Fate.PENDING, Fate.QUARANTINED, Fate.SUPPRESSED)
    )
    summary = f"would send {sent:,} to {site.collector}, quarantine {kept:,}, suppress {dropped:,}"
    complain(summary + ("" if site.enabled else ", but EnableProbe is off"), program)
    return 0 if sound else 1


def _export(args: argparse.Namespace, site: ProbeConfig) -> int:
    site = dataclasses.replace(
        site, site=(args.site or site.site).strip(), cluster=args.cluster or site.cluster
    )
    if args.format == "apel" and not site.site:
        raise SettingError("APEL needs the site's name: give --site")
    now = int(time.time())
    since, until = moments.period(args.since, args.until, now, utc=True)
    form, context = export.FORMATS[args.format], export.Context(site, now, args.service_level)
    with _progress(printing=not args.output) as progress:
        found = export.finished(site, _accounting(args, site), since, until, progress)
        if args.output:
            if args.output.endswith("/"):
                files.make_folder(Path(args.output))
            export.save(found, form, context, Path(args.output))
        else:
            export.write(found, form, context, sys.stdout.buffer)
    return 0


def _runner(args: argparse.Namespace, site: ProbeConfig) -> Live:
    # The ProbeConfig chooses the programs that we run, and the files that we write.
    if site.path and os.geteuid() == 0 and (opening := files.other_writer(site.path)):
        log.warning("%s, and so could have root run any program", opening)
    flags = {name: text for name, text in options.flag_params(args).items() if name != "demo"}
    return Live(Settings().with_params({"path": site.programs, **flags}))


def _accounting(args: argparse.Namespace, site: ProbeConfig) -> Accounting:
    runner = _runner(args, site)
    for warning in site.warnings:
        log.warning("%s", warning)
    if site.path and runner.which("condor_ce_q"):
        log.warning("condor_ce_q is not asked: a job without certinfo gets no VO or DN from it")
    return Accounting(runner, site.cluster)


@contextlib.contextmanager
def _progress(*, printing: bool = False) -> Iterator[Progress]:
    """Bars on a terminal, for whatever takes more than one step."""
    if not sys.stderr.isatty() or (printing and sys.stdout.isatty()):
        yield unseen
        return
    import rich.console
    import rich.progress

    console = rich.console.Console(stderr=True)
    tasks: dict[str, rich.progress.TaskID] = {}
    with rich.progress.Progress(console=console, transient=True, redirect_stdout=False) as bars:

        def show(task: str, done: int, total: int) -> None:
            if task not in tasks and done < total:
                tasks[task] = bars.add_task(task, total=total)
            if task in tasks:
                bars.update(tasks[task], completed=done)

        yield show


def _seconds(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,6}", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds")
    return int(text)


def _cluster(text: str) -> str:
    if not re.fullmatch(config.CLUSTER, text, re.ASCII):
        raise argparse.ArgumentTypeError(f"{text!r} is not the name of one cluster")
    return text


def _grouping(text: str) -> str:
    word = text.lower().removesuffix("s")
    return {"partition": "queue"}.get(word, word if word in totals.GROUPINGS else text)


def _moment(text: str) -> moments.Moment:
    if (moment := moments.parse(text)) is None:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a time such as 7d, 12h, 30min, 2026-03-01, 2026-03-01T12:00+01:00 "
            "or 1772323200"
        )
    return moment


def _service_level(text: str) -> tuple[str, str]:
    match = re.fullmatch(r"(?i)(si2k|hepspec|hepscore23)[=:]([0-9]{1,9}(?:\.[0-9]{1,9})?)", text)
    if not match:
        raise argparse.ArgumentTypeError(f"{text!r} is not si2k=N, hepspec=N or hepscore23=N")
    return match[1], match[2]
