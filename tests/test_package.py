"""Installed outside the checkout, from a wheel and from a git URL."""

import json
import subprocess
import sys

import pytest

from gmond_batch.cli import COMMANDS
from gmond_batch.settings import BACKENDS
from tests import needs
from tests.lab import open_folder
from tests.lab.site import copy_source, make_venv


def wheel(source):
    pip = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps"]
    subprocess.run([*pip, "--wheel-dir", source.parent, source], check=True)
    return next(source.parent.glob("*.whl"))


def git_url(source):
    git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@localhost"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "Test"]):
        subprocess.run([*git, *words], check=True)
    return f"git+file://{source}"


@pytest.mark.needs("loader", "git")
@pytest.mark.parametrize("package", [wheel, git_url])
def test_the_demo_and_install_work(package):
    def run(program, *arguments, status=0):
        done = subprocess.run([venv / "bin" / program, *arguments], cwd="/", capture_output=True)
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    with open_folder() as folder:
        venv = make_venv(folder / "venv", package(copy_source(folder / "source")))
        found = json.loads(run("gmond-batch", "metrics", "--demo", "--format=json"))
        assert [found[f"batch_{name}_poll_ok"] for name in BACKENDS] == [1] * len(BACKENDS)
        run("gmond-batch", "install", "--demo", "--root", folder / "root")
        assert {path.name for path in (folder / "root").rglob("*") if path.is_file()} == {
            *("modpython.so", "modpython.conf", "batch_metrics.py", "batch_metrics.pyconf")
        }
        assert run("info-dynamic-pbs", status=1).startswith(b"Usage: info-dynamic-pbs")
        assert b"--checkpoint" in run("slurm_meter", "--help")


def test_the_oldest_python_runs_every_command(tmp_path):
    old = needs.python("3.9")
    subprocess.run([old, "-m", "venv", tmp_path / "venv"], check=True)
    pip, command = tmp_path / "venv/bin/pip", tmp_path / "venv/bin/gmond-batch"
    subprocess.run([pip, "install", "--quiet", copy_source(tmp_path / "source")], check=True)
    runs = [[name, "--help"] for name in COMMANDS]
    runs += [["status", "--demo"], ["capture", tmp_path / "report", "--demo"]]
    runs += [["metrics", "--demo", "--job-metrics=monarch", "--format=prometheus"]]
    for arguments in runs:
        done = subprocess.run([command, *arguments], capture_output=True)
        assert (done.returncode, done.stderr) == (0, b"")


def test_a_user_who_cannot_read_the_package_is_told(host, site):
    (closed := host.folder / "closed").mkdir(mode=0o700)
    source = copy_source(closed / "source")
    command = [site.bin / "python", "-m", "gmond_batch", "metrics", "--demo", "--user=nobody"]
    done = host.run("env", f"PYTHONPATH={source}", *command, check=False)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert f"user nobody cannot read {source}" in done.stderr
