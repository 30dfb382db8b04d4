"""Remove what install wrote, and print its settings. A loader stays while a module uses it."""

from __future__ import annotations

import argparse

from gmond_batch.cli import options
from gmond_batch.cli.install import add_target, carry_out, layout_of
from gmond_batch.errors import SettingError
from gmond_batch.setup.uninstall import uninstall, uninstall_package

EXAMPLE = "gmond-batch uninstall --dry-run\ngmond-batch uninstall --module"

_PARTS = {"module": "the module is", "service": "the service is", "web": "the pages are"}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--module", action="store_true", help="remove the module only")
    parser.add_argument("--web", action="store_true", help="remove the pages only")
    add_target(parser, "remove the service only")
    parser.add_argument(
        "--package", action="store_true", help="remove only what needs this deb or rpm to work"
    )
    options.add_settings(parser, ["gmond_conf"])


def run(args: argparse.Namespace) -> int:
    named = [part for part in _PARTS if getattr(args, part)]
    if args.package and named:
        raise SettingError("--package goes with none of --module, --service and --web")
    # A broken file must not stand in the way of its own removal.
    layout = layout_of(args, tolerant=True)
    if args.package:
        return carry_out(uninstall_package(layout), args.dry_run, "nothing needs this package")
    plan = uninstall(layout, **{part: part in named or not named for part in _PARTS})
    unchanged = f"{_PARTS[named[0]]} not installed" if len(named) == 1 else "nothing is installed"
    return carry_out(plan, args.dry_run, unchanged)
