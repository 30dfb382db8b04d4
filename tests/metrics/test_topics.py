"""The stats beyond the bookings, on clusters small enough to count by hand."""

import dataclasses

import pytest

from gmond_batch.ganglia import describe
from gmond_batch.metrics.samples import as_text, named, samples
from gmond_batch.metrics.stat import Level
from gmond_batch.metrics.sums import sums
from gmond_batch.metrics.topics import trouble
from gmond_batch.model import (
    Cause,
    EndedJob,
    GpuType,
    Job,
    JobEnd,
    JobState,
    License,
    Node,
    NodeState,
    Queue,
    Server,
    Share,
    Snapshot,
)
from tests.support import settings, subset, values

NOW = 10_000


def running(user="u1", host="n2", **fields):
    return Job("1", JobState.RUNNING, user, ("a",), 1, hosts=(host,), **{"gpus": 0, **fields})


def pending(cause=Cause.CAPACITY, **fields):
    return Job("2", JobState.PENDING, "u1", ("a",), 1, cause=cause, **{"gpus": 0, **fields})


CLUSTER = Snapshot(
    taken=NOW,
    jobs=[
        running(account="physics", gpus=2, gpu_types=(("a100", 2),), licenses=(("solver", 1),)),
        pending(gpus=3, tasks=2, gpu_types=(("a100", 2),), licenses=(("solver", 4),)),
        pending(Cause.BROKEN, gpus=1, gpu_types=(("h100", 1),)),
        pending(Cause.POLICY),
    ],
    nodes=[
        Node("n1", NodeState.IDLE, 8, 0, 8, 4, 0, 4, withheld=True),
        Node("n2", NodeState.BUSY, 4, 1, 3, 2, 2, 0, withheld=False),
    ],
    queues=[Queue("a", nodes=("n2",)), Queue("b", nodes=("n1",))],
    licenses=[License("solver", 10, 1, 7)],
    shares={"physics": Share(25, 60.5), "idle": Share(75, 0)},
)
CLUSTER.nodes[1] = dataclasses.replace(CLUSTER.nodes[1], gpu_types=(GpuType("a100", 2, 2, 0),))


def test_a_cluster():
    expected = {
        "cpus_utilization": 8.333,
        "gpus_utilization": 33.333,
        "cpus_withheld": 8,
        "gpus_withheld": 4,
        "queue_a_cpus_withheld": 0,
        "queue_b_gpus_withheld": 4,
        "queue_a_pending_policy": 1,
        "queue_a_pending_broken": 1,
        "gputype_a100_gpus_free": 0,
        "gputype_a100_gpus_pending": 4,
        "gputype_h100_gpus_total": 0,
        "gputype_any_gpus_total": 4,
        "gputype_any_gpus_pending": 2,
        "license_solver_seats_free": 7,
        "license_solver_seats_pending": 8,
        "account_physics_share_used": 60.5,
        "account_idle_share_used": None,
    }
    assert subset(values("x", CLUSTER, top_accounts=5), expected) == expected


@pytest.mark.parametrize("key", ["gpus_total", "gpus_used", "gpus_free", "gpus_pending"])
def test_the_types_add_up_to_the_cluster(key):
    summed = sums(CLUSTER)
    assert sum(kind[key] for kind in summed.gpu_types.values()) == summed.cluster[key]


def test_what_a_scheduler_does_not_tell_is_left_out():
    plain = Snapshot(NOW, jobs=[], nodes=[Node("n1", NodeState.IDLE, 0, 0, 0, 0, 0, 0)])
    words = ("withheld", "utilization", "gputype", "rate_", "failing", "server", "cycle")
    assert [name for name in values("x", plain) if any(word in name for word in words)] == []
    hidden = values("x", dataclasses.replace(CLUSTER, jobs=None, ended=[]))
    assert [name for name in hidden if "pending" in name or "rate_" in name] == []


def test_free_gpus_are_stranded_where_the_system_keeps_the_memory_that_is_left():
    node = Node("n", NodeState.BUSY, 4, 1, 3, 2, 0, 2, memory=64, memory_used=60, memory_free=0)
    assert values("x", Snapshot(NOW, nodes=[node]))["gpus_stranded"] == 2


def ended(end, ago, user="u1", host="n1", ran=1, **fields):
    return EndedJob("3", end, user, NOW - ago, NOW - ago - ran, NOW - ago - ran, host, **fields)


