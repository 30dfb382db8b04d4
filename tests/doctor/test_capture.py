import json
import os
import shutil

import pytest

from gmond_batch.runner import Command, recording
from gmond_batch.runner.recorder import Recorder
from gmond_batch.runner.recording import Recorded, Recording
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
    flags = ["--backend=slurm", "--timeout=1" if "sleep" in str(script) else "--timeout=100"]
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


@pytest.mark.needs("bare")
@pytest.mark.parametrize("below", ["", "report"])
def test_root_follows_no_link_of_another_user(tmp_path, below):
    target = tmp_path / "roots"
    target.mkdir(mode=0o755)
    (tmp_path / "link").symlink_to(target)
    os.lchown(tmp_path / "link", 65534, 65534)
    done = cli("capture", tmp_path / "link" / below, "--demo")
    assert (done.returncode, "another user's symbolic link" in done.stderr) == (1, True)
    assert (list(target.iterdir()), target.stat().st_mode & 0o777) == ([], 0o755)


@pytest.mark.parametrize("name", ["recording.json", "squeue.txt"])
def test_a_fifo_in_a_recording_hangs_nothing(tmp_path, name):
    folder = shutil.copytree(FIXTURES / "slurm-22.05", tmp_path / "copy")
    (folder / name).unlink()
    os.mkfifo(folder / name)
    assert "it is not a regular file" in cli("metrics", "--replay", folder).stderr


def test_replies_whose_names_come_out_alike_keep_their_own_files(tmp_path):
    replies = {"queue a.q": Recorded(FIXTURES / "README"), "queue a_q": Recorded()}
    recorder = Recorder(Recording("slurm", 0, replies))
    expected = [recorder.run(Command(name, ["show"])) for name in replies]
    recorder.save(tmp_path / "saved", "slurm", {}, lambda _, reply: reply)
    again = recording.find(tmp_path / "saved")["slurm"]
    assert [again.run(Command(name, ["show"])) for name in replies] == expected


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
