"""Jobs by state, and pending jobs by cause."""

from __future__ import annotations

from gmond_batch.metrics.stat import CLUSTER, WITH_OWNERS, WITH_QUEUES, Colour, Series, Stat
from gmond_batch.metrics.subject import Found, Subject
from gmond_batch.model import Cause, JobState


def _state(state: str) -> Series:
    return Series("jobs", "Jobs by state", ("state", state))


def _cause(cause: str) -> Series:
    return Series("pending_jobs", "Pending jobs by cause", ("cause", cause))


# fmt: off
STATS = [
    Stat("jobs_running", "jobs", "Running jobs", WITH_OWNERS,
         colour=Colour.WORKING, series=_state("running"), core=WITH_QUEUES),
    Stat("jobs_pending", "jobs", "Jobs that have not started, whatever the cause", WITH_OWNERS,
         colour=Colour.WAITING, series=_state("pending"), core=WITH_QUEUES),
    Stat("jobs_suspended", "jobs", "Suspended jobs", WITH_QUEUES,
         colour=Colour.SET_ASIDE, series=_state("suspended"), core=WITH_QUEUES),
    Stat("jobs_exiting", "jobs", "Jobs that are completing or exiting",
         colour=Colour.FINISHING, series=_state("exiting"), core=CLUSTER),
    Stat("pending_capacity", "jobs", "Pending jobs that could start if there were room",
         WITH_QUEUES, colour=Colour.WAITING, series=_cause("capacity"), core=WITH_QUEUES),
    Stat("pending_policy", "jobs", "Pending jobs kept back by a limit or a stopped queue",
         WITH_QUEUES, colour=Colour.BLOCKED, series=_cause("policy"), core=CLUSTER),
    Stat("pending_held", "jobs", "Pending jobs with a hold, a dependency or a start time",
         WITH_QUEUES, colour=Colour.SET_ASIDE, series=_cause("held"), core=WITH_QUEUES),
    Stat("pending_broken", "jobs", "Pending jobs that cannot start without repair",
         WITH_QUEUES, colour=Colour.BROKEN, series=_cause("broken"), core=CLUSTER),
]
# fmt: on


def compute(subject: Subject) -> Found:
    load = subject.load
    if load is None:
        return {}
    by_state = {f"jobs_{state.value}": load.jobs[state] for state in JobState}
    return by_state | {f"pending_{cause.value}": load.causes[cause] for cause in Cause}
