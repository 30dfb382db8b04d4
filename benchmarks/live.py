"""What a poll costs on a real scheduler, with a queue whose jobs differ."""

import gc
import json
import subprocess
import sys
from collections import Counter

from benchmarks.measure import cpu_of, report, sized
from gmond_batch import backends
from gmond_batch.model import Cause
from gmond_batch.poller import Poller
from gmond_batch.runner.live import Live
from gmond_batch.settings import Settings
from tests.lab import lab
from tests.support import ROOT

#: With these, fair share is asked for too.
FLAGS = ("--top-users=10", "--top-accounts=10")
SETTINGS = Settings(top_users=10, top_accounts=10)


def gridengine(site):
    jobs = sized(50_000, 100)
    with lab("gridengine", sized(200, 4)) as cell:
        cell.control("load", jobs, VARIED="1")
        beside_its_commands(cell, "gridengine", jobs, site, most=2)


def beside_its_commands(cluster, name, jobs, site, most):
    """Report a poll's CPU as a multiple of that of the commands which it runs."""
    cpu = inside(cluster, __name__, name, site.command)
    where, alone = f"{name}, {jobs:,} jobs:", cpu["commands"]
    report(f"{where} CPU of the commands alone", alone, "s")
    report(f"{where} the running collector, over that", cpu["running"] / alone, "times", most=most)
    report(f"{where} a cold gmond-batch metrics, over that", cpu["cold"] / alone, "times")
    report(f"{where} why for one job, over a cold poll", cpu["why"] / cpu["cold"], "times")


def inside(cluster, module, *arguments):
    """Run a module of the benchmark in a lab, and return the JSON that it prints."""
    argv = (sys.executable, "-m", module, *arguments)
    return json.loads(cluster.run(*argv, cwd=ROOT, timeout=1800).stdout)


# Inside the lab


class Collector(Live):
    """Polls as a running collector does. By its clock, a whole interval passes between polls."""

    def __init__(self, name):
        super().__init__(SETTINGS)
        gc.set_threshold(200_000)  # As the command does.
        self._polls = 0
        #: The arguments and the environment of each command of the latest poll.
        self.commands = []
        backend = backends.create(name, self, SETTINGS)
        self._poller = Poller(name, backend, SETTINGS, scope=backends.Scope(brief=True))
        gc.freeze()  # As the collector does.

    def poll(self):
        self._polls += 1
        self.commands = []
        outcome = self._poller.poll()
        assert outcome.ok and not outcome.errors, outcome.error or outcome.errors
        return outcome.snapshot

    def elapsed(self):
        return self._polls * SETTINGS.refresh_rate

    def start(self, command):
        self.commands.append((command.argv, self._environment(command.env)))
        return super().start(command)


def run_all(commands):
    for argv, env in commands:
        subprocess.run(argv, env=env, stdout=subprocess.DEVNULL, check=True)


def actions(name, program):
    """The ways to ask a scheduler that are compared, by name."""
    collector = Collector(name)
    collector.poll()
    waiting = [job.id for job in collector.poll().jobs if job.cause is Cause.CAPACITY][-1]
    usual_commands = collector.commands
    return {
        "running": collector.poll,
        "commands": lambda: run_all(usual_commands),
        "cold": lambda: run_all([([program, "metrics", "--backend", name, *FLAGS], None)]),
        "why": lambda: run_all([([program, "why", "--backend", name, waiting], None)]),
    }


def _mean_cpu(name, program):
    compared, cpu, rounds = actions(name, program), Counter(), sized(5, 1)
    # They take turns, so that the machine's other load is the same for each.
    for _ in range(rounds):
        for what, action in compared.items():
            cpu[what] += cpu_of(action) / rounds
    return cpu


if __name__ == "__main__":
    print(json.dumps(_mean_cpu(*sys.argv[1:])))
