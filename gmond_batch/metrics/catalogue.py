"""Every stat: its name, unit and meaning."""

from __future__ import annotations

from enum import Enum
from typing import NamedTuple, Union


class Level(str, Enum):
    """What a sample is about."""

    HEALTH = "health"
    CLUSTER = "cluster"
    QUEUE = "queue"
    USER = "user"
    ACCOUNT = "account"
    #: A GPU of this host, or all of them.
    CARD = "card"
    #: A figure repeated under the name that another module gave it.
    ALIAS = "alias"


class Stat(NamedTuple):
    key: str
    unit: str
    #: Ganglia does not escape this, so it must not hold quotes, `<` or `&`.
    meaning: str
    levels: tuple[Level, ...] = (Level.CLUSTER,)
    #: Ganglia's groups, separated by commas, if not those of the backend.
    group: str = ""
    #: Ganglia's type. Whatever is registered with gmond is a double, so that it can be unknown.
    type: str = "double"
    #: "zero" for what does not change.
    slope: str = "both"


class Sample(NamedTuple):
    name: str
    value: Union[float, str]
    stat: Stat
    backend: str
    level: Level
    #: The queue, user, account or card index, as its system spells it.
    subject: str = ""


_H = (Level.HEALTH,)
_Q = (Level.CLUSTER, Level.QUEUE)
_QU = (*_Q, Level.USER, Level.ACCOUNT)

# A key is always two words, so that no queue's name can make two metrics collide.
STATS = {
    stat.key: stat
    for stat in [
        Stat("jobs_running", "jobs", "Running jobs", _QU),
        Stat("jobs_pending", "jobs", "Jobs that have not started, whatever the cause", _QU),
        Stat("jobs_suspended", "jobs", "Suspended jobs", _Q),
        Stat("jobs_exiting", "jobs", "Jobs that are completing or exiting"),
        Stat("pending_capacity", "jobs", "Pending jobs that could start if there were room", _Q),
        Stat("pending_policy", "jobs", "Pending jobs kept back by a limit or a stopped queue"),
        Stat("pending_held", "jobs", "Pending jobs with a hold, a dependency or a start time", _Q),
        Stat("pending_broken", "jobs", "Pending jobs that cannot start without repair"),
        Stat("wait_oldest", "seconds", "Longest wait of the jobs that wait for room", _Q),
        Stat("wait_median", "seconds", "Median wait of the jobs that wait for room"),
        Stat("wait_p90", "seconds", "90th percentile wait of the jobs that wait for room"),
        Stat("cpus_total", "CPUs", "Configured CPUs", _Q),
        Stat("cpus_used", "CPUs", "CPUs booked for jobs", _QU),
        Stat("cpus_free", "CPUs", "Unbooked CPUs on nodes that would take another job", _Q),
        Stat("cpus_unavailable", "CPUs", "CPUs that are neither used nor free"),
        Stat("cpus_pending", "CPUs", "CPUs that pending jobs ask for", _QU),
        Stat("cpus_active", "CPUs", "CPUs of nodes in service, and busy CPUs of draining nodes"),
        Stat("cpus_working", "CPUs", "Active CPUs that are booked"),
        Stat("gpus_total", "GPUs", "Configured GPUs", _Q),
        Stat("gpus_used", "GPUs", "GPUs booked for jobs", _QU),
        Stat("gpus_free", "GPUs", "Unbooked GPUs on nodes in service", _Q),
        Stat("gpus_unavailable", "GPUs", "GPUs that are neither used nor free"),
        Stat("gpus_pending", "GPUs", "GPUs that pending jobs ask for", _QU),
        Stat("gpus_stranded", "GPUs", "Free GPUs on nodes with no free CPU or no free memory"),
        Stat("memory_total", "bytes", "Configured memory"),
        Stat("memory_used", "bytes", "Memory booked for jobs"),
        Stat("nodes_total", "nodes", "Hosts"),
        Stat("nodes_idle", "nodes", "Hosts in service without jobs"),
        Stat("nodes_busy", "nodes", "Hosts in service with jobs"),
        Stat("nodes_draining", "nodes", "Hosts taken out of service that still have jobs"),
        Stat("nodes_offline", "nodes", "Hosts taken out of service that have no jobs"),
        Stat("nodes_down", "nodes", "Hosts that do not answer or have failed"),
        Stat("users_active", "users", "Users with a running or pending job"),
        Stat("state_open", "", "1 if the queue both accepts and starts jobs", (Level.QUEUE,)),
        Stat("reserved_total", "CPUs", "Slots in standing reservations", _Q),
        Stat("reserved_used", "CPUs", "Reserved slots in use", _Q),
        Stat("reserved_free", "CPUs", "Reserved slots that are free", _Q),
        Stat("maui_ok", "", "1 if the standing reservations could be read"),
        Stat("poll_ok", "", "1 if the last poll succeeded", _H),
        Stat("poll_age", "seconds", "Time since the last good poll", _H),
        Stat("poll_seconds", "seconds", "How long the last good poll took", _H),
        Stat("poll_skipped", "records", "Records of the last good poll that could not be read", _H),
    ]
}


def _slot_stat(key: str, meaning: str) -> Stat:
    return Stat(key, "slots", meaning, (Level.ALIAS,), "Open Grid Scheduler metrics", "uint32")


#: The Open Grid Scheduler module's stats, by the fields of `model.Slots`.
SLOT_STATS = {
    "used": _slot_stat("used", "Slots in use"),
    "reserved": _slot_stat("resv", "Slots in running reservations"),
    "available": _slot_stat("available", "Slots available"),
    "total": _slot_stat("total", "Configured slots"),
    "disabled": _slot_stat("disabled", "Slots that are temporarily disabled"),
    "manual": _slot_stat("manual", "Slots that need manual intervention"),
}
