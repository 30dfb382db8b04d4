"""`job` and `jobs` as a person types them, on the demo's Slurm."""

import csv
import json

import pytest

from tests.answers.job.demo_past import AGAIN, JOBS
from tests.support import ROOT, cli


@pytest.fixture(scope="module")
def listed():
    done = cli("jobs", "--demo", "--format=JSON")
    assert (done.returncode, done.stderr) == (0, "")
    return {job["name"]: job for job in json.loads(done.stdout)["jobs"]}


def names(*flags):
    done = cli("jobs", "--demo", "--format=csv", *flags)
    assert done.returncode == 0, done.stderr
    return {row["name"] for row in csv.DictReader(done.stdout.splitlines())}


def test_the_demo_lists_each_kind_of_end(listed):
    assert set(JOBS) - set(listed) == {AGAIN}
    killers = {"memory", "time", "node", "preemption", "owner", "other_user", None}
    assert {job["killed_by"] for job in listed.values()} == killers
    assert listed["pretrain"]["gpu_utilization"] == pytest.approx((0.92 + 0.9) / 4)


def test_the_demo_describes_each_kind_of_end():
    done = cli("job", "--demo")
    phrases = ["--mem=", "--time=", "--gres=gpu:2", "--array=3-4,7", "SIGSEGV", "not found"]
    phrases += ["preempted", "a node failed", "by root", "by its owner", "Run 1", "is pending"]
    assert [phrase for phrase in phrases if phrase not in done.stdout] == []
    assert done.returncode == 0


def test_the_manual_shows_a_real_answer():
    answer = cli("job", "88", "--demo", env={"TZ": "UTC"}).stdout
    assert " ".join(answer.split()) in " ".join((ROOT / "docs/job.rst").read_text().split())


def test_why_gives_the_first_lines_of_an_ended_job(listed):
    job = listed["genome"]["id"]
    first_line = cli("job", job, "--demo").stdout.splitlines()[0]
    assert "memory" in first_line
    assert first_line in cli("why", job, "--demo").stdout


def test_the_filters():
    assert names("--node", "NODE005.example.org") == {"climate", "dock"}
    assert names("-w", "node[005,007]", "--at", "9.2h") == {"climate", "dock", "crawl"}
    assert names("--failed", "-u", "user3", "-p", "batch") == {"solver", "climate"}
    assert names("--until", "16h", "--since", "18h", "--me") == {"align", "train"}


def test_the_callers_list_ends_with_their_budget():
    assert "10,000 CPU hours" in cli("jobs", "--demo", "--me").stdout


def test_an_unknown_job_exits_with_1():
    done = cli("job", "99999", "--demo", "--format=json")
    assert (done.returncode, json.loads(done.stdout)["state"]) == (1, "unknown")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["job", "12;x"], "not a job id"),
        (["job", ","], "not a job id"),
        (["jobs", "--at", "1h", "--since", "2h"], "not both"),
        (["jobs", "--since", "1h", "--until", "2h"], "before --until"),
        (["jobs", "--since", "soon"], "soon"),
        (["jobs", "--owner", "user9x"], "no user"),
        (["jobs", "--queue", "gpus"], "no 'gpus'"),
        (["jobs", "--node", "node999"], "no node"),
        (["capture", "unused", "--job", "x"], "not a job id"),
    ],
)
def test_bad_input_names_its_cause(arguments, cause):
    done = cli(*arguments, "--demo")
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr
