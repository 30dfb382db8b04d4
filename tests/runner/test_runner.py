import os
import signal
import subprocess

import pytest

from gmond_batch.errors import CommandError, LimitError
from gmond_batch.runner import Command
from gmond_batch.runner.live import Live
from tests.support import COMMAND, is_gone, process_fields, settings, stand_in, wait_for


def run(script, **params):
    return Live(settings(**params)).run(Command("test", ["sh", "-c", script]))


def test_arguments_pass_through_no_shell():
    argv = ["printf", "%s", "$(id); *"]
    assert Live(settings()).run(Command("test", argv)) == b"$(id); *"


def test_path_comes_first_and_env_is_passed(tmp_path):
    stand_in(tmp_path, "id", 'echo "$A|$B|$LC_ALL"')
    runner = Live(settings(path=tmp_path, env="A='x y' B=1,2"))
    assert runner.run(Command("test", ["id"])) == b"x y|1,2|C\n"


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("echo half; printf 'no\\n\\033[31mserver' >&2; exit 3", r"status 3: no \x1b[31mserver"),
        ("echo half; kill -9 $$", "sh died of signal 9"),
    ],
)
def test_a_failure_is_one_inert_line(script, message):
    with pytest.raises(CommandError) as failure:
        run(script)
    assert str(failure.value).endswith(message)


def test_a_missing_program_is_named():
    with pytest.raises(CommandError, match=r"nonesuch was not found in .*`path`"):
        Live(settings()).run(Command("test", ["nonesuch"]))


def test_a_command_that_ignores_sigterm_is_killed_with_its_children(tmp_path):
    with pytest.raises(CommandError, match="did not finish within 2 s"):
        run(f"trap '' TERM; sleep 600 & echo $! > {tmp_path}/pid; wait", timeout=2)
    wait_for(lambda: is_gone(int((tmp_path / "pid").read_text())), "the child to go")


def test_a_child_left_holding_the_pipe_does_not_hold_us():
    pid = int(run("sleep 600 & echo $!"))
    wait_for(lambda: is_gone(pid), "the child to go")


def test_endless_output_is_refused():
    with pytest.raises(LimitError, match="more than 128 MiB"):
        run("cat /dev/zero")


def test_no_descriptor_is_left_behind():
    before = os.listdir("/proc/self/fd")
    for script in ("true", "exit 1", "sleep 5"):
        with pytest.raises(CommandError):
            run(f"{script}; false", timeout=0.2)
    assert len(os.listdir("/proc/self/fd")) <= len(before)


def test_commands_end_when_we_are_killed(tmp_path):
    stand_in(tmp_path, "sinfo", f"sleep 600 & echo $! > {tmp_path}/pid; wait")
    command = [*COMMAND, "metrics", "--backend=slurm", "--path", tmp_path]
    with subprocess.Popen(command) as collector:
        file = tmp_path / "pid"
        pid = int(wait_for(lambda: file.exists() and file.read_text(), "sinfo to start"))
        collector.send_signal(signal.SIGKILL)
    wait_for(lambda: is_gone(pid), "sinfo's child to go")


def test_a_program_that_would_not_die_is_not_started_again(tmp_path):
    # The line of a process in state D with SIGKILL pending, as the kernel writes it.
    fields = process_fields("self")
    state, pending_signals = 0, 28
    fields[state], fields[pending_signals] = "D", str(1 << (signal.SIGKILL - 1))
    (tmp_path / "77").mkdir()
    (tmp_path / "77/stat").write_text(f"77 (true) {' '.join(fields)}\n")
    runner = Live(settings(), proc=tmp_path)
    with pytest.raises(CommandError, match=r"an earlier true \(process 77\) hangs"):
        runner.run(Command("test", ["true"]))
    assert runner.run(Command("test", ["echo"])) == b"\n"
    (tmp_path / "77/stat").unlink()
    assert runner.run(Command("test", ["true"])) == b""
