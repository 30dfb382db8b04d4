"""Torque through its commands. The figures are those of each capture's TRUTH.md and truth.json."""

import json
import re
import shutil

import pytest

from gmond_batch import backends
from gmond_batch.backends import Scope
from gmond_batch.backends.parsing.records import Tally
from gmond_batch.backends.torque import clients, jobs
from gmond_batch.errors import CommandError, LimitError, ReplyError
from gmond_batch.model import (
    Cause,
    CpuUse,
    EndedJob,
    Gpu,
    GpuType,
    JobEnd,
    JobState,
    Limits,
    NodeState,
    Placement,
)
from gmond_batch.runner.live import Live
from gmond_batch.runner.recording import Recorded
from tests.backends.pbs.support import (
    TORQUES,
    Cluster,
    by_id,
    fields,
    install,
    recording_of,
    torque_programs,
)
from tests.support import FIXTURES, cli, cli_metrics, settings, stand_in, subset, values

GIB = 1 << 30
STATES = {"R": JobState.RUNNING, "S": JobState.SUSPENDED} | dict.fromkeys("QHW", JobState.PENDING)


@pytest.fixture
def busy(tmp_path):
    return Cluster("torque-6.1.3/busy", tmp_path)


@pytest.fixture
def idle(tmp_path):
    return Cluster("torque-6.1.3/nojobs", tmp_path)


def truth(version):
    return json.loads((FIXTURES / f"torque-{version}/truth.json").read_text())


def listing_of(body, job_id="1.s", state="Q"):
    return (
        f"<Data><Job><Job_Id>{job_id}</Job_Id><Job_Owner>ann@h</Job_Owner>"
        f"<job_state>{state}</job_state><queue>batch</queue>{body}</Job></Data>"
    ).encode()


def one_job(idle, body, job_id="1.s", state="Q"):
    (job,) = idle.poll(jobs=listing_of(body, job_id, state)).jobs
    return job


def one_node(idle, state, body="", scope=None):
    listing = f"<Data><Node><name>n</name><state>{state}</state><np>4</np>{body}</Node></Data>"
    (node,) = idle.poll(scope, nodes=listing.encode()).nodes
    return node


# The captures


@pytest.mark.parametrize("version", TORQUES)
def test_true_totals(version):
    totals = truth(version)["totals"]

    def total(group, letters, what):
        return sum(group.get(letter, {}).get(what, 0) for letter in letters)

    expected = {
        "poll_ok": 1,
        "poll_skipped": 0,
        "jobs_suspended": total(totals["by_state"], "S", "jobs"),
        "gpus_pending": total(totals["by_state"], "QHW", "gpus"),
        "nodes_total": totals["nodes"],
        "nodes_down": totals["nodes_down"],
        "cpus_total": totals["slots_configured"],
        "cpus_free": totals["slots_free"],
        "cpus_active": totals["slots_usable_plus_draining"],
        "cpus_working": totals["slots_used_plus_draining"],
        "gpus_total": totals["gpus_configured"],
        "gpus_used": totals["gpus_allocated"],
        "gpus_free": totals["gpus_free"],
    }
    groups = {"": totals["by_state"]}
    groups |= {f"queue_{name}_": group for name, group in totals["by_queue"].items()}
    groups |= {f"user_{name}_": group for name, group in totals["by_user"].items()}
    for prefix, group in groups.items():
        expected[prefix + "jobs_running"] = total(group, "R", "jobs")
        expected[prefix + "jobs_pending"] = total(group, "QHW", "jobs")
        expected[prefix + "cpus_used"] = total(group, "R", "slots")
        expected[prefix + "cpus_pending"] = total(group, "QHW", "slots")
    expected = {f"batch_torque_{name}": value for name, value in expected.items()}
    found = cli_metrics("--replay", recording_of(f"torque-{version}/busy"), "--top-users", 9)
    assert subset(found, expected) == expected


