"""Jobs whose totals would fit, or would seem not to, on a real Slurm."""

import pytest

from tests.answers.scene import CONFIGURATION, Scene
from tests.answers.test_live import Asker
from tests.lab import lab
from tests.support import wait_for


@pytest.fixture(scope="module")
def scene():
    with lab("slurm") as running:
        made = Scene(running)
        made.restart_controller(CONFIGURATION)
        yield made


@pytest.fixture
def why(scene, site):
    def ask(name, options, reasons):
        scene.wait(name, "user1", f"{options} -t 60", reasons)
        wait_for(lambda: scene.queue()[name].startswith(scene.reasons[name]), "its reason")
        answer = Asker(scene, site.command, "user1").why(name)
        scene.lab.run("scancel", scene.ids[name])
        return answer

    return ask


def test_each_node_must_have_the_gpus(scene, why):
    scene.start("whole", "user2", "-p gpu -w node009 --gres=gpu:4 -t 90")
    scene.start("half", "user2", "-p gpu -w node010 --gres=gpu:2 -t 90")
    answer = why("three", "-p gpu -N3 --gres=gpu:3", "Resources")
    assert "has room for it on 2 of its 4" in answer["explanation"]


def test_a_reservation_of_some_cores_does_not_take_the_node(scene, why):
    scene.reserve("some", "Nodes=node004 CoreCnt=4 StartTime=now Duration=2:00:00")
    scene.start("most", "user2", "-w node004 -c10 -t 90")
    text = why("rest", "-w node004 -c8", "Resources|ReqNodeNotAvail")["explanation"]
    assert "6 free of 16" in text
    assert "The reservation some holds some of the CPUs" in text


def test_nodes_that_are_out_are_named_if_too_few_are_left(scene, why):
    scene.control("update NodeName=node012 State=drain Reason=fan")
    answer = why("all", "-p gpu -N4", "Resources|ReqNodeNotAvail|Nodes required")
    assert "node012 is drained" in answer["explanation"]


def test_a_qos_can_override_that_of_the_partition(scene, why):
    for line in [
        "add qos part MaxTRESPerUser=cpu=8",
        "add qos over MaxTRESPerUser=cpu=14 Flags=OverPartQOS",
        "modify user user1 set qos+=over",
    ]:
        scene.lab.run("sacctmgr", "--immediate", *line.split())
    scene.control("update PartitionName=batch QOS=part")
    scene.start("first", "user1", "-q over -n10 -t 90")
    answer = why("second", "-q over -n10", "QOSMaxCpuPerUserLimit")
    assert answer["cause"] == "policy"
    assert "its QOS over for user user1 is 14 CPUs" in answer["explanation"]
