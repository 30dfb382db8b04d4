import json
import re

import pytest

from gmond_batch import backends
from gmond_batch.backends.gridengine import config
from gmond_batch.errors import CommandError, LimitError, ReplyError
from gmond_batch.metrics.samples import samples
from gmond_batch.model import JobState, Placement
from gmond_batch.runner import recording
from gmond_batch.runner.live import Live
from gmond_batch.runner.recording import DEMO, Recorded
from tests.support import FIXTURES, cli, cli_metrics, replay, settings, stand_in, subset, values

CAPTURE = FIXTURES / "gridengine-8.1.9"
RECORDED = recording.load(DEMO / "gridengine/recording.json")


def captured(name):
    """A file of the capture. Those of its recording are the demo's."""
    return CAPTURE / name if (CAPTURE / name).exists() else DEMO / "gridengine" / name


def poll(params=None, **replies):
    replies = {name.replace("_", "-"): reply for name, reply in replies.items()}
    return replay(
        "gridengine", {**RECORDED.replies, **replies}, clock=RECORDED.clock, **params or {}
    )


@pytest.fixture
def edited(tmp_path):
    def write(name, old, new, count=-1):
        data = captured(name).read_bytes()
        assert old in data
        (tmp_path / name).write_bytes(data.replace(old, new, count))
        return tmp_path / name

    return write


@pytest.mark.parametrize("hosts", ["qhost-q-F-gpu.xml", "qhost-q-j-F.xml"])
def test_the_totals_are_those_of_the_truth(hosts):
    expected = {
        "jobs_running": 10,
        "jobs_suspended": 2,
        "jobs_pending": 40,
        "users_active": 3,
        "pending_capacity": 25,
        "pending_held": 14,
        "pending_broken": 1,
        "pending_policy": 0,
        "cpus_total": 78,
        "cpus_used": 27,
        "cpus_free": 21,
        "cpus_unavailable": 30,
        "cpus_pending": 123 + 14 + 1,
        "cpus_active": 6 + 5 * 8 + 4,
        "cpus_working": 27,
        "gpus_total": 6,
        "gpus_used": 5,
        "gpus_free": 1,
        "gpus_pending": 11,
        "nodes_total": 9,
        "nodes_idle": 1,
        "nodes_busy": 5,
        "nodes_draining": 1,
        "nodes_offline": 0,
        "nodes_down": 2,
        "memory_total": None,
        "user_user1_jobs_running": 3,
        "user_user2_jobs_running": 5,
        "user_user1_jobs_pending": 2 + 11 + 1,
        "user_user2_jobs_pending": 17 + 3,
    }
    found = values("gridengine", poll(hosts=captured(hosts)), top_users=3, top_accounts=3)
    assert subset(found, expected) == expected
    assert not [name for name in found if name.startswith("account_")]


def test_each_host():
    found = {n.name: (n.cpus, n.cpus_used, n.cpus_free, n.gpus, n.gpus_used) for n in poll().nodes}
    assert found == {
        "head": (6, 0, 4, 0, 0),
        "node001": (8, 6, 2, 0, 0),
        "node002": (8, 7, 1, 0, 0),
        "node003": (8, 5, 3, 0, 0),
        "node004": (8, 4, 0, 0, 0),
        "node005": (8, 2, 6, 2, 1),
        "node006": (8, 3, 5, 4, 4),
        "node007": (16, 0, 0, 0, 0),
        "node008": (8, 0, 0, 0, 0),
    }


@pytest.mark.parametrize(
    ("queue", "expected"),
    [
        ("all.q", (56, 19, 25, 4, 1, 1)),
        ("debug_q", (2, 0, 0, 0, 1, 0)),
        ("gpu.long", (2, 1, 1, 1, 1, 1)),
        ("gpu_long", (16, 3, 13, 2, 2, 1)),
        ("nohosts", (0, 0, 0, 0, 0, 0)),
        ("offline", (16, 0, 0, 0, 4, 0)),
        ("short-1h", (16, 4, 9, 3, 1 + 17 + 1, 1)),
    ],
)
def test_each_queue(queue, expected):
    found = values("gridengine", poll())
    stats = ("cpus_total", "cpus_used", "cpus_free", "jobs_running", "jobs_pending", "state_open")
    assert tuple(found[f"queue_{queue}_{stat}"] for stat in stats) == expected