@pytest.mark.parametrize("version", TORQUES)
def test_every_job_and_node(version, tmp_path):
    snapshot, true = Cluster(f"torque-{version}/busy", tmp_path).poll(), truth(version)
    assert snapshot.version == version
    assert {
        name: (job.state, *job.queues, job.user, job.cpus, job.gpus, job.submitted, job.started)
        for name, job in by_id(snapshot).items()
    } == {
        job["id"]: (
            STATES[job["state"]],
            *(job[key] for key in ("queue", "user", "slots", "gpus", "qtime")),
            job.get("start_time"),
        )
        for job in true["jobs"]
        if job["state"] != "C"
    }
    assert [
        (
            n.name,
            n.cpus,
            n.cpus_used,
            n.gpus,
            n.gpus_used,
            sum(bool(c.utilization) for c in n.cards),
        )
        for n in snapshot.nodes
    ] == [
        tuple(node[key] for key in ("name", "np", "used", "gpus", "gpus_allocated", "gpus_busy"))
        for node in true["nodes"]
    ]


@pytest.mark.parametrize("version", TORQUES[1:])
def test_causes_and_states(version, tmp_path):
    snapshot = Cluster(f"torque-{version}/busy", tmp_path).poll()

    def waiting(cause):
        return {name for name, job in by_id(snapshot).items() if job.cause is cause}

    assert waiting(Cause.POLICY) == {"12[2]", "12[3]", "18", "19"}
    assert waiting(Cause.HELD) == {"11[6]", "20", "21", "22"}
    assert len(waiting(Cause.CAPACITY)) == 10
    expected = {"nodes_idle": 3, "nodes_busy": 5, "nodes_draining": 1, "nodes_offline": 1}
    assert subset(values("torque", snapshot), expected) == expected
    assert "memory_total" not in values("torque", snapshot)
    assert {q.name for q in snapshot.queues if not q.is_open} == {
        "stopped",
        "draining",
        "closed",
        "parked",
    }
    assert {q.name for q in snapshot.queues if q.routing} == {"route", "parked"}


def test_details(busy):
    snapshot = busy.poll()
    found, nodes = by_id(snapshot), {node.name: node for node in snapshot.nodes}
    expected = {
        "name": "multi-renamed",
        "hosts": ("node003", "node001", "node002"),
        "node_count": 3,
        "eligible": 1798171318,
        "time_limit": 36000,
        "memory": 2 * GIB,
    }
    assert fields(found["0"], expected) == expected
    assert found["11[3]"].memory == 2 * GIB
    counts = {name: found[name].node_count for name in ("13", "14", "15", "16", "17", "18", "19")}
    assert counts == {"13": 3, "14": 1, "15": None, "16": 1, "17": 2, "18": 3, "19": 1}
    assert nodes["node005"].reason == "draining: fan, disk"
    assert nodes["gpu001"].cards[0] == Gpu(0, True, utilization=97, memory_utilization=48)
    assert nodes["gpu002"].cards[1] == Gpu(1, False, utilization=None, memory_utilization=None)


@pytest.mark.parametrize(("version", "cpus"), [("2.5.13", 12), ("4.2.10", 70), ("6.1.3", 70)])
def test_no_jobs_is_zero(version, cpus, tmp_path):
    found = values("torque", Cluster(f"torque-{version}/nojobs", tmp_path).poll())
    expected = {"jobs_running": 0, "jobs_pending": 0, "cpus_used": 0, "cpus_free": cpus}
    assert subset(found, expected) == expected


@pytest.mark.parametrize("version", TORQUES)
def test_odd_names_and_environments(version, idle):
    named = idle.poll(jobs=FIXTURES / f"torque-{version}/odd-names/qstat-x.xml")
    assert [job.name for job in named.jobs] == [
        *("R&D", "a<b>c", 'say"hi"it\'s', "a,b=c", "x&amp;y"),
        *("größe_计算", "two words", "caf\ufffd"),
    ]
    spoilt = idle.poll(jobs=FIXTURES / f"torque-{version}/odd-env/qstat-x.xml")
    assert [(job.name, job.state) for job in spoilt.jobs] == [
        (name, JobState.PENDING) for name in ("before", "env", "after")
    ]


@pytest.mark.parametrize("version", TORQUES[1:])
def test_an_ordinary_user_sees_the_same(version, tmp_path):
    cluster = Cluster(f"torque-{version}/busy", tmp_path)
    seen = cluster.poll(jobs=cluster.folder / "unprivileged-qstat-t-x.xml")
    assert seen == cluster.poll()


