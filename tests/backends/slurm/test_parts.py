"""The optional queries: what they read, when they are made, and that each fails alone."""

import dataclasses
from collections import Counter

import pytest

from gmond_batch import backends
from gmond_batch.backends import Scope
from gmond_batch.backends.slurm import extras
from gmond_batch.model import Caller, License, Server, Share
from gmond_batch.runner import recording
from gmond_batch.runner.recording import Recorded
from tests.backends.slurm.support import CAPTURE, poll
from tests.support import settings

DEMO = recording.find(recording.DEMO)["slurm"]
EVERYTHING = Scope(limits=True)


def test_the_servers_health():
    server = poll(diagnosis=CAPTURE / "sdiag.txt").server
    assert dataclasses.replace(server, callers=()) == Server(3, 0, 0, 0.000167, 0.001145, 8)
    assert server.callers[:2] == (Caller("root", 473, 1.701468), Caller("user1", 19, 0.233048))


def test_a_user_name_may_fill_its_column():
    line = "\tsomeone@example.org(   61001) count:1234567 ave_time:2      total_time:3000000\n"
    text = (CAPTURE / "sdiag.txt").read_text().replace("by user\n", f"by user\n{line}")
    assert extras.parse_sdiag(text).server.callers[0] == Caller("someone@example.org", 1234567, 3)


def test_licences():
    text = (
        "LicenseName=matlab@flex Total=10 Used=3 Free=7 Reserved=2 Remote=yes LastConsumed=4\n"
        "LicenseName=two words Total=1 Used=1 Free=0 Reserved=1 Remote=no\n"
    )
    expected = [License("matlab@flex", 10, 3, 5), License("two words", 1, 1, 0)]
    assert extras.parse_licenses(text) == expected
    assert extras.parse_licenses("No licenses configured in Slurm.\n") == []


def test_shares_are_those_of_accounts():
    text = "0.000000|1.000000||root\n0.500000|0.000000|root| root\n0.250000|0.750000|| a|b\n"
    assert extras.parse_shares(text) == {"a|b": Share(25, 75)}


class Clocked(recording.Recording):
    """The demo, on a clock that a test sets. It notes what it is asked."""

    def elapsed(self):
        return self.params["clock"]

    def start(self, command):
        self.params["asked"][command.name] += 1
        return super().start(command)


def asked_in(seconds, scope, **params):
    state = {"clock": 0, "asked": Counter()}
    runner = Clocked("slurm", DEMO.clock, DEMO.replies, DEMO.user, state)
    slurm = backends.create("slurm", runner, settings(**params))
    for state["clock"] in range(0, seconds, 30):
        slurm.poll(scope)
    return state["asked"]


def test_each_has_its_interval():
    every_poll = dict.fromkeys(["hosts", "partitions", "jobs"], 240)
    parts = {"diagnosis": 120, "licenses": 120, "config": 2, "reservation details": 60}
    limits = {"associations": 48, "qos details": 48}
    asked = asked_in(7200, Scope(brief=True))
    assert asked.pop("qos options", 0) <= 48  # That one goes to the database.
    assert asked == every_poll | parts | limits
    assert asked_in(600, Scope(brief=True), top_accounts=1)["shares"] == 2
    once = {*every_poll, *limits, "config", "reservation details"}
    assert set(asked_in(30, Scope(extras=False))) - {"qos options"} == once


def with_failure(name):
    replies = {**DEMO.replies, name: Recorded(None, 1, "refused")}
    runner = dataclasses.replace(DEMO, replies=replies)
    return backends.create("slurm", runner, settings()).poll(EVERYTHING)


@pytest.mark.parametrize(
    ("name", "part", "field"),
    [
        ("diagnosis", "health", "server"),
        ("licenses", "licences", "licenses"),
        ("shares", "fair share", "shares"),
    ],
)
def test_each_fails_alone(name, part, field):
    good, snapshot = with_failure("nothing"), with_failure(name)
    assert getattr(good, field)
    assert list(snapshot.errors) == [part]
    assert dataclasses.replace(snapshot, errors={}) == dataclasses.replace(good, **{field: None})


def test_limits_are_unknown_without_the_configuration():
    snapshot = with_failure("config")
    assert set(snapshot.errors) == {"configuration", "queue limits"}
    assert snapshot.jobs
    assert {queue.limits for queue in snapshot.queues} == {None}


def test_a_recording_keeps_no_command_line_of_a_job_that_was_asked_about():
    slurm = backends.create("slurm", DEMO, settings())
    record = b"JobId=1 NumTasks=4 JOB_GRES=gpu:2   Nodes=a Command=/bin/x --key=secret\n"
    assert slurm.redact("gpus of 1", record) == b"NumTasks=4 JOB_GRES=gpu:2\n"
