"""Find out why nothing shows up, and print the fix for each fault. Exits with 1 on a fault.

Run it as root, so that it can poll as the module or the service does. It changes nothing.
A setting given as a flag is tried in place of the installed one.
"""

from __future__ import annotations

import argparse

from gmond_batch.cli import options
from gmond_batch.doctor import checks as doctor
from gmond_batch.settings import SETTINGS
from gmond_batch.setup import Fault, Note, choose
from gmond_batch.system.text import printable

EXAMPLE = "gmond-batch doctor"


def configure(parser: argparse.ArgumentParser) -> None:
    shown = [*options.ASKING, "refresh_rate", "command", "state_dir", "max_registered"]
    shown += ["push", "listen", "textfile", "archive", *options.READING_CARDS]
    options.add_settings(parser, shown, also=SETTINGS)


def run(args: argparse.Namespace) -> int:
    faults = 0
    for finding in doctor.examine(choose.absolute(options.flag_params(args))):
        if isinstance(finding, Fault):
            faults += 1
            print(f"FAULT {printable(finding.cause)}\n      fix: {printable(finding.fix)}")
        else:
            mark = "note" if isinstance(finding, Note) else "ok"
            print(f"{mark:5} {printable(finding)}", flush=True)
    print("\n1 fault found." if faults == 1 else f"\n{faults or 'No'} faults found.")
    return 1 if faults else 0
