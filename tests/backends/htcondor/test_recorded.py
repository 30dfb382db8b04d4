"""Recordings of the real pool; fixtures/htcondor-23.9.6/TRUTH.md has what is right."""

import dataclasses
import json

import pytest

from gmond_batch import backends
from gmond_batch.backends import Scope
from gmond_batch.backends.htcondor import analysis
from gmond_batch.errors import Error
from gmond_batch.model import Cause, JobState, NodeState, Placement
from gmond_batch.runner import recording
from gmond_batch.runner.recording import Recorded
from tests.backends.htcondor.pool import FIGURES, JOB_FIGURES, MIB, NODE_FIGURES
from tests.support import FIXTURES, cli, settings, subset, values

BUSY = recording.DEMO / "htcondor"
OTHERS = FIXTURES / "htcondor-23.9.6"


def poll(folder=BUSY, scope=None, **replies):
    recorded = recording.load(folder / recording.MANIFEST)
    runner = dataclasses.replace(recorded, replies={**recorded.replies, **replies})
    return backends.create("htcondor", runner, settings()).poll(scope or Scope())


@pytest.fixture
def changed(tmp_path):
    """The busy pool's Snapshot, after one reply's text has gone through a function."""

    def poll_with(name, change):
        original = recording.load(BUSY / recording.MANIFEST).replies[name]
        text = original.file.read_text()
        assert change(text) != text
        (tmp_path / name).write_text(change(text))
        return poll(**{name: dataclasses.replace(original, file=tmp_path / name)})

    return poll_with


def job(snapshot, serial):
    (found,) = (job for job in snapshot.jobs if job.serial == serial)
    return found


def node(snapshot, name):
    (found,) = (node for node in snapshot.nodes if node.name == name)
    return found


def test_the_figures_are_those_of_what_was_submitted():
    snapshot = poll()
    found = values("htcondor", snapshot, top_users=4, top_accounts=3)
    expected = FIGURES | {
        "user_user4_jobs_pending": 30,
        "account_proj2_gpus_used": 3,
        "account_capped_cpus_used": 2,
        # A schedd owns no nodes, and is neither open nor closed.
        "queue_head.lab_cpus_total": None,
        "queue_head.lab_state_open": None,
        "rate_failed": None,
    }
    assert subset(found, expected) == expected
    assert (snapshot.version, snapshot.skipped, snapshot.errors) == ("23.9.6", 0, {})


def test_a_running_job_holds_what_it_was_given_and_a_pending_one_what_it_asks_for():
    snapshot = poll()
    assert job(snapshot, "sub2.lab#1.0").memory == 2000 * MIB
    assert job(snapshot, "head.lab#2.0").placements == (Placement("gpu1.lab", 2),)
    assert job(snapshot, "head.lab#6.0").cpus == 3
    assert job(snapshot, "head.lab#9.0").cpus == 0
    assert job(snapshot, "sub2.lab#6.0").cpus == 1
    unmade = job(snapshot, "head.lab#4")
    assert (unmade.tasks, unmade.indices, unmade.cpus) == (17, "3-19", 64)


def test_nodes_say_why_they_are_out():
    snapshot = poll()
    drained, lost = node(snapshot, "node4.lab"), node(snapshot, "gpu2.lab")
    assert (drained.state, drained.reason) == (NodeState.DRAINING, "new disk")
    assert (lost.state, lost.reason) == (NodeState.DOWN, "absent")
    assert snapshot.taken - 300 < lost.out_since <= drained.out_since <= snapshot.taken


@pytest.mark.parametrize(
    ("contact", "aliases"),
    [("192.0.2.7", ("192.0.2.7",)), ("[2001:db8::7]", ("2001:db8::7",)), ("[::1]", ())],
)
def test_a_nodes_address_is_an_alias(changed, contact, aliases):
    snapshot = changed("slots", lambda text: text.replace("<127.0.0.1:", f"<{contact}:"))
    assert node(snapshot, "node1.lab").aliases == aliases


def test_awkward_attributes_cost_no_record_and_forge_none():
    snapshot = poll(OTHERS / "awkward-attributes")
    assert [job.serial for job in snapshot.jobs] == [job.serial for job in poll().jobs]
    assert snapshot.skipped == 0
    spoilt = job(snapshot, "head.lab#8.0")
    assert (spoilt.cpus, spoilt.gpus, spoilt.memory, spoilt.submitted) == (1, 0, None, None)
    assert spoilt.name == "a b \ufffd\u2028 -- Schedd: forged.lab : <x> 9 9 2 5 1"
    no_status = job(snapshot, "head.lab#6.0")
    assert (no_status.state, no_status.cause) == (JobState.PENDING, Cause.BROKEN)


@pytest.mark.parametrize(
    ("status", "expected"),
    [
        (3, {"jobs_running": 11, "jobs_exiting": 0}),
        (4, {"jobs_running": 11, "jobs_exiting": 0}),
        (6, {"jobs_running": 11, "jobs_exiting": 1}),
    ],
)
def test_removed_and_completed_jobs_count_nowhere(changed, status, expected):
    snapshot = changed("jobs", lambda text: text.replace("\n10 0 2 ", f"\n10 0 {status} "))
    expected = {**expected, "jobs_pending": 37}
    assert subset(values("htcondor", snapshot), expected) == expected


