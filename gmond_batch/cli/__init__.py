"""The `gmond-batch` command.

Each subcommand is a module of this package, imported only when it is used. It has a docstring for
its help, `EXAMPLE`, `configure(parser)` and `run(args)`, which returns the exit status.
"""

from __future__ import annotations

import argparse
import atexit
import gc
import importlib
import io
import os
import sys
from collections.abc import Sequence
from typing import Any, Callable, Optional

from gmond_batch import __version__
from gmond_batch.errors import Error, SettingError
from gmond_batch.system.text import printable

PROGRAM = "gmond-batch"
COMMANDS = {
    "metrics": "print every metric, and send nothing",
    "status": "show the cluster on one screen",
    "nodes": "list the nodes: what is free, and when each is empty",
    "why": "say why a job waits, and when it may start",
    "job": "say how a job ended, what it used, and what to ask for next time",
    "jobs": "list jobs, present and past",
    "waste": "show who holds GPUs and CPUs that they do not use",
    "report": "write a month's figures as one page, to mail or to print",
    "web": "serve all of this as pages for a browser",
    "check": "a Nagios and Icinga plugin",
    "install": "put the module into gmond, or write a service",
    "uninstall": "remove what install wrote",
    "run": "publish everything without the module",
    "doctor": "find out why nothing shows up",
    "graphs": "put graphs into ganglia-web, or write a Grafana dashboard",
    "capture": "record one poll, for a bug report",
    "glue": "print GLUE attributes for a BDII (info-dynamic-pbs)",
    "usage": "report finished Slurm jobs (slurm_meter), or total them",
    "help": "describe a command, or the settings",
    "collect": "the module's child process; not for use by hand",
}


def main(argv: Optional[Sequence[str]] = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    if not words or words[0] not in COMMANDS:
        overview = _overview()
        overview.parse_args(words[:1] or ["--help"])
        overview.error("name a command first")
    # A poll makes a great many objects, which the garbage collector would scan over and over.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)  # This saves a last collection of all objects at the exit.
    parser = parser_of(words[0])
    return guarded(lambda: _command(words[0]).run(_parse(parser, words[1:])))


def _parse(parser: argparse.ArgumentParser, words: Sequence[str]) -> argparse.Namespace:
    """Parse the words, with ids and hosts allowed on both sides of a flag.

    The plain parser is tried first, since only it reads `--` rightly.
    """
    args, rest = parser.parse_known_args(words)
    return parser.parse_intermixed_args(words) if rest else args


def parser_of(name: str) -> argparse.ArgumentParser:
    """The parser of one of `COMMANDS`, or of the program itself for an empty name."""
    if not name:
        return _overview()
    command = _command(name)
    parser = make_parser(f"{PROGRAM} {name}", command.__doc__, command.EXAMPLE)
    command.configure(parser)
    return parser


def _command(name: str) -> Any:
    return importlib.import_module(f"{__name__}.{name}")


def make_parser(program: str, description: Optional[str], example: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=program,
        description=description,
        epilog="example:\n" + "".join(f"  {line}\n" for line in example.splitlines()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"{PROGRAM} {__version__}")
    return parser


def guarded(action: Callable[[], int], program: str = PROGRAM) -> int:
    """Run an action and return its exit status.

    An expected failure is printed as one line, and gives 2 for a bad setting and else 1.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = action()
        sys.stdout.flush()
    except Error as error:
        complain(str(error), program)
        return 2 if isinstance(error, SettingError) else 1
    except KeyboardInterrupt:
        return 130
    except OSError as error:
        # Without this, Python would write to the closed output once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            return 141
        complain(f"{error.filename or 'cannot go on'}: {error.strerror or error}", program)
        return 1
    return status


def complain(message: str, program: str = PROGRAM) -> None:
    print(f"{program}: {printable(message)}", file=sys.stderr)


def _overview() -> argparse.ArgumentParser:
    listing = "".join(f"\n  {name:10} {summary}" for name, summary in COMMANDS.items())
    about = f"A cluster's batch system in Ganglia.\n\ncommands:{listing}"
    parser = make_parser(PROGRAM, about, f"{PROGRAM} status --demo\n{PROGRAM} help install")
    parser.add_argument("command", choices=COMMANDS, metavar="COMMAND", help="one of the above")
    return parser
