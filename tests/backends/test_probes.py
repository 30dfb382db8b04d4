"""Several schedulers' clients on one host."""

import pytest

from gmond_batch import backends
from tests.support import settings, stand_in

NOT_CONFIGURED = "echo 'scontrol: fatal: Could not establish a configuration source' >&2; exit 1"
DOWN = "echo 'Slurmctld(primary) at head is DOWN'; exit 1"


@pytest.mark.parametrize(
    ("scontrol", "expected"),
    [
        ("true", ("slurm", "htcondor")),
        (NOT_CONFIGURED, ("htcondor",)),
        (DOWN, ("htcondor", "slurm")),
    ],
)
def test_only_a_scheduler_that_is_not_configured_is_left_out(
    tmp_path, monkeypatch, scontrol, expected
):
    for program in ("squeue", "condor_q", "condor_status"):
        stand_in(tmp_path, program, "true")
    stand_in(tmp_path, "scontrol", scontrol)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert backends.with_detected(settings(), print).backends == expected


@pytest.mark.needs("slurm", "gridengine")
def test_debians_own_unconfigured_clients_do_not_hide_the_cards(host, site):
    """The lab has the clients of Slurm and Grid Engine, and no configuration of either."""
    report = next(site.bin.parent.rglob("demo/nvidia/*.xml"))
    script = f"[ \"$1\" = -L ] && echo 'GPU 0: A100 (UUID: GPU-1)' || cat {report}"
    folder = stand_in(host.folder / "bin", "nvidia-smi", script).parent
    done = host.run(site.command, "metrics", "--path", folder)
    assert "batch_nvidia_poll_ok" in done.stdout
    assert ("slurm" in done.stdout, "gridengine" in done.stdout, done.stderr) == (False, False, "")
