"""Remove what install wrote, and print its settings. A loader stays while a module uses it."""

from __future__ import annotations

import argparse

from gmond_batch.cli import options
from gmond_batch.cli.install import add_target, carry_out, layout_of
from gmond_batch.errors import SettingError
from gmond_batch.setup.uninstall import uninstall, uninstall_package

EXAMPLE = "gmond-batch uninstall --dry-run\ngmond-batch uninstall --module"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--module", action="store_true", help="remove the module only")
    add_target(parser, "remove the systemd unit only")
    parser.add_argument(
        "--package", action="store_true", help="remove only what needs this deb or rpm to work"
    )
    options.add_settings(parser, ["gmond_conf"])


def run(args: argparse.Namespace) -> int:
    if args.package and (args.module or args.service):
        raise SettingError("--package goes with neither --module nor --service")
    # A broken file must not stand in the way of its own removal.
    layout = layout_of(args, tolerant=True)
    if args.package:
        plan = uninstall_package(layout)
    else:
        plan = uninstall(
            layout,
            service_only=args.service and not args.module,
            module_only=args.module and not args.service,
        )
    if args.module != args.service:
        unchanged = f"the {'module' if args.module else 'service'} is not installed"
    else:
        unchanged = "nothing needs this package" if args.package else "nothing is installed"
    return carry_out(plan, args.dry_run, unchanged)
