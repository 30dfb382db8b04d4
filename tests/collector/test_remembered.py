"""Which names get a NaN: those whose values are unknown, and not those that are gone."""

import dataclasses
import os

import pytest

from gmond_batch.collector.remembered import RememberedNames
from gmond_batch.errors import Error, JobsHidden
from gmond_batch.model import Gpu, Job, JobState, License, Node, NodeState, Queue, Server, Snapshot
from gmond_batch.poller import Poller
from gmond_batch.system.state import State
from tests.poller.test_poller import Scripted
from tests.support import settings

WHOLE = Snapshot(
    taken=0,
    jobs=[Job("1", JobState.RUNNING, "u1", ("a",), cpus=1, gpus=1)],
    nodes=[Node("n1", NodeState.BUSY, 4, 1, 3, 2, 1, 1)],
    queues=[Queue("a", True, True), Queue("b", True, True)],
    server=Server(threads=3),
    licenses=[License("solver", 2, 0, 2)],
    cards=[Gpu(0, utilization=5)],
)


def polled(**changes):
    backend = Scripted(0, dataclasses.replace(WHOLE, **changes))
    return Poller("x", backend, settings(top_users=5)).poll()


def names(samples):
    return {sample.name.removeprefix("batch_x_") for sample in samples}


ALL = {name for name in names(polled().samples) if not name.startswith(("gpu0_", "gpu_"))}


@pytest.fixture
def state(tmp_path):
    return State(settings(state_dir=tmp_path / "state"))


@pytest.fixture
def remembered(state):
    found = RememberedNames("x", state)
    assert found.update([], polled()) == []
    found.save()
    return found


def test_in_an_outage_all_but_the_cards_stay_unknown(remembered):
    assert [names(remembered.update([], None)) for _ in range(3)] == [ALL] * 3
    assert remembered.update([], polled()) == []


def test_so_they_do_after_a_restart(remembered, state):
    assert names(RememberedNames("x", state).update([], None)) == ALL


def test_what_is_gone_just_expires(remembered):
    assert remembered.update([], polled(queues=WHOLE.queues[:1], jobs=[], licenses=[])) == []
    assert "queue_b_jobs_running" not in names(remembered.update([], None))


def test_a_user_who_is_overtaken_is_withdrawn_once(remembered):
    larger = [Job(str(n), JobState.RUNNING, f"v{n}", ("a",), cpus=2, gpus=2) for n in range(5)]
    crowded = polled(jobs=[*WHOLE.jobs, *larger])
    assert names(remembered.update([], crowded)) == {n for n in ALL if n.startswith("user_u1_")}
    assert remembered.update([], crowded) == []


def test_what_went_during_a_restart_is_withdrawn_once(remembered, state):
    restarted, smaller = RememberedNames("x", state), polled(queues=WHOLE.queues[:1])
    assert names(restarted.update([], smaller)) == {n for n in ALL if n.startswith("queue_b_")}
    assert restarted.update([], smaller) == []


def test_hidden_jobs_are_unknown_beside_the_nodes_figures(remembered):
    unknown = names(remembered.update([], polled(jobs=None, jobs_failure=JobsHidden("it", "ann"))))
    assert {"jobs_running", "queue_a_jobs_pending", "user_u1_cpus_used"} <= unknown
    assert not {"cpus_total", "queue_a_state_open"} & unknown


def test_a_part_that_fails_costs_its_own_figures_and_keeps_no_queue_alive(remembered):
    failed = polled(server=None, licenses=None, errors={"part": "no"}, queues=WHOLE.queues[:1])
    seats = {name for name in ALL if name.startswith("license_solver_")}
    assert names(remembered.update([], failed)) == {"server_threads", *seats}


def test_gpus_that_can_no_longer_be_counted_are_unknown(remembered):
    without = WHOLE.without_gpus("misread")
    unknown = remembered.update([], polled(jobs=without.jobs, nodes=without.nodes))
    assert names(unknown) == {name for name in ALL if "gpus_" in name}


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[1]",
        '{"format": 2, "data": []}',
        '{"format": 1, "data": 5}',
        '{"format": 1, "data": [["a\\"<", "jobs_running", "cluster", ""]]}',
    ],
)
def test_a_damaged_file_is_as_good_as_none(remembered, state, text):
    (file,) = state.folder.iterdir()
    file.write_text(text)
    assert RememberedNames("x", state).update([], None) == []


def test_a_folder_that_others_can_write_is_not_used(remembered, state):
    state.folder.chmod(0o777)
    assert state.load("names-x") is None
    with pytest.raises(Error, match="another user can write"):
        state.save("names-x", [])


def test_no_link_is_followed_and_no_pipe_is_waited_for(remembered, state, tmp_path):
    (file,) = state.folder.iterdir()
    file.unlink()
    os.mkfifo(file)
    assert state.load("names-x") is None
    state.folder.rename(tmp_path / "elsewhere")
    state.folder.symlink_to(tmp_path / "elsewhere")
    with pytest.raises(Error, match="cannot write"):
        state.save("names-x", [])
