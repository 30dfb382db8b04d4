"""`gmond-batch why`, as it is typed."""

import json
import re
import textwrap
from collections import Counter

import pytest

from gmond_batch import backends
from gmond_batch.backends import Scope
from gmond_batch.settings import BACKENDS
from tests.support import ROOT, cli, settings, stand_in


def test_one_job_is_one_object():
    done = cli("why", "123", "--demo", "--format", "json")
    found = json.loads(done.stdout)
    assert (done.returncode, done.stderr) == (0, "")
    expected = {"id": "123", "state": "pending", "cause": "capacity", "reason": "Resources"}
    assert expected.items() < found.items() and isinstance(found["start"], int)
    assert found["explanation"] + "\n" == cli("why", "123", "--demo").stdout


@pytest.mark.parametrize("backend", [b for b in BACKENDS if not backends.backend_class(b).per_host])
def test_every_schedulers_demo_has_something_to_explain(backend):
    found = json.loads(cli("why", "--demo", "--backend", backend, "--format=json").stdout)
    assert {answer["state"] for answer in found} == {"pending"}


def test_whose_jobs():
    def users(*flags):
        return {a["user"] for a in json.loads(cli("why", "--demo", "--format=json", *flags).stdout)}

    assert (users(), users("--owner=user4")) == ({"user1"}, {"user4"})
    assert users("--all") == {"user1", "user2", "user3", "user4"}
    assert (users("--me"), users("-u", "user3,user4")) == ({"user1"}, {"user3", "user4"})
    assert cli("why", "--demo", "--owner=root").stdout == "root has no pending job.\n"
    assert users("--all", "-p", "debug") == {"user1", "user2"}


def test_several_jobs_get_a_line_each_and_the_broken_come_first():
    head, *rows, _ = cli("why", "--demo", "123,128", "126").stdout.splitlines()
    assert head.split() == ["JOB", "NAME", "CAUSE", "WHY"]
    expected = [
        ["128", "soak", "broken"],
        ["123", "ablate-1", "capacity"],
        ["126", "report", "held"],
    ]
    assert [row.split()[:3] for row in rows] == expected


def test_a_poll_counts_the_causes_that_why_gives():
    counted = Counter()
    for job in backends.connect(settings(demo="yes", backend="slurm"))["slurm"].poll(Scope()).jobs:
        counted[job.cause] += 1
    found = json.loads(cli("why", "--demo", "--all", "--format=JSON").stdout)
    told = Counter(answer["cause"] for answer in found for _ in [answer["id"], *answer["alike"]])
    assert told == {cause.value: jobs for cause, jobs in counted.items() if cause}


def test_an_ended_job_gets_the_first_lines_of_its_report():
    said = cli("why", "143", "--demo").stdout.splitlines()[0]
    assert "failed" in said and said in " ".join(cli("job", "143", "--demo").stdout.split())


def test_an_unknown_job_gets_a_line_and_status_1():
    done = cli("why", "123", "99999", "--demo", "--long")
    assert done.returncode == 1
    assert re.search(r"(?s)^Job 123 .*\n\nJob 99999 is unknown to Slurm", done.stdout)


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["train"], "'train' is not a job id"),
        (["1", "--all"], "not both"),
        (["--owner", "nonesuch"], "there is no user 'nonesuch'"),
        (["--queue", "nonesuch"], "there is no 'nonesuch'"),
        (["--me", "--all"], "not both"),
        (["--backend", "nvidia"], "nvidia has no jobs"),
    ],
)
def test_bad_requests(words, complaint):
    done = cli("why", "--demo", *words)
    assert (done.returncode, done.stdout, complaint in done.stderr) == (2, "", True)


def test_a_dead_controller_is_not_an_unknown_job(tmp_path):
    for program in ("squeue", "sinfo", "scontrol"):
        stand_in(tmp_path, program, "echo 'Unable to contact slurm controller' >&2; exit 1")
    done = cli("why", "1", "--backend=slurm", "--path", tmp_path)
    assert (done.returncode, done.stdout) == (1, "")
    assert "Unable to contact slurm controller" in done.stderr


@pytest.mark.golden
def test_the_manual_shows_real_answers(golden):
    page = ROOT / "docs/why.rst"

    def example(match):
        done = cli(*match[1].split(), env={"TZ": "UTC"})
        lines = [
            textwrap.fill(line, 92, subsequent_indent=" " * 12 if line[:1] == " " else "")
            for line in done.stdout.splitlines()
        ]
        return textwrap.indent("\n".join([f"$ gmond-batch {match[1]}", *lines, "", ""]), "    ")

    pattern = r"(?ms)^    \$ gmond-batch (why [^\n]*)\n.*?\n\n(?=\S)"
    text, found = re.subn(pattern, example, page.read_text())
    assert found
    golden(page, text)
