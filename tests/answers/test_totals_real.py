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
    # The controller knows none of these, so one without an end would be a runaway job.
    *(job if job.end else job._replace(end=NOW, state="completed") for job in week.jobs(NOW)),
    # Longer than the period, and suspended before it, across its beginning, in it and after it.
    week.Job("user2", "batch", 3, 1, SINCE - DAY, NOW),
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


@pytest.fixture
def export(cluster, site):
    return lambda *flags: cluster.run(site.command, "usage", *flags, user="user1", check=False)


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


def test_cpu_time_that_only_the_samples_have_is_counted(cluster, ask, export):
    def cpu_times():
        lines = export(*PERIOD).stdout.splitlines()
        return [json.loads(line)["user_seconds"] for line in lines], report(ask("user", *PERIOD))

    before = cpu_times()
    week.sql(cluster, "UPDATE lab_step_table SET user_sec = 0")
    assert cpu_times() == before
    assert min(before[0]) > 0


def test_gpus_that_a_row_does_not_name_are_not_0(cluster, ask):
    """These ended before the database knew of any GPU: on a node with cards, and on one without."""
    end = NOW - 20 * DAY
    jobs = [
        week.Job("user1", "gpu", 2, 1, end - 9, end),
        week.Job("user2", "batch", 2, 0, end - 9, end),
    ]
    week.insert_jobs(cluster, jobs, 2001)
    week.sql(cluster, "UPDATE lab_job_table SET tres_alloc = '1=2,4=1' WHERE id_job = 2001")
    rows, total = report(ask("user", "--since", end - DAY, "--until", end + 1, "--format", "json"))
    assert [row["gpu_hours"] for row in (rows["user1"], rows["user2"], total)] == [None, 0, None]


def test_a_runaway_job_is_left_out_and_named(cluster, ask):
    rows, _ = report(ask("user", *PERIOD))
    week.insert_jobs(cluster, [week.Job("user1", "batch", 16, 0, SINCE, 0, state="running")], 3001)
    done = ask("user", *PERIOD)
    week.sql(cluster, "DELETE FROM lab_job_table WHERE id_job = 3001")
    assert (done.returncode, "left out: 3001." in done.stderr) == (1, True)
    assert json.loads(done.stdout)["rows"] == list(rows.values())


@pytest.mark.parametrize(
    ("harm", "repair"),
    [
        (
            "CREATE TABLE purged SELECT * FROM lab_job_table; DELETE FROM lab_job_table",
            "INSERT INTO lab_job_table SELECT * FROM purged",
        ),
        ("RENAME TABLE lab_job_table TO gone", "RENAME TABLE gone TO lab_job_table"),
    ],
)
def test_jobs_that_sacct_no_longer_finds_are_missed(cluster, ask, export, harm, repair):
    week.sql(cluster, harm)
    answers = ask("user", *PERIOD), export(*PERIOD)
    week.sql(cluster, repair)
    assert json.loads(answers[0].stdout)["complete"] is False
    assert [(done.returncode, "sreport has" in done.stderr) for done in answers] == [(1, True)] * 2


def reconfigure(cluster, setting, shown):
    with open(cluster.home / "etc/slurmdbd.conf", "a") as file:
        file.write(f"{setting}\n")
    [slurmdbd] = cluster.pids("slurmdbd", "-D")
    os.kill(slurmdbd, signal.SIGHUP)
    wait_for(lambda: shown in cluster.run("sacctmgr", "show", "config").stdout, "the new setting")


def test_a_period_longer_than_one_query_may_be(cluster, ask, export):
    long = ("--since", NOW - 19 * DAY, "--until", UNTIL, "--format", "json")
    before = report(ask("user", *long)), export(*long).stdout
    reconfigure(cluster, "MaxQueryTimeRange=3-0", "3-00:00:00")
    assert (report(ask("user", *long)), export(*long).stdout) == before


def test_private_data_gives_no_part_for_the_whole(cluster, ask, export):
    everyone, _ = report(ask("user", *PERIOD))
    reconfigure(cluster, "PrivateData=jobs,usage,users,accounts,events", "events,jobs")

    done = ask("user", *PERIOD)
    found = json.loads(done.stdout)
    assert (done.returncode, found["complete"]) == (1, False)
    assert "The totals are not complete. Slurm hides other users' jobs from user1" in done.stderr
    unknown = dict.fromkeys(["share_of_use", "share_of_cluster", "gpu_share_of_cluster"])
    assert found["rows"] == [everyone["user1"] | unknown]
    assert "total of visible jobs" in ask("user", "--since", "7d").stdout
    assert report(ask("user", "--me", *PERIOD))[1]["cpu_hours"] == everyone["user1"]["cpu_hours"]

    done = export(*PERIOD, "-o", cluster.home / "home/export")
    assert (done.returncode, "PrivateData=jobs" in done.stderr) == (1, True)
    assert not (cluster.home / "home/export").exists()

    cluster.run("sacctmgr", "-i", "modify", "user", "user2", "set", "adminlevel=operator")
    assert report(ask("user", *PERIOD, user="user2"))[0] == everyone