def test_the_old_modules_graphs_go_on():
    lines = (CAPTURE / "ogs-module-output.txt").read_text().splitlines()
    expected = {line.split()[0]: int(line.split()[2]) for line in lines if line[:1] == "s"}
    # It dropped the queues that report no load.
    expected |= {"sge_queue_globalstatistics_total": 108, "sge_queue_globalstatistics_manual": 38}
    expected |= {"sge_queue_offline_total": 16, "sge_queue_globalstatistics_resv": None}
    old = [s for s in samples("gridengine", poll(), settings()) if s.name.startswith("sge_")]
    assert subset({s.name: s.value for s in old}, expected) == expected
    assert {s.stat.group for s in old} == {"Open Grid Scheduler metrics"}
    assert not [n for n in values("gridengine", poll(), sge_queue_names="no") if "sge_" in n]


def test_one_users_bytes_do_not_spoil_the_document():
    snapshot = poll(jobs=CAPTURE / "bad-bytes/qstat-r.xml")
    found = values("gridengine", snapshot)
    assert (snapshot.skipped, found["pending_held"], found["gpus_pending"]) == (0, 18, 1011.5)


def test_an_empty_cell():
    empty = CAPTURE / "empty"
    replies = {"hosts": "qhost-q-F-gpu.xml", "queues": "qstat-gc.xml", "jobs": "qstat-jobs.xml"}
    found = values("gridengine", poll(**{name: empty / file for name, file in replies.items()}))
    expected = {"jobs_running": 0, "cpus_total": 48, "cpus_free": 48, "nodes_offline": 1}
    assert subset(found, expected) == expected


def test_a_filter_in_sge_qstat_does_not_pass_as_a_smaller_cluster():
    filtered = CAPTURE / "sge_qstat"
    snapshot = poll(queues=filtered / "qstat-gc.xml", jobs=filtered / "qstat-jobs.xml")
    assert "~ganglia/.sge_qstat" in snapshot.jobs_error
    assert "jobs_running" not in values("gridengine", snapshot)


def test_a_request_counts_once_a_job_if_the_consumable_says_so(edited):
    per_job = edited("qconf-sc.txt", b"YES         YES        0        0", b"YES JOB 0 0")
    assert values("gridengine", poll(complexes=per_job))["gpus_pending"] == 4 + 3


def test_a_default_request_is_consumed(edited):
    default = edited("qconf-sc.txt", b"YES         YES        0        0", b"YES YES 1 0")
    assert next(job.gpus for job in poll(complexes=default).jobs if job.id == "4") == 4


def test_a_global_limit_hides_what_a_host_has_left(edited):
    hidden = edited("qhost-q-F-gpu.xml", b"'gpu' dominance='hc'", b"'gpu' dominance='gc'")
    found = values("gridengine", poll(hosts=hidden))
    assert (found["gpus_total"], found.get("gpus_used"), found.get("gpus_free")) == (6, None, None)


def test_a_misspelt_gpu_resource_is_unknown_not_zero():
    snapshot = poll({"gpu_resource": "gpuz"})
    assert snapshot.warnings == ("gpu_resource: qconf -sc lists no consumable gpuz",)
    assert not [name for name in values("gridengine", snapshot) if "gpus_" in name]


@pytest.mark.parametrize("typed", ["0x3", "3e0", "+3", "03", "3.", "0.003k", "many"])
def test_a_request_in_any_spelling_costs_no_job(edited, typed):
    snapshot = poll(jobs=edited("qstat-r.xml", b'0">3</hard', f'0">{typed}</hard'.encode()))
    found = values("gridengine", snapshot)
    assert (found["jobs_pending"], found.get("gpus_pending")) == (
        40,
        None if typed == "many" else 11,
    )


