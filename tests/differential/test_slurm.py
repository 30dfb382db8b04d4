"""A real Slurm judges the answers of `why`."""

import pytest

from tests.differential import judge
from tests.differential.slurm_site import SlurmSite, uneven_lab
from tests.lab import SLURM_SUITES

SEEDS = {"22.05": 1, "24.11": 2}


@pytest.mark.parametrize("release", SLURM_SUITES)
def test_no_answer_is_wrong(release, site):
    with uneven_lab(SLURM_SUITES[release]) as slurm:
        score = judge.trial(SlurmSite(slurm, site.command), SEEDS[release])
    assert score.wrong == []
    assert score.right > 9 * score.cannot_tell, score
    assert all(score.seen[kind] for kind in ("broken", "capacity", "shortages", "commands")), score
