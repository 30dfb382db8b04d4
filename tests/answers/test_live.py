"""The day's questions, put to a real Slurm by an ordinary user; then the same under PrivateData.

The tests run in order: the later ones change the cluster.
"""

import json
import re
import shlex
import subprocess
import time

import pytest

from gmond_batch.answers.status.concerns import SLOW_POLL
from gmond_batch.system.hostlist import expand, fold
from tests.answers.scene import HOUR, Scene
from tests.lab import lab
from tests.support import subset, wait_for


class Asker:
    def __init__(self, scene, command, user):
        self.scene, self.command, self.user = scene, command, user

    def run(self, *words):
        done = self.scene.lab.run(self.command, *words, user=self.user, check=False)
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def why(self, *names):
        """The answers by the jobs' names."""
        done = self.run("why", *(self.scene.ids[name] for name in names), "--format=json")
        found = json.loads(done.stdout)
        return dict(zip(names, found)) if len(names) > 1 else found

    def status(self, *flags):
        return " ".join(self.run("status", *flags).stdout.split())

    def metrics(self):
        found = json.loads(self.run("metrics", "--format=json").stdout)
        return {name.removeprefix("batch_slurm_"): value for name, value in found.items()}

    def status_of_a_slow_controller(self):
        slurm = self.scene.lab
        with slurm.frozen("slurmctld"):
            argv = slurm.argv(self.command, "status", user=self.user)
            status = subprocess.Popen(argv, stdout=subprocess.PIPE, text=True, cwd="/")
            wait_for(lambda: slurm.pids("scontrol", "show"), "the poll to begin")
            time.sleep(SLOW_POLL)
        return " ".join(status.communicate(timeout=120)[0].split())


@pytest.fixture(scope="module")
def scene(site):  # Built first, since a node counts as failing for five minutes only.
    with lab("slurm") as running:
        yield Scene(running).build()


@pytest.fixture(scope="module")
def user1(scene, site):
    return Asker(scene, site.command, "user1")


@pytest.fixture(scope="module")
def answers(scene, user1):
    return user1.why(*scene.reasons)


# Why has the job not started, and when will it?

#: By the job's name: its cause, and what the answer must say. The figures are the scene's.
EXPECTED = {
    "ablate-1": ("capacity", "2 a100 GPUs; partition gpu has 0 free of 6", "Number 1 of 3"),
    "ablate-2": ("capacity", "Number 2 of 3 jobs that wait for room in partition gpu"),
    "distill": ("capacity", "Number 3 of 3", "-5,000 from nice"),
    "assemble": ("capacity", "32 GiB of memory on node002, which has 1,000 MiB free of 62.5 GiB"),
    "stress": ("capacity", "1 seat of the licence solver, which has 0 free of 2"),
    "flash": ("capacity", "maintenance reservation firmware holds node005 until"),
    "post-2": ("policy", "its QOS small for user user1 is 4 CPUs", "3 CPUs in use", "for 3 CPUs"),
    "segment": ("policy", "account science, a parent of its account proj2, is 5 GPUs", "4 GPUs in"),
    "encode": ("policy", "user user4 in account proj2 is 1 running job (MaxJobs): 1 in use"),
    "check-2": ("policy", "QOS quick of partition debug is 2 CPUs (GrpTRES): 2 CPUs in use"),
    "lesson": ("policy", "the reservation course, which lasts from"),
    "sweep": ("policy", "allows 2 of its tasks to run at once, and 2 do", "2 are running"),
    "report": ("held", "needs job 112 to succeed (afterok); that job is running"),
    "nightly": ("held", "may not start before"),
    "paused": ("held", "with 20 tasks", "Its owner can release it"),
    "scan": ("held", "An administrator holds it"),
    "soak": ("broken", "Partition debug allows 1 h (MaxTime); it asks for 3 h", "TimeLimit=60"),
    "wide": ("broken", "is 4 CPUs", "asks for 8 CPUs", "anew with at most 4 CPUs"),
    "replay": ("broken", "node004 is offline (set by root): disk replacement"),
    "collect": ("broken", "to succeed (afterok); that job has ended as FAILED", "scancel"),
}


@pytest.mark.parametrize("name", EXPECTED)
def test_each_kind_of_wait(scene, answers, name):
    answer, (cause, *phrases) = answers[name], EXPECTED[name]
    assert (answer["id"], answer["state"], answer["cause"]) == (scene.ids[name], "pending", cause)
    assert f"PENDING {answer['reason']}".startswith(scene.reasons[name])
    assert [phrase for phrase in phrases if phrase not in answer["explanation"]] == []


def test_the_forecast_is_the_end_of_the_job_in_the_way(scene, answers):
    ask = ["env", "SLURM_TIME_FORMAT=%s", "squeue", "-h", "-o", "%e", "-j", scene.ids["finetune"]]
    assert answers["ablate-1"]["start"] == pytest.approx(int(scene.lab.run(*ask).stdout), abs=60)
    assert answers["nightly"]["start"] == pytest.approx(time.time() + 6 * HOUR, abs=900)
    assert {answers[name]["start"] for name in ("post-2", "report", "scan", "soak")} == {None}