def test_the_demo_is_a_busy_cluster():
    found = cli_metrics("--demo", "--backend", "torque")
    assert (found["batch_torque_jobs_running"], found["batch_torque_gpus_used"]) == (12, 3)


# Usage, cards and ended jobs


@pytest.mark.parametrize("version", TORQUES[1:])
def test_where_gpus_are(version, tmp_path):
    found = by_id(Cluster(f"torque-{version}/busy", tmp_path).poll(Scope(brief=True)))
    assert [found[name].placements for name in ("9", "10", "0", "17")] == [
        (Placement("gpu001", 2, (0, 1)),),
        (Placement("gpu001", 1, (2,)),),
        (),
        None,
    ]


def test_usage_and_readings(busy):
    snapshot = busy.poll(Scope(hosts=True, usage=True))
    nodes = {node.name: node for node in snapshot.nodes}
    assert by_id(snapshot)["0"].cpu_use == CpuUse(cpu_time=0, wall_time=66)
    assert nodes["gpu001"].cards[0].readings == {
        "type": "Tesla M2090",
        "fb_memory": 3890 << 20,
        "mem_total": 5375 << 20,
        "ecc_sb_error": 0,
        "ecc_db_error": 0,
    }
    assert nodes["gpu001"].gpu_types == (GpuType("Tesla_M2090", 4, 3, 1),)
    assert (nodes["node006"].out_since, nodes["node005"].out_since) == (1798171336, None)


def test_a_node_with_cards_of_two_kinds(idle):
    status = (
        "gpu[2]=gpu_product_name=Tesla K80;gpu_state=Unavailable,"
        "gpu[1]=gpu_product_name=Tesla K80;gpu_state=Unallocated,"
        "gpu[0]=gpu_product_name=A100;gpu_state=Exclusive"
    )
    node = one_node(idle, "free", f"<jobs>0/1.s</jobs><gpu_status>{status}</gpu_status>")
    assert node.gpu_types == (GpuType("A100", 1, 1, 0), GpuType("Tesla_K80", 2, 0, 1))


def test_what_a_node_says_of_itself(idle):
    status = "<status>rectime=1700,uname=Linux real.example.org 5.1,message=ERROR: disk</status>"
    node = one_node(idle, "down", status)
    assert (node.aliases, node.out_since) == (("real.example.org",), None)


def test_ended_jobs(busy):
    snapshot = busy.poll()
    deleted = EndedJob("2", JobEnd.CANCELLED, "user1", 1798171324, 1798171319, 1798171319)
    assert snapshot.ended[0] == deleted._replace(host="node001", reason="exit_status 271")
    assert [(job.id, job.end) for job in snapshot.ended[1:]] == [("23", JobEnd.COMPLETED)]
    assert snapshot.ended_within == 7200
    found = values("torque", snapshot)
    assert (found["rate_completed"], found["rate_cancelled"], found["rate_failed"]) == (0.2, 0.2, 0)


@pytest.mark.parametrize(
    ("status", "ran", "end"),
    [
        ("0", 3600, JobEnd.COMPLETED),
        ("3", 5, JobEnd.FAILED),
        ("-2", 5, JobEnd.FAILED),
        ("-10", 5, JobEnd.FAILED),
        ("267", 5, JobEnd.FAILED),
        ("-11", 5, JobEnd.TIMEOUT),
        ("271", 3620, JobEnd.TIMEOUT),
        ("271", 5, JobEnd.CANCELLED),
        ("", 0, JobEnd.CANCELLED),
    ],
)
def test_how_a_job_ended(idle, status, ran, end):
    body = (
        f"<exit_status>{status}</exit_status><start_time>1000</start_time>"
        f"<comp_time>{1000 + ran}</comp_time><exec_host>a/0+b/0</exec_host>"
        "<Resource_List><walltime>01:00:00</walltime></Resource_List>"
    )
    (job,) = idle.poll(jobs=listing_of(body, state="C")).ended
    assert (job.end, job.host) == (end, None)


def test_rates_are_unknown_unless_every_queue_keeps_ended_jobs(busy):
    def in_short(seconds):
        line = b"Queue: short\n    keep_completed = %d\n" % seconds
        return busy.poll(queues=busy.edited("queues", b"Queue: short\n", line))

    assert in_short(60).ended_within == 60
    assert "rate_failed" not in values("torque", in_short(0))


