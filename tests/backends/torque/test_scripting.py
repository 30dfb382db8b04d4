"""The example of docs/api.rst, run as it stands."""

import os
import re
import subprocess
import sys
import textwrap

from tests.backends.pbs.support import maui_site
from tests.support import ROOT, stand_in

PAGE = (ROOT / "docs/api.rst").read_text()


def block(language):
    text = re.search(rf"\.\. code:: {language}\n\n((?:    .*\n|\n)+)", PAGE)[1]
    return textwrap.dedent(text).strip() + "\n"


def run_example(folder):
    env = {**os.environ, "PATH": f"{folder}:{os.environ['PATH']}"}
    argv = [sys.executable, "-c", block("python")]
    return subprocess.run(argv, env=env, capture_output=True, text=True, cwd=ROOT)


def test_it_prints_what_the_page_says(tmp_path):
    maui_site(tmp_path, "busy")
    done = run_example(tmp_path)
    assert (done.stderr, done.stdout) == ("", block("text"))


def test_it_reports_failures(tmp_path):
    maui_site(tmp_path, "busy")
    stand_in(tmp_path, "diagnose", "echo refused >&2; exit 1")
    assert run_example(tmp_path).stderr == "Maui: diagnose exited with status 1: refused\n"
    stand_in(tmp_path, "pbsnodes", "exit 1")
    assert run_example(tmp_path).stderr == "cannot ask Torque: pbsnodes exited with status 1\n"
