"""OpenPBS. The figures are those of fixtures/openpbs-23.06.06/TRUTH.md."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gmond_batch import backends
from gmond_batch.backends import Scope
from gmond_batch.backends.openpbs.listing import Format
from gmond_batch.backends.pbs import blocks
from gmond_batch.errors import CommandError, LimitError, ReplyError
from gmond_batch.model import Cause, CpuUse, JobState, Limits, NodeState, Placement
from gmond_batch.runner import recording
from gmond_batch.runner.live import Live
from gmond_batch.runner.recording import DEMO, Recorded
from tests.backends.pbs.support import Cluster, by_id, fields, install
from tests.support import FIXTURES, cli_metrics, replay, settings, stand_in, subset, values

FOLDER = FIXTURES / "openpbs-23.06.06"
BUSY = DEMO / "openpbs"
ODD = [FOLDER / "odd/qstat-f-w.txt", FOLDER / "odd/client-2026-04/qstat-f-w.txt"]
GIB = 1 << 30
#: Fri Dec 25 04:00:45 2026 in UTC.
SUBMITTED = 1798171245
QUIET_SERVER = b"Server: head\n    total_jobs = 0\n    query_other_jobs = True\n\n"


@pytest.fixture
def busy(tmp_path):
    return Cluster("openpbs-23.06.06", tmp_path)


def jobs_of(cluster, *lines, job_id="1.head", state="Q"):
    lines = ["Job_Owner = ann@head", f"job_state = {state}", "queue = workq", *lines]
    listing = "\n    ".join([f"Job Id: {job_id}", *lines]) + "\n\n"
    return cluster.poll(jobs=listing.encode(), server=QUIET_SERVER).jobs


def host_of(cluster, *vnodes):
    """The host with these vnodes: a state, CPUs and how many of them jobs hold."""
    text = "".join(
        f"h[{index}]\n     state = {state}\n     resources_available.host = h\n"
        f"     resources_available.ncpus = {cpus}\n     resources_assigned.ncpus = {used}\n"
        f"     resources_available.ngpus = {min(cpus, 1)}\n"
        + ("     jobs = 1.s/0\n" if used > 0 else "")
        + "\n"
        for index, (state, cpus, used) in enumerate(vnodes)
    )
    (host,) = cluster.poll(Scope(jobs=False), nodes=text.encode()).nodes
    return host


def live(tmp_path, **answers):
    programs = {
        "qstat": {
            "-B*": f"cat {BUSY}/qstat-Bf-w.txt",
            "-Q*": f"cat {BUSY}/qstat-Qf-w.txt",
            "*7?[0-9]*": answers.get("subjobs", f"cat {BUSY}/qstat-f-t-w.txt"),
            "-f*": f'[ "$TZ" = UTC ] && cat {BUSY}/qstat-f-w.txt',
        },
        "pbsnodes": {"-av*": answers.get("nodes", f"cat {BUSY}/pbsnodes-av.txt")},
    }
    return install(tmp_path / "bin", programs)


def connect(tmp_path, **params):
    return backends.connect(settings(backend="openpbs", path=tmp_path / "bin", **params))["openpbs"]


# The captures


def test_true_totals():
    expected = {
        "poll_ok": 1,
        "poll_skipped": 0,
        "users_active": 3,
        "jobs_running": 9,
        "jobs_pending": 37,
        "jobs_suspended": 1,
        "jobs_exiting": 0,
        # Array 7 is at max_run. No host has the 8 GPUs of a subjob of array 16.
        "pending_capacity": 2,
        "pending_policy": 16,
        "pending_held": 14,
        "pending_broken": 5,
        "cpus_total": 56,
        "cpus_used": 29,
        "cpus_free": 17,
        "cpus_pending": 130,
        "gpus_total": 8,
        "gpus_used": 4,
        "gpus_free": 4,
        "gpus_pending": 40,
        "nodes_total": 8,
        "nodes_busy": 5,
        "nodes_draining": 1,
        "nodes_down": 2,
        "memory_total": 7 * 32 * GIB,
        "memory_used": 2 * GIB,
        "wait_oldest": 28,
    }
    for name, running, pending in [
        *[("queue_workq", 3, 16), ("queue_gpu_long", 2, 5), ("queue_short-1h", 3, 15)],
        *[("queue_router", 0, 1), ("queue_closed", 0, 0)],
        *[("user_user1", 3, 13), ("user_user2", 4, 17), ("user_user3", 2, 7)],
    ]:
        expected |= {f"{name}_jobs_running": running, f"{name}_jobs_pending": pending}
    expected = {f"batch_openpbs_{name}": value for name, value in expected.items()}
    found = cli_metrics(
        "--demo", "--backend", "openpbs", "--top-users", 9, env={"TZ": "Asia/Tokyo"}
    )
    assert subset(found, expected) == expected
    assert not [name for name in found if re.search("_queue_R[01]_", name)]


def test_details(busy):
    snapshot = busy.poll()
    found, hosts = by_id(snapshot), {node.name: node for node in snapshot.nodes}
    expected = {"name": "serial", "hosts": ("node001",), "time_limit": 108000, "memory": 2 * GIB}
    expected |= dict.fromkeys(["submitted", "eligible", "started"], SUBMITTED)
    assert fields(found["2"], expected) == expected
    assert (found["4"].hosts, found["4"].node_count) == (("node002", "node004"), 2)
    assert (found["6"].hosts, found["6"].cpus, found["6"].gpus) == (("node005",), 6, 3)
    assert (found["12"].node_count, found["12"].cause) == (9, Cause.BROKEN)
    assert (found["8"].tasks, found["8"].cause) == (10, Cause.HELD)
    assert found["10"].queues == ("R0",)
    expected = {"cpus": 8, "cpus_used": 6, "cpus_free": 2, "gpus": 4, "gpus_free": 1}
    assert fields(hosts["node005"], expected) == expected
    assert (hosts["node004"].reason, hosts["node008"].memory) == ("disk swap", None)
    assert snapshot.version == "23.06.06"
    assert [q.name for q in snapshot.queues if not q.is_open] == ["closed", "router"]


@pytest.mark.parametrize("listing", ODD)
def test_jobs_that_spoil_the_json(busy, listing):
    snapshot = busy.poll(jobs=listing, server=QUIET_SERVER)
    assert [job.id for job in snapshot.jobs] == [str(number) for number in range(20, 41)]
    assert {(job.user, job.cause, job.cpus) for job in snapshot.jobs} == {("user1", Cause.HELD, 1)}
    assert [job.name for job in snapshot.jobs[:3]] == ["nan", "1e5", "1."]
    assert [job.account for job in snapshot.jobs if job.account] == ['"q"', r"a\d", "end\\"]


def test_no_jobs_is_zero(busy):
    found = values("openpbs", busy.poll(jobs=b"", server=QUIET_SERVER))
    assert (found["jobs_running"], found["jobs_pending"]) == (0, 0)


@given(st.integers(1, 3000))
def test_pieces_of_any_size(length):
    for file, read in [
        (ODD[0], Format("ngpus").records),
        (BUSY / "pbsnodes-av.txt", lambda pieces: blocks.records(pieces, "", "pbsnodes")),
    ]:
        whole = file.read_bytes()
        pieces = [whole[start : start + length] for start in range(0, len(whole), length)]
        assert list(read(pieces)) == list(read([whole]))


def test_usage_and_placements(busy):
    found = by_id(busy.poll(Scope(hosts=True, usage=True)))
    assert found["2"].cpu_use == CpuUse(cpu_time=0, wall_time=26)
    assert [found[name].placements for name in ("5", "6", "4", "7[3]", "11")] == [
        (Placement("node006", 1),),
        (Placement("node005", 3),),
        (),
        (),
        None,
    ]


def test_since_when_a_node_is_out_needs_the_zone(busy):
    def since(snapshot):
        return {node.name: node.out_since for node in snapshot.nodes}

    assert subset(since(busy.poll()), ["node002", "node004"]) == {
        "node002": None,
        "node004": SUBMITTED + 15,
    }
    assert set(since(busy.poll(nodes=BUSY / "pbsnodes-av.txt")).values()) == {None}


def test_a_moms_name_is_an_alias(busy):
    nodes = busy.poll(nodes=busy.edited("nodes", b"Mom = node005", b"Mom = n5.example.org")).nodes
    assert {node.name: node.aliases for node in nodes if node.aliases} == {
        "node005": ("n5.example.org",)
    }


# Arrays


def test_arrays_are_counted_and_not_expanded(busy):
    counts = "array_state_count = Queued:999990 Running:7 Exiting:3 Expired:5"
    found = jobs_of(busy, counts, "Resource_List.ncpus = 2", job_id="1[].head", state="B")
    assert [(job.state, job.tasks, job.cpus) for job in found] == [
        # They are on no node.
        (JobState.SUSPENDED, 7, 2),
        (JobState.EXITING, 3, 2),
        (JobState.PENDING, 999990, 2),
    ]


@pytest.mark.parametrize(
    ("state", "running", "cause"),
    [("B", 2, Cause.POLICY), ("B", 1, Cause.CAPACITY), ("H", 2, Cause.HELD), ("W", 0, Cause.HELD)],
)
def test_why_subjobs_wait(busy, state, running, cause):
    counts = f"array_state_count = Queued:5 Running:{running} Exiting:0 Expired:0"
    found = jobs_of(busy, counts, "max_run_subjobs = 2", job_id="1[].head", state=state)
    assert (found[-1].cause, sum(job.tasks for job in found)) == (cause, 5 + running)


@pytest.mark.parametrize(
    ("state", "comment", "causes"),
    [
        ("B", "Job Array Began at Fri", [Cause.HELD, Cause.CAPACITY]),
        ("H", "Job Array Held, too many failed attempts to run subjob 1[3]", [Cause.BROKEN] * 2),
    ],
)
def test_held_subjobs_are_in_no_column(busy, state, comment, causes):
    counts = "array_state_count = Queued:5 Running:0 Exiting:0 Expired:2"
    lines = counts, "array_indices_submitted = 1-19:2", f"comment = {comment}"
    found = jobs_of(busy, *lines, job_id="1[].head", state=state)
    assert [(job.tasks, job.cause) for job in found] == list(zip([3, 5], causes))


@pytest.mark.parametrize("hosts", [False, True])
def test_suspended_subjobs_are_asked_about_once(tmp_path, hosts):
    case = FIXTURES / "cases/openpbs-suspended-subjob"
    answers = {"-B*": "Bf-w", "-Q*": "Qf-w", "*-t*": "f-t-w", "-f*": "f-w"}
    programs = {
        "qstat": {pattern: f"cat {case}/qstat-{name}.txt" for pattern, name in answers.items()},
        "pbsnodes": {"*": f"cat {case}/pbsnodes-av.txt"},
    }
    calls, backend = install(tmp_path / "bin", programs), connect(tmp_path)
    for _ in range(2):
        snapshot = backend.poll(Scope(hosts=hosts))
        found = values("openpbs", snapshot)
        assert (found["jobs_running"], found["jobs_suspended"]) == (3, 2)
    assert [job.indices for job in snapshot.jobs if job.state is JobState.SUSPENDED] == ["3,4"]
    named = "7[1].head 7[2].head " if hosts else ""
    assert [call for call in calls() if "[" in call] == [f"qstat -f -w -t {named}7[]"]


def test_the_nodes_tell_of_suspended_subjobs_if_the_server_does_not():
    case = recording.load(FIXTURES / "cases/openpbs-suspended-subjob/recording.json")
    found = values("openpbs", replay("openpbs", {**case.replies, "subjobs": Recorded(status=1)}))
    assert (found["jobs_running"], found["jobs_suspended"]) == (3, 2)


def test_running_subjobs_get_their_own_records(busy):
    snapshot = busy.poll(Scope(hosts=True, usage=True))
    running = [job for job in snapshot.jobs if job.id == "7" and job.state is JobState.RUNNING]
    assert [(job.task, job.tasks, job.hosts, job.started - SUBMITTED) for job in running] == [
        ("3", 1, ("node002",), 0),
        ("4", 1, ("node002",), 16),
        ("5", 1, ("node002",), 16),
    ]
    assert values("openpbs", snapshot) == values("openpbs", busy.poll())


@pytest.mark.parametrize("running", [1, 5])
def test_subjobs_that_start_or_end_during_a_poll(busy, running):
    listing = busy.edited("jobs", b"Running:3", b"Running:%d" % running)
    found = values("openpbs", busy.poll(Scope(hosts=True, usage=True), jobs=listing))
    assert found["queue_short-1h_jobs_running"] == running


def test_a_subjob_is_asked_about_once_for_each_run(tmp_path):
    nodes = tmp_path / "nodes"
    nodes.write_bytes((BUSY / "pbsnodes-av.txt").read_bytes())
    calls, backend = live(tmp_path, nodes=f"cat {nodes}"), connect(tmp_path)
    first, second = (
        backend.poll(Scope(hosts=True, usage=True)),
        backend.poll(Scope(hosts=True, usage=True)),
    )
    assert first.jobs == second.jobs
    nodes.write_bytes(nodes.read_bytes().replace(b"7[5].head", b"7[6].head"))
    backend.poll(Scope(hosts=True, usage=True))
    assert [call for call in calls() if "[" in call] == [
        "qstat -f -w 7[5].head 7[4].head 7[3].head",
        "qstat -f -w 7[6].head",
    ]


@pytest.mark.parametrize(
    ("answer", "started"),
    [(f"cat {BUSY}/qstat-f-t-w.txt; exit 153", SUBMITTED), ("echo no; exit 1", None)],
    ids=["one has ended", "nothing"],
)
def test_when_asking_about_subjobs_fails(tmp_path, answer, started):
    live(tmp_path, subjobs=answer)
    job = by_id(connect(tmp_path).poll(Scope(hosts=True, usage=True)))["7[3]"]
    assert (job.hosts, job.started) == (("node002",), started)


# What no capture holds


@pytest.mark.parametrize(
    ("state", "line", "expected"),
    [
        ("E", "exec_vnode = (node001:ncpus=1)", {"state": JobState.EXITING}),
        ("U", "exec_vnode = (node001:ncpus=1)", {"state": JobState.SUSPENDED}),
        ("T", "Hold_Types = n", {"state": JobState.PENDING}),
        (
            "Q",
            "comment = Not Running: User has reached queue running job limit.",
            {"cause": Cause.POLICY},
        ),
        ("Q", "comment = Job run at Fri on (no-limit:ncpus=1)", {"cause": Cause.CAPACITY}),
        ("Q", "qtime = Sat Jan  2 00:00:00 2027", {"submitted": 1798848000}),
        ("Q", "qtime = Sat Jan 32 00:00:00 2027", {"submitted": None}),
        ("Q", "Resource_List.ngpus = many", {"gpus": None}),
        ("Q", "Variable_List = A=x\n    job_state = R", {"state": JobState.PENDING}),
        ("Q", "Account_Name = x^\n    Resource_List.ncpus = 99", {"cpus": 1}),
        ("Q", "Submit_arguments = a\n\nb\n    Resource_List.ncpus = 2", {"cpus": 2}),
    ],
)
def test_job_forms(busy, state, line, expected):
    (job,) = jobs_of(busy, line, state=state)
    assert fields(job, expected) == expected


@pytest.mark.parametrize(
    ("state", "comment", "cause"),
    [
        ("H", "Can Never Run: Not enough total nodes available", Cause.BROKEN),
        ("H", "job held, too many failed attempts to run", Cause.BROKEN),
        ("H", "job held, provisioning failed to start", Cause.BROKEN),
        ("H", "Bad password for user: job has bad password", Cause.BROKEN),
        ("Q", "Not Running: PBS Error: Execution server rejected request", Cause.BROKEN),
        ("Q", "Not Running: Internal Scheduling Error", Cause.BROKEN),
        ("Q", "Not Running: Invalid Job/Resv invalid chunk in select", Cause.BROKEN),
        ("H", "Job held by ann on Fri Dec 25 11:50:00 2026", Cause.HELD),
        ("H", "Not Running: PBS Error: Execution server rejected request", Cause.HELD),
        ("W", "Not Running: Server job limit has been reached.", Cause.HELD),
        ("Q", "Not Running: would exceed overall limit on resource mem in complex", Cause.POLICY),
        ("Q", "Not Running: Queue not started.", Cause.POLICY),
        ("Q", "Not Running: Queue not an execution queue.", Cause.POLICY),
        ("Q", "Not Running: Job would cross dedicated time boundary", Cause.POLICY),
        ("Q", "Not Running: Job will run in nonprimetime only", Cause.POLICY),
        ("Q", "Not Running: Job will cross into primetime", Cause.POLICY),
        ("Q", "Not Running: Job is under job_sort_formula threshold value", Cause.POLICY),
        ("Q", "Not Running: Insufficient amount of server resource: seats", Cause.CAPACITY),
        ("Q", "Not Running: Not enough free nodes available", Cause.CAPACITY),
        ("Q", "Not Running: Job would conflict with reservation or top job", Cause.CAPACITY),
        ("Q", "Not Running: Can't preempt enough work to run job", Cause.CAPACITY),
    ],
)
def test_comments(busy, state, comment, cause):
    (job,) = jobs_of(busy, f"comment = {comment}", state=state)
    assert job.cause is cause


@pytest.mark.parametrize("state", "FMX")
def test_finished_jobs_count_nowhere(busy, state):
    assert jobs_of(busy, state=state) == []


@pytest.mark.parametrize(
    ("vnodes", "state", "cpus_free", "gpus_free"),
    [
        ([("job-busy", 4, 4)], NodeState.BUSY, 0, 1),
        ([("job-exclusive", 4, 1)], NodeState.BUSY, 0, 0),
        ([("resv-exclusive", 4, 0)], NodeState.IDLE, 0, 0),
        ([("provisioning", 4, 0)], NodeState.IDLE, 0, 0),
        ([("sleep", 4, 0)], NodeState.IDLE, 4, 1),
        ([("free", 4, -3)], NodeState.IDLE, 4, 1),
        ([("maintenance", 4, 0)], NodeState.OFFLINE, 0, 0),
        ([("Stale", 4, 0)], NodeState.DOWN, 0, 0),
        ([("down,offline", 4, 2)], NodeState.DOWN, 0, 0),
        ([("free", 0, 0), ("offline", 4, 1), ("offline", 4, 0)], NodeState.DRAINING, 0, 0),
        ([("free", 0, 0), ("offline", 4, 0), ("free", 4, 1)], NodeState.BUSY, 3, 1),
    ],
)
def test_hosts(busy, vnodes, state, cpus_free, gpus_free):
    host = host_of(busy, *vnodes)
    assert (host.state, host.cpus_free, host.gpus_free) == (state, cpus_free, gpus_free)


def test_a_shared_resource_counts_once(busy):
    nodes = busy.edited(
        "nodes",
        b"ngpus = 2\n     resources_available.vnode = node005[1]",
        b"ngpus = @node005[0]\n     resources_available.vnode = node005[1]",
    )
    assert values("openpbs", busy.poll(nodes=nodes))["gpus_total"] == 6


def test_a_comment_with_blank_lines(busy):
    nodes = busy.edited("nodes", b"disk swap", b"disk\n\n swap")
    assert values("openpbs", busy.poll(nodes=nodes)) == values("openpbs", busy.poll())


def test_another_name_for_gpus(busy):
    renamed = {name: busy.edited(name, b"ngpus", b"cards") for name in ("jobs", "nodes")}
    snapshot = busy.poll(Scope(hosts=True, usage=True), params={"gpu_resource": "cards"}, **renamed)
    assert values("openpbs", snapshot) == values("openpbs", busy.poll())
    assert by_id(snapshot)["6"].placements == (Placement("node005", 3),)
    misnamed = busy.poll(params={"gpu_resource": "cards"})
    assert misnamed.warnings == ("gpu_resource: no node has cards",)
    assert not [name for name in values("openpbs", misnamed) if "gpus" in name]


def test_a_queue_that_is_only_named_like_a_reservations(busy):
    queues = busy.edited("queues", b"Queue: closed", b"Queue: M60")
    assert busy.poll(queues=queues).queue("M60").is_open is False


def test_limits(busy):
    assert busy.poll().queue("workq").limits == Limits()
    assert busy.poll().queue("short-1h").limits == Limits(max_running=100)
    server = busy.edited(
        "server",
        b"    mailer",
        b"    resources_max.walltime = 48:00:00\n    resources_max.mem = 1tb\n"
        b"    max_run = [o:PBS_ALL=50]\n    mailer",
    )
    queues = (
        b"Queue: q\n    Priority = 7\n    resources_max.walltime = 01:00:00\n"
        b"    resources_max.ncpus = 16\n    max_run = [o:PBS_ALL=80]\n"
        b"    max_queued = [u:PBS_GENERIC=3]\n    max_queued = [o:PBS_ALL=200]\n\n"
    )
    limits = busy.poll(Scope(jobs=False), server=server, queues=queues).queue("q").limits
    assert limits == Limits(3600, 3600, None, None, 16, 1024 * GIB, None, 200, 50, priority=7)


# Failures


def test_hidden_jobs(busy):
    server = busy.edited("server", b"other_jobs = True", b"other_jobs = False")
    own = [r + b"\n\n" for r in busy.reply("jobs").split(b"\n\n") if b"Owner = user3@" in r]
    assert len(own) == 6
    for user, listing in ("user3", b"".join(own)), ("ganglia", b""):
        snapshot = busy.poll(user=user, server=server, jobs=listing)
        assert f"hides other users' jobs from {user}" in snapshot.jobs_error
        assert (snapshot.jobs, snapshot.cpus_used) == (None, 29)
    assert busy.poll(user="root", server=server).jobs_error is None


@pytest.mark.parametrize(("others", "hidden"), [(0, False), (1, True)])
def test_ones_own_large_array_neither_masks_nor_fakes_hidden_jobs(busy, others, hidden):
    counts = (
        f"    total_jobs = {3 + others}\n"
        f"    state_count = Queued:{others} Running:2 Exiting:0 Begun:1 \n\n"
    )
    listing = (
        "Job Id: 1[].head\n    Job_Owner = ann@head\n    job_state = B\n    queue = q\n"
        "    array_state_count = Queued:500 Running:2 Exiting:0 Expired:9\n\n"
    )
    texts = {"server": f"Server: head\n{counts}", "queues": f"Queue: q\n{counts}", "jobs": listing}
    snapshot = busy.poll(user="ann", **{name: text.encode() for name, text in texts.items()})
    assert (snapshot.jobs is None) == hidden


def test_a_reservation_on_an_empty_cluster_is_no_hidden_job(busy):
    assert busy.poll(server=QUIET_SERVER.replace(b"True", b"False"), jobs=b"").jobs == []


@pytest.mark.parametrize(
    ("name", "status", "file"),
    [
        ("jobs", 255, "server-down/qstat-f.dsv.stderr"),
        ("nodes", 1, "server-down/pbsnodes-av.json.stderr"),
        ("queues", 255, "errors/no-pbs-conf.json.stderr"),
        ("server", 183, "errors/client-too-old.json.stderr"),
    ],
)
def test_recorded_failures(busy, name, status, file):
    with pytest.raises(CommandError, match=f"exited with status {status}: ."):
        busy.poll(**{name: Recorded(status=status, stderr=(FOLDER / file).read_text())})


def test_a_server_without_nodes(busy):
    said = Recorded(status=1, stderr=(FOLDER / "errors/no-nodes.json.stderr").read_text())
    assert busy.poll(nodes=said, jobs=b"", server=QUIET_SERVER).nodes == []


@pytest.mark.parametrize("name", ["jobs", "nodes", "queues", "server"])
def test_a_reply_cut_short_within_a_record(busy, name):
    whole = busy.reply(name)
    for length in [*range(1, len(whole), len(whole) // 40), len(whole) - 1]:
        if not whole[:length].endswith(b"\n\n"):
            with pytest.raises(ReplyError, match="cut short"):
                busy.poll(**{name: whole[:length]})


def test_a_reply_cut_short_between_records(busy):
    def up_to(name, heading):
        return {name: busy.reply(name).partition(b"\n\n" + heading)[0] + b"\n\n"}

    assert "incomplete" in busy.poll(**up_to("jobs", b"Job Id: 7")).jobs_error
    for replies in up_to("nodes", b"node006"), up_to("queues", b"Queue: router"), {"nodes": b""}:
        with pytest.raises(ReplyError):
            busy.poll(**replies)


def test_limits_on_size(busy):
    with pytest.raises(LimitError, match="8 MiB"):
        jobs_of(busy, "Variable_List = " + "x" * (9 << 20))
    with pytest.raises(LimitError, match="200,000"):
        jobs_of(busy, "exec_vnode = " + "+".join(["(n:ncpus=1)"] * 200_001), state="R")


# Running the commands


def test_the_commands(tmp_path):
    calls = live(tmp_path)
    connect(tmp_path).poll(Scope())
    assert calls() == ["pbsnodes -av", "qstat -Q -f -w", "qstat -f -w", "qstat -B -f -w"]
    connect(tmp_path, server="far").poll(Scope(hosts=True, usage=True))
    assert calls()[4:] == [
        "pbsnodes -av -s far",
        "qstat -Q -f -w @far",
        "qstat -f -w @far",
        "qstat -B -f -w far",
        "qstat -f -w 7[5].head@far 7[4].head@far 7[3].head@far",
    ]


def test_jobs_are_listed_only_if_wanted(busy):
    snapshot = busy.poll(Scope(jobs=False), jobs=None)
    assert (snapshot.jobs, snapshot.jobs_error, snapshot.cpus_used) == (None, None, 29)


def test_detection_and_controller(busy, tmp_path):
    stand_in(tmp_path, "qstat", f"cat {FOLDER}/qstat--version.txt")
    chosen = settings(path=tmp_path)
    assert backends.create("openpbs", Live(chosen), chosen).detect().endswith("OpenPBS 23.06.06")
    assert backends.create("torque", Live(chosen), chosen).detect() is None
    assert busy.backend().controller() == "head"


# Captures for bug reports

PRIVATE = (b"PBS_O_", b"/bin/", b"86400", b"X=", b"secret")


def test_redaction_keeps_the_figures(busy):
    redact = busy.backend().redact
    replies = {name: redact(name, busy.reply(name)) for name in busy.recording.replies}
    assert not [secret for secret in PRIVATE if secret in replies["jobs"] + replies["subjobs"]]
    assert busy.poll(Scope(hosts=True, usage=True), **replies) == busy.poll(
        Scope(hosts=True, usage=True)
    )


@pytest.mark.parametrize("file", ODD)
def test_redaction_of_odd_replies(busy, file):
    redact = busy.backend().redact
    reply = file.read_bytes().replace(
        b"-N plain", b"secret\n\nsecret\n    queue = secret\n    a = secret"
    )
    reply = reply.replace(b"= end\\", b"= end^")
    assert busy.poll(jobs=redact("jobs", reply)) == busy.poll(jobs=reply)
    for damaged in [reply, reply[700:], *(reply[:length] for length in range(0, len(reply), 61))]:
        assert not [secret for secret in PRIVATE if secret in redact("jobs", damaged)]
    with pytest.raises(ReplyError, match="cut short"):
        busy.poll(jobs=redact("jobs", reply[:-40]))