@pytest.mark.parametrize(
    ("within", "expected"),
    [
        (7200, {"submitted": 2.4, "started": 0.4, "failed": 0.2, "completed": 0.2, "timeout": 0}),
        (60, {"submitted": 11, "started": 1, "failed": 1, "completed": 0, "timeout": 0}),
    ],
)
def test_rates_cover_five_minutes_or_what_the_scheduler_still_lists(within, expected):
    jobs = [pending(tasks=10, submitted=NOW - 5), running(submitted=1, started=2)]
    done = [ended(JobEnd.FAILED, 10), ended(JobEnd.COMPLETED, 200), ended(JobEnd.TIMEOUT, 301)]
    found = values("x", Snapshot(NOW, jobs=jobs, ended=done, ended_within=within))
    assert {key: found[f"rate_{key}"] for key in expected} == expected


STREAK = [ended(JobEnd.FAILED, 100 + n, user=f"u{n % 2}") for n in range(5)]


@pytest.mark.parametrize(
    ("done", "jobs", "failing"),
    [
        (STREAK, [running()], True),
        ([*STREAK, ended(JobEnd.COMPLETED, 9, host="n2")], [], True),
        ([*STREAK, ended(JobEnd.COMPLETED, 200)], [running()], True),
        (STREAK, [running(), running(host="n1", started=NOW - 3)], True),
        (STREAK[:4], [running()], False),
        (STREAK, [running(user="other")], False),
        (STREAK, [running(host="n1")], False),
        ([job._replace(user="u1") for job in STREAK], [running()], False),
        ([job._replace(host=None) for job in STREAK], [running()], False),
        ([*STREAK, ended(JobEnd.COMPLETED, 9)], [running()], False),
        ([*STREAK, ended(JobEnd.FAILED, 9, ran=61)], [running()], False),
        (STREAK, [running(), running(host="n1", started=NOW - 90)], False),
    ],
)
def test_a_node_is_failing_only_if_its_users_jobs_work_elsewhere(done, jobs, failing):
    summed = sums(Snapshot(NOW, jobs=jobs, nodes=CLUSTER.nodes, ended=done))
    assert summed.failing == ({"n1": STREAK} if failing else {})
    assert summed.cluster["nodes_failing"] == int(failing)


def test_a_stat_has_its_own_digits():
    snapshot = Snapshot(NOW, server=Server(cycle_main=0.000412))
    (sample,) = samples("x", snapshot, settings())
    assert describe.descriptor(sample)["format"] % sample.value == "0.000412"
    assert [metric.value for metric in describe.pushed([sample], 1, 1)] == ["0.000412"]
    assert [as_text(value) for value in (0.0004, 2.50049, 100.0)] == ["0.0004", "2.5", "100"]


def test_new_stats_are_registered_only_in_the_room_that_the_older_ones_leave():
    def registered(room):
        return [sample.name for sample in describe.worth_registering(found, room)]

    found = named("x", Level.CLUSTER, {"rate_failed": 0, "jobs_running": 0})
    for queue in "ab":
        found += named("x", Level.QUEUE, {"pending_policy": 0, "jobs_running": 0}, queue)
    older = [f"batch_x_{subject}jobs_running" for subject in ("", "queue_a_", "queue_b_")]
    assert registered(3) == older
    assert registered(5) == [*older, "batch_x_rate_failed", "batch_x_queue_a_pending_policy"]


def test_the_nodes_that_went_out_last_get_a_series_up_to_the_cap():
    nodes = [Node(f"n{n}", NodeState.OFFLINE, 1, 0, 0, 0, 0, 0, out_since=n) for n in range(300)]
    found = trouble.samples("x", Snapshot(NOW, nodes=nodes), [])
    assert [s.subject for s in found if s.subject] == [f"n{n}" for n in range(299, 99, -1)]


def test_a_planned_outage_is_told_by_a_window_or_by_the_reason():
    reasons = ["Maintenance until 5", "planned: BIOS", "unplanned", "fan"]
    nodes = [Node("n", NodeState.OFFLINE, 1, 0, 0, 0, 0, 0, reason=reason) for reason in reasons]
    nodes.append(Node("m", NodeState.DOWN, 1, 0, 0, 0, 0, 0, maintenance=True))
    found = trouble.samples("x", Snapshot(NOW, nodes=nodes), [])
    counts = {s.labels[0][1]: s.value for s in found if s.stat is trouble.MAINTENANCE and s.value}
    assert counts == {"offline": 2, "down": 1}


@pytest.mark.parametrize("jobs", [[], [Job("1", JobState.RUNNING, "ann", ("q",), 1)]])
def test_a_backend_that_says_nothing_of_gpus_has_no_gpu_figures(jobs):
    nodes = [Node("n", NodeState.IDLE, 4, 0, 4)]
    snapshot = Snapshot(NOW, jobs=jobs, nodes=nodes, queues=[Queue("q")])
    assert not [name for name in values("x", snapshot) if "gpu" in name]