def test_jobs_that_do_not_wait(scene, user1):
    sweep = scene.ids["sweep"]
    typed = [scene.ids["train"], scene.ids["step-1"], f"{sweep}_1", f"{sweep}[5].head", "99999"]
    done = user1.run("why", *typed, "--format=json")
    found = json.loads(done.stdout)
    states = ["running", "ended", "running", "pending", "unknown"]
    assert ([answer["state"] for answer in found], done.returncode) == (states, 1)
    assert "is running on node009" in found[0]["explanation"]
    assert found[1]["reason"] == "FAILED, exit status 3"


def test_without_an_id_it_explains_the_callers_own_jobs(scene, user1):
    found = json.loads(user1.run("why", "--format=json").stdout)
    names = ["soak", "ablate-1", "ablate-2", "stress", "post-2", "report"]
    told = [job for answer in found for job in (answer["id"], *answer["alike"])]
    assert told == [scene.ids[name] for name in names]


def test_check_counts_the_jobs_that_why_calls_broken(user1):
    assert user1.metrics()["pending_broken"] == [c for c, *_ in EXPECTED.values()].count("broken")


def test_the_flag_user_never_answers_about_the_caller(user1):
    done = user1.run("why", "--user", "user2")
    assert (done.returncode, done.stdout, "--owner user2" in done.stderr) == (2, "", True)


# Which GPUs should we buy? Is anything failing? Is the controller well?

A100 = {"gputype_a100_gpus_total": 6, "gputype_a100_gpus_free": 0, "gputype_v100_gpus_free": 2}


def test_the_a100s_are_sold_out(user1):
    expected = {**A100, "gputype_a100_gpus_pending": 6, "gpus_free": 4}
    assert subset(user1.metrics(), expected) == expected
    assert "by type a100 0/6 free, 6 wanted; v100 2/2 free" in user1.status()


def test_a_node_fails_job_after_job(user1):
    expected = {"nodes_failing": 1, "rate_failed": 12 / 5}
    assert subset(user1.metrics(), expected) == expected
    assert "Failing node007: 12 jobs in a row failed, of 2 users" in user1.status()
    assert "Failing" not in user1.status("--queue", "gpu")


def test_a_slow_controller_is_named_with_its_callers(user1):
    assert user1.metrics()["server_threads"] >= 1
    shown = user1.status_of_a_slow_controller()
    assert re.search(r"Slow the poll took \d+s; busiest callers: \w+ \(\d+ requests", shown)


# More that `why` must get right


def test_more_kinds_of_wait(scene, user1):
    scene.control("update NodeName=node001 AvailableFeatures=big ActiveFeatures=big")
    scene.control("create PartitionName=vip Nodes=node008 AllowAccounts=proj2")
    scene.start("endless", "user2", "-p secret -n16")
    scene.await_starts()
    cases = {
        "-t 9 : -p gpu -t 9 --gres=gpu:a100:1": "asks for 1 a100 GPU; partition gpu has 0 free",
        "-C big -t 9": "partition batch with the feature big has 0 free of 16",
        "-p gpu -N1 -n15 -t 9": "15 CPUs on one node; partition gpu has 40 free of 64",
        "-w node006 -t 300": "With a time limit of 5 h, the job would not end before that",
        "-J train -d singleton": f"(singleton): {scene.ids['train']} (running)",
        "-N9": "It asks for 9 nodes",
        "-p vip": "Partition vip admits only proj2",
        "-p secret": "partition secret has 0 free of 16",
    }
    for options in cases:
        scene.submit(options, "user1", options)

    def missing():
        found = user1.why(*cases)
        return [text for case, text in cases.items() if text not in found[case]["explanation"]]

    wait_for(lambda: not missing(), "every answer")
    assert user1.why("-p secret")["start"] is None
    scene.lab.run("scancel", scene.ids["endless"], *(scene.ids[case] for case in cases))


def test_the_commands_that_it_advises_work(scene, user1):
    waits = f"-H -d afterok:{scene.ids['train']} --begin=now+1hour --reservation=course"
    scene.submit("mended", "user2", f"-p debug -t 2:00:00 {waits}")
    user2, advised = Asker(scene, user1.command, "user2"), set()

    def follow_advice():
        for command in user2.why("mended")["commands"]:
            scene.lab.run(*shlex.split(command), user="user2")
            advised.add(command.split()[-1])
        return scene.queue()["mended"] == "PENDING QOSGrpCpuLimit"

    wait_for(follow_advice, "nothing to be left but the partition's QOS")
    changes = {"Dependency=", "StartTime=now", "TimeLimit=60", "ReservationName="}
    assert advised == {scene.ids["mended"], *changes}
    scene.lab.run("scancel", scene.ids["mended"])


