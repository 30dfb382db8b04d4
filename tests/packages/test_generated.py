"""The man page as man shows it, and the completion as bash runs it."""

import re
import subprocess

import pytest

from gmond_batch.cli import COMMANDS, parser_of
from gmond_batch.settings import SETTINGS
from packages import completion, manual
from tests.packages.support import output

pytestmark = pytest.mark.needs("deb")

COMPLETE = """
. /usr/share/bash-completion/bash_completion
. "$1"
COMP_LINE=$2 COMP_POINT=${#2}
# Bash makes a word of each "=".
read -ra COMP_WORDS <<<"${2//=/ = }"
[[ $2 != *" " ]] || COMP_WORDS+=("")
COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
_gmond_batch
printf '%s\\n' "${COMPREPLY[@]}"
"""


def test_the_man_page_names_every_command_flag_and_setting():
    command = ["man", "--warnings", "--local-file", "-"]
    environment = {"PATH": "/usr/bin", "MANWIDTH": "80", "LC_ALL": "C.UTF-8"}
    done = subprocess.run(
        command, input=manual.page(), capture_output=True, text=True, env=environment
    )
    assert (done.returncode, done.stderr) == (0, "")
    text = " ".join(done.stdout.split())
    for name, summary in COMMANDS.items():
        assert f"{name} {summary}" in text
        flags = set(re.findall(r"(?<!\w)--[a-z][\w-]+", parser_of(name).format_help()))
        assert {flag for flag in flags if flag not in text} <= {"--help", "--version"}
    for setting in SETTINGS.values():
        assert setting.meaning.replace("`", "") in text


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("gmond-batch un", ["uninstall"]),
        ("gmond-batch install --dr", ["--dry-run"]),
        ("gmond-batch install --demo --no-pu", ["--no-push"]),
        ("gmond-batch metrics --format ", ["json", "prometheus", "text"]),
        ("gmond-batch metrics --format=j", ["json"]),
        ("gmond-batch status --backend slurm,ht", ["slurm,htcondor"]),
        ("gmond-batch run --job-metrics mon", ["monarch", "monarch0"]),
        ("gmond-batch run --user nobod", ["nobody"]),
        ("gmond-batch run --refresh-rate ", []),
        ("gmond-batch metrics --replay rep", ["report"]),
        ("gmond-batch run --gmond-conf rep", ["report", "report.conf"]),
        ("gmond-batch capture rep", ["report"]),
        ("gmond-batch help se", ["settings"]),
        ("gmond-batch nonsense --", []),
    ],
)
def test_bash_completes(tmp_path, line, offered):
    (tmp_path / "script").write_text(completion.script())
    (tmp_path / "report").mkdir()
    (tmp_path / "report.conf").touch()
    found = output("bash", "-c", COMPLETE, "bash", "./script", line, cwd=tmp_path)
    assert sorted(found.split()) == offered
