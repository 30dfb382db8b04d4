"""Remove what install wrote. Our loader stays as long as another module uses it."""

from __future__ import annotations

import argparse

from gmond_batch.admin.uninstall import uninstall
from gmond_batch.cli import options
from gmond_batch.cli.install import add_target, carry_out, layout_of

EXAMPLE = "gmond-batch uninstall --dry-run"


def configure(parser: argparse.ArgumentParser) -> None:
    add_target(parser, "remove the systemd unit only")
    options.add_settings(parser, ["gmond_conf"])


def run(args: argparse.Namespace) -> int:
    plan = uninstall(layout_of(args), service_only=args.service)
    if not plan.removals:
        print("nothing is installed")
    return carry_out(plan, args.dry_run)
