"""Counts that take more than one of Slurm's lists, on real servers, as an ordinary user."""

import json
import re
import time

import pytest

from tests.backends.slurm.support import reconfigure, submit
from tests.lab import SLURM_SUITES, lab
from tests.support import stand_in, subset, wait_for

QUICK = "SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1"
PRIVACY = """
import json
from gmond_batch import backends, settings
slurm = backends.connect(settings.Settings(backend=("slurm",)))["slurm"]
print(json.dumps(slurm.privacy_with_history()._asdict(), default=sorted))"""


@pytest.fixture(scope="module", params=SLURM_SUITES)
def slurm(request):
    with lab("slurm", SUITE=SLURM_SUITES[request.param], EXTRA=QUICK) as running:
        yield running


@pytest.fixture(autouse=True)
def tidy(slurm):
    yield
    slurm.run("sh", "-c", "squeue -aho %A | xargs -r scancel")
    wait_for(lambda: not slurm.run("squeue", "-ah").stdout, "the queue to empty")


@pytest.fixture
def metrics(slurm, site):
    def poll(*flags):
        argv = ["metrics", "--backend=slurm", "--format=json", *flags]
        found = json.loads(slurm.run(site.command, *argv, user="ganglia", check=False).stdout)
        return {name.removeprefix("batch_slurm_"): value for name, value in found.items()}

    return poll


def holds(found, **expected):
    assert subset(found, expected) == expected


def test_requeued_runs_count_by_how_they_ended(slurm, metrics):
    by_hand = submit(slurm, "user1", *["-w node001"] * 6, "-w node002")
    slurm.run("scontrol", "update", "nodename=node001", "state=down", "reason=crash")
    crashed = time.time()
    wait_for(lambda: time.time() > crashed + 4, "the crash to lie in the past")
    slurm.run("scontrol", "requeue", by_hand)
    # The rates are jobs a minute, over five minutes.
    expected = {"rate_failed": 6 / 5, "rate_cancelled": 1 / 5, "rate_submitted": 7 / 5}
    wait_for(lambda: subset(metrics(), expected) == expected, "slurmdbd to have the runs")

    # Without slurmdbd nothing tells how the seventh run ended.
    stand_in(slurm.folder / "broken", "sacct", "exit 1")
    holds(metrics("--path", slurm.folder / "broken"), rate_failed=None, poll_partial=1, poll_ok=1)


def test_a_reservation_of_some_cores_withholds_only_those(slurm, metrics):
    reserve = ["scontrol", "create", "reservation", "starttime=now", "duration=60", "users=user1"]
    slurm.run(*reserve, "reservationname=two cores", "nodes=node009", "corecnt=2")
    slurm.run(*reserve, "reservationname=whole", "nodes=node010")
    expected = {"cpus_withheld": 2 + 16, "gpus_withheld": 4, "gputype_a100_gpus_withheld": 2}
    wait_for(lambda: subset(metrics(), expected) == expected, "the reservations to begin")
    slurm.run("scontrol", "delete", "reservationname=two cores")
    slurm.run(*reserve, "reservationname=part", "nodes=node009", "corecnt=3")
    submit(slurm, "user1", "-p gpu --reservation=part -n1 -t5 -G1")
    submit(slurm, "user2", "-p gpu -w node009 -n4 -t5")
    holds(metrics(), cpus_withheld=2 + 16, gpus_withheld=4, queue_gpu_cpus_free=64 - 5)
    for name in ("part", "whole"):
        slurm.run("scontrol", "update", f"reservationname={name}", "endtime=now", check=False)


def test_gpus_beside_less_memory_than_a_job_gets_are_stranded(slurm, metrics):
    # DefMemPerCPU is 1000, and each node has 64000.
    submit(slurm, "user1", "-p gpu -w node011 -G1 --mem=63488", "-p gpu -w node012 --mem=63000")
    holds(metrics(), gpus_stranded=3)


def test_a_list_that_is_cut_between_records_is_not_a_smaller_queue(slurm, metrics):
    submit(slurm, "user1", *["-w node003 -n2"] * 8)
    stand_in(slurm.folder / "cut", "squeue", '/usr/bin/squeue "$@" | head -n -1')
    holds(metrics(), jobs_running=8, poll_ok=1)
    holds(metrics("--path", slurm.folder / "cut"), jobs_running=None, poll_ok=0, cpus_used=16)


def test_what_is_private_is_read_from_both_daemons(slurm, site):
    def privacy():
        return json.loads(slurm.run(site.bin / "python", "-c", PRIVACY, user="user1").stdout)

    holds(privacy(), jobs=False, history=False, nodes=False, hidden_queues=["secret"])
    reconfigure(slurm, lambda conf: re.sub("\n", "\nPrivateData=jobs,usage\n", conf, count=1))
    holds(privacy(), jobs=True, history=True, nodes=False, owners=True, reservations=False)
