"""What a poll costs on a real HTCondor pool, with 10,000 jobs that differ."""

import gc
import json
import random
import subprocess
import sys
from collections import Counter

from benchmarks.measure import cpu_of, report
from gmond_batch import backends
from gmond_batch.poller import Poller
from gmond_batch.runner.live import Live
from gmond_batch.settings import Settings
from tests.backends.htcondor.pool import FIGURES, Pool
from tests.lab import lab
from tests.support import ROOT

JOBS = 10_000
SUBMISSIONS = 40
ROUNDS = 10
SETTINGS = Settings(top_users=10, top_accounts=10)

SUBMIT_FILE = """\
executable = /bin/sleep
requirements = TARGET.NoSuchThing =?= true
accounting_group = proj{group}
hold = {hold}
batch_name = step {step}
queue request_cpus, request_gpus, request_memory from (
{rows}
)
"""


def htcondor(site):
    with lab("htcondor") as running:
        pool = Pool(running, site.command)
        pool.fill()
        _load(running)
        pool.shows({"jobs_pending": FIGURES["jobs_pending"] + JOBS})
        argv = (sys.executable, "-m", __name__, site.command)
        cpu = json.loads(running.run(*argv, cwd=ROOT, timeout=900).stdout)
    where, alone = f"htcondor, {JOBS:,} jobs:", cpu["commands"]
    report(f"{where} CPU of the commands alone", alone, "s")
    report(f"{where} the running collector, over that", cpu["running"] / alone, "times", most=1.5)
    report(f"{where} a cold gmond-batch metrics, over that", cpu["cold"] / alone, "times")


def _load(pool):
    """Jobs that never start, each with its own memory, as workflow managers submit them."""
    chance = random.Random(1)
    for step in range(SUBMISSIONS):
        rows = (
            f"{chance.choice([1, 1, 2, 4, 8])} {int(step % 4 == 0)} {chance.randrange(500, 64_000)}"
            for _ in range(JOBS // SUBMISSIONS)
        )
        text = SUBMIT_FILE.format(
            group=1 + step % 2, hold=step % 10 == 0, step=step, rows="\n".join(rows)
        )
        command = ["condor_submit", "-terse", "-name", chance.choice(["head.lab", "sub2.lab"]), "-"]
        pool.run(*command, user=f"user{chance.randint(1, 4)}", input=text, cwd=pool.home / "home")


# Inside the lab


class Watched(Live):
    def __init__(self):
        super().__init__(SETTINGS)
        self.commands = []

    def start(self, command):
        self.commands.append(command.argv)
        return super().start(command)


def costs(program):
    """Print the mean CPU seconds of each way. They take turns, so that other load hits all."""
    gc.set_threshold(200_000)  # As the command does.
    runner = Watched()
    backend = backends.create("htcondor", runner, SETTINGS)
    poller = Poller("htcondor", backend, SETTINGS, scope=backends.Scope(brief=True))

    def running():
        runner.commands.clear()
        assert poller.poll().ok

    def run(commands):
        for argv in commands:
            subprocess.run(argv, stdout=subprocess.DEVNULL, check=True)

    running()
    actions = {
        "running": running,
        "commands": lambda: run(runner.commands),
        "cold": lambda: run([[program, "metrics", "--backend", "htcondor"]]),
    }
    cpu = Counter()
    for _ in range(ROUNDS):
        for what, action in actions.items():
            cpu[what] += cpu_of(action) / ROUNDS
    print(json.dumps(cpu))


if __name__ == "__main__":
    costs(*sys.argv[1:])
