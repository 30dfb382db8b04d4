"""Requests whose totals would fit, or would seem not to, on a real Slurm."""

import itertools
import re
import shlex

import pytest

from tests.answers.scene import Scene
from tests.answers.test_live import Asker
from tests.differential.slurm_site import uneven_lab
from tests.support import wait_for

#: The scene knows jobs by name, ended ones too.
NAMES = (f"job-{number}" for number in itertools.count())


@pytest.fixture(scope="module")
def slurm():
    with uneven_lab("", SHARDS="1") as running:
        yield running


@pytest.fixture
def scene(slurm):
    yield Scene(slurm)
    slurm.run("sh", "-c", "scancel -u user1; scancel -u user2")
    wait_for(lambda: not slurm.run("squeue", "-ah").stdout, "the queue to empty")


@pytest.fixture
def user1(scene, site):
    return Asker(scene, site.command, "user1")


@pytest.fixture
def why(scene, user1):
    def ask(name, options, reasons):
        scene.wait(name, "user1", f"-t 60 {options}", reasons)
        wait_for(lambda: scene.queue()[name].startswith(scene.reasons[name]), "its reason")
        return user1.why(name)

    return ask


def accounting(scene, *lines):
    for line in lines:
        scene.lab.run("sacctmgr", "--immediate", *line.split())


@pytest.mark.parametrize(
    ("holders", "waiter", "blocker"),
    [
        (
            ["-p gpu -w node009 --gres=gpu:4", "-p gpu -w node010 --gres=gpu:2"],
            "-p gpu -N3 --gres=gpu:3",
            "has room on 2 of its 4",
        ),
        (
            ["-p gpu --gres=shard:4"] * 4,
            "-p gpu --gres=shard:1",
            "Not weighed: the use of shard",
        ),
        (
            ["--gres=tmp:700G"],
            "--gres=tmp:200G",
            "200 GiB of tmp; partition batch has 100 GiB free",
        ),
        (
            ["-w node002 -N1 -n12"],
            "-w node002 -N1 -n4 --hint=nomultithread",
            "4 cores on node002, which has 2",
        ),
    ],
)
def test_what_is_short(scene, why, holders, waiter, blocker):
    for options in holders:
        scene.start(next(NAMES), "user2", f"{options} -t 90")
    answer = why(next(NAMES), waiter, "Resources")
    assert (answer["cause"], blocker in answer["explanation"]) == ("capacity", True), answer


def test_each_component_must_fit(scene, user1):
    scene.start("cards", "user2", "-p gpu -N4 --gres=gpu:3 -t 90")
    scene.await_starts()
    scene.submit("parts", "user1", "-t 9 -n1 : -t 9 -p gpu --gres=gpu:2")
    (blocker,) = user1.why("parts")["blockers"]
    assert blocker.startswith(f"Its component {int(scene.ids['parts']) + 1} asks for 2 GPUs")


def test_a_limit_is_charged_with_the_true_size(scene, why, user1):
    scene.control("create PartitionName=thin Nodes=node003 MaxMemPerCPU=4000")
    accounting(scene, "add qos eight MaxTRESPerUser=cpu=8", "modify user user1 set qos+=eight")
    sizes = {"-n1 --exclusive": 16, "-p thin --mem=40G": 11, "-p thin -n2 --mem-per-cpu=20G": 12}
    for options, cpus in sizes.items():
        answer = why(f"size-{cpus}", f"-q eight {options}", "QOSMaxCpuPerUserLimit")
        assert (answer["cause"], f" {cpus} CPUs" in answer["blockers"][0]) == ("broken", True)
    follower = why("follower", f"-d afterany:{scene.ids['size-16']}", "Dependency")
    assert (follower["cause"], user1.metrics()["pending_broken"]) == ("broken", 4)


def test_a_limit_factor_scales_the_limit(scene, why):
    accounting(
        scene, "add qos half LimitFactor=0.5", "modify user user1 set qos+=half GrpTRES=cpu=8"
    )
    answer = why("halved", "-q half -n6", "AssocGrpCpuLimit")
    accounting(scene, "modify user user1 set GrpTRES=cpu=-1")
    assert (answer["cause"], "of 0.5, is 4 CPUs" in answer["blockers"][0]) == ("broken", True)


def test_a_qos_can_override_that_of_the_partition(scene, why):
    accounting(
        scene,
        "add qos part MaxTRESPerUser=cpu=8",
        "add qos over MaxTRESPerUser=cpu=14 Flags=OverPartQOS",
        "modify user user1 set qos+=over",
    )
    scene.control("create PartitionName=capped Nodes=node[004-005] QOS=part")
    scene.start("first", "user1", "-p capped -q over -n10 -t 90")
    answer = why("second", "-p capped -q over -n10", "QOSMaxCpuPerUserLimit")
    assert answer["cause"] == "policy"
    assert "its QOS over for user user1 is 14 CPUs" in answer["explanation"]


def test_a_requeued_job_tells_of_its_lost_run(scene, user1):
    scene.start("again", "user1", "-t 9")
    scene.await_starts()
    scene.control(f"requeue {scene.ids['again']}")
    wait_for(lambda: "last run ended as REQUEUED" in user1.why("again")["explanation"], "the run")
    assert "start time has not come" not in user1.why("again")["explanation"]


def test_the_advised_time_ends_before_a_start_that_is_planned(scene, why, user1):
    scene.reserve("repair", "Nodes=node[006-007] StartTime=now+3days Duration=60 Flags=maint")
    scene.start("short", "user2", "-w node007 -n16 -t 3:00:00")
    scene.wait("both", "user2", "-w node[006-007] -n32 -t 60", "Resources")
    planned = ["squeue", "-h", "-j", scene.ids["both"], "-o", "%Y"]
    wait_for(lambda: "node" in scene.lab.run(*planned).stdout, "a plan")
    (command,) = why("long", "-w node006 -t 4-0 --nice=9000", "ReqNodeNotAvail|Priority")[
        "commands"
    ]
    assert 150 < int(re.search(r"TimeLimit=(\d+)", command)[1]) < 180
    scene.lab.run(*shlex.split(command), user="user1")
    wait_for(lambda: scene.queue()["long"].startswith("RUNNING"), "the job to start")


def test_a_reservation_of_some_cores_does_not_take_the_node(scene, why):
    scene.reserve("some", "Nodes=node004 CoreCnt=4 StartTime=now Duration=2:00:00")
    scene.start("most", "user2", "-w node004 -c10 -t 90")
    answer = why("rest", "-w node004 -c8", "Resources|ReqNodeNotAvail")
    assert "2 free of 16 (10 used, 4 withheld)" in answer["explanation"]


def test_a_node_that_is_out_breaks_only_the_jobs_that_need_it(scene, why, user1):
    scene.control("update NodeName=node012 State=drain Reason=fan")
    scene.reserve("brief", "Nodes=node011 StartTime=now Duration=20")
    unavailable = "Resources|ReqNodeNotAvail|Nodes required|Priority"
    every = why("all", "-p gpu -N4", unavailable)
    assert (every["cause"], "node012 is offline" in every["explanation"]) == ("broken", True)
    assert why("three", "-p gpu -N3", unavailable)["cause"] == "capacity"
    assert user1.metrics()["pending_broken"] == 1
