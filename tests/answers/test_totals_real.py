"""Totals from a real Slurm: against its sreport, against the jobs that were put in, and hidden."""

import json
import os
import signal
import statistics
import time
from collections import defaultdict

import pytest

from tests.grid.usage import week
from tests.grid.usage.support import DAY, HOUR
from tests.lab import lab
from tests.support import wait_for

#: sreport knows only whole hours.
NOW = int(time.time()) // HOUR * HOUR
SINCE, UNTIL = NOW - 6 * DAY, NOW - DAY
JOBS = [
    *week.jobs(NOW),
    # Longer than the period, and suspended before it, across its beginning, in it and after it.
    week.Job("user2", "batch", 3, 1, SINCE - DAY, 0, state="running"),
    *(
        week.Job(
            "user4", "gpu", 5, 1, SINCE - 9 * HOUR, UNTIL + 9 * HOUR, pause=(at, at + 3 * HOUR)
        )
        for at in (SINCE - 5 * HOUR, SINCE - HOUR, SINCE + DAY, UNTIL + HOUR)
    ),
]


@pytest.fixture(scope="module")
def cluster():
    with lab("slurm") as running:
        week.store(running, JOBS, NOW)
        yield running


@pytest.fixture
def ask(cluster, site):
    def ask(by, *flags, user="user1"):
        command = [site.command, "usage", "--by", by, *flags]
        return cluster.run(*command, user=user, check=False)

    return ask


def report(done):
    assert (done.returncode, done.stderr) == (0, "")
    found = json.loads(done.stdout)
    assert found["complete"] is True
    return {row["name"]: row for row in found["rows"]}, found["total"]


PERIOD = ("--since", SINCE, "--until", UNTIL, "--format", "json")


def sreport(cluster, *question):
    period = (f"start=uts{SINCE}", f"end=uts{UNTIL}")
    lines = cluster.run("sreport", "-nP", "-t", "seconds", "cluster", *question, *period).stdout
    return [line.split("|") for line in lines.splitlines()]


@pytest.mark.parametrize("by", ["user", "account"])
def test_the_hours_are_sreports(cluster, ask, by):
    rows, total = report(ask(by, *PERIOD))
    theirs = {}
    question = (
        "AccountUtilizationByUser",
        "-T",
        "cpu,gres/gpu",
        "format=Account,Login,TresName,Used",
    )
    for account, user, resource, seconds in sreport(cluster, *question):
        if bool(user) == (by == "user"):
            theirs[user or account, resource] = int(seconds)
    assert len(rows) == {"user": 4, "account": 2}[by]
    for name, row in rows.items():
        assert round(row["cpu_hours"] * HOUR) == theirs[name, "cpu"]
        assert round(row["gpu_hours"] * HOUR) == theirs.get((name, "gres/gpu"), 0)
    [(allocated, reported)] = sreport(cluster, "utilization", "format=Allocated,Reported")
    assert round(total["cpu_hours"] * HOUR) == int(allocated)
    assert total["share_of_cluster"] == pytest.approx(int(allocated) / int(reported), abs=1e-6)


def test_the_other_figures_are_those_of_the_jobs(ask):
    rows, total = report(ask("partition", *PERIOD))
    queues = defaultdict(list)
    for job in JOBS:
        if job.start < UNTIL and (job.end or NOW) >= SINCE:
            queues[job.queue].append(job)
    assert rows.keys() == queues.keys()
    everything = [job for jobs in queues.values() for job in jobs]
    for row, jobs in [*((rows[name], queues[name]) for name in rows), (total, everything)]:
        failed = [job for job in jobs if job.state in ("failed", "oom") and job.end < UNTIL]
        waits = [job.wait for job in jobs if job.start >= SINCE]
        assert (row["jobs"], row["failed"]) == (len(jobs), len(failed))
        assert row["median_wait_seconds"] == statistics.median(waits)
    debug = queues["debug"]
    booked = [job.cpus * (min(job.end, UNTIL) - max(job.start, SINCE)) for job in debug]
    spent = sum(seconds * job.efficiency for seconds, job in zip(booked, debug))
    assert rows["debug"]["cpu_efficiency"] == pytest.approx(spent / sum(booked), abs=0.001)
    assert total["failed"] > 0


def test_real_jobs_up_to_now(cluster, ask):
    """Root has no other job. One runs, one is suspended, one has failed and one is held."""

    def submit(script, *options):
        command = ["sbatch", "--parsable", "-D", cluster.home / "home", *options, "--wrap", script]
        return cluster.run(*command).stdout.strip()

    def listed():
        return cluster.run("sacct", "-nXP", "-u", "root", "-o", "State,ElapsedRaw").stdout.split()

    paused = submit("sleep 600")
    submit("sleep 600", "-p", "gpu", "-c", "4", "--gres", "gpu:2")
    submit("exit 3")
    submit("true", "-H")
    wait_for(lambda: sum(row.startswith("RUNNING") for row in listed()) == 2, "jobs to start")
    cluster.run("scontrol", "suspend", paused)
    states = ["FAILED", "RUNNING", "SUSPENDED"]
    wait_for(lambda: sorted(row.partition("|")[0] for row in listed()) == states, "the database")

    def cpu_seconds():
        rows = [row.split("|") for row in listed()]
        return sum(int(seconds) * (4 if state == "RUNNING" else 1) for state, seconds in rows)

    before = cpu_seconds()
    root = report(ask("user", "--since", "7d", "--format", "json"))[0]["root"]
    assert (root["jobs"], root["failed"]) == (3, 1)
    assert before <= round(root["cpu_hours"] * HOUR) <= cpu_seconds()
    assert root["gpu_hours"] > 0


def test_private_data_gives_no_part_for_the_whole(cluster, ask):
    everyone, _ = report(ask("user", *PERIOD))
    with open(cluster.home / "etc/slurmdbd.conf", "a") as file:
        file.write("PrivateData=jobs,usage,users,accounts,events\n")
    [slurmdbd] = cluster.pids("slurmdbd", "-D")
    os.kill(slurmdbd, signal.SIGHUP)
    wait_for(lambda: "jobs" in cluster.run("sacctmgr", "show", "config").stdout, "the new setting")

    done = ask("user", *PERIOD)
    found = json.loads(done.stdout)
    assert (done.returncode, found["complete"]) == (1, False)
    assert "The totals are not complete. Slurm hides other users' jobs from user1" in done.stderr
    unknown = dict.fromkeys(["share_of_use", "share_of_cluster", "gpu_share_of_cluster"])
    assert found["rows"] == [everyone["user1"] | unknown]
    assert "total of visible jobs" in ask("user", "--since", "7d").stdout

    cluster.run("sacctmgr", "-i", "modify", "user", "user2", "set", "adminlevel=operator")
    assert report(ask("user", *PERIOD, user="user2"))[0] == everyone
