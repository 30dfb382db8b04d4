"""A made-up week of jobs, written into the database of a Slurm lab.

As root, `python -m tests.grid.usage.week` records it anew for `usage --by user --demo`.
"""

import json
import random
import shutil
import time
from typing import NamedTuple

from gmond_batch.backends.slurm.history.runs import FIELDS
from gmond_batch.runner.recording import DEMO
from tests.grid.usage.support import DAY, HOUR
from tests.lab import lab

#: The lab's CPUs, and how long before the week its history begins.
CPUS, LEAD = 192, 3 * DAY
ACCOUNTS = {"user1": "proj1", "user2": "proj1", "user3": "proj2", "user4": "proj2"}
#: Slurm's numbers for the lab's GPU types, a node for each type, and Slurm's numbers for states.
GPU_TYPES = {"a100": 1002, "v100": 1003}
GPU_NODES = {"a100": "node009", "v100": "node010", "": "node011"}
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
    #: The share of its memory, 2 GiB for each CPU, that it used.
    memory: float = 0.5
    gpu_type: str = "a100"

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
            memory = 1 if state == "oom" else min(spent * 0.6 + 0.1, 1)
            kind = "v100" if cards == 2 and number % 2 else "a100"
            yield Job(
                user, queue, width, cards, start, end, wait, state, spent, (0, 0), memory, kind
            )


def abandoned(now):
    """Jobs that were cancelled while they waited."""
    for hours in (30, 75, 110):
        yield Job("user3", "gpu", 8, 4, 0, now - hours * HOUR, 9 * HOUR, "cancelled")


def store(running, found, now, days=7):
    """Write the jobs, and let slurmdbd sum them up for sreport."""
    first = now - days * DAY - LEAD
    sql(running, f"UPDATE lab_event_table SET time_start = {first} WHERE node_name = ''")
    insert_jobs(running, found, 1001)
    running.run("sacctmgr", "-i", "rollup", f"uts{first}", f"uts{now}")


def sql(running, *statements):
    client = ["mariadb", "--no-defaults", "-S", running.home / "run/db", "slurm_acct_db"]
    running.run(*client, input=";\n".join(["SET sql_mode = ''", *statements]))


def insert_jobs(running, found, first_number):
    statements = []

    def insert(table, **values):
        columns = ", ".join(f"`{name}` = {value}" for name, value in values.items())
        statements.append(f"INSERT INTO lab_{table}_table SET {columns}")

    for number, job in enumerate(found, first_number):
        association = f"(SELECT id_assoc FROM lab_assoc_table WHERE user = '{job.user}')"
        typed = f",{GPU_TYPES[job.gpu_type]}={job.gpus}" if job.gpu_type else ""
        cards = f",1001={job.gpus}{typed}" if job.gpus else ""
        resources = f"'1={job.cpus},2={job.cpus * 2048},4=1{cards}'"
        node = GPU_NODES[job.gpu_type] if job.gpus else "node001"
        eligible = (job.start or job.end) - job.wait
        shared = {
            "job_db_inx": number,
            "time_start": job.start,
            "time_end": job.end,
            "time_suspended": job.paused,
            "state": STATES[job.state],
            "tres_alloc": resources if job.start else "''",
            "nodelist": f"'{node}'" if job.start else "'None assigned'",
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
            time_submit=eligible - 600,
            time_eligible=eligible,
            tres_req=resources,
            timelimit=7 * 24 * 60,
            id_array_task=2**32 - 2,
        )
        if job.start and job.end:
            spent = round((job.end - job.start - job.paused) * job.cpus * job.efficiency)
            used = f"'1={spent * 1000},2={round(job.cpus * 2**31 * job.memory)}'"
            batch = {"id_step": -5, "step_name": "'batch'", "step_het_comp": 2**32 - 2}
            insert("step", **shared, **batch, user_sec=spent, tres_usage_in_tot=used)
        if job.paused:
            since, until = job.pause
            insert(
                "suspend", job_db_inx=number, id_assoc=association, time_start=since, time_end=until
            )
    sql(running, *statements)


def record(running, now, manifest_path=DEMO / "accounting" / "week.json"):
    folder, separator = manifest_path.parent, "|"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()

    def reply(file, *command, fields=""):
        if fields:
            command += ("-anpD", "--noconvert", "-S2001-01-01", f"-o{fields.replace(' ', ',')}")
        (folder / file).write_text(running.run("env", "SLURM_TIME_FORMAT=%s", *command).stdout)
        notes = {"notes": {"separator": separator, "fields": fields.split()}} if fields else {}
        return {"file": file, **notes}

    def settings(file, program, *names):
        return reply(file, "sh", "-c", f"{program} show config | grep -E '^({'|'.join(names)})'")

    # The reader picks from a list the runs of its period, so one list answers every question.
    listing = reply("sacct.txt", "sacct", fields=" ".join(FIELDS))
    events = ("show", "event", "event=cluster", "All_Time", "format=Start,End,TRES")
    # The controller has never heard of these jobs, so its list is made from the database's.
    running_jobs = "sacct -anXP -s R -o JobIDRaw,Start,User | sed 's/|/ R /; s/|/ /'"
    replies = {
        **dict.fromkeys(("ended-runs", "whole-runs", "crossing"), listing),
        "sizes": reply("sacctmgr-events.txt", "sacctmgr", "-nP", *events),
        "accounting-config": settings("sacctmgr-config.txt", "sacctmgr", "Private", "Purge"),
        "config": settings("scontrol-config.txt", "scontrol", "JobAcct", "GresTypes", "Private"),
        "node-gpus": reply("sinfo.txt", "sinfo", "-aho", "%N %G"),
        "listed-jobs": reply("squeue.txt", "sh", "-c", running_jobs),
        "diagnosis": reply("sdiag.txt", "sh", "-c", "sdiag | grep -e 'output at' -e 'DBD Agent'"),
    }
    manifest = {"format": 1, "backend": "slurm", "clock": now, "user": "root", "replies": replies}
    manifest_path.write_text(json.dumps(manifest) + "\n")


if __name__ == "__main__":
    with lab("slurm") as cluster:
        moment = int(time.time())
        store(cluster, [*jobs(moment), *abandoned(moment)], moment)
        record(cluster, int(time.time()))
