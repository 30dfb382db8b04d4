"""What a poll costs on a real Slurm and a real Grid Engine, with a queue whose jobs differ."""

import gc
import json
import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path
from unittest import mock

from benchmarks import yardsticks
from benchmarks.measure import cpu_of, report
from gmond_batch import backends
from gmond_batch.model import Cause
from gmond_batch.poller import Poller
from gmond_batch.runner.live import Live
from gmond_batch.settings import Settings
from tests.lab import lab
from tests.support import ROOT

#: Enough for each of Slurm's optional queries but the hourly one. qconf does not come due.
ROUNDS = 10
#: With these, fair share is asked for too.
FLAGS = ("--top-users=10", "--top-accounts=10")
SETTINGS = Settings(top_users=10, top_accounts=10)
#: A job that waits for room, of which `why` has the most to say.
TOO_LARGE = ("-p", "gpu", "-N", "500", "--gres=gpu:4", "-D", "/", "--wrap", "true")


def slurm(site):
    with mock.patch.dict(os.environ, FAIR_SHARE="1"), lab("slurm", 2000) as cluster:
        for jobs in _growing(cluster):
            waiting = cluster.run("sbatch", "--parsable", *TOO_LARGE, user="user1").stdout.strip()
            found = _measured(cluster, "slurm", site)
            cluster.run("scancel", waiting)  # It would keep the next load's jobs from starting.
            cpu, server, requests = found["cpu"], found["server"], found["requests"]
            show = _reporter("slurm", jobs)
            show("CPU of the yardstick, squeue and sinfo", cpu["yardstick"], "s")
            show("the running collector, over that", cpu["running"] / cpu["yardstick"], most=1.25)
            show("a cold gmond-batch metrics, over that", cpu["cold"] / cpu["yardstick"], most=1.5)
            show("CPU of the peer's commands", cpu["peer"], "s")
            show("a cold gmond-batch metrics, over that", cpu["cold"] / cpu["peer"], most=0.75)
            show("why for one job, over a cold poll", cpu["why"] / cpu["cold"], most=1)
            show("slurmctld's CPU for the peer", server["peer"], "s")
            show("for a poll, over that", server["running"] / server["peer"], most=0.6)
            show("for a cold poll, over that", server["cold"] / server["peer"], most=0.6)
            show("requests of the peer", requests["peer"], "")
            show("requests of a cold poll", requests["cold"], "")
            show("requests of a poll, on average", requests["running"], "", most=7)


def gridengine(site):
    with lab("gridengine", 200) as cell:
        for jobs in _growing(cell):
            cpu = _measured(cell, "gridengine", site)["cpu"]
            show = _reporter("gridengine", jobs)
            show("CPU of the commands alone", cpu["commands"], "s")
            show("the running collector, over that", cpu["running"] / cpu["commands"], most=2)
            show("a cold gmond-batch metrics, over that", cpu["cold"] / cpu["commands"])
            show("why for one job, over a cold poll", cpu["why"] / cpu["cold"], most=1)


def _growing(cluster):
    for more, jobs in [(5_000, 5_000), (45_000, 50_000)]:
        with mock.patch.dict(os.environ, VARIED="1"):
            cluster.control("load", more)
        yield jobs


def _reporter(name, jobs):
    def show(what, value, unit="times", most=None):
        report(f"{name}, {jobs:,} jobs: {what}", value, unit, most=most if jobs == 50_000 else None)

    return show


def _measured(cluster, name, site):
    argv = (sys.executable, "-m", __name__, name, site.command)
    return json.loads(cluster.run(*argv, cwd=ROOT, timeout=1800).stdout)


# Inside the lab


class Hurried(Live):
    """Its clock says that a whole interval passes between polls, so that each part comes due."""

    def __init__(self):
        super().__init__(SETTINGS)
        self.polls = 0
        self.commands = []

    def elapsed(self):
        return self.polls * SETTINGS.refresh_rate

    def start(self, command):
        self.commands.append((command.argv, self._environment(command.env)))
        return super().start(command)


def _run(commands):
    for argv, env in commands:
        subprocess.run(argv, env=env, stdout=subprocess.DEVNULL, check=True)


def _actions(name, program):
    gc.set_threshold(200_000)  # As the command does.
    runner = Hurried()
    scope = backends.Scope(brief=True)
    poller = Poller(name, backends.create(name, runner, SETTINGS), SETTINGS, scope=scope)

    def running():
        runner.polls += 1
        runner.commands.clear()
        outcome = poller.poll()
        assert outcome.ok and not outcome.errors, outcome.error or outcome.errors
        return outcome.snapshot

    running()
    waiting = [job.id for job in running().jobs if job.cause is Cause.CAPACITY][-1]
    usual_commands = list(runner.commands)
    actions = {
        "running": running,
        "cold": lambda: _run([([program, "metrics", "--backend", name, *FLAGS], None)]),
        "why": lambda: _run([([program, "why", "--backend", name, waiting], None)]),
    }
    if name == "slurm":
        actions["yardstick"] = lambda: _run(yardsticks.released())
        actions["peer"] = lambda: _run(yardsticks.peer())
    else:
        actions["commands"] = lambda: _run(usual_commands)
    return actions


def _slurmctld():
    """Its CPU seconds so far, and the requests for information that it has served."""
    said = subprocess.run(["sdiag"], capture_output=True, text=True, check=True).stdout
    counts = re.findall(r"REQUEST_(?:\w*_INFO\w*|PING) .* count:(\d+)", said)
    pid = (Path(os.environ["SLURM_CONF"]).parent.parent / "run/slurmctld.pid").read_text().strip()
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK"), sum(map(int, counts))


def costs(name, program):
    """Print the mean cost of each action."""
    actions = _actions(name, program)
    server_so_far = _slurmctld if name == "slurm" else lambda: (0, 0)
    cpu, server, requests = Counter(), Counter(), Counter()
    # They take turns, so that the machine's other load is the same for each.
    for _ in range(ROUNDS):
        for what, action in actions.items():
            seconds, served = server_so_far()
            cpu[what] += cpu_of(action) / ROUNDS
            seconds_after, served_after = server_so_far()
            server[what] += (seconds_after - seconds) / ROUNDS
            requests[what] += (served_after - served - 1) / ROUNDS  # One is our own sdiag.
    found = {"cpu": cpu, "server": server, "requests": requests}
    print(json.dumps(found if name == "slurm" else {"cpu": cpu}))


if __name__ == "__main__":
    costs(*sys.argv[1:])
