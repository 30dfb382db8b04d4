"""Report every finished Slurm job, once, to the Gratia or GRACC collector of a ProbeConfig.

Exits with 1 while anything is undelivered. With --format it prints the records instead, needs no
ProbeConfig, and moves no checkpoint.
"""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import random
import re
import sys
import time
from collections.abc import Iterator, Sequence
from datetime import datetime, timezone
from pathlib import Path
from typing import Optional

from gmond_batch import files
from gmond_batch.backends.slurm.accounting import Accounting
from gmond_batch.cli import PROGRAM, complain, guarded, make_parser, options
from gmond_batch.clock import pause
from gmond_batch.commands.live import Live
from gmond_batch.errors import Error, SettingError
from gmond_batch.grid.usage import DAY, config, export, log, markup, messages
from gmond_batch.grid.usage.config import ProbeConfig
from gmond_batch.grid.usage.meter import Meter
from gmond_batch.grid.usage.record import Fate
from gmond_batch.grid.usage.windows import Progress, unseen
from gmond_batch.settings import Settings, flag

EXAMPLE = """\
slurm_meter -s 900 -c
slurm_meter -c --dry-run
gmond-batch usage --format json --since 2026-03-01 --until 2026-04-01"""

_EXPORT_FLAGS = ("since", "until", "output", "site", "cluster", "service_level")
_METER_FLAGS = ("checkpoint", "dry_run")


def main(argv: Optional[Sequence[str]] = None) -> int:
    """The `slurm_meter` command."""
    parser = make_parser("slurm_meter", __doc__, EXAMPLE)
    configure(parser)
    return guarded(lambda: run(parser.parse_args(argv), parser.prog), parser.prog)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.allow_abbrev = True  # As the old meter did, for a cron line that says --check.
    add = parser.add_argument
    text = f"the ProbeConfig [{config.DEFAULT_PATH}, but none with --format]"
    add("-f", "--gratia_config", type=Path, metavar="FILE", help=text)
    add("-s", "--sleep", type=_seconds, metavar="N", help="first wait 1 to N seconds, at random")
    add("-v", "--verbose", action="store_true", help="say what is done")
    text = "send only what is undelivered; without it, also resend what the ledger holds"
    add("-c", "--checkpoint", action="store_true", help=text)
    add("--dry-run", action="store_true", help="print what would be sent, and change nothing")

    add = parser.add_argument_group("exporting").add_argument
    add("--format", choices=export.FORMATS, help="print records in this format, and send nothing")
    text = "jobs that ended at or after this: 2026-03-01[T12:00] in UTC, or an epoch [31 days ago]"
    add("--since", type=_moment, metavar="TIME", help=text)
    add("--until", type=_moment, metavar="TIME", help="jobs that ended before this [now]")
    text = f"write this file; into a FOLDER/, files of {export.FILE_RECORDS} records"
    add("-o", "--output", metavar="PATH", help=text)
    add("--site", metavar="NAME", help="the site's name, which APEL requires [SiteName]")
    text = "the cluster [SlurmCluster, else that of slurm.conf]"
    add("--cluster", type=_cluster, metavar="NAME", help=text)
    text = "for APEL, a CPU's score, such as hepscore23=12.5"
    add("--service-level", type=_service_level, metavar="TYPE=N", help=text)
    options.add_settings(parser, ("timeout", "path", "env"))


def run(args: argparse.Namespace, program: str = PROGRAM) -> int:
    for name in _METER_FLAGS if args.format else _EXPORT_FLAGS:
        if getattr(args, name) is not None and getattr(args, name) is not False:
            how = "does not go with" if args.format else "needs"
            raise SettingError(f"{flag(name)} {how} --format")
    path = args.gratia_config or (None if args.format else config.DEFAULT_PATH)
    site = config.load(path) if path else ProbeConfig()
    with messages.to_user(lambda message: complain(message, program), args.verbose):
        if args.format:
            return _export(args, site)
        return _rehearse(args, site, program) if args.dry_run else _report(args, site)


def _report(args: argparse.Namespace, site: ProbeConfig) -> int:
    site.check()
    if not site.enabled:
        raise SettingError(f'{site.path}: the probe is off; set EnableProbe="1"')
    if args.sleep:
        pause(random.randint(1, args.sleep))
    with messages.to_file(site), _progress() as progress:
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
    until = now + DAY if args.until is None else args.until
    since = min(until, now) - 31 * DAY if args.since is None else args.since
    if since >= min(until, now + 1):
        raise SettingError("--since must lie in the past, and before --until")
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


def _accounting(args: argparse.Namespace, site: ProbeConfig) -> Accounting:
    runner = Live(Settings().with_params({"path": site.programs, **options.flag_params(args)}))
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


def _moment(text: str) -> int:
    text = text.strip().upper()
    if text == "NOW":
        return int(time.time())
    # Eight digits or fewer are more likely a date than a second in 1970.
    if re.fullmatch(r"[0-9]{9,10}", text):
        return int(text)
    with contextlib.suppress(ValueError):
        if re.match(r"[0-9]{4}-[0-9]{2}-[0-9]{2}($|[T ])", text):
            moment = datetime.fromisoformat(re.sub(" ?(Z|UTC)$", "+00:00", text))
            return max(int(moment.replace(tzinfo=moment.tzinfo or timezone.utc).timestamp()), 0)
    raise argparse.ArgumentTypeError(
        f"{text!r} is not a time such as 2026-03-01, 2026-03-01T12:00+01:00 or 1772323200"
    )


def _service_level(text: str) -> tuple[str, str]:
    match = re.fullmatch(r"(?i)(si2k|hepspec|hepscore23)[=:]([0-9]{1,9}(?:\.[0-9]{1,9})?)", text)
    if not match:
        raise argparse.ArgumentTypeError(f"{text!r} is not si2k=N, hepspec=N or hepscore23=N")
    return match[1], match[2]
