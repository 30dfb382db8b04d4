"""Add up who used the cluster, or report Slurm's finished jobs to a grid's accounting.

With --by it prints totals for a period, on any scheduler. With --format alone it prints a record
for each Slurm job. Both need no ProbeConfig, send nothing, and exit with 1 if jobs may be missing.

Otherwise it is the meter: it reports every finished job, once, to the Gratia or GRACC collector of
a ProbeConfig, and exits with 1 while anything is undelivered.
"""

from __future__ import annotations

import argparse
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Optional

from gmond_batch.answers.totals import GROUPINGS
from gmond_batch.cli import PROGRAM, complain, guarded, make_parser, options
from gmond_batch.cli.usage import grid, totals
from gmond_batch.errors import SettingError
from gmond_batch.grid.usage import config, export, messages
from gmond_batch.settings import flag
from gmond_batch.system import moments

EXAMPLE = """\
gmond-batch usage --since 7d --by user
gmond-batch usage --since 2026-03-01 --until 2026-04-01 --by account,user --format csv
gmond-batch usage --format json --since 2026-03-01 --until 2026-04-01
slurm_meter -c --dry-run
slurm_meter -s 900 -c"""

_SETTINGS = (*options.ASKING, "archive")
_METER_FLAGS = ("checkpoint", "dry_run")
_PERIOD_FLAGS = ("since", "until", "output", "cluster")
_RECORD_FLAGS = ("site", "service_level")
_TOTALS_FLAGS = (
    *("owner", "me", "account", "queue"),
    *(name for name in _SETTINGS if name not in ("backend", *grid.SETTINGS)),
)
_OTHER_WORDS = {"partition": "queue", "owner": "user", "project": "account", "gpu": "gputype"}


def main(argv: Optional[Sequence[str]] = None) -> int:
    """The `slurm_meter` command."""
    parser = make_parser("slurm_meter", __doc__, EXAMPLE)
    configure(parser)
    return guarded(lambda: run(parser.parse_args(argv), parser.prog), parser.prog)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.allow_abbrev = True  # Gratia's meter allows it, so a cron line may say --check.
    _add_totals_flags(parser.add_argument_group("totals"))
    _add_period_flags(parser.add_argument_group("totals and exports"))
    _add_export_flags(parser.add_argument_group("exports"))
    _add_meter_flags(parser.add_argument_group("the meter"))
    options.add_settings(parser, _SETTINGS)


def run(args: argparse.Namespace, program: str = PROGRAM) -> int:
    _check_flags(args)
    path = args.gratia_config
    if not (path or args.by or args.format):
        path = config.DEFAULT_PATH
        if not os.path.lexists(path):
            raise SettingError(
                f"to see who used the cluster, give --by user; the grid's meter needs {path}, "
                "which does not exist"
            )
    site = config.load(path) if path else config.ProbeConfig()
    if args.by:
        return totals.run(args, site, program)
    with messages.to_user(lambda message: complain(message, program), args.verbose):
        if args.format:
            return grid.export_records(args, site)
        return grid.rehearse(args, site, program) if args.dry_run else grid.report(args, site)


def _add_totals_flags(group: argparse._ArgumentGroup) -> None:
    group.add_argument(
        "--by",
        type=_groupings,
        metavar="WHAT",
        help=f"print totals by {', '.join(GROUPINGS)}, or by several, as in account,user",
    )
    options.add_owner(group)
    group.add_argument(
        *("-A", "--account"),
        metavar="NAMES",
        type=options.names,
        action="extend",
        default=[],
        help="only these accounts' jobs",
    )
    options.add_queue(group)


