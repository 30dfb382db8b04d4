"""The demo's ended jobs, and what all its jobs used.

Each job really ends in its way on the lab's Slurm, within seconds. Its times and its use are then
made up, as are the archive's records, so that it is long enough to be judged.
"""

from typing import NamedTuple

from gmond_batch.readings.archive import wire
from gmond_batch.readings.archive.record import CardSums, RunRecord
from gmond_batch.readings.archive.store import RunKey, Stored
from tests.support import wait_for

HOUR, GIB = 3600, 1 << 30
#: These jobs come before the scene's, which begin at 112.
CONFIGURATION = """
FirstJobId=88
MinJobAge=10
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
SchedulerParameters=bf_interval=1,sched_interval=1,batch_sched_delay=0
"""
SLEEP = "sleep 3000"
TASKS = "case $SLURM_ARRAY_TASK_ID in 3|4|7) exit 1; esac"
#: A requeued job would wait for days, until its credential expires. So this job runs in its place,
#: and gets the number and the name of the job before it.
AGAIN = "dock-again"
#: Each job's user, options and script.
JOBS = {
    "align": ("user1", "-w node003 -c16 --mem=60G -t 1-0", "true"),
    "relax": ("user3", "-w node002 -c8 --mem=16G -t 6:00:00", "true"),
    "genome": ("user1", "-w node002 -c4 --mem=8G -t 12:00:00", "kill -KILL $$"),
    "anneal": ("user2", "-w node007 -c4 --mem=8G -t 4:00:00", SLEEP),
    "plot": ("user1", "-w node002 --mem=2G -t 30", "no-such-program"),
    "solver": ("user3", "-w node002 -c2 --mem=4G -t 2:00:00", "kill -SEGV $$"),
    "trial": ("user2", "-w node007 -c2 --mem=4G -t 8:00:00", SLEEP),
    "crawl": ("user4", "-w node007 -c2 --mem=4G -t 8:00:00", SLEEP),
    "climate": ("user3", "-w node005 -c8 --mem=16G -t 12:00:00 --no-requeue", SLEEP),
    "dock": ("user1", "-w node005 -c4 --mem=8G -t 5:00:00 --no-requeue", SLEEP),
    AGAIN: ("user1", "-w node004 -c4 --mem=8G -t 5:00:00", "true"),
    "filler": ("user4", "-w node006 -c16 --mem=16G -t 8:00:00", SLEEP),
    "pretrain": ("user1", "-p gpu -w node012 -c8 --mem=32G --gres=gpu:4 -t 10:00:00", "true"),
    "grid": ("user1", "-w node001 --mem=4G -t 1:00:00 -a 1-8", TASKS),
}
URGENT = ("user2", "-p debug -w node006 -c16 --mem=16G -t 30", "true")


class Past(NamedTuple):
    hours_ago: float
    hours: float


#: When each job ended, and for how long it ran. A run that a node's failure ended is "lost".
TIMES = {
    "align": Past(17, 3.2),
    "relax": Past(14, 4.6),
    "genome": Past(12, 1.4),
    "anneal": Past(11, 4),
    "plot": Past(10.5, 0.001),
    "solver": Past(10, 0.4),
    "trial": Past(9.5, 0.7),
    "crawl": Past(9, 1.1),
    "climate lost": Past(9, 2.5),
    "dock lost": Past(9, 1.2),
    "dock": Past(5.4, 3.4),
    "filler": Past(6.6, 1.5),
    "urgent": Past(6.2, 0.4),
    "pretrain": Past(6, 7.5),
    "grid": Past(2, 0.6),
}
#: The mean of each job's busy CPUs, and its peak in GiB. Those that run agree with readings.out.
USE = {
    "align": (1.9, 5.1),
    "relax": (7.8, 11.5),
    "genome": (3.7, 8.2),
    "anneal": (3.9, 5),
    "plot": (0.1, 0.01),
    "solver": (1.9, 2.2),
    "trial": (1.8, 2),
    "crawl": (0.4, 1),
    "climate": (7.7, 12),
    "dock": (3.8, 6),
    "filler": (15.5, 9),
    "urgent": (15, 10),
    "pretrain": (5.5, 21),
    "grid": (0.95, 2.6),
    "train": (0.9, 6),
    "lattice": (1, 2),
    "post": (2.9, 2),
    "probe": (0.7, 1.2),
}
#: For each card of a job: its index, its mean use, and for how many hours it has now been idle.
CARDS = {
    "pretrain": [(0, 0.92, 0), (1, 0.9, 0), (2, 0, 7.5), (3, 0, 7.5)],
    "train": [(index, 0.9, 26.3) for index in range(4)],
    "notebook": [(0, 0, 5)],
    "render": [(1, 0.8, 0), (2, 0.75, 0)],
}


