"""What the archive costs: the CPU of each dump, the bytes of each job, and one lookup."""

import random
import statistics
import time

from benchmarks.measure import cpu_of, report, sized
from gmond_batch.model import Snapshot
from gmond_batch.readings.archive import store
from gmond_batch.readings.archive.keeper import Keeper
from gmond_batch.readings.archive.record import unpack
from gmond_batch.readings.archive.store import RunKey, Store
from gmond_batch.readings.judge import judge
from gmond_batch.readings.readings import BusyCount, CardReading, NodeReading, Readings
from tests.lab import open_folder
from tests.readings.support import NOW, Scheduler, job, node, on

#: The dumps are measured when the timelines are at their longest.
_DUMPS, _MEASURED, _RATE = 118, 5, 300
_CARDS = 8
#: The ways in which jobs split a node's cards.
_SPLITS = ([8], [4, 4], [4, 2, 1, 1], [2, 2, 2], [1] * 8, [1] * 5)


def archive(site):
    running, stored = sized((10_000, 1_000_000), (100, 1000))
    with open_folder() as folder:
        path = folder / "archive.sqlite"
        costs, jobs = _fill(path, running, random.Random(1))
        what = f"{len(jobs):,} running GPU jobs"
        report(f"{what}: the archive's CPU for each dump", statistics.median(costs), "s", most=1)
        report(f"{what}: the file, for each", path.stat().st_size / len(jobs), "bytes", most=1500)
        seconds = _lookups(path, jobs, stored, random.Random(2))
        report(f"{stored:,} stored runs: finding one", 1000 * seconds, "ms", most=10)


def _cluster(running, chance):
    nodes, jobs, located = [], [], {}
    while len(jobs) < running:
        name, booked = f"n{len(nodes)}", 0
        for count in chance.choice(_SPLITS):
            jobs.append(job(10**7 + len(jobs), count, name, started=NOW - chance.randrange(600)))
            located[jobs[-1]] = on(*range(booked, booked + count), host=name)
            booked += count
        nodes.append(node(name, booked, _CARDS, cpus=16))
    return nodes, jobs, located


def _readings(nodes, busy, seconds, chance):
    """One booked card in eight is always idle, and the others' loads vary."""
    found = {}
    for number, each in enumerate(nodes):
        cards = []
        for i in range(_CARDS):
            is_idle = i >= each.gpus_used or (number + i) % 8 == 0
            busy[each.name][i] += 0 if is_idle else chance.uniform(0.1, 1) * _RATE
            count = BusyCount(busy[each.name][i], 5, seconds)
            memory = 0 if is_idle else chance.uniform(1e9, 8e10)
            idle = seconds if is_idle else 0
            cards.append(CardReading(i, not is_idle, idle, None, i, memory, count))
        use = {"cpus": 16, "memory": 5e11, "memory_used": chance.uniform(1e9, 5e11)}
        cpus_busy = chance.uniform(0, 16)
        found[each.name] = NodeReading(tuple(cards), _CARDS, cpus_busy, order_proved=True, **use)
    return Readings(NOW + seconds, found, from_ganglia=True)


def _fill(path, running, chance):
    nodes, jobs, located = _cluster(running, chance)
    scheduler = Scheduler(nodes, jobs, archive=path, refresh_rate=100)
    keeper, costs = Keeper(scheduler, time.monotonic), []
    busy = {each.name: [0] * _CARDS for each in nodes}
    # The first dumps and the last are enough: the time between is kept as points not seen.
    for dump in [1, 2, 3, *range(_DUMPS - _MEASURED, _DUMPS + 1)]:
        readings = _readings(nodes, busy, dump * _RATE, chance)
        snapshot = Snapshot(readings.taken, jobs=jobs, nodes=nodes)
        waste, _ = judge(snapshot, readings, scheduler.settings, lambda asked: located)

        def keep(snapshot=snapshot, readings=readings, waste=waste):
            keeper.note_poll(snapshot)
            keeper.jobs_to_locate(snapshot, readings)
            keeper.note_readings(snapshot, readings, located, waste)

        costs.append(cpu_of(keep))
        assert not keeper.errors
    return costs[-_MEASURED:], jobs


def _lookups(path, jobs, stored, chance):
    """The median seconds to open the file, find one run and decode it."""
    writer = Store(path, "scheduler")
    records = list(writer.load(RunKey(each.id, each.started) for each in jobs).values())
    assert all(unpack(*record).use().gpu_seconds_seen for record in records)
    assert len(records) == len(jobs)
    keys = [RunKey(str(n), NOW - chance.randrange(399 * 86400)) for n in range(stored - len(jobs))]
    writer.save(((key, key.started, chance.choice(records).packed) for key in keys), NOW)
    times = []
    for key in chance.sample(keys, 200):
        began = time.perf_counter()
        unpack(*store.find(path, "scheduler", [key])[key]).use()
        times.append(time.perf_counter() - began)
    return statistics.median(times)
