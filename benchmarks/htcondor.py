"""What a poll costs on a real HTCondor pool, with 10,000 jobs that differ."""

import random

from benchmarks import live
from benchmarks.measure import sized
from tests.backends.htcondor.pool import FIGURES, Pool
from tests.lab import lab

SUBMISSIONS = 40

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
    jobs = sized(10_000, 200)
    with lab("htcondor") as running:
        pool = Pool(running, site.command)
        pool.fill()
        _load(running, jobs)
        pool.shows({"jobs_pending": FIGURES["jobs_pending"] + jobs})
        live.beside_its_commands(running, "htcondor", jobs, site, most=1.5)


def _load(pool, jobs):
    """Jobs that never start, each with its own memory, as workflow managers submit them."""
    chance = random.Random(1)
    for step in range(SUBMISSIONS):
        rows = (
            f"{chance.choice([1, 1, 2, 4, 8])} {int(step % 4 == 0)} {chance.randrange(500, 64_000)}"
            for _ in range(jobs // SUBMISSIONS)
        )
        text = SUBMIT_FILE.format(
            group=1 + step % 2, hold=step % 10 == 0, step=step, rows="\n".join(rows)
        )
        command = ["condor_submit", "-terse", "-name", chance.choice(["head.lab", "sub2.lab"]), "-"]
        pool.run(*command, user=f"user{chance.randint(1, 4)}", input=text, cwd=pool.home / "home")
