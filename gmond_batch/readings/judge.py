"""Join one Snapshot's bookings with one set of readings."""

from __future__ import annotations

import dataclasses

from gmond_batch.model import JobState, Snapshot
from gmond_batch.model.waste import Waste
from gmond_batch.readings import bookings, cpus, gpus
from gmond_batch.readings.bookings import run_of
from gmond_batch.readings.readings import Readings
from gmond_batch.settings import Settings


def judge(
    snapshot: Snapshot, readings: Readings, settings: Settings, locate: gpus.Locate
) -> tuple[Waste, list[str]]:
    """The waste, and the nodes that have a busy card which nobody is said to hold."""
    nodes = snapshot.nodes or ()
    tenants = bookings.tenants(snapshot, readings.taken, readings.suspended)
    low_cpu, cpu_judged = cpus.low_use(tenants, readings, settings.idle_after)
    waste = Waste(
        settings.idle_after,
        cpus_wasted=cpus.cpus_wasted(nodes, readings),
        low_cpu=low_cpu,
        cpu_judged=cpu_judged,
    )
    has_source = readings.from_ganglia or readings.from_scheduler
    if not has_source or all(node.gpus_used is None for node in nodes):
        return waste, []
    cards = gpus.idle_cards(nodes, tenants, readings, settings, locate)
    waste = dataclasses.replace(
        waste, cards_read=True, jobs=cards.jobs, shared=cards.shared, unjudged=cards.unjudged
    )
    return waste, cards.misnumbered


def without_readings(snapshot: Snapshot, settings: Settings) -> Waste:
    """The waste that the scheduler's own figures for its jobs show."""
    return judge(snapshot, Readings(snapshot.taken), settings, lambda jobs: {})[0]


def still_running(waste: Waste, snapshot: Snapshot) -> Waste:
    """Drop the jobs that have ended since the waste was found, and the nodes that they shared."""
    if not (waste.jobs or waste.shared or waste.low_cpu):
        return waste
    running = {run_of(job) for job in snapshot.jobs or () if job.state is JobState.RUNNING}
    return dataclasses.replace(
        waste,
        jobs=tuple(idle for idle in waste.jobs if run_of(idle.job) in running),
        shared=tuple(node for node in waste.shared if running.issuperset(map(run_of, node.jobs))),
        low_cpu=tuple(low for low in waste.low_cpu if run_of(low.job) in running),
    )
