"""The jobs that hold GPUs and CPUs now and do not use them."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Collection, Sequence
from enum import Enum
from typing import NamedTuple, Optional

from gmond_batch.backends import Backend, Scope
from gmond_batch.errors import Error
from gmond_batch.model import Job, JobState, Snapshot
from gmond_batch.model.waste import PARTS, Doubt, Unjudged, Waste
from gmond_batch.readings import bookings, cpus
from gmond_batch.readings.bookings import Tenant, run_of
from gmond_batch.readings.judge import without_readings
from gmond_batch.runner import NotRecorded

#: What a poll for this answer asks for.
SCOPE = Scope(hosts=True, usage=True, extras=False)
#: A scheduler asks a job's nodes for its CPU time, so only this many of the largest are measured.
MOST_MEASURED = 200


class NoCards(Enum):
    """Why no card was judged, although nothing failed."""

    NO_GMETAD = "no gmetad"
    #: The scheduler does not say on which nodes GPUs are booked.
    NO_BOOKINGS = "no bookings"
    #: The scheduler hides the other jobs of the same nodes.
    JOBS_HIDDEN = "jobs hidden"


class WasteNow(NamedTuple):
    """One scheduler's waste, and what could not be judged."""

    taken: float
    waste: Waste
    #: Whose jobs it covers. Empty for everyone's.
    owners: tuple[str, ...]
    gpus_used: Optional[float]
    #: The running jobs that are too young to judge, and the older ones with no figure for CPU use.
    young_jobs: int
    cpu_jobs_unjudged: int
    no_cards: Optional[NoCards]
    #: Each source that failed, with why.
    failures: tuple[tuple[str, str], ...]
    #: How the scheduler spells the id of an array's task, such as "{id}_{task}".
    task_id: str

    def label(self, job: Job) -> str:
        """A job's id as its scheduler spells it."""
        return self.task_id.format(id=job.id, task=job.task) if job.task else job.id


def waste_now(
    backend: Backend, snapshot: Snapshot, owners: Sequence[str] = (), *, measure: bool = False
) -> WasteNow:
    """Build the answer from a poll with `SCOPE`.

    With `measure`, the scheduler is also asked for the CPU time of running jobs.
    """
    jobs = [job for job in snapshot.jobs or () if not owners or job.user in owners]
    waste = snapshot.waste or without_readings(snapshot, backend.settings)
    if owners:
        waste = of_owners(waste, jobs, owners)
    failures = [(part, why) for part, why in snapshot.errors.items() if part in PARTS]
    no_cards = None if waste.cards_read or failures else _why_no_cards(backend, snapshot)
    tenants = bookings.tenants(dataclasses.replace(snapshot, jobs=jobs), snapshot.taken, {})
    running = [tenant for tenant in tenants if tenant.job.state is JobState.RUNNING]
    old = [tenant for tenant in running if tenant.age >= waste.idle_after and tenant.job.cpus]
    if measure:
        try:
            waste = _with_measured(waste, old, backend)
        except NotRecorded:
            pass
        except Error as error:
            failures.append(("CPU time", str(error)))
    # A record of several tasks, or one with no start, has no age and is not judged either.
    young = sum(_is_young(tenant, waste.idle_after) for tenant in running)
    judged = sum(run_of(tenant.job) in waste.cpu_judged for tenant in old)
    return WasteNow(
        taken=snapshot.taken,
        waste=waste,
        owners=tuple(owners),
        gpus_used=_gpus_used(snapshot, jobs if owners else None),
        young_jobs=young,
        cpu_jobs_unjudged=sum(tenant.job.tasks for tenant in running) - young - judged,
        no_cards=no_cards,
        failures=tuple(failures),
        task_id=backend.task_id,
    )


def of_owners(waste: Waste, jobs: Sequence[Job], owners: Collection[str]) -> Waste:
    """Narrow waste to the jobs of some users. No other user's job or figure is left in it."""
    own = [job for job in jobs if job.user in owners and job.state is not JobState.PENDING]
    held: defaultdict[str, float] = defaultdict(float)
    for job in own:
        for host in job.hosts:
            held[host] += job.gpus or 0
    shared, doubts = [], list(waste.unjudged)
    for node in waste.shared:
        if all(job.user in owners for job in node.jobs):
            shared.append(node)
        else:
            doubts.append(Unjudged(node.host, node.gpus, Doubt.SHARED))
    unjudged = []
    for entry in doubts:
        if gpus := min(entry.gpus, held[entry.host]):
            unjudged.append(entry._replace(gpus=gpus))
            held[entry.host] -= gpus
    return Waste(
        waste.idle_after,
        waste.cards_read,
        jobs=tuple(idle for idle in waste.jobs if idle.job.user in owners),
        shared=tuple(shared),
        unjudged=tuple(unjudged),
        low_cpu=tuple(low for low in waste.low_cpu if low.job.user in owners),
        cpu_judged=waste.cpu_judged.intersection(map(run_of, own)),
    )


def _why_no_cards(backend: Backend, snapshot: Snapshot) -> NoCards:
    if snapshot.jobs_failure:
        return NoCards.JOBS_HIDDEN
    return NoCards.NO_BOOKINGS if backend.settings.gmetad else NoCards.NO_GMETAD


def _is_young(tenant: Tenant, idle_after: float) -> bool:
    job = tenant.job
    return job.tasks == 1 and job.started is not None and tenant.age < idle_after


def _gpus_used(snapshot: Snapshot, own: Optional[Sequence[Job]]) -> Optional[float]:
    """Count the GPUs that the `own` jobs hold, or for `None` those booked in all."""
    booked = [node.gpus_used for node in snapshot.nodes or () if node.gpus_used is not None]
    if own is None and booked:
        return sum(booked)
    jobs = snapshot.jobs if own is None else own
    started = [job for job in jobs or () if job.cause is None]
    if any(job.gpus is None for job in started):
        return None
    return sum((job.gpus or 0) * job.tasks for job in started)


def _with_measured(waste: Waste, old: Sequence[Tenant], backend: Backend) -> Waste:
    """Ask for the CPU time of the jobs that have no figure, or only one low sample."""
    sampled = {run_of(low.job): low for low in waste.low_cpu if not low.whole_run}
    cleared = waste.cpu_judged - sampled.keys()
    wanted = [tenant for tenant in old if run_of(tenant.job) not in cleared]
    # Most callers may ask only about their own jobs.
    wanted.sort(key=lambda tenant: (tenant.job.user != backend.runner.user, -tenant.job.cpus))
    del wanted[MOST_MEASURED:]
    uses = backend.cpu_use([tenant.job for tenant in wanted]) if wanted else {}
    found = {}
    for tenant in wanted:
        run = run_of(tenant.job)
        if use := cpus.by_scheduler(tenant, uses.get(tenant.job), waste.idle_after):
            found[run] = cpus.higher(use, sampled.get(run)) or use
    others = [low for low in waste.low_cpu if run_of(low.job) not in found]
    return dataclasses.replace(
        waste,
        low_cpu=cpus.low_ones([*others, *found.values()]),
        cpu_judged=waste.cpu_judged.union(found),
    )
