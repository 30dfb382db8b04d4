"""Run the benchmarks, all or those named. They need root and the tests' Debian packages."""

import argparse
import os
import sys

from benchmarks import (
    archive,
    gmond,
    htcondor,
    live,
    measure,
    meter,
    pages,
    scale,
    slurm,
    usage,
    waste,
)
from tests.lab import open_folder
from tests.lab.site import Site

BENCHMARKS = {
    each.__name__: each
    for each in [
        *(slurm.slurm, slurm.requests, slurm.job, live.gridengine, htcondor.htcondor),
        *(scale.growth, scale.arrays, scale.leaks),
        *(gmond.footprint, gmond.records, gmond.crashes),
        *(waste.dump, archive.archive, pages.pages),
        *(usage.usage, usage.usage_growth, meter.meter),
    ]
}

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
parser.add_argument("--small", action="store_true", help="only try the parts, and judge nothing")
args = parser.parse_args()
if unknown := set(args.names) - set(BENCHMARKS):
    parser.error(f"there is no benchmark {min(unknown)}")
if os.geteuid() != 0:
    parser.error("real servers need root")
if args.small:
    os.environ[measure.SMALL] = "1"
os.umask(0o022)
with open_folder() as folder:
    site = Site(folder)
    for name in args.names or BENCHMARKS:
        with measure.part(name):
            BENCHMARKS[name](site)
sys.exit(f"missed: {'; '.join(measure.missed)}" if measure.missed else 0)
