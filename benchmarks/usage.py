"""What `usage --by` and `report` cost over a month of unlike runs in a real slurmdbd.

The yardstick is one sacct that lists the same runs with their steps, and the fields that the totals
rest on. Our figures include the commands that we run.
"""

import json
import sys
import time

from benchmarks import measure
from tests.lab import lab

SPAN = 30 * 86400
FIELDS = (
    "JobIDRaw,User,Account,Partition,State,Submit,Eligible,Start,End,ElapsedRaw,AllocTRES,"
    "TotalCPU,TRESUsageInTot"
)

# Each `crc32` is a stable random number of run `seq`. A tenth of the runs have GPUs, a tenth fail,
# a third have a step of srun, and they last from a minute to two days.
RUNS = """
SET sql_mode = '';
TRUNCATE lab_job_table; TRUNCATE lab_step_table;
UPDATE lab_event_table SET time_start = {origin} - 3 * 86400 WHERE node_name = '';
INSERT INTO lab_job_table (
    job_db_inx, id_job, id_user, id_group, id_assoc, account, `partition`, job_name, state,
    exit_code, time_submit, time_eligible, time_start, time_end, timelimit, nodelist, nodes_alloc,
    tres_alloc, tres_req, het_job_offset, id_array_task)
SELECT seq, seq, 61001 + who, 61001 + who, id_assoc, concat('project', crc32(seq + 1) % 40),
    if(gpus, 'gpu', 'batch'), concat('sim_', seq), if(seq % 10 = 3, 5, 3), 256 * (seq % 10 = 3),
    ended - wall - wait, ended - wall - wait, ended - wall, ended, wall DIV 30,
    concat('node', lpad(1 + crc32(seq + 2) % 999, 3, '0')), 1, tres, tres, 4294967294, 4294967294
FROM (
    SELECT *, concat('1=', cpus, ',2=', cpus * 500 * (1 + crc32(seq + 3) % 16), ',4=1',
        if(gpus, concat(',1001=', gpus, ',1002=', gpus), '')) AS tres
    FROM (
        SELECT seq, crc32(seq + 4) % 4 AS who, 1 << crc32(seq + 5) % 7 AS cpus,
            if(seq % 10, 0, 1 + crc32(seq + 6) % 4) AS gpus, crc32(seq + 7) % 20000 AS wait,
            floor(60 * pow(2880, crc32(seq + 8) / 4294967296)) AS wall,
            {origin} + seq * {span} DIV {runs} AS ended
        FROM seq_1_to_{runs}) AS drawn) AS runs
JOIN lab_assoc_table ON user = concat('user', who + 1);
INSERT INTO lab_step_table (
    job_db_inx, id_step, step_het_comp, step_name, state, exit_code, time_start, time_end, nodelist,
    nodes_alloc, task_cnt, tres_alloc, user_sec, user_usec, tres_usage_in_tot, tres_usage_in_max)
SELECT job_db_inx, step, 4294967294, if(step, 'batch', 'sim'), state, exit_code, time_start,
    time_end, nodelist, 1, 1, tres_alloc, spent, crc32(job_db_inx) % 1000000, used, used
FROM (
    SELECT *, concat('1=', spent * 1000, ',2=', 4096 * (crc32(spent) % 100000),
        ',3=0,6=', crc32(job_db_inx), ',7=', crc32(job_db_inx + 9), ',8=0') AS used
    FROM (
        SELECT *, (time_end - time_start) * (crc32(concat(id_job, step)) % 50) DIV 100 AS spent
        FROM lab_job_table JOIN (SELECT -5 AS step UNION SELECT 0) AS steps
        WHERE step OR job_db_inx % 3 = 0) AS drawn) AS steps;
"""


def usage(site):
    runs = measure.sized(100_000, 1000)
    with lab("slurm") as cluster:
        period = fill(cluster, runs)
        # sacct goes first and last, so that a change in the machine's load meets both sides.
        first = yardstick(cluster, *period)
        ours = {name: ask(cluster, site, runs, *period) for name, ask in COMMANDS.items()}
        last = yardstick(cluster, *period)
    wall, cpu = (first.wall + last.wall) / 2, (first.cpu + last.cpu) / 2
    measure.report(f"sacct, {runs:,} runs: wall time", wall, "s")
    measure.report(f"sacct, {runs:,} runs: CPU", cpu, "s")
    for name, found in ours.items():
        what = f"{name}, {runs:,} runs:"
        measure.report(f"{what} wall time over sacct's", found.wall / wall, "times", most=1.25)
        measure.report(f"{what} CPU over sacct's", found.cpu / cpu, "times", most=5)
        measure.report(f"{what} peak", found.megabytes, "MB")


def usage_growth(site):
    few, many = sizes = measure.sized((100_000, 1_000_000), (200, 2000))
    costs = {}
    with lab("slurm") as cluster:
        for runs in sizes:
            period = fill(cluster, runs)
            for name, ask in COMMANDS.items():
                costs[name, runs] = ask(cluster, site, runs, *period)
    for name in COMMANDS:
        what, small, large = f"{name}, {many:,} runs:", costs[name, few], costs[name, many]
        measure.report(f"{what} CPU over that of {few:,}", large.cpu / small.cpu, "times", most=12)
        measure.report(f"{what} peak", large.megabytes, "MB", most=300)


def cost(cluster, output, *command):
    """Run a command in the lab, with its output in a file."""
    return measure.cost_of(cluster.argv(*command), output, cwd="/")


def fill(cluster, runs):
    """Replace the database's runs, and return a period in which all of them ended."""
    origin = int(time.time()) - SPAN - 3600
    client = ["mariadb", "--no-defaults", "-S", cluster.home / "run/db", "slurm_acct_db"]
    cluster.run(*client, "-e", "SET GLOBAL innodb_buffer_pool_size = 2000000000")
    cluster.run(*client, input=RUNS.format(origin=origin, span=SPAN, runs=runs), timeout=3600)
    return origin, origin + SPAN + 1


def totals(cluster, site, runs, since, until):
    output = cluster.folder / "totals"
    flags = ["--by", "account,user", "--format", "json", "--since", since, "--until", until]
    found = cost(cluster, output, site.command, "usage", *flags)
    if (counted := json.loads(output.read_text())["total"]["jobs"]) != runs:
        sys.exit(f"the totals have {counted} of {runs} jobs")
    return found


def report(cluster, site, runs, since, until):
    output, flags = cluster.folder / "report", ["--since", since, "--until", until]
    found = cost(cluster, output, site.command, "report", *flags)
    if f"{runs:,} jobs ended in the period" not in output.read_text():
        sys.exit(f"the report does not have all {runs} jobs")
    return found


COMMANDS = {"usage --by": totals, "report": report}


def yardstick(cluster, since, until):
    listing = ["sacct", "-anPD", "--noconvert", f"-Suts{since}", f"-Euts{until}", "-o", FIELDS]
    return cost(cluster, cluster.folder / "listing", *listing)
