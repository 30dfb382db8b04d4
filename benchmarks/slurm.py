"""What a poll and `job` cost on a real Slurm, and what they ask of its controller."""

import json
import os
import re
import subprocess
import sys
from collections import Counter, defaultdict
from pathlib import Path

from benchmarks import live, yardsticks
from benchmarks.measure import cost_of, cpu_of, own_cpu_of, report, sized
from tests.lab import lab
from tests.support import wait_for

#: A job that waits for room, of which `why` has the most to say.
_ON_ALL_GPU_NODES = ("-p", "gpu", "--gres=gpu:4", "--wrap", "true")


def slurm(site):
    jobs, nodes = sized((50_000, 2000), (100, 16))
    with lab("slurm", nodes, FAIR_SHARE="1") as cluster:
        cluster.control("load", jobs, VARIED="1")
        _submit(cluster, "-N", nodes // 4, *_ON_ALL_GPU_NODES)
        found = live.inside(cluster, __name__, "polls", site.command)
    cpu, server, served = found["cpu"], found["server"], found["requests"]

    def show(what, value, unit="times", most=None):
        report(f"slurm, {jobs:,} jobs: {what}", value, unit, most=most)

    show("CPU of the yardstick, squeue and sinfo", cpu["yardstick"], "s")
    show("a poll's commands alone, over that", cpu["commands"] / cpu["yardstick"])
    show("the running collector, over that", cpu["running"] / cpu["yardstick"], most=1)
    show("a cold gmond-batch metrics, over that", cpu["cold"] / cpu["yardstick"], most=1.4)
    show("CPU of the peer's commands", cpu["peer"], "s")
    show("a cold gmond-batch metrics, over that", cpu["cold"] / cpu["peer"], most=0.75)
    show("why for one job, over a cold poll", cpu["why"] / cpu["cold"], most=1)
    show("slurmctld's CPU for the peer", server["peer"], "s")
    show("for a poll, over that", server["running"] / server["peer"], most=0.6)
    show("for a cold poll, over that", server["cold"] / server["peer"], most=0.6)
    show("requests of the peer", served["peer"], "")
    show("requests of a cold poll", served["cold"], "")


def requests(site):
    """The lab has licences and fair share. Then all else that costs a request is added."""
    with lab("slurm", FAIR_SHARE="1") as cluster:
        usual = live.inside(cluster, __name__, "requests")
        cluster.run("sacctmgr", "-i", "modify", "user", "user1", "set", "MaxJobs=1")
        reservation = ("nodes=node005", "users=user2", "starttime=now", "duration=600")
        cluster.run("scontrol", "create", "reservation", *reservation)
        cluster.run("scontrol", "update", "nodename=node004", "state=drain", "reason=bad disk")
        for _ in range(3):
            _submit(cluster, "--wrap", "sleep 3600")
        wait_for(lambda: "AssocMaxJobsLimit" in cluster.run("squeue", "-o%r").stdout, "the limit")
        most = live.inside(cluster, __name__, "requests")
    report("slurm: requests of a poll, on average", usual, most=7)
    report("slurm: the same, with a job at a limit, and nodes reserved and drained", most, most=7)


def job(site):
    others = sized(50_000, 100)
    with lab("slurm") as cluster:
        jobs = {
            "runs": _submit(cluster, "--wrap", "srun sleep 3600"),
            "has ended": _submit(cluster, "--wait", "--wrap", "srun sleep 5"),
        }
        cluster.control("load", others, VARIED="1")
        for case, number in jobs.items():
            cpu, own_cpu, lists = live.inside(cluster, __name__, "job", site.command, number)
            what = f"job, for one that {case}, beside {others:,}:"
            report(f"{what} CPU of its commands", cpu - own_cpu, "s")
            report(f"{what} our own CPU", own_cpu, "s", most=0.25)
            report(f"{what} lists of all jobs", lists, most=0)


def _submit(cluster, *options):
    argv = ("sbatch", "--parsable", "-D", cluster.home / "home", *options)
    return cluster.run(*argv, user="user1").stdout.strip()


# Inside the lab


def _served():
    """The requests for information that slurmctld has served so far, by type."""
    said = subprocess.run(["sdiag"], capture_output=True, text=True, check=True).stdout
    counts = re.findall(r"REQUEST_(\w*_INFO\w*|PING) .* count:(\d+)", said)
    return Counter({kind: int(count) for kind, count in counts})


def _requests_since(before):
    return sum((_served() - before).values()) - 1  # One is our own sdiag.


def _polls(program):
    """The mean cost of each way to ask, for the asker and for slurmctld."""
    compared = live.actions("slurm", program)
    compared["yardstick"] = lambda: live.run_all(yardsticks.plain())
    compared["peer"] = lambda: live.run_all(yardsticks.peer())
    pid = int((Path(os.environ["SLURM_CONF"]).parent.parent / "run/slurmctld.pid").read_text())
    found = defaultdict(Counter)
    rounds = sized(10, 1)  # Each optional query but the hourly one comes due in ten polls.
    # They take turns, so that the machine's other load is the same for each.
    for _ in range(rounds):
        for what, action in compared.items():
            served, seconds = _served(), own_cpu_of(pid)
            found["cpu"][what] += cpu_of(action) / rounds
            found["server"][what] += max(own_cpu_of(pid) - seconds, 0.001) / rounds
            found["requests"][what] += _requests_since(served) / rounds
    return found


def _requests():
    """The mean over the polls of an hour, the first one included."""
    polls, collector, before = sized(120, 20), live.Collector("slurm"), _served()
    for _ in range(polls):
        collector.poll()
    return _requests_since(before) / polls


def _job(program, number):
    """The mean CPU with its commands and without, and how often all jobs were listed."""
    rounds, before = sized(20, 1), _served()
    argv = [program, "job", "--backend", "slurm", number]
    costs = [cost_of(argv) for _ in range(rounds)]
    cpu, own_cpu = sum(each.cpu for each in costs), sum(each.own_cpu for each in costs)
    return cpu / rounds, own_cpu / rounds, (_served() - before)["JOB_INFO"]


if __name__ == "__main__":
    measurement = {"polls": _polls, "requests": _requests, "job": _job}[sys.argv[1]]
    print(json.dumps(measurement(*sys.argv[2:])))
