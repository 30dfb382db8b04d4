"""What holds for the metrics of any Snapshot."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gmond_batch.errors import LimitError
from gmond_batch.metrics import names
from gmond_batch.metrics.catalogue import STATS
from gmond_batch.metrics.samples import samples
from gmond_batch.metrics.sums import sums
from gmond_batch.model import Cause, Job, JobState, Node, NodeState, Queue, Slots, Snapshot
from tests.support import settings

NOW = 1_800_000_000
#: Names that would collide if the rules were a little looser.
AWKWARD = ["a", "a b", "a_b", "a/b", "a_jobs", "jobs_running", "globalstatistics", "", "x" * 300]
AWKWARD += [names.safe(name) for name in AWKWARD]
any_name = st.sampled_from(AWKWARD) | st.text(max_size=8)


@st.composite
def jobs(draw, queues):
    state = draw(st.sampled_from(JobState))
    return Job(
        id=str(draw(st.integers(1, 99))),
        state=state,
        user=draw(any_name),
        queues=tuple(draw(st.sets(st.sampled_from(queues), max_size=2))) if queues else (),
        cpus=draw(st.integers(1, 64)),
        gpus=draw(st.integers(0, 4)),
        tasks=draw(st.integers(1, 30)),
        cause=draw(st.sampled_from(Cause)) if state is JobState.PENDING else None,
        account=draw(st.none() | any_name),
        submitted=NOW - draw(st.integers(-50, 5000)),
    )


@st.composite
def nodes(draw, name):
    state, cpus, gpus = (
        draw(st.sampled_from(NodeState)),
        draw(st.integers(0, 8)),
        draw(st.integers(0, 4)),
    )
    cpus_used, gpus_used = draw(st.integers(0, cpus)), draw(st.integers(0, gpus))
    usable = state.in_service
    free = ((cpus - cpus_used) * usable, (gpus - gpus_used) * usable)
    return Node(name, state, cpus, cpus_used, free[0], gpus, gpus_used, free[1])


@st.composite
def snapshots(draw):
    queues = sorted(draw(st.sets(any_name, max_size=6)))
    hosts = [draw(nodes(f"n{i}")) for i in range(draw(st.integers(0, 6)))]
    members = tuple(host.name for host in hosts)
    return Snapshot(
        taken=NOW,
        jobs=draw(st.lists(jobs(queues), max_size=12)),
        nodes=hosts,
        queues=[Queue(q, nodes=members, slots=Slots(*range(6))) for q in queues],
    )


@given(snapshots())
def test_the_parts_add_up(snapshot):
    f = sums(snapshot).cluster
    assert sum(f[f"pending_{cause.value}"] for cause in Cause) == f["jobs_pending"]
    assert sum(f[f"nodes_{state.value}"] for state in NodeState) == f["nodes_total"]
    assert sum(f[f"jobs_{state.value}"] for state in JobState) == sum(
        j.tasks for j in snapshot.jobs
    )
    for what in ("cpus", "gpus"):
        parts = (f[f"{what}_{part}"] for part in ("used", "free", "unavailable"))
        assert sum(parts) == f[f"{what}_total"]
    assert f["cpus_working"] <= f["cpus_active"] <= f["cpus_total"]
    assert f["gpus_stranded"] <= f["gpus_free"]
    assert min(f.values()) >= 0


@given(snapshots())
def test_users_add_up_to_the_cluster_and_a_job_counts_in_each_of_its_queues(snapshot):
    found = sums(snapshot)
    cluster, queues, users = found.cluster, found.queues, found.users
    for stat in ("jobs_running", "jobs_pending", "cpus_pending", "gpus_pending"):
        assert sum(user[stat] for user in users.values()) == cluster[stat]
    assert len(users) == cluster["users_active"]
    pending = [job for job in snapshot.jobs if job.state is JobState.PENDING]
    for name, queue in queues.items():
        assert queue["jobs_pending"] == sum(job.tasks for job in pending if name in job.queues)


@given(snapshots())
def test_waits_agree_with_a_plain_list(snapshot):
    waiting = [job for job in snapshot.jobs if job.cause is Cause.CAPACITY]
    waits = sorted(max(NOW - job.submitted, 0) for job in waiting for _ in range(job.tasks)) or [0]
    found = sums(snapshot)
    cluster, queues = found.cluster, found.queues
    for stat, percent in {"wait_median": 50, "wait_p90": 90, "wait_oldest": 100}.items():
        assert cluster[stat] == waits[-(-len(waits) * percent // 100) - 1]
    for name, queue in queues.items():
        own = [NOW - job.submitted for job in waiting if name in job.queues]
        assert queue["wait_oldest"] == max([0, *own])


@given(snapshots())
def test_names_never_collide_and_are_safe_as_files(snapshot):
    chosen = settings(top_users=99, top_accounts=99)
    found = [sample.name for sample in samples("gridengine", snapshot, chosen)]
    assert len(set(found)) == len(found)
    assert all(re.fullmatch(r"[A-Za-z0-9_.-]{1,200}", name) for name in found)


def test_a_plain_name_is_kept():
    assert [names.safe(name) for name in ("all.q", "run-20240101")] == ["all.q", "run-20240101"]


def test_a_hashed_name_never_changes():
    # The first ten digits of `printf 'R&D' | sha256sum`.
    assert names.safe("R&D") == "R_D.h1d168db4dc"


def test_the_catalogue_is_safe_in_ganglias_xml():
    assert all(key.count("_") == 1 for key in STATS)
    assert not [s for s in STATS.values() if not re.fullmatch(r"[\w ,%/]+", s.meaning + s.unit)]


def test_what_was_not_seen_is_left_out():
    assert sums(Snapshot(taken=NOW)).cluster == {}


def test_too_many_queues_are_refused():
    with pytest.raises(LimitError, match="5,001 queues"):
        sums(Snapshot(taken=NOW, queues=[Queue(str(n)) for n in range(5001)]))
