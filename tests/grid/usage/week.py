"""A made-up week of jobs, written into the database of a Slurm lab.

As root, `python -m tests.grid.usage.week` records it anew for `usage --by user --demo`.
"""

import json
import random
import shutil
import time
from typing import NamedTuple

from gmond_batch.backends.slurm.history.books import History
from gmond_batch.runner.recording import DEMO
from tests.grid.usage.support import DAY, HOUR
from tests.lab import lab

#: The lab's CPUs, and how long before the week its history begins.
CPUS, LEAD = 192, 3 * DAY
ACCOUNTS = {"user1": "proj1", "user2": "proj1", "user3": "proj2", "user4": "proj2"}
#: Slurm's numbers for them.
STATES = {"running": 1, "completed": 3, "cancelled": 4, "failed": 5, "timeout": 6, "oom": 11}


class Job(NamedTuple):
    user: str
    queue: str
    cpus: int
    gpus: int
    start: int
    #: 0 while it runs.
    end: int
    wait: int = 0
    state: str = "completed"
    #: The share of its CPUs' time that it spent.
    efficiency: float = 0.5
    #: From when to when it was suspended.
    pause: tuple = (0, 0)

    @property
    def account(self):
        return ACCOUNTS[self.user]

    @property
    def paused(self):
        return self.pause[1] - self.pause[0]


def jobs(now):
    """Wide and efficient, many and failing, on GPUs, and wasteful: one habit for each user."""
    chance = random.Random(7)
    habits = [
        ("user1", "batch", 14, (32, 48, 64), (0,), 30, 0.92, 0.05),
        ("user2", "debug", 30, (1, 2, 4), (0,), 1, 0.7, 0.3),
        ("user3", "gpu", 22, (4, 8), (2, 4), 24, 0.45, 0.1),
        ("user4", "batch", 12, (16, 32), (0,), 26, 0.08, 0.1),
    ]
    for user, queue, count, cpus, gpus, hours, efficiency, failing in habits:
        for number in range(count):
            start = now - 8 * DAY + (8 * DAY * number + chance.randrange(6 * DAY)) // count
            end = start + chance.randint(hours * HOUR // 3, hours * HOUR)
            bad = chance.choice(["failed", "failed", "oom", "timeout", "cancelled"])
            state = bad if chance.random() < failing else "completed"
            if end >= now:
                end, state = 0, "running"
            width, cards = chance.choice(cpus), chance.choice(gpus)
            wait = chance.randint(5, 150) * width * (1 + 10 * cards)
            spent = efficiency * chance.uniform(0.93, 1.07)
            yield Job(user, queue, width, cards, start, end, wait, state, spent)


def store(running, found, now):
    """Write the jobs, and let slurmdbd sum them up for sreport."""
    first = now - 7 * DAY - LEAD
    statements = [f"UPDATE lab_event_table SET time_start = {first} WHERE node_name = ''"]

    def insert(table, **values):
        columns = ", ".join(f"`{name}` = {value}" for name, value in values.items())
        statements.append(f"INSERT INTO lab_{table}_table SET {columns}")

    for number, job in enumerate(found, 1001):
        association = f"(SELECT id_assoc FROM lab_assoc_table WHERE user = '{job.user}')"
        resources = f"'1={job.cpus},4=1" + (f",1001={job.gpus}'" if job.gpus else "'")
        shared = {
            "job_db_inx": number,
            "time_start": job.start,
            "time_end": job.end,
            "time_suspended": job.paused,
            "state": STATES[job.state],
            "tres_alloc": resources,
            "nodelist": "'node001'",
            "nodes_alloc": 1,
            "exit_code": 256 if job.state == "failed" else 0,
        }
        insert(
            "job",
            **shared,
            id_job=number,
            id_assoc=association,
            id_user=61000 + int(job.user[-1]),
            id_group=61000 + int(job.user[-1]),
            account=f"'{job.account}'",
            partition=f"'{job.queue}'",
            job_name="'sim'",
            het_job_offset=2**32 - 2,
            time_submit=job.start - job.wait - 600,
            time_eligible=job.start - job.wait,
        )
        if job.end:
            spent = round((job.end - job.start - job.paused) * job.cpus * job.efficiency)
            insert("step", **shared, id_step=-5, step_name="'batch'", user_sec=spent)
        if job.paused:
            since, until = job.pause
            insert(
                "suspend", job_db_inx=number, id_assoc=association, time_start=since, time_end=until
            )
    client = ["mariadb", "--no-defaults", "-S", running.home / "run/db", "slurm_acct_db"]
    running.run(*client, input=";\n".join(["SET sql_mode = ''", *statements]))
    running.run("sacctmgr", "-i", "rollup", f"uts{first}", f"uts{now}")


def record(running, now):
    folder, separator = DEMO / "accounting", "|"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()

    def reply(file, *command, fields=""):
        if fields:
            command += ("-anpD", "--noconvert", "-S2001-01-01", f"-o{fields.replace(' ', ',')}")
        (folder / file).write_text(running.run("env", "SLURM_TIME_FORMAT=%s", *command).stdout)
        notes = {"notes": {"separator": separator, "fields": fields.split()}} if fields else {}
        return {"file": file, **notes}

    # The reader picks from a list the runs of its period, so one list answers every question.
    listing = reply("sacct-jobs.txt", "sacct", "-X", fields=History.run_fields)
    used = "DBIndex JobIDRaw End UserCPU SystemCPU MaxRSS"
    events = ("show", "event", "event=cluster", "All_Time", "format=Start,End,TRES")
    replies = {
        "ended": listing,
        "crossing": listing,
        "usage": reply("sacct-usage.txt", "sacct", fields=used),
        "sizes": reply("sacctmgr-events.txt", "sacctmgr", "-nP", *events),
        "resources": reply(
            "sacctmgr-tres.txt", "sacctmgr", "-nP", "show", "tres", "format=Type,Name"
        ),
        "diagnosis": reply("sdiag.txt", "sh", "-c", "sdiag | grep -e 'output at' -e 'DBD Agent'"),
        "unsettled": {},
    }
    manifest = {"format": 1, "backend": "slurm", "clock": now, "user": "root", "replies": replies}
    (folder / "week.json").write_text(json.dumps(manifest, indent=1) + "\n")


if __name__ == "__main__":
    with lab("slurm") as cluster:
        moment = int(time.time())
        store(cluster, jobs(moment), moment)
        record(cluster, int(time.time()))
