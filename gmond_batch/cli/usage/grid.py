"""`usage` without --by: the meter, its dry run, and the export of usage records."""

from __future__ import annotations

import argparse
import dataclasses
import os
import random
import sys
import time
from collections.abc import Iterator
from itertools import takewhile

from gmond_batch.backends.slurm.history.accounting import Accounting
from gmond_batch.cli import complain, options
from gmond_batch.errors import Error, SettingError
from gmond_batch.grid.usage import export, log, markup, messages
from gmond_batch.grid.usage.config import ProbeConfig
from gmond_batch.grid.usage.finished import Finished
from gmond_batch.grid.usage.meter import Meter
from gmond_batch.grid.usage.record import Fate, Record
from gmond_batch.runner.live import Live
from gmond_batch.settings import Settings
from gmond_batch.system import files, moments
from gmond_batch.system.clock import pause
from gmond_batch.views import progress

#: The settings that apply. They come only from flags, never from gmond's configuration.
SETTINGS = ("timeout", "path", "env")


def report(args: argparse.Namespace, site: ProbeConfig) -> int:
    site.check()
    if not site.enabled:
        raise SettingError(f'{site.path}: the probe is off; set EnableProbe="1"')
    if args.sleep:
        pause(random.uniform(min(1, args.sleep), args.sleep))
    with messages.to_file(site), progress.bars() as bars:
        if os.geteuid() == 0 and (opening := files.other_writer(site.working_folder)):
            log.info("%s, and so could change the ledger", opening)
        try:
            meter = Meter(site, _accounting(args, site), resend=not args.checkpoint, progress=bars)
            return 0 if meter.run() else 1
        except Error as error:
            log.error("%s", error)
            return 2 if isinstance(error, SettingError) else 1


def rehearse(args: argparse.Namespace, site: ProbeConfig, program: str) -> int:
    opening, closing = markup.ENVELOPE
    write = sys.stdout.buffer.write
    with progress.bars(printing=True) as bars:
        meter = Meter(site, _accounting(args, site), resend=not args.checkpoint, progress=bars)
        write(opening.encode())
        sound = meter.rehearse(lambda body: write(body + b"\n"))
        write(closing.encode())
    sys.stdout.flush()
    tally = meter.tally
    summary = (
        f"would send {tally[Fate.PENDING]:,} to {site.collector}, "
        f"quarantine {tally[Fate.QUARANTINED]:,}, suppress {tally[Fate.SUPPRESSED]:,}"
    )
    complain(summary + ("" if site.enabled else ", but EnableProbe is off"), program)
    return 0 if sound else 1


def export_records(args: argparse.Namespace, site: ProbeConfig) -> int:
    site = dataclasses.replace(
        site, site=(args.site or site.site).strip(), cluster=args.cluster or site.cluster
    )
    if args.format == "apel" and not site.site:
        raise SettingError("APEL needs the site's name: give --site")
    now = int(time.time())
    since, until = moments.period(args.since, args.until, now, utc=True)
    form, context = export.FORMATS[args.format], export.Context(site, now, args.service_level)
    with progress.bars(printing=not args.output) as bars:
        found = Finished(site, _accounting(args, site), since, until if args.until else None, bars)
        if args.output:
            export.save(_all_or_error(found, args.output), form, context, args.output)
        else:
            export.write(found, form, context, sys.stdout.buffer)
    for lack in found.missing:
        log.error("%s", f"The export is not complete. {lack.text}")
    return 1 if found.missing else 0


def _all_or_error(found: Finished, path: str) -> Iterator[Record]:
    """Yield the records, but fail as soon as some are known to be missing."""
    yield from takewhile(lambda _: not found.missing, found)
    if found.missing:
        causes = " ".join(lack.text for lack in found.missing)
        raise Error(f"{path} was not written, as the export is not complete. {causes}")


def _accounting(args: argparse.Namespace, site: ProbeConfig) -> Accounting:
    # The ProbeConfig chooses the programs that we run, and the files that we write.
    if site.path and os.geteuid() == 0 and (opening := files.other_writer(site.path)):
        log.warning("%s, and so could have root run any program", opening)
    flags = {name: text for name, text in options.flag_params(args).items() if name in SETTINGS}
    runner = Live(Settings().with_params({"path": site.programs, **flags}))
    for warning in site.warnings:
        log.warning("%s", warning)
    if site.path and runner.which("condor_ce_q"):
        log.warning("condor_ce_q is not asked: a job without certinfo gets no VO or DN from it")
    return Accounting(runner, site.cluster)
