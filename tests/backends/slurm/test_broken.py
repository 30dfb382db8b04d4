"""A poll weighs alike jobs together, and still finds each one that is broken."""

import re

import pytest

from benchmarks.generated import slurm
from gmond_batch import backends
from gmond_batch.model import Cause


@pytest.mark.parametrize("oversized", [(), (1000,), (1000, 1001, 3456, 5000)])
def test_only_the_oversized_jobs_of_a_workflow_are_broken(tmp_path, oversized):
    listing = slurm(tmp_path, 5000, nodes=10) / "jobs"
    rows = re.sub(r"(user|project)\d+", r"\1", listing.read_text()).splitlines(keepends=True)
    for number in oversized:  # Each node has 125 GiB.
        rows[number - 1] = re.sub(r"\b\d+M\b|(?<=pw)\d+M", "200G", rows[number - 1])
    listing.write_text("".join(rows))
    jobs = backends.poll("slurm", replay=str(tmp_path)).jobs
    assert tuple(int(job.id) for job in jobs if job.cause is Cause.BROKEN) == oversized