def test_gpus_that_no_host_declares_are_unknown(edited):
    snapshot = poll(host_config=edited("qconf-se.txt", b"gpu=", b"other="))
    assert "no host has gpu in its complex_values" in snapshot.warnings[0]
    assert not [name for name in values("gridengine", snapshot) if "gpus_" in name]


def test_qconf_is_asked_again_only_when_a_host_has_changed(edited):
    replies = dict(RECORDED.replies)
    cell = backends.create("gridengine", recording.Recording("gridengine", 0, replies), settings())

    def total():
        return values("gridengine", cell.poll(backends.Scope()))["cpus_total"]

    assert total() == 78
    replies["host-config"] = Recorded(edited("qconf-se.txt", b"slots=8\n", b"slots=2\n"))
    assert total() == 78
    replies["hosts"] = Recorded(edited("qhost-q-F-gpu.xml", b"'hc'>8.0", b"'hc'>2.0"))
    assert total() == 78 - 6 + 2


@pytest.mark.parametrize("damage", ["fails", "empty", "half"])
def test_qconf_fails_alone(tmp_path, damage):
    def broken(name):
        data = RECORDED.replies[name].file.read_bytes()
        (tmp_path / name).write_bytes(data[: len(data) // 2] if damage == "half" else b"")
        return Recorded(tmp_path / name, status=int(damage == "fails"))

    whole = values("gridengine", poll())
    for replies in {"complexes": broken("complexes")}, {"host_config": broken("host-config")}:
        snapshot = poll(**replies)
        found = values("gridengine", snapshot)
        assert list(snapshot.errors) == ["qconf"]
        assert (found["jobs_running"], found["cpus_free"]) == (10, 21)
        assert "gpus_total" not in found
        # Whatever is published is right.
        assert found == subset(whole, found)


def test_hosts_that_qconf_refuses_are_asked_around(tmp_path):
    def part(name, blocks, refused=None):
        (tmp_path / name).write_bytes(b"".join(b"hostname " + block for block in blocks))
        said = f'can\'t resolve hostname "{refused}"' if refused else ""
        return Recorded(tmp_path / name, status=int(bool(refused)), stderr=said)

    blocks = captured("qconf-se.txt").read_bytes().split(b"hostname ")[1:]
    # These are head, and node001 to node008.
    snapshot = poll(
        host_config=part("first", blocks[:2], "node002"),
        host_config_2=part("second", blocks[3:7], "node007"),
        host_config_3=part("third", blocks[8:]),
    )
    assert values("gridengine", snapshot) == values("gridengine", poll())
    assert (snapshot.errors, len(snapshot.warnings)) == ({}, 1)
    assert snapshot.warnings[0].startswith("qconf -se refuses node002 and 1 more")


def test_a_busy_host_that_is_gone_keeps_its_gpus(edited):
    replies = dict(RECORDED.replies)
    cell = backends.create("gridengine", recording.Recording("gridengine", 0, replies), settings())
    assert values("gridengine", cell.poll(backends.Scope()))["gpus_total"] == 6
    without = edited("qconf-se.txt", b"node006", b"node099")
    replies["host-config"] = Recorded(without, 1, 'can\'t resolve hostname "node006"')
    # A change to another host has qconf asked again.
    replies["hosts"] = Recorded(edited("qhost-q-F-gpu.xml", b"'hc'>8.0", b"'hc'>2.0"))
    snapshot = cell.poll(backends.Scope())
    assert "refuses node006" in snapshot.warnings[0]
    assert values("gridengine", snapshot)["gpus_total"] == 6


def test_limits_that_cannot_be_read_are_unknown():
    replies = {**RECORDED.replies, "queue-config": Recorded(status=1)}
    snapshot = replay("gridengine", replies, scope=backends.Scope(jobs=False, limits=True))
    assert snapshot.errors == {"queue limits": "qconf exited with status 1"}
    assert {queue.limits for queue in snapshot.queues} == {None}


@pytest.mark.parametrize("available", ["-1", "4294967295", "18446744073709551608"])
def test_fewer_slots_than_none_are_available(edited, available):
    queues = edited("qstat-gc.xml", b"<available>25<", f"<available>{available}<".encode())
    assert values("gridengine", poll(queues=queues))["queue_all.q_cpus_free"] == 0


@pytest.mark.parametrize("letters", ["P", "N", "hP", "RP"])
def test_a_preempted_job_is_suspended(edited, letters):
    jobs = edited("qstat-r.xml", b">Eqw<", f">{letters}<".encode())
    assert values("gridengine", poll(jobs=jobs))["jobs_suspended"] == 3


def parallel_job(tmp_path, counting, requests):
    """Job 21 of the case: 16 slots, of which 8 are on gpu01 with its master, and 8 on gpu02."""
    case = FIXTURES / "cases/ocs-host-consumable-placed"
    replies = recording.load(case / "recording.json").replies
    asked = "".join(
        f'<{scope}hard_request name="gpu">{amount}</{scope}hard_request>'
        for scope, amount in requests.items()
    )
    texts = {name: replies[name].file.read_text() for name in ("jobs", "complexes", "hosts")}
    texts["jobs"] = re.sub(r'<hard_request name="gpu".*', asked, texts["jobs"], count=1)
    texts["complexes"] = texts["complexes"].replace("HOST", counting)
    texts["hosts"] = re.sub(r"(?s)<job name='21'>.*?</job>", r"\g<0>" * 8, texts["hosts"])
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    return replay("gridengine", {**replies, **{name: tmp_path / name for name in texts}}).jobs[0]


@pytest.mark.parametrize(
    ("counting", "requests", "first", "second"),
    [
        ("YES", {"": "1"}, 8, 8),
        ("YES", {"slave_": "1"}, 7, 8),
        ("YES", {"master_": "3", "slave_": "0.5"}, 6.5, 4),
        ("JOB", {"": "2"}, 2, 0),
        ("JOB", {"master_": "2"}, 2, 0),
        ("HOST", {"": "2[affinity=true]"}, 2, 2),
        ("HOST", {"": "1(a*)&amp;2(b0|b1)[affinity=2]"}, 3, 3),
        ("HOST", {"master_": "3", "slave_": "1"}, 3, 1),
    ],
)
def test_where_a_parallel_jobs_gpus_are(tmp_path, counting, requests, first, second):
    job = parallel_job(tmp_path, counting, requests)
    held = tuple(Placement(*each) for each in [("gpu01", first), ("gpu02", second)] if each[1])
    assert (job.cpus, job.gpus, job.placements) == (16, first + second, held)


def test_a_brief_poll_gives_the_same_figures():
    brief = replay(
        "gridengine", RECORDED.replies, clock=RECORDED.clock, scope=backends.Scope(brief=True)
    )
    assert values("gridengine", brief, top_users=3) == values("gridengine", poll(), top_users=3)


def test_why_on_the_demo():
    def why(job):
        done = cli("why", job, "--demo", "--backend", "gridengine", "--format", "json")
        return json.loads(done.stdout)

    assert "It waits for job 3 to end (-hold_jid); that job is running." in why("19")["explanation"]
    assert "Job 1 (bad_dir)" in why("1")["explanation"]
    assert [why(job)["cause"] for job in ("1", "8.4", "8.11")] == ["broken", "capacity", "held"]


def test_an_odd_schema_address_is_no_obstacle(edited):
    hosts = edited("qhost-q-F-gpu.xml", b"/darcs/", b"/*checkout*/\\\n")
    assert len(poll(hosts=hosts).nodes) == 9


def test_a_wildcard_with_a_host_matches_the_queues_of_that_host(edited):
    jobs = poll(jobs=edited("qstat-r.xml", b">gpu*<", b">*@node005<")).jobs
    assert next(job.queues for job in jobs if job.id == "17") == ("all.q", "gpu_long")


def test_the_spellings_of_later_grid_engines(edited):
    later = edited("qstat-r.xml", b"JB_submission_time", b"JAT_submission_time")
    later.write_bytes(later.read_bytes().replace(b":45</", b":45.123456</"))
    assert values("gridengine", poll(jobs=later))["wait_oldest"] == 75
    listed = b"hostname a\ncomplex_values gpu=2(GPU1 GPU2),slots=4\n"
    limits = config.host_limits(listed, config.Consumable("gpu", "HOST", 0))["a"]
    assert (limits.slots, limits.gpus) == (4, 2)


def test_one_unreadable_job_is_skipped(edited):
    snapshot = poll(jobs=edited("qstat-r.xml", b"<slots>12<", b"<slots>twelve<"))
    running = [job for job in snapshot.jobs if job.state is JobState.RUNNING]
    assert (snapshot.skipped, len(running)) == (1, 9)


@pytest.mark.parametrize("name", ["hosts", "queues", "jobs"])
@pytest.mark.parametrize("share", [0, 0.5])
def test_a_reply_cut_short_fails_the_poll(tmp_path, name, share):
    data = RECORDED.replies[name.replace("_", "-")].file.read_bytes()
    (tmp_path / "cut").write_bytes(data[: int(len(data) * share)])
    with pytest.raises(ReplyError, match=r"cut short|printed nothing|garbled"):
        poll(**{name: tmp_path / "cut"})


@pytest.mark.parametrize(
    ("document", "error"),
    [
        (b"<Data></Data>", ReplyError),
        (b"<job_info>" + b"<a>" * 100_000, LimitError),
        (b"<job_info>" + b"<a/>" * 3_000_000, LimitError),
    ],
    ids=["Torque's", "deep", "endless"],
)
def test_other_documents_are_refused(tmp_path, document, error):
    (tmp_path / "other").write_bytes(document)
    with pytest.raises(error):
        poll(jobs=tmp_path / "other")


def test_entities_are_not_resolved(tmp_path, edited):
    (tmp_path / "secret").write_text("secret")
    doctype = f'?><!DOCTYPE x [<!ENTITY e SYSTEM "file://{tmp_path}/secret">]>'.encode()
    jobs = edited("qstat-r.xml", b"?>", doctype)
    jobs.write_bytes(jobs.read_bytes().replace(b">serial<", b">&e;<"))
    assert next(job.name for job in poll(jobs=jobs).jobs if job.id == "3") == "&e;"


def test_qmaster_down():
    stderr = (CAPTURE / "qmaster-down/qhost.xml.stderr").read_text()
    with pytest.raises(CommandError, match=r"qhost exited with status 1: .*commlib error"):
        poll(hosts=Recorded(None, 1, stderr))


def test_sgeroot_and_qstat_work_as_in_the_old_module(tmp_path):
    def reply(file):
        return f'test "$SGE_ROOT" = /opt/ge && cat {captured(file)}'

    gc, jobs = reply("qstat-gc.xml"), reply("qstat-r.xml")
    qstat = stand_in(tmp_path, "qstat", f'if [ "$1" = -g ]; then {gc}; else {jobs}; fi')
    sc, se = reply("qconf-sc.txt"), reply("qconf-se.txt")
    stand_in(tmp_path, "qconf", f'if [ "$1" = -sc ]; then {sc}; else {se}; fi')
    stand_in(tmp_path, "qhost", reply("qhost-q-F-gpu.xml"))
    assert cli_metrics("--sgeroot", "/opt/ge", "--qstat", qstat)["sge_queue_all.q_total"] == 56


def test_whose_qstat_it_is(tmp_path):
    stand_in(tmp_path, "qstat", f"/bin/cat {CAPTURE}/qstat--version.txt.stderr >&2; exit 1")
    chosen = settings(path=tmp_path)
    found = backends.create("gridengine", Live(chosen), chosen).detect()
    assert found == f"{tmp_path}/qstat is the qstat of Grid Engine 8.1.9"
    said = cli("metrics", env={"PATH": str(tmp_path)}).stderr
    assert "gmond-batch: gridengine: qhost was not found" in said
