import json
import shutil

import pytest

from tests.support import FIXTURES, cli, cli_metrics, stand_in


def steady(found):
    return {name: value for name, value in found.items() if "poll_seconds" not in name}


def test_a_recording_of_every_backend_gives_the_same_figures(tmp_path):
    done = cli("capture", tmp_path / "report", "--demo")
    assert "holds the names of users" in done.stdout
    assert steady(cli_metrics("--replay", tmp_path / "report")) == steady(cli_metrics("--demo"))


def test_replies_are_kept_as_they_are_for_their_owner_alone(tmp_path):
    cli("capture", tmp_path / "report", "--replay", FIXTURES / "slurm-22.05")
    kept = (tmp_path / "report/slurm/jobs.out").read_bytes()
    assert kept == (FIXTURES / "slurm-22.05/squeue.txt").read_bytes()
    assert {path.stat().st_mode & 0o077 for path in tmp_path.rglob("*")} == {0}


@pytest.mark.parametrize("backend", ["torque", "openpbs"])
def test_environments_and_command_lines_are_left_out(tmp_path, backend):
    cli("capture", tmp_path / "report", "--demo", "--backend", backend)
    kept = b"".join(path.read_bytes() for path in tmp_path.rglob("*.out"))
    assert b"Job_Name" in kept
    assert b"PBS_O_PATH" not in kept
    assert b"/bin/sleep" not in kept


@pytest.mark.parametrize(
    "script",
    ["echo 'no controller' >&2; exit 1", "echo half; sleep 600", "echo '<html>'", None],
    ids=["fails", "hangs", "garbled", "missing"],
)
def test_a_poll_that_fails_fails_the_same_way_again(tmp_path, script):
    flags = ["--backend=slurm", "--timeout=1"]
    if script:
        stand_in(tmp_path / "bin", "sinfo", f"PATH=/usr/bin:/bin; {script}")
    env = {"PATH": str(tmp_path / "bin")}
    done = cli("capture", tmp_path / "report", *flags, env=env)
    assert (done.returncode, "whose poll failed" in done.stdout) == (0, True)
    again = cli("metrics", "--replay", tmp_path / "report")
    assert (again.returncode, again.stderr) == (1, cli("metrics", *flags, env=env).stderr)


def test_nothing_is_overwritten(tmp_path):
    (tmp_path / "notes").write_text("mine")
    done = cli("capture", tmp_path, "--demo")
    assert (done.returncode, "is not empty" in done.stderr) == (1, True)
    assert [path.name for path in tmp_path.iterdir()] == ["notes"]


def test_format_1_still_opens():
    folder = FIXTURES / "slurm-22.05"
    assert json.loads((folder / "recording.json").read_text())["format"] == 1
    assert cli_metrics("--replay", folder)["batch_slurm_jobs_pending"] == 69


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 2}, "has format 2; this release reads format 1"),
        ({"clock": "noon"}, "is damaged"),
        ({"replies": []}, "is damaged"),
        ({"backend": "lsf"}, "'lsf', which is no backend"),
        ({"params": {"maui": "perhaps"}}, "maui: 'perhaps' is neither yes nor no"),
        ({"replies": {"nodes": {"file": "../x"}}}, "is not a file beside it"),
    ],
)
def test_a_damaged_recording_is_named(tmp_path, change, message):
    folder = shutil.copytree(FIXTURES / "slurm-22.05", tmp_path / "copy")
    manifest = folder / "recording.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    done = cli("metrics", "--replay", folder)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert message in done.stderr
