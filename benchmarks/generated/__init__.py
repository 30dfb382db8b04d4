"""Recordings of large clusters.

Each function takes a folder and a number of jobs. With `arrays`, those of the last so many jobs
that wait are arrays of 1,000 tasks.
"""

from benchmarks.generated.gridengine import gridengine
from benchmarks.generated.pbs import openpbs, torque
from benchmarks.generated.slurm import slurm

GENERATORS = {"slurm": slurm, "gridengine": gridengine, "torque": torque, "openpbs": openpbs}
