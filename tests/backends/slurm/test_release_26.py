"""Slurm 26.05, from a recording. The expected values are those of its TRUTH.md."""

import json

import pytest

from tests.support import FIXTURES, cli, cli_metrics, subset

RECORDING = FIXTURES / "slurm-26.05"


def test_the_figures():
    stats = {"cpus_used": 21, "cpus_free": 165, "cpus_unavailable": 6, "gpus_used": 3}
    stats |= {"pending_capacity": 1, "pending_broken": 3, "pending_held": 1, "pending_policy": 0}
    expected = {f"batch_slurm_{stat}": value for stat, value in stats.items()}
    assert subset(cli_metrics("--replay", RECORDING), expected) == expected


@pytest.mark.parametrize(
    ("job", "cause", "phrase"),
    [
        ("4", "capacity", "It asks for 8 CPUs; partition debug has 6 free of 32"),
        ("5", "broken", "it counts as 16 CPUs, as it takes whole nodes"),
        ("6", "broken", "It needs job 5 to succeed (afterok); that job is pending"),
        ("7", "broken", "node007 is draining"),
        ("8", "held", "scontrol release 8"),
    ],
)
def test_why(job, cause, phrase):
    answer = json.loads(cli("why", job, "--replay", RECORDING, "--format=json").stdout)
    assert (answer["cause"], phrase in answer["explanation"]) == (cause, True), answer
