"""`gmond-batch report` as people type it, on the demo."""

import os
import pty
import stat
import subprocess
from select import select

import pytest

from tests.answers.report.support import Page
from tests.support import COMMAND, cli


def test_the_page_stands_alone_and_can_be_mailed():
    done = cli("report", "--demo")
    assert (done.returncode, done.stderr) == (0, "")
    page = Page(done.stdout)
    sections = [section["id"] for section in page.soup.select(".section")]
    assert sections == ["fullness", "cpu-owners", "gpu-owners", "waits", "endings", "waste"]
    assert "Compared with" in page.text()
    assert not page.soup.select("script, link, svg, img, [src], [href]")
    assert not [word for word in ("url(", "@import", "var(") if word in done.stdout]
    # These are the longest line that SMTP carries, and the size at which Gmail clips a mail.
    assert max(map(len, done.stdout.splitlines())) < 998
    assert len(done.stdout) < 102_000


@pytest.mark.parametrize(
    ("flags", "says"),
    [
        ("--month THIS", "This period is not over"),
        ("--month 2020-1", "No job of that time is on record"),
        ("--since 7d", "(part)"),
        ("--since 1000d", "Each column is a week"),
    ],
)
def test_other_periods(flags, says):
    done = cli("report", "--demo", *flags.split())
    assert (done.returncode, done.stderr) == (0, "")
    assert says in Page(done.stdout).text()


@pytest.mark.parametrize(
    ("flags", "says"),
    [
        ("--month 2026-13", "is not a month"),
        ("--month 2999-01", "has not begun"),
        ("--month 2026-11 --since 7d", "neither --since nor --until"),
        ("--since 2001-01-01", "at most 1,100 days"),
        ("--since 1d --until 2d", "before --until"),
        ("--backend torque", "only the Slurm demo"),
        ("--cluster a,b", "one cluster"),
    ],
)
def test_bad_flags_are_refused(flags, says):
    done = cli("report", "--demo", *flags.split())
    assert (done.returncode, done.stdout) == (2, "")
    assert says in done.stderr


def test_a_file_obeys_the_umask_and_keeps_its_mode(tmp_path):
    file = tmp_path / "report.html"
    assert cli("report", "--demo", "-o", file, umask=0o027).stdout == ""
    assert stat.S_IMODE(file.stat().st_mode) == 0o640
    file.chmod(0o604)
    cli("report", "--demo", "-o", file, "--title", "Again", umask=0o077)
    assert (stat.S_IMODE(file.stat().st_mode), "Again" in file.read_text()) == (0o604, True)


def test_a_terminal_shows_progress():
    ours, theirs = pty.openpty()
    with open(ours, "rb", 0) as terminal, open(theirs, "wb") as errors:
        command, env = [*COMMAND, "report", "--demo"], os.environ | {"TERM": "xterm"}
        done = subprocess.run(command, stdout=subprocess.PIPE, stderr=errors, env=env, check=True)
        shown = b""
        while b"Reading the period before" not in shown and select([terminal], [], [], 5)[0]:
            shown += terminal.read(4096)
    assert b"Reading jobs" in shown
    assert done.stdout.startswith(b"<!DOCTYPE html>")
