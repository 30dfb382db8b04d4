"""Run the benchmarks, all or those named. They need root and the tests' Debian packages."""

import argparse
import os
import sys

from benchmarks import archive, gmond, htcondor, live, measure, scale, torque, waste
from tests.lab import open_folder
from tests.lab.site import Site

BENCHMARKS = {
    each.__name__: each
    for each in [
        *(live.slurm, live.gridengine, htcondor.htcondor, torque.own_share, waste.dump),
        archive.archive,
        *(scale.growth, scale.arrays, scale.leaks),
        *(gmond.footprint, gmond.jobs, gmond.crashes),
    ]
}

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
names = parser.parse_args().names or list(BENCHMARKS)
if unknown := set(names) - set(BENCHMARKS):
    parser.error(f"there is no benchmark {min(unknown)}")
if os.geteuid() != 0:
    parser.error("real servers need root")
os.umask(0o022)
with open_folder() as folder:
    site = Site(folder)
    for name in names:
        BENCHMARKS[name](site)
sys.exit(f"missed: {'; '.join(measure.missed)}" if measure.missed else 0)
