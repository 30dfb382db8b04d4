"""Which users and accounts are published, and how their figures end."""

import dataclasses
import threading
from types import SimpleNamespace

import pytest

from gmond_batch.collector.closing import ZERO_SECONDS, ClosingZeros
from gmond_batch.collector.log import Log
from gmond_batch.collector.loop import Loop
from gmond_batch.collector.publisher import Publisher
from gmond_batch.errors import JobsHidden
from gmond_batch.model import Job, JobState, Node, NodeState, Snapshot
from gmond_batch.model.server import Share
from gmond_batch.poller import Poller
from tests.poller.test_poller import Scripted
from tests.support import settings, wait_for

#: The CPUs and GPUs that each user holds.
HELD = {"ann": (16, 0), "bob": (8, 1), "cat": (3, 6), "dan": (2, 0)}


def snapshot_of(*users):
    jobs = [
        Job(user, JobState.RUNNING, user, ("q",), HELD[user][0], gpus=HELD[user][1], account=user)
        for user in users
    ]
    nodes = [Node("n", NodeState.BUSY, 32, 29, 3, 8, 7, 1)]
    return Snapshot(0, jobs=jobs, nodes=nodes, shares={"cat": Share(25, 70)})


def polled(*users, at=0, top=2, **changes):
    backend = Scripted(0, dataclasses.replace(snapshot_of(*users), **changes))
    outcome = Poller("x", backend, settings(top_users=top, top_accounts=top)).poll()
    return dataclasses.replace(outcome, ended=at)


def gpus(outcome, level="user"):
    return {
        sample.subject: sample.value
        for sample in outcome.samples
        if sample.level.value == level and sample.stat.key == "gpus_used"
    }


@pytest.fixture
def closing():
    found = ClosingZeros()
    found.added_to(polled(*HELD))
    return found


@pytest.mark.parametrize("level", ["user", "account"])
def test_the_largest_by_cpus_and_the_largest_by_gpus_are_published(level):
    assert gpus(polled(*HELD), level) == {"ann": 0, "bob": 1, "cat": 6}
    assert gpus(polled(*HELD, top=1), level) == {"ann": 0, "cat": 6}
    assert gpus(polled(*HELD, top=0), level) == {}


@pytest.mark.parametrize("level", ["user", "account"])
def test_one_whose_jobs_have_gone_ends_with_a_0(closing, level):
    for at in (30, 30 + ZERO_SECONDS):
        assert gpus(closing.added_to(polled("bob", at=at)), level) == {"ann": 0, "bob": 1, "cat": 0}
    assert gpus(closing.added_to(polled("bob", at=31 + ZERO_SECONDS)), level) == {"bob": 1}


def test_a_poll_gives_one_outcome_and_a_share_is_never_zeroed(closing):
    empty = polled()
    closed = closing.added_to(empty)
    assert closed is closing.added_to(empty)
    assert gpus(closed) == {"ann": 0, "bob": 0, "cat": 0}
    assert not [sample for sample in closed.samples if "share" in sample.name]


def test_one_who_is_overtaken_gets_no_0_until_their_jobs_go():
    closing = ClosingZeros()
    closing.added_to(polled("dan"))
    assert "dan" not in gpus(closing.added_to(polled(*HELD, at=500)))
    assert gpus(closing.added_to(polled("ann", "bob", "cat", at=1000)))["dan"] == 0


def test_hidden_jobs_are_not_gone(closing):
    hidden = polled(jobs=None, jobs_failure=JobsHidden("it", "ann"))
    assert gpus(closing.added_to(hidden)) == {}


@pytest.mark.parametrize(("top", "expected"), [(2, {"bob": 1, "cat": 0}), (0, {})])
def test_jobs_that_went_during_a_restart_end_with_a_0_while_the_setting_is_on(top, expected):
    closing = ClosingZeros()
    closing.note(polled("cat").samples)
    assert gpus(closing.added_to(polled("bob", top=top))) == expected


def test_the_0_reaches_a_running_collectors_outputs(monkeypatch):
    # A loop that starts sets both for its whole process.
    monkeypatch.setattr("threading.excepthook", threading.excepthook)
    monkeypatch.setattr("gc.freeze", lambda: None)
    backend, log, told = Scripted(0, snapshot_of("bob", "cat")), Log(print), []
    backend.per_host = False
    loop = Loop({"x": backend}, settings(top_users=2, refresh_rate=1), log)
    publisher = Publisher(loop, 1, log)
    publisher.add("list", SimpleNamespace(publish=told.append))

    def has_told(expected):
        publisher.step(1)
        return told and told[-1].standing and gpus(told[-1].standing) == expected

    loop.start()
    try:
        wait_for(lambda: has_told({"bob": 1, "cat": 6}), "both users")
        backend.result = snapshot_of("bob")
        wait_for(lambda: has_told({"bob": 1, "cat": 0}), "the closing 0")
    finally:
        loop.paused.add("x")
