"""The recorded schedulers' jobs are those of their TRUTH.md; the readings are the tests' own."""

import json
import shutil
import textwrap

import pytest

from gmond_batch.runner.recording import DEMO
from tests.readings.support import BUSY, cards, cpus, host, serving, xml
from tests.support import FIXTURES, ROOT, cli, cli_metrics, subset

SLURM = ("--replay", FIXTURES / "slurm-22.05", "--idle-after=60")
READINGS = xml(
    host("node001", cpus(93.75)),
    host("node009", cards(900, 900, 900, 900, memory=[0, 1, 2])),
    host("node010", cards(900, 900, BUSY, BUSY)),
    host("node011", cards(BUSY, BUSY, 900, 900)),
    host("bystander", cards(900), cpus(100)),
)


def waste(*arguments):
    done = cli("waste", "--format=json", *arguments)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


def named(found):
    return {job["id"]: (job["user"], job["gpus"], job["gpus_wasted"]) for job in found["jobs"]}


@pytest.fixture
def gmetad():
    with serving(READINGS) as server:
        server.flag = f"--gmetad={server.address}"
        yield server


def test_the_json(gmetad):
    found = waste(*SLURM, gmetad.flag)
    totals = {"gpus_wasted": 4, "gpus_unjudged": 3, "cpus_wasted": 15}
    assert subset(found, totals) == totals
    assert list(named(found).items()) == [("38", ("user1", 2, 2)), ("39", ("user1", 1, 1))]
    first = {"hosts": ["node009"], "idle_seconds": 145, "gpu_hours": 0.081, "holds_memory": True}
    assert subset(found["jobs"][0], first) == first
    (shared,) = found["shared_nodes"]
    assert (shared["host"], {job["id"] for job in shared["candidates"]}) == (
        "node011",
        {"41", "44"},
    )
    assert [(job["id"], job["cpus_busy"]) for job in found["low_cpu_jobs"]] == [("20", 1)]
    assert [(node["host"], node["gpus"]) for node in found["unjudged"]] == [("node012", 3)]


def test_the_screen_has_its_parts_in_order(gmetad):
    lines = [
        " ".join(line.split()) for line in cli("waste", *SLURM, gmetad.flag).stdout.split("\n")
    ]
    wanted = [
        "4 of 11 booked GPUs were found idle for 1m or more: 0.2 GPU-hours lost.",
        "38 user1 node009 2 2 2m held 0.1",
        "node011 3 1 2m 41 (user2), 44 (user1)",
        "20 user1 node001 16 1.0 6% last sample",
        "- 3 GPUs on node012: no Ganglia host has the node's name; see host_suffix",
    ]
    assert [line for line in lines if line in wanted] == wanted


@pytest.mark.parametrize(
    ("backend", "hosts", "expected"),
    [
        ("openpbs", {"node005": 4, "node006": 4}, {"5": ("user3", 1, 1), "6": ("user3", 3, 3)}),
        ("gridengine", {"node005": 2, "node006": 4}, {"6": ("user3", 1, 1), "7": ("user3", 4, 4)}),
        ("htcondor", {"GPU1": 4}, {"2.0": ("user2", 2, 2), "4.0": ("user4", 1, 1)}),
    ],
)
def test_other_schedulers(gmetad, backend, hosts, expected):
    gmetad.reply = xml(*(host(name, cards(*[900] * count)) for name, count in hosts.items()))
    found = waste("--demo", "--backend", backend, "--idle-after=5", gmetad.flag)
    assert named(found) == expected


def test_torque_is_judged_without_gmetad():
    found = cli_metrics("--demo", "--backend=torque")
    assert (found["batch_torque_gpus_wasted"], found["batch_torque_gpus_unjudged"]) == (0, 0)
    # Its jobs only sleep.
    assert len(waste("--demo", "--backend=torque", "--idle-after=5")["low_cpu_jobs"]) == 12