def test_ended_jobs_count_without_keep_completed_and_without_comp_time(busy):
    ended = [job.id for job in busy.poll().ended]
    unset = busy.poll(server=busy.edited("server", b"keep_completed", b"other"))
    assert ([job.id for job in unset.ended], unset.ended_within) == (ended, 300)
    undated = busy.poll(jobs=busy.edited("jobs", b"comp_time>", b"other>"))
    assert [job.id for job in undated.ended] == ended


# Limits


def test_limits_inherit_from_the_server(busy):
    limits = {queue.name: queue.limits for queue in busy.poll().queues}
    assert limits["batch"] == Limits(
        259200, 43200, 172800, 86400, 32, 16 * GIB, 32 * GIB, 200, 40, priority=50
    )
    assert limits["short"] == Limits(
        7200, 5400, 2700, 2700, None, 2 * GIB, 8 * GIB, None, 10, priority=100
    )
    assert limits["long.q-1"] == Limits(
        3600000, 7200, None, None, None, 1024 * GIB, 64 * GIB, 20, None, priority=-10
    )
    assert limits["closed"] == Limits(864000, 7200, max_virtual_memory=64 * GIB)


def test_a_queue_inherits_the_servers_fallbacks_but_not_its_switches(idle):
    server = (
        b"Server: s\n    resources_default.mem = 1gb\n    resources_max.cput = 50:00:00\n"
        b"    max_running = 300\n    Priority = 5\n    enabled = True\n\n"
    )
    queues = b"Queue: q\n    resources_default.mem = 2000mb\n    resources_max.pcput = 96:00:00\n\n"
    snapshot = idle.poll(Scope(jobs=False), server=server, queues=queues)
    assert snapshot.queue("q").limits == Limits(
        None, None, 180000, 180000, None, GIB, None, None, 300
    )
    assert (snapshot.queue("q").enabled, snapshot.version) == (False, None)


def test_the_servers_maximum_is_no_default_above_a_queues_own(idle):
    server = b"Server: s\n    resources_max.walltime = 240:00:00\n\n"
    queues = b"Queue: q\n    resources_max.walltime = 120:00:00\n\n"
    limits = idle.poll(Scope(jobs=False), server=server, queues=queues).queue("q").limits
    assert limits.default_wall_time == limits.max_wall_time == 120 * 3600


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("resources_max.walltime = 30:00", {"max_wall_time": 1800}),
        ("resources_max.walltime = 7200", {"max_wall_time": 7200}),
        ("resources_max.walltime = -", {"max_wall_time": 0}),
        ("resources_max.mem = 8GB", {"max_memory": 8 * GIB}),
        ("resources_max.mem = 100mw", {"max_memory": 400 << 20}),
        ("resources_max.mem = 4096", {"max_memory": 4096}),
        ("resources_default.procct = 2", {"max_cpus": 2}),
        ("resources_default.cput = 01:00:00", {"default_cpu_time": 3600, "max_cpu_time": None}),
        ("resources_max.mem = 12\n\t34kb", {"max_memory": 1234 << 10}),
        ("Priority = 0", {"priority": 0}),
    ],
)
def test_spellings_of_limits(idle, line, expected):
    limits = idle.poll(queues=f"Queue: q\n    {line}\n\n".encode()).queue("q").limits
    assert fields(limits, expected) == expected


def test_a_limit_that_cannot_be_read_is_not_no_limit(busy):
    queues = busy.edited("queues", b"mem = 16gb", b"mem = lots")
    snapshot = busy.poll(Scope(limits=True), queues=queues)
    assert [queue.name for queue in snapshot.queues if queue.limits is None] == ["batch"]
    assert snapshot.warnings == ("resources_max.mem of queue batch: 'lots' is not a size",)
    server = busy.edited("server", b"vmem = 64gb", b"vmem = lots")
    assert {queue.limits for queue in busy.poll(server=server).queues} == {None}


# What no capture holds


