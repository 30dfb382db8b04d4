"""Why a Torque job waits. The jobs are those of fixtures/torque-6.1.3/TRUTH.md."""

import json

import pytest

from gmond_batch import backends
from gmond_batch.model import Cause
from gmond_batch.model.explanation import Standing
from tests.backends.pbs.support import TORQUES, Cluster, install, recording_of, torque_programs, why
from tests.support import cli, settings


@pytest.fixture
def busy(tmp_path):
    return Cluster("torque-6.1.3/busy", tmp_path)


@pytest.mark.parametrize("version", TORQUES[1:])
@pytest.mark.parametrize(
    ("job", "cause", "said"),
    [
        ("17", Cause.CAPACITY, "It asks for 4 GPUs; the cluster has 3 free of 8"),
        ("12[3].head.example.org", Cause.POLICY, "lets 2 elements go at a time"),
        ("18", Cause.POLICY, "Queue stopped is stopped: it starts no jobs."),
        ("19", Cause.POLICY, "Queue parked is stopped: it routes no jobs."),
        ("11[6]", Cause.HELD, "It has a user hold. Its owner can release it: qrls '11[6]'"),
        ("21", Cause.HELD, "It waits for job 0 to succeed (afterok); that job is running."),
        ("22", Cause.HELD, "It may not start before"),
    ],
)
def test_the_captures(version, job, cause, said, tmp_path):
    answer, text = why(Cluster(f"torque-{version}/busy", tmp_path).backend(), job)
    assert answer.cause is cause
    assert said in text


def test_the_command_on_the_demo():
    done = cli("why", "22", "23", "--demo", "--backend", "torque", "--format", "json")
    later, ended = json.loads(done.stdout)
    assert (later["cause"], later["start"]) == ("held", 1798344120)
    assert (ended["state"], ended["reason"]) == ("ended", "exit_status 0")


def test_jobs_that_are_held_for_different_reasons_are_not_alike():
    done = cli("why", "--owner", "user1", "--demo", "--backend", "torque", "--format", "json")
    reasons = {answer["id"]: answer["reason"] for answer in json.loads(done.stdout)}
    assert reasons["20"] == "Hold_Types = u"
    assert reasons["21"] == "depend = afterok:0.head.example.org"


@pytest.mark.parametrize(
    ("reply", "old", "new", "job", "said"),
    [
        (
            "queues",
            b"max_user_run = 8",
            b"max_user_run = 2",
            "11[3]",
            "Queue short limits user user1 to 2 running jobs (max_user_run); in use: 2",
        ),
        (
            "server",
            b"    tcp_timeout",
            b"    max_running = 12\n    tcp_timeout",
            "13",
            "The server limits all users together to 12 running jobs (max_running); in use: 12",
        ),
        (
            "queues",
            b"= batch\n    enabled = True\n    started = False",
            b"= batch\n    enabled = True\n    started = True",
            "19",
            "Queue parked only routes jobs, and batch has not taken this one.",
        ),
    ],
)
def test_limits_and_routes(busy, reply, old, new, job, said):
    answer, text = why(busy.backend(**{reply: busy.edited(reply, old, new)}), job)
    assert answer.cause is Cause.POLICY
    assert said in text


def test_several_holds_and_dependencies(busy):
    depend = b"afterany:23.h:99.h,afterokarray:11[].h,afternotok:20.h,beforeok:1.h"
    jobs = busy.edited("jobs", b"<depend>afterok:0.head.example.org", b"<depend>" + depend)
    answer, _ = why(busy.backend(jobs=jobs.replace(b"Types>s<", b"Types>uos<")), "21")
    assert answer.blockers == (
        "It has a user hold.",
        "It has an operator's hold.",
        "It waits for job 23 to end (afterany); that job has ended (completed).",
        "It waits for job 99 to end (afterany); that job is not listed.",
        "It waits for job 11[] to succeed (afterokarray); of its tasks 3 are pending (capacity), "
        "2 are running and 1 is pending (Hold_Types = u).",
        "It waits for job 20 to fail (afternotok); that job is pending (held).",
    )


def test_maui_is_pointed_to(busy):
    assert "checkjob" in why(busy.backend({"maui": "yes"}), "13")[1]
    assert "scheduling = False" in why(busy.backend(), "13")[1]


def test_a_hidden_job(busy):
    names = {"jobs": "qstat-t-x.xml", "queues": "qstat-Q-f.txt", "server": "qstat-B-f.txt"}
    replies = {name: busy.folder / f"hidden-{file}" for name, file in names.items()}
    assert busy.backend(user="user5", **replies).explain("13").state is Standing.HIDDEN


def test_only_that_job_is_asked_about(tmp_path):
    programs = torque_programs(recording_of("torque-6.1.3/busy"))
    programs["qstat"]["-x*"] = programs["qstat"]["-t*"]
    calls = install(tmp_path / "bin", programs)
    chosen = settings(backend="torque", path=tmp_path / "bin", server="far")
    assert "user hold" in why(backends.connect(chosen)["torque"], "11[6]")[1]
    assert calls()[4:] == ["qstat -x 11[6]@far", "qstat -B -f far"]
