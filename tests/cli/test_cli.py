import json
import subprocess

import pytest

from gmond_batch import __version__
from gmond_batch.cli import COMMANDS, parser_of
from gmond_batch.runner.recording import DEMO
from gmond_batch.settings import BACKENDS, SETTINGS, Settings, flag, overlay
from tests.support import COMMAND, FIXTURES, ROOT, cli, cli_metrics, stand_in

SLURM = ["--replay", FIXTURES / "slurm-22.05"]


@pytest.mark.golden
def test_the_demo(golden):
    lines = cli("metrics", "--demo", "--top-users=1").stdout.splitlines(keepends=True)
    golden(ROOT / "tests/demo.txt", "".join(line for line in lines if "poll_seconds" not in line))


def test_the_demo_shows_every_backend():
    found = cli_metrics("--demo")
    assert [found[f"batch_{name}_poll_ok"] for name in BACKENDS] == [1] * len(BACKENDS)


@pytest.mark.needs("locales")
def test_locale_and_time_zone_change_nothing(tmp_path):
    def figures(**env):
        return {k: v for k, v in cli_metrics("--demo", env=env).items() if "poll_seconds" not in k}

    subprocess.run(["localedef", "-i", "tr_TR", "-f", "ISO-8859-9", tmp_path / "tr_TR"], check=True)
    turkish = {"LOCPATH": str(tmp_path), "LC_ALL": "tr_TR"}
    assert subprocess.check_output(["locale", "decimal_point"], env=turkish) == b",\n"
    assert figures(TZ="Asia/Kathmandu", **turkish) == figures(TZ="UTC", LC_ALL="C")


def test_watch_prints_a_line_of_json_for_each_poll():
    command = [*COMMAND, "metrics", *SLURM, "--watch", "--format=json", "--refresh-rate=0.1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as watch:
        polls = [json.loads(watch.stdout.readline()) for _ in range(3)]
        watch.stdout.close()
        assert watch.stderr.read() == b""
    assert [poll["batch_slurm_cpus_total"] for poll in polls] == [192] * 3


def test_prometheus_text():
    text = cli("metrics", *SLURM, "--format", "prometheus").stdout
    assert [line for line in text.splitlines() if 'scheduler="slurm"' in line and " 192" in line]


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help_with_an_example(command):
    done = cli(command, "--help")
    assert done.returncode == 0
    assert "\nexample:\n  " in done.stdout


def test_help_lists_a_commands_own_options_first_and_names_the_settings_that_it_uses():
    text = cli("metrics", "--help").stdout
    assert text.index("--watch") < text.index("--backend")
    assert {"--backend", "--top-users", "--no-demo"} <= set(text.split())
    assert not {"--listen", "--push", "--web-admins"} & set(text.split())
    assert {flag(name) for name in SETTINGS} <= set(parser_of("metrics")._option_string_actions)
    assert len(text.splitlines()) < 40
    assert cli("help", "metrics").stdout == text


def test_help_describes_the_program_and_the_settings():
    assert cli("help").stdout == cli("--help").stdout
    text = "".join(cli("help", "settings").stdout.split())
    assert [s.name for s in SETTINGS.values() if "".join(s.meaning.split()) not in text] == []
    assert cli("help", "nonesuch").returncode == 2


def test_a_detected_backend_is_no_complaint(tmp_path):
    stand_in(
        tmp_path, "nvidia-smi", f"[ $1 = -L ] && echo 'GPU 0:' || /bin/cat {DEMO}/nvidia/*.xml"
    )
    done = cli("metrics", env={"PATH": str(tmp_path)})
    assert (done.returncode, done.stderr, "gpu_num" in done.stdout) == (0, "", True)


def test_version():
    assert cli("--version").stdout == f"gmond-batch {__version__}\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--backend", "slrum"], "did you mean slurm?"),
        (["--refresh-rate", "soon"], "refresh_rate: 'soon' is not a duration"),
        (["--timeout", "nan"], "timeout: 'nan' is not a duration"),
        (["--top-users", "-1"], "top_users: '-1' is not a whole number"),
        (["--server=-x"], "server: '-x' is not a plain name"),
        (["--env", "SLURM_CONF"], "env: 'SLURM_CONF' is not NAME=value"),
        (["--replay", "/nonesuch"], "/nonesuch: No such file or directory"),
        (["--replay", FIXTURES / "gmetric"], "it has no recording.json"),
        (["--replay", FIXTURES / "slurm-22.05", "--backend=torque"], "has no torque, only slurm"),
        (["--demo", "--gmond-conf", "/nonesuch"], "cannot read /nonesuch: No such file"),
        (["--listen", "9780"], "listen: '9780' is not HOST:PORT"),
        (["--listen", "head"], "listen: 'head' names no port"),
        (["--archive", "head:9780"], "archive: 'head:9780' lacks the http://"),
        (["--gmetad", "head:70000"], "gmetad: 'head:70000' is not HOST:PORT"),
        ([], "found no squeue, qstat"),
    ],
)
def test_a_bad_setting_gets_one_line(arguments, message):
    done = cli("metrics", *arguments, env={"PATH": "/nonesuch"})
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert message in done.stderr


@pytest.mark.parametrize(
    ("script", "message"),
    [(None, "sinfo was not found"), ("echo '<html>'", "sinfo's output is garbled")],
)
def test_a_failed_poll_gets_one_line_and_no_zeros(tmp_path, script, message):
    if script:
        stand_in(tmp_path, "sinfo", script)
    done = cli("metrics", "--backend=slurm", "--format=json", env={"PATH": str(tmp_path)})
    assert (done.returncode, json.loads(done.stdout)) == (1, {"batch_slurm_poll_ok": 0})
    assert done.stderr.startswith(f"gmond-batch: slurm: {message}")
    assert done.stderr.count("\n") == 1


def test_installed_params_are_read_and_flags_win(tmp_path):
    params = {"replay": FIXTURES / "slurm-22.05", "Top_Users": 1, "top_acounts": 1}
    lines = "".join(f'param {name} {{ value = "{value}" }}\n' for name, value in params.items())
    conf = tmp_path / "gmond.conf"
    conf.write_text(f'modules {{ module {{ name = "batch_metrics"\n{lines} }} }}')
    done = cli("metrics", "--gmond-conf", conf)
    assert "batch_slurm_user_user1_cpus_used" in done.stdout
    assert "unknown setting 'top_acounts' (did you mean top_accounts?)" in done.stderr
    assert "these figures are a recording's" in done.stderr
    assert "_user_" not in cli("metrics", "--gmond-conf", conf, "--top-users=0").stdout


def test_a_switch_has_an_opposite():
    assert "sge_queue_all.q_used" in cli_metrics("--demo", "--sge-queue-names")
    assert "sge_queue_all.q_used" not in cli_metrics("--demo", "--no-sge-queue-names")


@pytest.mark.parametrize("flags", [{"demo": "no"}, {"replay": ""}])
def test_turning_a_recording_off_keeps_the_installed_backend(flags):
    params = overlay({"backend": "slurm", "sgeroot": "/sge"}, flags)
    assert Settings().with_params(params).backends == ("slurm", "gridengine")
