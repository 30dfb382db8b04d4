import subprocess
import sys

from tests.support import ROOT, cli, cli_metrics


def test_it_shows_metrics_and_the_status_and_ends_with_commands_that_work():
    printed = subprocess.check_output(
        [sys.executable, "-m", "gmond_batch.demo"], cwd=ROOT, text=True
    )
    lines = printed.splitlines()
    assert cli("status", "--demo", "--backend=slurm").stdout.splitlines()[2] in lines
    words = printed.split()
    running = cli_metrics("--demo", "--backend=slurm")["batch_slurm_jobs_running"]
    assert words[words.index("batch_slurm_jobs_running") + 1] == str(running)
    commands = [line.partition("#")[0].split()[1:] for line in lines if "# " in line]
    assert commands.pop() == ["web", "--demo"]
    for command in commands:
        done = cli(*command)
        assert (done.returncode, bool(done.stdout)) == (0, True), done.stderr