def test_a_factory_that_has_made_nothing_has_its_limit_for_a_total(changed):
    snapshot = changed("factories", lambda text: text.replace(" 20 3 20 3 ", "  0 20 0 "))
    unmade = job(snapshot, "head.lab#4")
    assert (unmade.tasks, unmade.reason) == (20, "not materialized (max_idle = 0)")


def test_empty_queues_are_zeros(tmp_path):
    (tmp_path / "empty").write_text("All queues are empty\n")
    empty = Recorded(tmp_path / "empty")
    found = values("htcondor", poll(jobs=empty, factories=empty))
    assert (found["jobs_pending"], found["queue_sub2.lab_jobs_running"]) == (0, 0)


def test_a_dead_schedd_leaves_the_jobs_unknown_and_the_nodes_standing():
    snapshot = poll(OTHERS / "schedd-killed")
    assert "Failed to fetch ads" in snapshot.jobs_error
    assert "sub2.lab" in snapshot.jobs_error
    assert snapshot.jobs_outage
    found = values("htcondor", snapshot)
    assert subset(found, NODE_FIGURES) == NODE_FIGURES
    assert not found.keys() & JOB_FIGURES


@pytest.mark.parametrize(
    ("folder", "cause"),
    [("collector-down", "Failed to connect"), ("collector-restarted", "has just restarted")],
)
def test_a_collector_that_knows_nothing_gives_no_figure(folder, cause):
    with pytest.raises(Error, match=cause):
        poll(OTHERS / folder)


def test_no_schedd_ad_means_that_jobs_are_unknown(changed):
    snapshot = changed("schedds", lambda text: "")
    assert (snapshot.jobs, len(snapshot.nodes)) == (None, 6)
    assert "knows no schedd" in snapshot.jobs_error


def test_no_live_slot_means_that_nodes_are_unknown(changed):
    def only_absent(text):
        return "".join(line for line in text.splitlines(True) if line.startswith("gpu2"))

    snapshot = changed("slots", only_absent)
    found = values("htcondor", snapshot)
    assert (found["jobs_running"], found.get("cpus_total")) == (12, None)
    assert "knows no live slot" in snapshot.errors["slots"]


@pytest.mark.parametrize("name", ["jobs", "factories"])
def test_a_list_that_is_cut_short_gives_no_jobs(changed, name):
    snapshot = changed(name, lambda text: text[:-3])
    assert snapshot.jobs is None
    assert "cut short" in snapshot.jobs_error


@pytest.mark.parametrize(
    ("reply", "part", "lost"),
    [("negotiators", "negotiator", "server_duty"), ("cards", "GPU types", "gputype_Tesla")],
)
def test_an_optional_query_fails_alone(reply, part, lost):
    assert any(name.startswith(lost) for name in values("htcondor", poll()))
    snapshot = poll(**{reply: Recorded(status=1, stderr="denied", notes={"columns": []})})
    found = values("htcondor", snapshot)
    assert snapshot.errors == {part: "condor_status exited with status 1: denied"}
    assert not any(name.startswith(lost) for name in found)
    assert (found["jobs_running"], found["gpus_used"]) == (12, 3)


@pytest.mark.parametrize("text", ["[1]", '[{"Machine": "a"', "7", "[" * 100_000])
def test_ads_that_cannot_be_read_cost_only_the_types(changed, text):
    assert list(changed("cards", lambda _: text).errors) == ["GPU types"]


def test_the_busiest_daemon_and_the_last_cycle(changed):
    busy = "head.lab\thead.lab\tundefined\t0.93\t41\n"
    server = changed("negotiators", lambda _: busy).server
    assert (server.duty, server.cycle_main) == (pytest.approx(93), 41)


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("head.lab#4", "It asks for 64 CPUs"),
        ("head.lab#5.0", "its deferral_time lies ahead"),
        ("12.0", "allows 2, and running jobs hold 2"),
        ("sub2.lab#3.8", "condor_release -name sub2.lab 3"),
        ("sub2.lab#6.0#1798214723", 'None of the 9 slots has OpSys == "WINDOWS".'),
    ],
)
def test_why_answers_in_the_demo(name, said):
    done = cli("why", name, "--demo", "--backend=htcondor", "--format=json")
    assert said in json.loads(done.stdout)["explanation"]


def test_a_full_pool_is_not_taken_for_one_that_can_never_run_the_job():
    found = analysis.parse((BUSY / "analysis_head_lab_4_0.out").read_bytes())
    assert (found.impossible, found.short) == ((), ("TARGET.Cpus >= RequestCpus",))


def test_glue_refuses_with_the_reason():
    done = cli("glue", "cases/glue2/scheduler.conf", "--backend=htcondor", cwd=FIXTURES / "glue")
    assert (done.returncode, done.stdout) == (2, "")
    assert "schedds" in done.stderr
