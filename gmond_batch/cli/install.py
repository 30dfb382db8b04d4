"""Put the module into gmond: its file, its .pyconf and, where gmond has none, a loader.

Run it again to change a setting, or after an upgrade. It installs no system package and restarts
nothing. Its last line says whether anything changed.
"""

from __future__ import annotations

import argparse
from pathlib import Path

from gmond_batch.cli import options
from gmond_batch.errors import SettingError
from gmond_batch.settings import Settings
from gmond_batch.setup import choose, install, pages, unit
from gmond_batch.setup.layout import Layout
from gmond_batch.setup.plan import Plan
from gmond_batch.system.text import printable

EXAMPLE = """\
gmond-batch install
gmond-batch install --backend slurm --refresh-rate 60 --dry-run
gmond-batch install --service --backend torque --job-metrics monarch
gmond-batch install --web --web-admins admin1,admin2"""


def configure(parser: argparse.ArgumentParser) -> None:
    add_target(parser, "write a systemd unit for `run` instead, and build no loader")
    parser.add_argument("--web", action="store_true", help="set up the pages, as /batch/ in Apache")
    options.add_settings(parser)


def add_target(parser: argparse.ArgumentParser, service: str) -> None:
    parser.add_argument("--service", action="store_true", help=service)
    parser.add_argument("--root", metavar="DIR", default="/", help="change this tree, not /")
    parser.add_argument("--dry-run", action="store_true", help="say what would change, no more")


def run(args: argparse.Namespace) -> int:
    flags = choose.absolute(options.flag_params(args))
    layout = layout_of(args)
    if args.web and args.service:
        raise SettingError("run install once with --service, and then once with --web")
    if args.web:
        return carry_out(pages.install(layout, flags), args.dry_run)
    if args.service:
        earlier = unit.params(layout).get("gmond_conf")
        if earlier and not args.gmond_conf:
            layout = Layout(earlier, layout.root)
        return carry_out(install.install_service(layout, flags), args.dry_run)
    return carry_out(install.install_module(layout, flags), args.dry_run)


def layout_of(args: argparse.Namespace, *, tolerant: bool = False) -> Layout:
    path = args.gmond_conf or Settings().gmond_conf
    return Layout(path, Path(args.root).resolve(), tolerant=tolerant)


def carry_out(plan: Plan, dry_run: bool, unchanged: str = "") -> int:
    """Carry out a plan and print its report. `unchanged` is the last line if it did nothing."""
    for line in plan.carry_out(dry_run):
        print(printable(line))
    for note in (*plan.notes, *map(str, plan.faults)):
        print(f"note: {printable(note)}")
    if not plan.changed:
        print(unchanged or ("Nothing would change." if dry_run else "Nothing changed."))
        return 0
    if plan.next_steps and not dry_run:
        print("\nNext:", *dict.fromkeys(plan.next_steps), sep="\n    ", end="\n\n")
    count = "1 file" if len(plan.changed) == 1 else f"{len(plan.changed)} files"
    print(f"{count} would change." if dry_run else f"{count} changed.")
    return 0
