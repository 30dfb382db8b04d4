"""What a poll costs on a real Slurm and a real Grid Engine."""

import gc
import json
import re
import statistics
import subprocess
import sys

from benchmarks.measure import cpu_of, report
from gmond_batch import backends
from gmond_batch.collector.poller import Poller
from gmond_batch.commands.live import Live
from gmond_batch.settings import Settings
from tests.lab import lab
from tests.support import ROOT

ROUNDS = 9


def slurm(site):
    with lab("slurm", 2000) as cluster:
        for jobs in _growing(cluster):
            _costs(cluster, site, "slurm", jobs, (1.5, 1.75) if jobs == 50_000 else (None, None))
        cluster.run("sdiag", "--reset")
        _inside(cluster, "polls", "slurm")
        counts = dict(re.findall(r"REQUEST_(\w+) .* count:(\d+)", cluster.run("sdiag").stdout))
        # sdiag's own requests, and the hourly look at the configuration, are not a poll's.
        others = ("STATS_INFO", "BUILD_INFO", "PING")
        polls = [int(n) for kind, n in counts.items() if kind not in others]
        report("slurm: requests to slurmctld for a poll", sum(polls) / ROUNDS, most=4)


def gridengine(site):
    with lab("gridengine", 200) as cell:
        for jobs in _growing(cell):
            _costs(cell, site, "gridengine", jobs, (2, 2) if jobs == 50_000 else (None, None))


def _growing(cluster):
    for more, jobs in [(5_000, 5_000), (45_000, 50_000)]:
        cluster.control("load", more)
        yield jobs


def _costs(cluster, site, name, jobs, targets):
    alone, running, cold = json.loads(_inside(cluster, "costs", name, site.command))
    where = f"{name}, {jobs:,} jobs:"
    report(f"{where} CPU of the commands alone", alone, "s")
    report(f"{where} a poll in the running collector, over that", running, "times", most=targets[0])
    report(f"{where} a cold gmond-batch metrics, over that", cold, "times", most=targets[1])


def _inside(cluster, *arguments):
    return cluster.run(sys.executable, "-m", __name__, *arguments, cwd=ROOT, timeout=900).stdout


# Inside the lab


class Watched(Live):
    def start(self, command):
        self.commands.append((command.argv, self._environment(command.env)))
        return super().start(command)


def _poller(name):
    gc.set_threshold(200_000)  # As the command does.
    runner = Watched(Settings())
    runner.commands = []
    return Poller(name, backends.create(name, runner, Settings()), Settings()), runner


def polls(name):
    poller, _ = _poller(name)
    assert all(poller.poll().ok for _ in range(ROUNDS))


def costs(name, program):
    poller, runner = _poller(name)
    assert poller.poll().ok
    runner.commands.clear()
    assert poller.poll().ok
    commands = list(runner.commands)

    def alone():
        for argv, env in commands:
            subprocess.run(argv, env=env, stdout=subprocess.DEVNULL, check=True)

    def running():
        assert poller.poll().ok

    def cold():
        argv = [program, "metrics", "--backend", name]
        subprocess.run(argv, stdout=subprocess.DEVNULL, check=True)

    # The three take turns, so that the machine's mood is the same for each ratio.
    rounds = [[cpu_of(action) for action in (alone, running, cold)] for _ in range(ROUNDS)]
    rows = [(base, warm / base, whole / base) for base, warm, whole in rounds]
    print(json.dumps([statistics.median(column) for column in zip(*rows)]))


if __name__ == "__main__":
    {"polls": polls, "costs": costs}[sys.argv[1]](*sys.argv[2:])