def test_host_ranges_are_slurms_own(scene):
    names = ["n8", "n9", "n10", "n012", "n013", "gpu-1", "login", "r1c2", "r1c3"]
    printed = scene.control(f"show hostnames {fold(names)}").split()
    assert sorted(printed) == sorted(names) == sorted(expand(fold(names)))


# Is the cluster usable?


def test_a_cluster_in_maintenance_is_not_free(scene, user1):
    scene.reserve("all", "Nodes=ALL StartTime=now Duration=60 Flags=maint,ignore_jobs")
    scene.submit("late", "user1", "-p gpu -t 9")
    wait_for(lambda: "maintenance" in scene.queue()["late"], "the reservation to count")
    found = user1.metrics()
    assert found["cpus_withheld"] == found["cpus_free"] > 0
    assert f" 0 free, {found['cpus_free']} withheld" in user1.status()
    answer = user1.why("late")
    assert answer["cause"] == "policy"
    assert "maintenance reservation all holds node[009-012] until" in answer["explanation"]


def test_five_of_twelve_nodes_are_drained(scene, user1):
    scene.control("update NodeName=node[005,007,008] State=drain Reason='new kernel'")
    shown = r"5 nodes not in service .*node\[005,007-008\] offline \w+ ago root new kernel"
    wait_for(lambda: re.search(shown, user1.status()), "the nodes to be listed")
    found = user1.metrics()
    assert (found["nodes_offline"], found["nodes_draining"], found["nodes_total"]) == (4, 1, 12)


# The same under PrivateData


@pytest.fixture(scope="module")
def private(scene, user1):
    # A short memory, so that the accounting database must tell how old jobs ended.
    scene.restart_controller("PrivateData=jobs,usage,users,accounts,reservations\nMinJobAge=2\n")
    return user1


def test_privately_the_nodes_are_known_and_the_jobs_are_not_zero(private):
    found = private.metrics()
    expected = {**A100, "poll_ok": 0, "nodes_offline": 4, "cpus_withheld": found["cpus_free"]}
    assert subset(found, expected) == expected and found["server_threads"] >= 1
    assert not found.keys() & {"nodes_failing", "rate_failed", "gputype_a100_gpus_pending"}
    shown = private.status_of_a_slow_controller()
    phrases = ["PrivateData=jobs", "Slow the poll", "5 nodes not", " 0 free, ", "cannot be seen"]
    assert [phrase for phrase in phrases if phrase not in shown] == []


def test_a_private_reservation_is_not_taken_for_room(scene, private):
    text = private.why("late")["explanation"]
    assert "reservation that Slurm does not show you" in text
    scene.control("delete ReservationName=all")


def test_private_jobs_are_explained_to_their_owner(scene, private):
    names = ["ablate-1", "post-2", "report", "soak"]
    wait_for(lambda: all(scene.queue()[n].startswith(scene.reasons[n]) for n in names), "reasons")
    found = private.why(*names, "segment")
    for name in names:
        assert found[name]["cause"] == EXPECTED[name][0]
        assert EXPECTED[name][1] in found[name]["explanation"]
    assert found["ablate-1"]["place"] == "Not known, since other jobs are hidden."
    assert (found["segment"]["state"], found["segment"]["reason"]) == ("hidden", None)
    own = json.loads(private.run("why", "--format=json").stdout)
    assert {scene.ids[name] for name in names} <= {answer["id"] for answer in own}
    refused = private.run("why", "--owner", "user3")
    assert (refused.returncode, "PrivateData" in refused.stderr) == (1, True)


def test_a_private_limit_is_not_guessed(scene, site, private):
    wait_for(lambda: scene.queue()["segment"] == "PENDING AssocGrpGRES", "the limit")
    answer = Asker(scene, site.command, "user3").why("segment")
    assert (answer["cause"], answer["blockers"]) == ("policy", [])
    assert "PrivateData may hide it" in answer["explanation"]


def test_a_forgotten_job_is_found_in_the_accounting(scene, private):
    wait_for(lambda: "step-2" not in scene.queue(), "slurmctld to forget the job", timeout=150)
    answer = private.why("step-2")
    assert (answer["state"], answer["reason"]) == ("ended", "FAILED, exit status 3")


def test_with_private_nodes_too_it_says_what_it_knows(scene, private):
    scene.restart_controller("PrivateData=jobs,nodes,partitions\n")
    wait_for(lambda: scene.queue()["post-2"].startswith(scene.reasons["post-2"]), "the limit")
    found = private.why("ablate-1", "post-2", "soak")
    assert [answer["cause"] for answer in found.values()] == ["capacity", "policy", "broken"]
    assert found["ablate-1"]["blockers"] == ["No shortage can be proved."]
    assert EXPECTED["post-2"][1] in found["post-2"]["explanation"]