@pytest.mark.parametrize(
    ("state", "cpus_jobs", "expected", "cpus_free", "gpus_free"),
    [
        ("free", "0/1.s", NodeState.BUSY, 3, 1),
        ("job-exclusive", "0-3/1.s", NodeState.BUSY, 0, 1),
        ("job-exclusive", "0/1.s", NodeState.BUSY, 0, 0),
        ("job-sharing", "0/1.s", NodeState.BUSY, 0, 0),
        ("busy", "", NodeState.IDLE, 0, 0),
        ("reserve", "", NodeState.IDLE, 0, 0),
        ("MOM-list-not-sent", "", NodeState.IDLE, 0, 0),
        ("offline,job-exclusive", "0-3/1.s", NodeState.DRAINING, 0, 0),
        ("state-unknown", "", NodeState.DOWN, 0, 0),
        ("down,job-exclusive", "0-3/1.s", NodeState.DOWN, 0, 0),
    ],
)
def test_node_states(idle, state, cpus_jobs, expected, cpus_free, gpus_free):
    body = f"<jobs>{cpus_jobs}</jobs><gpu_status>gpu[0]=gpu_state=Unallocated</gpu_status>"
    node = one_node(idle, state, body)
    assert (node.state, node.cpus_free, node.gpus_free) == (expected, cpus_free, gpus_free)


def test_a_node_that_saves_energy_is_idle(idle):
    node = one_node(idle, "down", "<power_state>Hibernate</power_state>")
    assert (node.state, node.cpus_free) == (NodeState.IDLE, 4)


def test_cards_read_through_nvml(idle):
    status = (
        "gpu[2]=gpu_state=Unavailable,gpu[1]=gpu_state=Shared;gpu_utilization=0%,"
        "gpu[0]=gpu_state=Unallocated;gpu_utilization=2%,gpu_display=Disabled,driver_ver=450.1"
    )
    node = one_node(idle, "free", f"<jobs>0/1.s</jobs><gpu_status>{status}</gpu_status>")
    assert (node.gpus, node.gpus_used, node.gpus_free) == (3, 1, 1)
    assert [card.utilization for card in node.cards] == [2, 0, None]


def test_a_down_nodes_last_readings_book_no_card(idle):
    node = one_node(idle, "down", "<gpu_status>gpu[0]=gpu_state=Exclusive</gpu_status>")
    assert (node.gpus, node.gpus_used, node.gpus_free) == (1, 0, 0)


def test_gpus_without_a_status_are_unknown_without_the_jobs(tmp_path):
    found = values("torque", Cluster("torque-2.5.13/busy", tmp_path).poll(Scope(jobs=False)))
    assert found["gpus_total"] == 2
    assert not {"gpus_used", "gpus_free", "jobs_running"} & found.keys()


@pytest.mark.parametrize(
    ("state", "body", "expected"),
    [
        ("E", "<exec_host>a/0+a/1</exec_host>", {"state": JobState.EXITING, "cpus": 2}),
        ("T", "", {"state": JobState.PENDING, "cause": Cause.CAPACITY}),
        ("U", "<exec_host>a/0</exec_host>", {"state": JobState.RUNNING}),
        ("R", "<exit_status>-3</exit_status>", {"state": JobState.RUNNING}),
        ("H", "", {"cause": Cause.HELD}),
        ("Q", "<comment>Can Never Run: too large</comment>", {"cause": Cause.BROKEN}),
        ("Q", "<comment>Not Running: Queue job limit reached</comment>", {"cause": Cause.POLICY}),
        (
            "Q",
            "<start_time>5</start_time><exec_host>a/0</exec_host>",
            {"started": None, "hosts": ()},
        ),
        ("Q", "<Account_Name>phys</Account_Name>", {"account": "phys"}),
        (
            "Q",
            "<Resource_List><procs>3</procs><pmem>1gb</pmem></Resource_List>",
            {"memory": 3 * GIB},
        ),
        ("Q", "<Resource_List><nodes>2</nodes><procs>3</procs></Resource_List>", {"cpus": 5}),
        ("Q", "<Resource_List><walltime>soon</walltime></Resource_List>", {"time_limit": None}),
    ],
)
def test_job_forms(idle, state, body, expected):
    assert fields(one_job(idle, body, state=state), expected) == expected


