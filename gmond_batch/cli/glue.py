"""Print the queues' GLUE 1 and GLUE 2 attributes as LDIF, for a BDII.

It takes the place of info-dynamic-pbs, and is installed under that name too. It asks Torque unless
--backend, or `backend` under [LRMS] in CONFIG, names another scheduler.

Exits with 1 unless there is exactly one CONFIG, and with 2, printing no LDIF, if a file cannot be
read or the scheduler gives no answer.
"""

from __future__ import annotations

import argparse
import logging
import sys
from collections.abc import Sequence
from typing import Optional

from gmond_batch.backends import backend_class
from gmond_batch.cli import PROGRAM, complain, guarded, make_parser, options
from gmond_batch.grid.glue import config, report
from gmond_batch.grid.glue.log import site_log
from gmond_batch.poller import describe
from gmond_batch.settings import BACKENDS
from gmond_batch.system.text import printable

PLUGIN = "info-dynamic-pbs"
EXAMPLE = f"{PLUGIN} /etc/lrms/scheduler.conf\n{PROGRAM} glue --backend slurm scheduler.conf"


def main(argv: Optional[Sequence[str]] = None) -> int:
    """The `info-dynamic-pbs` program."""
    parser = make_parser(PLUGIN, __doc__, EXAMPLE)
    configure(parser)
    args, unknown = parser.parse_known_args(argv)
    args.config += unknown
    return guarded(lambda: run(args), PLUGIN)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] CONFIG"
    # `run` counts them: argparse would exit with 2 where the original exits with 1.
    parser.add_argument("config", nargs="*", metavar="CONFIG", help="the site's scheduler.conf")
    parser.set_defaults(program=parser.prog)
    schedulers = ", ".join(name for name in BACKENDS if not backend_class(name).no_glue)
    parser.add_argument(
        "--backend", metavar="NAME", help=f"{schedulers} [{config.DEFAULT_BACKEND}]"
    )
    options.add_settings(parser, [name for name in (*config.KEYS, "replay") if name != "backend"])


def run(args: argparse.Namespace) -> int:
    if len(args.config) != 1:
        print(f"Usage: {args.program} <config-file>", file=sys.stderr)
        return 1
    log: Optional[logging.Logger] = None

    def tell(message: str, level: int = logging.WARNING) -> None:
        complain(message, args.program.split()[0])
        if log:
            log.log(level, printable(message))

    try:
        conf = config.SchedulerConf(args.config[0])
        log = site_log(conf.parser, tell)
        ldif = report(config.load(conf, options.flag_params(args), tell), tell)
    except Exception as error:
        tell(describe(error), logging.ERROR)
        return 2
    # LDIF is UTF-8 in every locale.
    sys.stdout.buffer.write(ldif.encode())
    return 0
