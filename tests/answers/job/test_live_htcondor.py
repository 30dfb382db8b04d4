"""Jobs that end in each way in a real HTCondor pool, read back by their owner."""

import pytest

from tests.answers.job.support import MIB, SECRET, Asker, check_use
from tests.answers.report.support import Page
from tests.backends.htcondor.pool import AWKWARD, Pool
from tests.lab import lab
from tests.support import subset, wait_for

#: head.lab keeps every run. sub2.lab has the default of HTCondor 23, which keeps the last.
SETTINGS = {
    "common": """SHADOW_QUEUE_UPDATE_INTERVAL = 3
        STARTER_UPDATE_INTERVAL = 3
        PERIODIC_EXPR_INTERVAL = 2""",
    "head": "JOB_EPOCH_HISTORY = $(SPOOL)/epochs",
}
#: Without cgroups nothing enforces memory, so a policy holds the job with the code of one that did.
OVER_MEMORY = """WANT_HOLD = MemoryUsage > 2 * RequestMemory
    PREEMPT = $(WANT_HOLD)
    MAXJOBRETIREMENTTIME = 0
    WANT_HOLD_REASON = "it went over its memory"
"""


@pytest.fixture(scope="module")
def pool(site):
    with lab("htcondor") as running:
        for name, lines in {**SETTINGS, "node4": OVER_MEMORY}.items():
            with open(running.home / "etc" / name, "a") as conf:
                conf.write(f"{lines}\n")
        running.run("condor_reconfig", "-all")
        asker = Asker(running, site, "--backend=htcondor")
        run_jobs(asker)
        asker.await_later_second()
        yield asker


def run_jobs(asker):
    running, ids, work = asker.lab, asker.ids, asker.program
    pool = Pool(running, None)

    def submit(name, script="sleep 600", schedd="head", on="node1", **lines):
        file = running.folder / f"{len(ids)}.sh"
        file.write_text(f"#!/bin/sh\n{script}\n")
        file.chmod(0o755)
        lines = {"executable": file, "environment": f"TOKEN={SECRET}", "batch_name": name, **lines}
        ids[name] = f"{schedd}.lab#" + pool.submit(schedd, "user1", on=on, **lines)

    submit("done", f"{work} 150 2 25", request_cpus=2, request_memory=400, output="done.out")
    submit("running", f"{work} 80 1 3000")
    submit("time", allowed_job_duration=3, periodic_remove="JobStatus == 5")
    submit("policy", f"{work} 150 0 600", on="node4", request_memory=50)
    submit("exit", "exit 3")
    submit("success", "exit 3", success_exit_code=3)
    # It is held after its crash, and then removed.
    on_hold = {"on_exit_hold": "true", "periodic_remove": "JobStatus == 5"}
    submit("signal", "kill -SEGV $$", **on_hold)
    submit("array", 'exit "$1"', count=3, arguments="$(Process)")
    submit("again", "sleep 1; exit 2", max_retries=2)
    submit("twice", "sleep 1; exit 2", schedd="sub2", max_retries=1)
    submit("removed")
    submit("held", hold="true")
    submit("forger", hold="true")
    number = {name: job.partition("#")[2] for name, job in ids.items()}
    pool.edit(number["forger"], JobBatchName=AWKWARD, Out=AWKWARD, RequestCpus='"a b"')
    queue, status = ["condor_q", "-allusers"], ["-af", "JobStatus"]
    asker.await_output(lambda out: out == "2\n", *queue, number["removed"], *status)
    running.run("condor_rm", number["removed"], number["forger"], user="user1")
    asker.await_output(
        lambda out: sorted(out.split()) == ["2", "5", "5"], *queue, "-global", *status
    )


def test_the_report_counts_each_end(pool):
    page = Page(pool.run("report", "--since", "1d").stdout)
    ends = {
        "Completed": 3,
        "Failed with an error": 6,
        "Ran out of time": 1,
        "Cancelled": 1,
        "Never started": 1,
    }
    assert {end: int(cells[0]) for end, cells in page.rows("endings").items()} == ends
    assert "Shares are of the cluster as it is now" in page.text("#fullness")


def test_a_completed_job_has_what_it_asked_for_and_used(pool):
    found = pool.job("done")
    asked = {"end": "completed", "cpus": 2, "memory_asked": 400 * MIB, "hosts": ["node1.lab"]}
    asked |= {"output": f"{pool.lab.home}/home/done.out", "advice": []}
    assert subset(found, asked) == asked
    check_use(found, cpu_seconds=2, mebibytes=150)


@pytest.mark.parametrize(
    ("name", "end", "phrase"),
    [
        ("time", ("timeout", "time", None, None), "allowed_job_duration = 60"),
        ("exit", ("failed", None, 3, None), "exit code 3"),
        ("success", ("completed", None, 3, None), "completed"),
        ("signal", ("failed", None, None, 11), "SIGSEGV"),
        ("removed", ("cancelled", "owner", None, None), "by its owner"),
    ],
)
def test_each_kind_of_end(pool, name, end, phrase):
    assert pool.end(name) == end
    assert phrase in pool.job(name)["explanation"]


def test_a_job_that_ended_before_its_first_sample_has_no_use(pool):
    found = pool.job("exit")
    assert (found["cpu_seconds"], found["memory_peak"]) == (None, None)


def test_a_job_that_a_policy_held_has_the_run_that_was_stopped(pool):
    found = pool.job("policy")
    assert found["state"] == "pending"
    assert [run["killed_by"] for run in found["runs"]] == ["limit"]
    assert "it went over its memory" in found["explanation"]


def test_a_running_job_has_its_use_so_far(pool):
    wait_for(lambda: pool.job("running")["memory_peak"], "the starter's update", step=2)
    check_use(pool.job("running", user="user2"), cpu_seconds=1, mebibytes=80)


def test_every_earlier_run_is_there(pool):
    assert [run["exit_code"] for run in pool.job("again")["runs"]] == [2, 2, 2]
    assert [run["exit_code"] for run in pool.job("twice")["runs"]] == [None, 2]


def test_a_cluster_names_its_failed_jobs(pool):
    assert pool.job("array")["array"]["failed"] == "1-2"


def test_a_name_forges_nothing(pool):
    assert pool.end("forger") == ("cancelled", "owner", None, None)
    assert "forged.lab" in pool.job("forger")["name"]


def test_jobs_lists_the_callers_own_from_every_schedd(pool):
    found = pool.jobs()
    assert found["complete"]
    assert len(found["jobs"]) == len(pool.ids) + 2
    assert [job["name"] for job in pool.jobs("--queue", "sub2.lab")["jobs"]] == ["twice"]
    assert pool.jobs(user="user2")["jobs"] == []


def test_usage_adds_the_jobs_up(pool):
    pool.check_totals(jobs=13, gave_up=1)


@pytest.mark.parametrize("name", ["time", "held"])
def test_a_capture_replays(pool, name):
    pool.check_capture(name)


def test_a_schedd_without_a_history_names_the_setting(pool):
    with open(pool.lab.home / "etc/sub2", "a") as conf:
        conf.write("HISTORY =\n")
    pool.lab.run("condor_reconfig", "-name", "sub2.lab", "-schedd")
    wait_for(lambda: not pool.jobs()["complete"], "the schedd to drop its history", step=2)
    assert "HISTORY" in pool.run("jobs").stderr