@pytest.mark.parametrize(
    ("resources", "cpus", "gpus"),
    [
        ({"gres": "gpus:2"}, 1, 2),
        ({"gres": "gpus"}, 1, 1),
        ({"gres": "matlab:3+gpus:12:exclusive_process"}, 1, 12),
        ({"gres": "vgpus:3,gpuslots:2"}, 1, 0),
        ({"nodes": "2:ppn=2:gpus=1", "gres": "gpus:1"}, 4, 2),
        ({"mppwidth": 4096, "nodes": 1}, 4096, 0),
        ({"mppwidth": 0, "procs": 3}, 3, 0),
        ({"queue": "other", "job_state": "R"}, 1, 0),
    ],
)
def test_other_requests(idle, resources, cpus, gpus):
    items = "".join(f"<{name}>{value}</{name}>" for name, value in resources.items())
    job = one_job(idle, f"<Resource_List>{items}</Resource_List>")
    assert (job.cpus, job.gpus, job.queues, job.cause) == (cpus, gpus, ("batch",), Cause.CAPACITY)


def test_a_running_job_keeps_what_only_its_request_tells(idle):
    request = "<Resource_List><mppwidth>48</mppwidth><gres>gpus:2</gres></Resource_List>"
    job = one_job(idle, f"{request}<exec_host>login/0</exec_host>", state="R")
    assert (job.cpus, job.placements) == (48, (Placement("login", 2),))


def test_gpus_that_a_job_has_as_a_gres_are_booked_on_its_node(tmp_path):
    case = shutil.copytree(FIXTURES / "cases/torque-gres-gpus", tmp_path / "case")
    placed = "<job_state>R</job_state><exec_host>node001/0</exec_host>"
    listing = case / "qstat-t-x.xml"
    listing.write_text(listing.read_text().replace("<job_state>Q</job_state>", placed))
    nodes = case / "pbsnodes-x.xml"
    nodes.write_text(nodes.read_text().replace("</name>", "</name><jobs>0/1.head</jobs>"))
    found = values("torque", backends.poll("torque", replay=str(case)))
    assert (found["queue_batch_gpus_used"], found["gpus_used"], found["gpus_free"]) == (4, 4, 0)


def test_a_list_with_line_breaks_between_its_elements(busy):
    assert busy.poll(jobs=busy.edited("jobs", b"><Job", b">\n  <Job")) == busy.poll()


def by_task(*groups):
    """What qstat's source prints for `-L`. No capture has such a job."""
    items = "".join(
        f"<{name}.{index}>{value}</{name}.{index}>"
        for index, group in enumerate(groups)
        for name, value in group.items()
    )
    return f"<request_version>2</request_version><req_information>{items}</req_information>"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (by_task({"task_count": 1}), (1, 1, 0, None)),
        (by_task({"task_count": 2, "lprocs": "all", "gpus": 1}), (None, 2, 2, None)),
        (
            by_task(
                {"task_count": 3, "lprocs": 4, "memory": "1048576kb"},
                {"task_count": 2, "lprocs": 8, "memory": "2097152kb", "gpus": 2},
            ),
            (None, 28, 4, 7 * GIB),
        ),
        # A server built with cgroups describes a `-l` job in both ways.
        (
            "<Resource_List><nodes>2:ppn=4</nodes></Resource_List>"
            + by_task({"task_count": 2, "lprocs": 4}).replace(">2</request_v", ">1</request_v"),
            (2, 8, 0, None),
        ),
    ],
)
def test_a_request_by_tasks(idle, body, expected):
    job = one_job(idle, body)
    assert (job.node_count, job.cpus, job.gpus, job.memory) == expected


def test_ids_without_a_server(idle):
    job = one_job(idle, "", job_id="12[0]")
    assert (job.id, job.task) == ("12", "0")


def test_an_arrays_own_entry_is_not_a_job():
    listing = (FIXTURES / "torque-6.1.3/big-array/qstat-x.xml").read_bytes()
    assert jobs.Reader([], Scope()).read(clients.job_records([listing]), Tally("qstat")) == ([], 1)


def test_one_bad_record_is_skipped(busy):
    snapshot = busy.poll(jobs=busy.edited("jobs", b"node004/0-3", b"node004/3-0"))
    assert (len(snapshot.jobs), snapshot.skipped) == (30, 1)


def test_a_server_without_nodes(idle):
    said = Recorded(status=1, stderr="pbsnodes: Server has no node list MSG=none")
    assert idle.poll(nodes=said).nodes == []