def _add_period_flags(group: argparse._ArgumentGroup) -> None:
    add = group.add_argument
    add(
        "--format",
        type=str.lower,
        choices=list(dict.fromkeys([*totals.FORMATS, *export.FORMATS])),
        metavar="FORMAT",
        help="of totals: table, csv or json [table]; without --by, print each job's record as "
        + ", ".join(export.FORMATS),
    )
    add(
        "--since",
        type=moments.typed,
        metavar="TIME",
        help="the period's beginning: 12h or 7d ago, today, yesterday, 2026-03-01[T12:00] or an "
        "epoch second; a date is local time with --by, else UTC "
        f"[{moments.DEFAULT_DAYS} days before its end]",
    )
    add("--until", type=moments.typed, metavar="TIME", help="its end, which is no part of it [now]")
    add(
        *("-o", "--output"),
        metavar="PATH",
        help=f"write this file; into a FOLDER/, files of {export.FILE_RECORDS} records",
    )
    add(
        "--cluster",
        type=_cluster,
        metavar="NAME",
        help="the Slurm cluster [SlurmCluster, else that of slurm.conf]",
    )


def _add_export_flags(group: argparse._ArgumentGroup) -> None:
    add = group.add_argument
    add("--site", metavar="NAME", help="the site's name, which APEL requires [SiteName]")
    add(
        "--service-level",
        type=_service_level,
        metavar="TYPE=N",
        help="for APEL, a CPU's score, such as hepscore23=12.5",
    )


def _add_meter_flags(group: argparse._ArgumentGroup) -> None:
    add = group.add_argument
    add(
        *("-f", "--gratia_config"),
        type=Path,
        metavar="FILE",
        help=f"the ProbeConfig [{config.DEFAULT_PATH}, but none with --by or --format]",
    )
    add(
        *("-s", "--sleep"),
        type=options.duration,
        metavar="TIME",
        help="first wait at random, for at most 900 (seconds), 15m, ...",
    )
    add("-v", "--verbose", action="store_true", help="say what is done")
    add(
        *("-c", "--checkpoint"),
        action="store_true",
        help="send only what is undelivered; without it, also resend what the ledger holds",
    )
    add("--dry-run", action="store_true", help="print what would be sent, and change nothing")


def _check_flags(args: argparse.Namespace) -> None:
    def refuse(names: Sequence[str], fault: str) -> None:
        for name in names:
            if getattr(args, name) not in (None, False, []):
                raise SettingError(f"{flag(name)} {fault}")

    if args.by:
        refuse(_METER_FLAGS + _RECORD_FLAGS, "does not go with --by")
        if args.format and args.format not in totals.FORMATS:
            raise SettingError(f"--format {args.format} does not go with --by")
        return
    refuse(_TOTALS_FLAGS, "needs --by")
    if args.backend and args.backend.lower() != "slurm":
        raise SettingError(f"--backend {args.backend} needs --by: usage records are Slurm's alone")
    if not args.format:
        refuse(_PERIOD_FLAGS, "needs --format or --by")
        refuse(_RECORD_FLAGS, "needs --format")
    elif args.format in export.FORMATS:
        refuse(_METER_FLAGS, "does not go with --format")
    else:
        raise SettingError(f"--format {args.format} needs --by")


def _groupings(text: str) -> tuple[str, ...]:
    words = [re.sub(r"[-_ ]|s$", "", word.strip()) for word in text.lower().split(",")]
    groupings = tuple(dict.fromkeys(_OTHER_WORDS.get(word, word) for word in words))
    if not set(groupings) <= set(GROUPINGS):
        raise argparse.ArgumentTypeError(f"{text!r} is not one or more of {', '.join(GROUPINGS)}")
    return groupings


def _cluster(text: str) -> str:
    if not re.fullmatch(config.CLUSTER, text, re.ASCII):
        raise argparse.ArgumentTypeError(f"{text!r} is not the name of one cluster")
    return text


def _service_level(text: str) -> tuple[str, str]:
    match = re.fullmatch(r"(?i)(si2k|hepspec|hepscore23)[=:]([0-9]{1,9}(?:\.[0-9]{1,9})?)", text)
    if not match:
        raise argparse.ArgumentTypeError(f"{text!r} is not si2k=N, hepspec=N or hepscore23=N")
    return match[1], match[2]