def run_jobs(scene, travel):
    """Let each job end. `travel` restarts the controller with its clock set back."""
    conf = scene.lab.home / "etc/slurm.conf"
    usual = conf.read_text()
    conf.write_text(usual + CONFIGURATION)
    travel(36 * HOUR)
    for name, job in JOBS.items():
        scene.submit(name, *job)

    def are(state, *names):
        return lambda: all(scene.queue()[name].startswith(state) for name in names)

    sleepers = ("anneal", "trial", "crawl", "climate", "dock", "filler")
    wait_for(are("RUNNING", *sleepers), "the jobs to start")
    wait_for(lambda: len(scene.lab.pids("sleep")) > len(sleepers), "their scripts to start")
    scene.lab.run("scancel", scene.ids["trial"], user="user2")
    scene.lab.run("scancel", scene.ids["crawl"])
    scene.control("update NodeName=node005 State=down Reason=crash")
    scene.control("update PartitionName=debug PriorityTier=2")
    scene.submit("urgent", *URGENT)
    wait_for(are("COMPLETED", "urgent"), "the preemption")
    scene.control("update PartitionName=debug PriorityTier=1")
    scene.control("update NodeName=node005 State=resume")
    # A controller that restarts tells the database of its ended jobs again, without who ended them.
    wait_for(lambda: not {"trial", "crawl"} & set(scene.queue()), "the cancelled to be forgotten")
    travel(31 * HOUR)
    wait_for(lambda: not scene.queue(), "all jobs to end and be forgotten")
    conf.write_text(usual)


def stretched_sacct(reply, notes, now):
    """Give the rows of a reply their made-up times and use."""
    separator, fields = notes["separator"], notes["fields"]
    text = ""
    for line in reply.decode().splitlines():
        row = dict(zip(fields, line.split(separator)))
        is_step = "." in row.get("JobIDRaw", "")
        if not is_step:
            is_again = row.get("JobName") == AGAIN
            name = row["JobName"] = "dock" if is_again else row.get("JobName")
            past = TIMES.get(f"{name} lost" if row.get("State") == "NODE_FAIL" else name)
            use = USE.get(name)
            # The tasks of an array differ a little.
            scale = 1 - int(row.get("JobID", "").partition("_")[2] or 0) * 0.04 if past else 1
        if is_again:
            number, dot, step = row["JobIDRaw"].partition(".")
            row["JobID"] = row["JobIDRaw"] = f"{int(number) - 1}{dot}{step}"
        if past:
            end, wall = int(now - past.hours_ago * HOUR), round(past.hours * HOUR * scale)
            row |= {"Start": end - wall, "End": end, "ElapsedRaw": wall}
            row |= dict.fromkeys(["Submit", "Eligible"], end - wall - (0 if is_step else 240))
        if past and is_step:
            row |= {"TotalCPU": clock(use[0] * wall), "MaxRSS": int(use[1] * GIB * scale)}
            row["TRESUsageInTot"] = usage(use[0] * wall, use[1] * scale)
        text += "".join(f"{row[field]}{separator}" for field in fields) + "\n"
    return text.encode()


def sstat(runs):
    lines = (
        f"{run.serial}.batch|{usage(USE[run.name][0] * run.wall_seconds, USE[run.name][1])}\n"
        for run in runs
        if run.ended is None and run.name in USE
    )
    return "".join(lines).encode()


def usage(cpu_seconds, gibibytes):
    return f"cpu={clock(cpu_seconds)},mem={int(gibibytes * GIB)}"


def clock(seconds):
    days, rest = divmod(round(seconds), 24 * HOUR)
    return f"{days}-" * bool(days) + f"{rest // HOUR:02}:{rest // 60 % 60:02}:{rest % 60:02}"


def archive(runs):
    """The archive's reply for the jobs in `CARDS`."""
    return wire.encode(
        {
            RunKey.of(run.id, run.task, run.started): Stored(run.started, record_of(run).pack())
            for run in runs
            if run.name in CARDS
        }
    )


def record_of(run):
    record, wall = RunRecord(run.started, 300), run.wall_seconds
    record.advance(wall)
    record.gpus = run.gpus
    for index, share, idle_hours in CARDS[run.name]:
        card = CardSums(0, index)
        card.seen, card.idle = wall, min(idle_hours * HOUR, wall) if share else wall
        card.busy, card.used = share * (wall - card.idle), bool(share)
        card.memory_peak = 31 * GIB if share else 0
        record.cards.append(card)
        record.wasted += card.idle
    worked = wall - min(card.idle for card in record.cards)
    share = sum(card.busy for card in record.cards) / (worked * run.gpus) if worked else 0
    record.gpu_points.add(share, 0, worked / record.step)
    record.gpu_points.add(0, worked / record.step, wall / record.step)
    return record