def test_openpbs_subjobs_are_judged_one_by_one():
    found = waste("--replay", FIXTURES / "cases/openpbs-subjob-waste", "--idle-after=30", "-uuser3")
    assert {job["id"]: job["cpus_busy"] for job in found["low_cpu_jobs"]} == {
        "82[1]": 0,
        "82[2]": 0,
    }


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--owner=no-such-user", "there is no user"),
        ("--dry-run", "goes with --notify"),
        ("--until=today", "goes with --since"),
        ("--since=soon", "is not a time"),
        ("--since=7d --notify", "not allowed with"),
    ],
)
def test_flags_that_are_refused(flags, said):
    done = cli("waste", "--demo", *flags.split())
    assert (done.returncode, said in done.stderr, done.stdout) == (2, True, "")


def test_where_jobs_are_hidden_only_ones_own_are_judged():
    hidden = "--replay", FIXTURES / "cases/openpbs-hidden-own-array"
    everyones, own = cli("waste", *hidden), waste(*hidden, "--me")
    assert (everyones.returncode, everyones.stdout) == (1, "")
    assert (own["gpus_wasted"], "hides the nodes' other jobs" in own["notes"][0]) == (None, True)


def test_without_readings_nothing_is_known():
    found = waste(*SLURM)
    assert (found["gpus_wasted"], found["jobs"]) == (None, [])
    assert "set gmetad" in found["notes"][0]
    assert [name for name in cli_metrics(*SLURM) if "wasted" in name] == []


def test_a_gmetad_that_fails_costs_only_these_stats(gmetad):
    gmetad.reply = b"<GANGLIA_XML><<"
    done = cli("waste", *SLURM, gmetad.flag)
    assert (done.returncode, "slurm: gmetad: the XML from" in done.stderr) == (1, True)
    found, before = cli_metrics(*SLURM, gmetad.flag), cli_metrics(*SLURM)
    changed = {name for name in {*found, *before} if found.get(name) != before.get(name)}
    assert changed - {"batch_slurm_poll_seconds"} == {"batch_slurm_poll_partial"}


@pytest.mark.parametrize("reply", [READINGS, READINGS[:-700]], ids=["whole", "cut short"])
def test_a_recording_keeps_the_readings_that_were_used(gmetad, tmp_path, reply):
    gmetad.reply = reply
    flags = (*SLURM, gmetad.flag, "--ganglia-clusters=c")
    live = cli("waste", *flags)
    cli("capture", tmp_path / "report", *flags)
    again = cli("waste", "--replay", tmp_path / "report")
    assert (again.returncode, again.stdout, gmetad.requests) == (live.returncode, live.stdout, 2)
    kept = json.loads((tmp_path / "report/slurm/readings.out").read_text())
    assert list(kept["nodes"]) == ["node001", "node009", "node010", "node011"]
    longer = cli("waste", "--format=json", "--replay", tmp_path / "report", "--idle-after=3600")
    assert json.loads(longer.stdout)["jobs"] == []


def test_the_demo():
    assert named(waste("--demo")) == {"112": ("user1", 4, 4), "115": ("user3", 1, 1)}
    screen = cli("waste", "--demo").stdout.partition("\n")[2]
    assert textwrap.indent(screen, "    ") in (ROOT / "docs/waste.rst").read_text()


def test_the_demos_week_begins_with_the_job_that_wastes_most_now():
    (now, *_), week = waste("--demo")["jobs"], waste("--demo", "--since=7d")
    worst = week["users"][0]["jobs"][0]
    assert (worst["id"], worst["gpu_hours"]) == (now["id"], pytest.approx(now["gpu_hours"], abs=1))
    screen = cli("waste", "--demo", "--since=7d", "--owner=user1").stdout
    assert ("\n112 " in screen, "user2" in screen, "Not seen:" in screen) == (True, False, True)


TWICE = '{"format": 1, "nodes": {"node009": {"cards": [{"number": 0}, {"number": 0}]}}}'


@pytest.mark.parametrize("text", ["{", '{"format": 2}', '{"format": 1, "taken": "noon"}', TWICE])
def test_damaged_readings_cost_only_these_stats(tmp_path, text):
    folder = shutil.copytree(DEMO / "slurm", tmp_path / "copy")
    (folder / "readings.out").write_text(text)
    done = cli("metrics", "--replay", folder)
    assert (done.returncode, "the recorded readings are damaged" in done.stderr) == (0, True)


def test_cards_alone_have_no_jobs():
    done = cli("waste", "--demo", "--backend=nvidia")
    assert (done.returncode, "name a scheduler" in done.stderr) == (2, True)
