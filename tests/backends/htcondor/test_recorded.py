"""Recordings of the real pool; fixtures/htcondor-23.9.6/TRUTH.md has what is right."""

import dataclasses
import json
import re

import pytest

from gmond_batch import backends
from gmond_batch.backends import Scope
from gmond_batch.backends.htcondor import requirements, restart, slots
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

    def poll_with(name, change, collector_age=None):
        original = recording.load(BUSY / recording.MANIFEST).replies[name]
        text = original.file.read_text()
        assert change(text) != text
        (tmp_path / name).write_text(change(text))
        replies = {name: dataclasses.replace(original, file=tmp_path / name)}
        if collector_age:
            recorded = recording.load(BUSY / recording.MANIFEST)
            (tmp_path / "age").write_text(f"head.lab\t{recorded.now() - collector_age}\n")
            collectors = recorded.replies["collectors"]
            replies["collectors"] = dataclasses.replace(collectors, file=tmp_path / "age")
        return poll(**replies)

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

    snapshot = changed("slots", only_absent, collector_age=3600)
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
        ("sub2.lab#6.0#1798214723", 'No machine has OpSys == "WINDOWS".'),
    ],
)
def test_why_answers_in_the_demo(name, said):
    done = cli("why", name, "--demo", "--backend=htcondor", "--format=json")
    assert said in json.loads(done.stdout)["explanation"]


@pytest.mark.parametrize(
    ("expression", "steady", "others"),
    [
        ('(TARGET.Arch == "A && B") && (TARGET.Cpus >= RequestCpus)', ['Arch == "A && B"'], []),
        (
            '((OpSys == "A" || Arch == "B") && Idle > 5)',
            ['OpSys == "A" || Arch == "B"'],
            ["Idle > 5"],
        ),
        ('OpSys == "A" && Arch == "B" || Mine', [], ['OpSys == "A" && Arch == "B" || Mine']),
        ('Mine ? true : OpSys == "A" && false', [], ['Mine ? true : OpSys == "A" && false']),
        ('!(OpSys == "A" && Mine)', [], ['!(OpSys == "A" && Mine)']),
        ('regexp("^n",Machine) && eval("x")', ['regexp("^n", Machine)'], ['eval("x")']),
        ("MY.Machine == Machine", [], ["MY.Machine == Machine"]),
    ],
)
def test_only_a_condition_that_must_hold_and_cannot_change_is_steady(expression, steady, others):
    assert requirements.split(expression) == (tuple(steady), tuple(others))


def with_column(text, job, column, value):
    """Change one value of a job of head.lab."""
    lines = text.split("\n")
    heading = next(line for line in lines if line.startswith("cluster ")).split()
    position = next(i for i, line in enumerate(lines) if line.startswith(f"{job} "))
    row = lines[position].split(" ")
    row[heading.index(column)] = value
    lines[position] = " ".join(row)
    return "\n".join(lines)


@pytest.mark.parametrize("status", ["9", "10"])
def test_a_job_whose_input_is_on_the_way_is_not_broken(changed, status):
    snapshot = changed("jobs", lambda text: with_column(text, "8 0", "status", status))
    assert job(snapshot, "head.lab#8.0").cause is Cause.POLICY


def test_an_edited_time_is_not_believed(changed):
    submitted = job(poll(), "head.lab#12.1").submitted
    snapshot = changed("jobs", lambda text: with_column(text, "12 1", "changed", "1"))
    assert job(snapshot, "head.lab#12.1").eligible == submitted

    def both(text):
        return with_column(with_column(text, "12 1", "changed", "9"), "12 1", "submitted", "9")

    edited = job(changed("jobs", both), "head.lab#12.1")
    assert (edited.eligible, edited.submitted) == (None, None)


def test_a_job_cannot_hide_by_naming_another_as_its_copy(changed):
    snapshot = changed("jobs", lambda text: with_column(text, "12 1", "copy", "12.0"))
    assert len(snapshot.jobs) == len(poll().jobs)


def test_size_proves_nothing_where_a_schedd_flocks(changed):
    snapshot = changed("outlets head.lab", lambda text: text.replace("Not defined", "far.lab", 1))
    assert job(poll(), "head.lab#8.0").cause is Cause.BROKEN
    assert job(snapshot, "head.lab#8.0").cause is Cause.CAPACITY


def test_a_young_collector_that_lacks_a_busy_machine_gives_no_figure(changed):
    with pytest.raises(Error, match=r"node1\.lab has not reported"):
        changed("slots", lambda text: re.sub(r"(?m)^node1.*\n", "", text), collector_age=5)


def test_a_restarted_collector_is_not_believed_until_all_could_have_reported(changed):
    now = int(poll().taken)
    with pytest.raises(Error, match="the daemons take up to"):
        changed("collectors", lambda _: f"head.lab\t{now - 2}\n")
    assert len(changed("collectors", lambda _: f"head.lab\t{now - 700}\n").nodes) == 6


@pytest.mark.parametrize(
    ("machine", "is_local", "slot", "is_believed"),
    [
        ("node1", False, {"started": "1001"}, True),
        ("node1", False, {"started": "990", "all_heard": "true"}, True),
        ("node1", False, {"started": "990", "all_heard": "false"}, False),
        ("head", True, {"started": "1001"}, True),
        ("head", False, {"started": "1001"}, False),
    ],
)
def test_a_pool_that_started_with_its_collector(machine, is_local, slot, is_believed):
    ad = {"machine": machine, "state": "Unclaimed", "cpus": "1", "memory": "1", **slot}
    start = restart.Start(1000, "head", is_local)
    assert restart._is_with_the_pool(start, [], [slots._slot(ad)]) is is_believed


def test_every_schedd_without_jobs_is_asked(tmp_path):
    listed = recording.load(BUSY / recording.MANIFEST).replies["schedds"]
    text = listed.file.read_text()
    row = text.splitlines(True)[0]
    (tmp_path / "ads").write_text(
        text + "".join(row.replace("head", f"idle{n}") for n in range(10))
    )
    dead = {"factories idle9.lab": Recorded(status=1, stderr="Failed to fetch ads")}
    assert poll(schedds=dataclasses.replace(listed, file=tmp_path / "ads"), **dead).jobs is None


def test_glue_refuses_with_the_reason():
    done = cli("glue", "cases/glue2/scheduler.conf", "--backend=htcondor", cwd=FIXTURES / "glue")
    assert (done.returncode, done.stdout) == (2, "")
    assert "schedds" in done.stderr
