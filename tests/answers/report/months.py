"""Three made-up months of jobs, written into the database of a Slurm lab.

As root, `python -m tests.answers.report.months` records them anew for `report --demo`. What the
archive says of their GPUs is made up too.
"""

import json
import random
import time
from typing import NamedTuple

from gmond_batch import backends
from gmond_batch.cli.report import DEMO
from gmond_batch.model.history import HistoryQuery
from gmond_batch.readings.archive import wire
from gmond_batch.readings.archive.record import CardSums, RunRecord
from gmond_batch.readings.archive.store import RunKey, Stored
from gmond_batch.runner import recording
from gmond_batch.settings import Settings
from tests.grid.usage import week
from tests.grid.usage.support import DAY, HOUR
from tests.lab import lab

DAYS = 93


class Habit(NamedTuple):
    """One job after another. All habits together never need more than the lab has."""

    user: str
    queue: str
    cpus: tuple
    #: The longest job, and the longest pause after a job on the first and on the last day.
    hours: int
    pauses: tuple
    efficiency: float
    gpus: tuple = (0,)
    gpu_type: str = "a100"


HABITS = [
    Habit("user1", "batch", (48, 64, 64), 90, (16, 2), 0.92),
    Habit("user1", "batch", (16, 32, 32), 90, (40, 4), 0.88),
    Habit("user2", "debug", (1, 1, 2, 4), 1, (60, 60), 0.7),
    Habit("user2", "gpu", (4,), 70, (90, 10), 0.5, (1, 2, 2), "v100"),
    Habit("user3", "gpu", (8,), 90, (14, 2), 0.45, (2, 4, 4)),
    Habit("user3", "gpu", (4,), 90, (30, 8), 0.6, (1, 2, 2)),
    Habit("user3", "gpu", (16,), 110, (120, 60), 0.55, (2, 4, 4), ""),
    Habit("user4", "gpu", (8,), 110, (150, 150), 0.3, (2, 4), ""),
    Habit("user4", "batch", (16, 32, 48), 90, (4, 70), 0.12),
]


def jobs(now, days=DAYS):
    chance, first = random.Random(11), now - days * DAY - week.LEAD
    for habit in HABITS:
        start = first + chance.randrange(HOUR, 9 * HOUR)
        while start < now:
            end = start + chance.randint(habit.hours * HOUR // 3, habit.hours * HOUR)
            bad = chance.choice(["failed", "failed", "oom", "timeout", "cancelled"])
            state = bad if chance.random() < 0.17 else "completed"
            cpus, gpus = chance.choice(habit.cpus), chance.choice(habit.gpus)
            wait = int(chance.expovariate(1 / 90) * cpus * (1 + 3 * gpus))
            spent = habit.efficiency * chance.uniform(0.93, 1.07)
            job = week.Job(habit.user, habit.queue, cpus, gpus, start, end, wait, state, spent)
            job = job._replace(memory=1 if state == "oom" else spent * 0.6 + 0.1)
            job = job._replace(gpu_type=habit.gpu_type)
            yield job if end < now else job._replace(end=0, state="running")
            if chance.random() < 0.03:
                yield job._replace(start=0, end=start, state="cancelled")
            early, late = habit.pauses
            pause = early + (late - early) * (start - first) / (now - first)
            start = end + chance.randint(0, int(pause * HOUR))


def add_archive():
    """One run in five leaves its cards idle for the second half of its time."""
    backend = backends.create("slurm", recording.load(DEMO), Settings())
    now, stored = int(backend.runner.now()), {}
    for run in backend.history(HistoryQuery(now - 2 * DAYS * DAY)).runs:
        if not run.gpus or not run.started:
            continue
        record, wall = RunRecord(run.started, 300), (run.ended or now) - run.started
        record.advance(wall)
        record.gpus = run.gpus
        for index in range(int(run.gpus)):
            card = CardSums(0, index)
            card.seen, card.idle, card.used = wall, wall // 2 if int(run.id) % 5 == 0 else 0, True
            card.busy = 0.8 * (wall - card.idle)
            record.cards.append(card)
            record.wasted += card.idle
        record.wasted_until = [record.last_seen for card in record.cards if card.idle]
        stored[RunKey.of(run.id, run.task, run.started)] = Stored(run.started, record.pack())
    (DEMO.parent / "archive.out").write_bytes(wire.encode(stored))
    manifest = json.loads(DEMO.read_text())
    manifest["replies"]["archive"] = {"file": "archive.out"}
    DEMO.write_text(json.dumps(manifest) + "\n")


if __name__ == "__main__":
    with lab("slurm") as cluster:
        moment = int(time.time())
        week.store(cluster, list(jobs(moment)), moment, DAYS)
        week.record(cluster, int(time.time()), DEMO)
    add_archive()