# Failures


@pytest.mark.parametrize("version", TORQUES[1:])
def test_hidden_jobs(version, tmp_path):
    cluster = Cluster(f"torque-{version}/busy", tmp_path)
    names = {"jobs": "qstat-t-x.xml", "queues": "qstat-Q-f.txt", "server": "qstat-B-f.txt"}
    replies = {name: cluster.folder / f"hidden-{file}" for name, file in names.items()}
    snapshot = cluster.poll(user="user5", nodes=cluster.folder / "hidden-pbsnodes-x.xml", **replies)
    assert "hides other users' jobs from user5" in snapshot.jobs_error
    found = values("torque", snapshot)
    assert (found["cpus_used"], found["gpus_used"], found.get("jobs_running")) == (29, 3, None)


def test_a_server_that_would_hide_jobs_is_fine_for_a_manager_or_when_empty(busy, idle):
    for cluster, count in (busy, 31), (idle, 0):
        server = cluster.edited("server", b"other_jobs = True", b"other_jobs = False")
        assert len(cluster.poll(server=server).jobs) == count


def test_a_booking_that_outlasts_its_job_is_no_hidden_job(busy, idle):
    server = idle.edited("server", b"    query_other_jobs = True\n", b"")
    assert idle.poll(user="root", server=server, nodes=busy.reply("nodes")).jobs == []


def test_drifted_counts_are_no_hidden_jobs_if_all_are_listed(idle):
    counts = b"    total_jobs = 1\n    state_count = Queued:3 Running:0 Complete:1 \n\n"
    fields = b"<Job_Owner>ann@s</Job_Owner><job_state>C</job_state><mtime>9</mtime>"
    done = b"<Data><Job><Job_Id>1.s</Job_Id>%s</Job></Data>" % fields
    replies = {"server": b"Server: s\n" + counts, "queues": b"Queue: q\n" + counts, "jobs": done}
    assert idle.poll(user="root", **replies).jobs == []


def test_hidden_jobs_that_only_wait(busy, idle):
    server = busy.edited("server", b"    query_other_jobs = True\n", b"")
    snapshot = idle.poll(server=server, queues=busy.reply("queues"))
    assert "query_other_jobs" in snapshot.jobs_error


def test_no_output_is_not_zero_jobs_on_a_server_that_has_some(busy):
    snapshot = busy.poll(jobs=b"")
    assert snapshot.jobs is None
    assert snapshot.jobs_error == "the job list is incomplete: it has 0 of the server's 31 jobs"


def test_jobs_that_come_or_go_during_a_poll_are_no_alarm(busy, idle):
    assert idle.poll(server=busy.reply("server")).jobs == []
    assert idle.poll(nodes=busy.reply("nodes"), queues=busy.reply("queues")).jobs == []


def failures():
    names = {"qstat-t-x": "jobs", "qstat-x": "jobs", "pbsnodes-x": "nodes"}
    names |= {"qstat-Q-f": "queues", "qstat-B-f": "server"}
    for said in sorted(FIXTURES.glob("torque-*/[fs]*/*.stderr")):
        log = (said.parent / "COMMANDS").read_text()
        status = re.search(rf"(?m)^{re.escape(said.stem)}\t(-?\d+)", log)[1]
        name = next(name for part, name in names.items() if part in said.name)
        reply = Recorded(status=int(status), stderr=said.read_text())
        yield pytest.param(name, reply, id=str(said.relative_to(FIXTURES)))


@pytest.mark.parametrize(("name", "reply"), list(failures()))
def test_recorded_failures(busy, name, reply):
    with pytest.raises(CommandError, match=re.escape(reply.stderr.split()[0])):
        busy.poll(**{name: reply})


