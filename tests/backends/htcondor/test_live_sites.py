"""A real pool with a router, parallel jobs and a full schedd. The last test damages it."""

import json

import pytest

from tests.backends.htcondor.pool import Pool
from tests.lab import lab
from tests.support import wait_for

ROUTER = """\
DAEMON_LIST = $(DAEMON_LIST) JOB_ROUTER
JOB_ROUTER_POLLING_PERIOD = 2
JOB_ROUTER_ROUTE_NAMES = here
JOB_ROUTER_ROUTE_here @=end
  UNIVERSE VANILLA
  REQUIREMENTS WantRoute =?= true
  SET Requirements TARGET.Machine == "node4.lab"
  SET WantRoute false
@end"""
DEDICATED = """\
DedicatedScheduler = "DedicatedScheduler@head.lab"
STARTD_ATTRS = $(STARTD_ATTRS) DedicatedScheduler
RANK = Scheduler =?= $(DedicatedScheduler)"""
LATER = "time() - EnteredCurrentStatus > 3600"


@pytest.fixture(scope="module")
def running(site):
    with lab("htcondor") as started:
        pool = Pool(started, site.command)
        pool.configure("head", ROUTER)
        # Its slots are static. A partitionable one is cut up slowly, one node at a time.
        pool.configure("node3", DEDICATED)
        pool.configure("node3", "START = (TARGET.WallMinutes ?: 0) <= 2850")
        pool.configure("sub2", "MAX_JOBS_RUNNING = 2")
        pool.configure("sub2", f"SYSTEM_PERIODIC_RELEASE = HoldReasonCode == 6 && {LATER}")
        yield pool


@pytest.fixture
def pool(running):
    running.empty()
    return running


def why(pool, *arguments):
    options = ["--backend=htcondor", "--format=json"]
    return json.loads(pool.lab.run(pool.command, "why", *arguments, *options, user="nobody").stdout)


def test_a_job_that_was_handed_on_counts_once(pool):
    routed = {"+WantRoute": "true", "requirements": "false", "request_cpus": 4}
    original = pool.submit("head", "user1", count=2, **routed)
    remote = {"+remote_JobUniverse": 5, "+remote_RequestCpus": 3}
    remote["+remote_Requirements"] = 'TARGET.Machine == "node2.lab"'
    pool.submit(
        "sub2", "user2", universe="grid", grid_resource="condor head.lab head.lab", **remote
    )
    listing = ["condor_q", "-global", "-allusers", "-af", "JobStatus"]
    wait_for(lambda: pool.lab.run(*listing).stdout.split() == ["2"] * 6, "six ads", timeout=180)
    pool.shows({"cpus_used": 11, "jobs_running": 3, "queue_head.lab_cpus_used": 11})
    assert why(pool, f"head.lab#{original}.0")["state"] == "running"


def test_a_parallel_job_counts_all_its_nodes(pool):
    lines = {"universe": "parallel", "machine_count": 3}
    try:
        pool.submit("head", "user3", **lines)
        pool.shows({"cpus_used": 3, "queue_head.lab_cpus_used": 3})
        second = pool.submit("head", "user3", **lines)
        pool.shows({"cpus_pending": 3})
        assert "asks for 3 CPUs" in why(pool, f"head.lab#{second}")["explanation"]
    finally:
        # The dedicated scheduler would keep its slots for 10 minutes. With this setting from
        # the start, a slow machine gives up one slot before it has the next.
        pool.lab.run("condor_rm", "-all")
        pool.configure("head", "UNUSED_CLAIM_TIMEOUT = 1")


def test_only_the_cards_that_suit_a_job_count(pool):
    a100 = {"on": "gpu1", "gpus_minimum_memory": "20G"}
    pool.submit("head", "user1", request_gpus=2, **a100)
    pool.shows({"gpus_used": 2, "gpus_free": 6})
    # Size proves nothing on head.lab, which has a router.
    asked = [
        pool.submit("sub2", "user2", request_gpus=1, **a100),
        pool.submit("sub2", "user2", request_gpus=3, require_gpus="Capability >= 8"),
        pool.submit("sub2", "user2", request_gpus=1, gpus_minimum_capability=9),
    ]
    answers = why(pool, *(f"sub2.lab#{job}" for job in asked))
    assert [answer["cause"] for answer in answers] == ["capacity", "broken", "broken"]
    assert "1 suitable GPU; gpu1.lab has 0 free of 2" in answers[0]["explanation"]


def test_a_hold_that_a_periodic_release_ends_is_not_broken(pool):
    faulty = {"executable": "/no/such", "transfer_executable": "false"}
    jobs = [
        f"{schedd}.lab#{pool.submit(schedd, 'user1', periodic_release=rule, **faulty)}"
        for schedd, rule in [
            ("head", f"NumHolds < 1 && {LATER}"),
            ("head", f"NumHolds < 2 && {LATER}"),
            ("sub2", "false"),
        ]
    ]
    pool.shows({"pending_broken": 1, "pending_held": 2})
    causes = {answer["id"]: answer["cause"] for answer in why(pool, *jobs)}
    assert [causes[job] for job in jobs] == ["broken", "held", "held"]


def test_a_job_that_missed_its_time_starts_once_the_advice_is_followed(pool):
    job = pool.submit("head", "user1", deferral_time=1_700_000_000)
    pool.shows({"pending_broken": 1})
    (command,) = why(pool, f"head.lab#{job}")["commands"]
    pool.lab.run("sh", "-c", command, user="user1")
    pool.shows({"jobs_running": 1})


def test_a_schedd_that_runs_all_that_it_may(pool):
    job = pool.submit("sub2", "user1", count=4)
    pool.shows({"jobs_running": 2, "pending_policy": 2})
    answer = why(pool, f"sub2.lab#{job}")
    assert answer["cause"] == "policy"
    assert "may run 2 jobs (MAX_JOBS_RUNNING), and runs 2" in answer["explanation"]


def test_jobs_of_one_size_keep_their_own_blockers(pool):
    first = pool.submit("head", "user2", request_disk="90000GB")
    second = pool.submit("head", "user2", on="node3", **{"+WallMinutes": 20000})
    answers = {each["id"]: each["explanation"] for each in why(pool, "--owner=user2")}
    assert "87.9 TiB of disk" in answers[first]
    assert "their own rules refuse it" in answers[second]


def test_a_schedd_that_lists_no_job_is_asked_too(pool):
    pool.submit("sub2", "user1", count=12, max_idle=0)
    pool.shows({"poll_ok": 1, "queue_sub2.lab_jobs_pending": 12})
    pool.kill("sub2", "condor_schedd")
    pool.shows({"poll_ok": 0, "jobs_pending": None})
