"""A report from a real Slurm, against its sreport and its sacct, and with its jobs hidden."""

import os
import signal
import statistics
import time
from collections import Counter, defaultdict
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from gmond_batch.system.durations import span
from tests.answers.report import months
from tests.answers.report.support import HOUR, Page
from tests.grid.usage import week
from tests.lab import lab
from tests.support import wait_for

ZONE = ZoneInfo("America/Chicago")
TODAY = datetime.now(ZONE).replace(hour=0, minute=0, second=0, microsecond=0)
DAYS = [TODAY - timedelta(days=back) for back in range(7, 0, -1)]
BEFORE, SINCE, UNTIL = TODAY - timedelta(days=13), DAYS[0], DAYS[-1]


@pytest.fixture(scope="module")
def cluster():
    with lab("slurm") as running:
        now = int(time.time()) // HOUR * HOUR
        # The controller knows no made-up job, so one that still ran would be a runaway.
        week.store(running, [job for job in months.jobs(now, 14) if job.end], now, 14)
        yield running


@pytest.fixture(scope="module")
def ask(cluster, site):
    period = ("--since", SINCE.date(), "--until", UNTIL.date())
    command = ["env", f"TZ={ZONE}", site.command, "report", *period]
    return lambda: cluster.run(*command, user="user1", check=False)


@pytest.fixture(scope="module")
def page(ask):
    done = ask()
    assert (done.returncode, done.stderr) == (0, "")
    return Page(done.stdout)


def sreport(cluster, since, until, *question):
    period = (f"start=uts{since.timestamp():.0f}", f"end=uts{until.timestamp():.0f}")
    lines = cluster.run("sreport", "-nP", "-t", "seconds", "cluster", *question, *period).stdout
    return [line.split("|") for line in lines.splitlines()]


def number(cell):
    """A figure of the page, which is rounded."""
    plain = {"<1%": "0", ">99%": "100"}.get(cell, cell).strip("<%").replace(",", "")
    return pytest.approx(float(plain), abs=0.51)


def test_each_day_is_sreports(cluster, page):
    rows = list(page.rows("days").values())
    assert len(rows) == 6
    for since, until, cells in zip(DAYS, DAYS[1:], rows):
        for index, resource in enumerate(["cpu", "gres/gpu:a100", "gres/gpu:v100"]):
            question = ("utilization", "-T", resource, "format=Allocated,Reported")
            [(held, had)] = sreport(cluster, since, until, *question)
            assert int(held) / HOUR == number(cells[2 * index])
            assert 100 * int(held) / int(had) == number(cells[2 * index + 1])


@pytest.mark.parametrize(
    ("section", "resource"), [("cpu-owners", "cpu"), ("gpu-owners", "gres/gpu")]
)
def test_accounts_and_users_are_sreports_in_both_periods(cluster, page, section, resource):
    rows = page.rows(section)
    question = ("AccountUtilizationByUser", "-T", resource, "format=Account,Login,Used")
    for column, period in enumerate([(SINCE, UNTIL), (BEFORE, SINCE)], 1):
        theirs = dict.fromkeys(rows, 0)
        for account, user, seconds in sreport(cluster, *period, *question):
            if int(seconds):
                theirs[user or account.replace("root", "Total")] = int(seconds) / HOUR
        assert theirs["Total"] > 0
        assert theirs == {name: number(cells[column]) for name, cells in rows.items()}


def test_waits_and_ends_are_saccts(cluster, page):
    words = {
        "COMPLETED": "Completed",
        "FAILED": "Failed with an error",
        "OUT_OF_MEMORY": "Ran out of memory",
        "TIMEOUT": "Ran out of time",
        "CANCELLED": "Cancelled",
    }
    listing = ("sacct", "-anXP", "-S", "now-30days", "-o", "Partition,State,Eligible,Start,End")
    ends, waits = Counter(), defaultdict(list)
    period = range(int(SINCE.timestamp()), int(UNTIL.timestamp()))
    for line in cluster.run("env", "SLURM_TIME_FORMAT=%s", *listing).stdout.splitlines():
        queue, state, *times = line.split("|")
        eligible, start, end = (int(text) if text.isdecimal() else 0 for text in times)
        has_run = start not in (0, end)
        if end in period:
            ends[words[state] if has_run else "Never started"] += 1
        if has_run and start in period:
            waits[queue].append(start - eligible)
    assert {name: int(cells[0]) for name, cells in page.rows("endings").items()} == ends
    assert waits.keys() >= {"batch", "gpu"}
    for queue, seconds in waits.items():
        assert page.rows("waits")[queue][:2] == [
            f"{len(seconds)}",
            span(statistics.median(seconds)),
        ]


def test_hidden_jobs_make_it_incomplete(cluster, ask):
    with open(cluster.home / "etc/slurmdbd.conf", "a") as file:
        file.write("PrivateData=jobs,usage\n")
    [slurmdbd] = cluster.pids("slurmdbd", "-D")
    os.kill(slurmdbd, signal.SIGHUP)
    wait_for(lambda: "jobs" in cluster.run("sacctmgr", "show", "config").stdout, "the new setting")
    done = ask()
    assert (done.returncode, "PrivateData=jobs" in done.stderr) == (1, True)
    page = Page(done.stdout)
    assert "This period is incomplete. Slurm hides other users' jobs" in page.text()
    assert [*page.rows("cpu-owners")] == ["proj1", "user1", "Incomplete total"]