@pytest.mark.parametrize("name", ["jobs", "nodes", "queues", "server"])
def test_a_reply_cut_short_never_passes(busy, name):
    whole = busy.reply(name).rstrip()
    ends = [m.end() for m in re.finditer(rb"</Job>|</Node>|\n\n", whole)]
    for length in sorted({*range(0, len(whole), len(whole) // 40), *ends}):
        try:
            snapshot = busy.poll(**{name: whole[:length]})
        except ReplyError:
            continue
        assert snapshot.jobs_error, length


def test_limits_on_size(busy):
    with pytest.raises(LimitError, match="200,000 slots"):
        busy.poll(jobs=busy.edited("jobs", b"node004/0-3", b"node004/0-999999999"))
    with pytest.raises(LimitError, match="200,000 slots"):
        busy.poll(nodes=busy.edited("nodes", b"0-3/1.", b"0-999999999/1."))
    with pytest.raises(LimitError, match="5,000 queues"):
        busy.poll(queues=b"".join(b"Queue: q%d\n    started = True\n\n" % n for n in range(5001)))
    with pytest.raises(LimitError, match="8 MiB"):
        busy.poll(queues=b"Queue: q\n" + b"    a = b\n\n" * 900_000)


# Running the commands


def test_the_commands(busy, tmp_path):
    calls = install(tmp_path / "bin", torque_programs(recording_of("torque-6.1.3/busy")))
    options = ["--backend", "torque", "--qstat", tmp_path / "bin/qstat"]
    found = cli_metrics(*options, env={"PBS_QSTAT_EXECONLY": "1"})
    assert found["batch_torque_jobs_pending"] == 18
    assert calls() == ["pbsnodes -x", "qstat -Q -f -1", "qstat -t -x", "qstat -B -f"]
    cli_metrics(*options, "--server", "far")
    assert calls()[4:] == [
        "pbsnodes -x -s far",
        "qstat -Q -f -1 @far",
        "qstat -t -x @far",
        "qstat -B -f far",
    ]


def test_jobs_are_listed_only_if_wanted(busy):
    snapshot = busy.poll(Scope(jobs=False, limits=True), jobs=None)
    assert (snapshot.jobs, snapshot.jobs_error, snapshot.cpus_used) == (None, None, 29)


def test_a_frozen_server(tmp_path):
    stand_in(tmp_path, "pbsnodes", "exec sleep 600")
    done = cli("metrics", "--backend", "torque", "--path", tmp_path, "--timeout", 0.5)
    assert done.returncode == 1
    assert "pbsnodes did not finish within 0.5 s" in done.stderr
    assert "jobs_running" not in done.stdout


@pytest.mark.parametrize("version", TORQUES)
def test_detection(version, tmp_path):
    (said,) = (FIXTURES / f"torque-{version}/busy").glob("qstat-version.*")
    stand_in(tmp_path, "qstat", f"cat {said} >&2" if said.suffix == ".stderr" else f"cat {said}")
    chosen = settings(path=tmp_path)
    assert backends.create("torque", Live(chosen), chosen).detect().endswith(f"Torque {version}")
    assert backends.create("openpbs", Live(chosen), chosen).detect() is None


def test_controller_and_programs(busy):
    assert busy.backend().controller() == "head.example.org"
    assert busy.backend().programs() == ("qstat", "pbsnodes")
    both = busy.backend({"pbs_python": "python2", "maui": "yes"})
    assert both.programs() == ("python2", "diagnose", "showres")


# Captures for bug reports

PRIVATE = (b"PBS_O_", b"job.sh", b"job_state = R", b"LATIN", b"last,")


@pytest.mark.parametrize("version", TORQUES)
@pytest.mark.parametrize("file", ["busy/qstat-t-x.xml", "odd-env/qstat-x.xml"])
def test_redaction_keeps_the_figures(version, file, idle):
    folder, _, name = file.partition("/")
    reply = (recording_of(f"torque-{version}/{folder}") / name).read_bytes()
    redacted = idle.backend().redact("jobs", reply)
    assert b"PBS_O_" in reply
    assert not [secret for secret in PRIVATE if secret in redacted]
    assert idle.poll(jobs=redacted) == idle.poll(jobs=reply)


def test_redaction_of_replies_that_cannot_be_read(idle):
    backend, folder = idle.backend(), FIXTURES / "torque-6.1.3/odd-env"
    reply = (folder / "qstat-x.xml").read_bytes()
    damaged = [reply[:length] for length in range(len(reply))]
    damaged += [(folder / "qstat-f.txt").read_bytes(), reply.replace(b"&amp;", b"&")]
    for each in damaged:
        assert not [secret for secret in PRIVATE if secret in backend.redact("jobs", each)]
