"""Check that the figures of a poll are in gmond's XML, fresh, and from one host."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from typing import Union

from gmond_batch.ganglia import dump, observed
from gmond_batch.ganglia.dump import GangliaHost
from gmond_batch.module import COLLECTOR_OK
from gmond_batch.setup import Fault

_SECONDS = 30
_OUR_METRICS = re.compile(r"batch_.*|gpu_num")
#: Every good poll of a scheduler gives these. Others come and go with queues, jobs and parts.
_STEADY = ("jobs_running", "jobs_pending", "cpus_total", "nodes_total", "users_active")


def hosts_at(source: observed.Address, restart: str) -> list[GangliaHost]:
    """Read a gmond's hosts, or raise `Fault`. `restart` restarts this host's gmond."""
    where = f"{source.host} port {source.port}"
    if not source.own:
        restart = f"start the gmond that receives at {where}, and let this host read its XML"
    found = dump.read(source.host, source.port, _SECONDS, _OUR_METRICS)
    if isinstance(found.failure, dump.MalformedXml):
        line = f" (line {found.failure.line})" if found.failure.line else ""
        raise Fault(
            f"{found.failure}{line}",
            f"check gmond's acl, or stop whatever sends the metric at that place, then {restart}",
        )
    if found.failure:
        raise Fault(str(found.failure), restart)
    return found.hosts


def verdict(
    name: str, polled: Collection[str], hosts: Sequence[GangliaHost], restart: str
) -> Union[str, Fault]:
    """Check that one host publishes a backend's metrics, and that they are fresh.

    `polled` has the names that doctor's own poll gave. `restart` restarts the publisher.
    """
    flag, fix = f"batch_{name}_poll_ok", f"{restart}, then see: journalctl -t gmond-batch"
    seen = [host for host in hosts if flag in host.metrics]
    live = [host for host in seen if observed.publishes(host, name)]
    if not seen:
        return Fault(f"the metrics of {name} are missing from gmond's XML", fix)
    if not live and not all(observed.is_stale(host.metrics[flag]) for host in seen):
        return Fault(f"the metrics of {name} are unknown: their collector has stopped", fix)
    if not live:
        age = min(host.metrics[flag].age or 0 for host in seen)
        return Fault(f"the metrics of {name} are stale: {age} s old", fix)
    if len(live) > 1:
        names = " and ".join(sorted(host.name for host in live))
        return Fault(
            f"{name} is published by {names}, which Ganglia adds up",
            "gmond-batch uninstall on all of them but one",
        )
    [host] = live
    steady = [f"batch_{name}_{stat}" for stat in _STEADY] + ["gpu_num"]
    expected = [metric for metric in steady if metric in polled]
    if observed.number(host, COLLECTOR_OK) == 0 and observed.number(host, flag) != 1:
        cause = "in the running set-up its collector is down"
        return Fault(f"the metrics of {name} are stale: {cause}", fix)
    if observed.number(host, flag) != 1:
        return _outage(name, host, expected, restart)
    for metric in expected:
        if observed.number(host, metric) is None:
            return Fault(f"{metric} is missing, stale or unknown in gmond's XML", fix)
    return f"gmond shows {name} under {host.name}"


def _outage(name: str, host: GangliaHost, expected: Sequence[str], restart: str) -> Fault:
    """Describe a publisher whose polls fail, although doctor's own has just succeeded."""
    standing = any(observed.number(host, metric) is not None for metric in expected)
    age = observed.number(host, f"batch_{name}_poll_age")
    since = "" if age is None else f", and have for {age:.0f} s"
    return Fault(
        f"the metrics of {name} are {'stale' if standing else 'unknown'}: "
        f"in the running set-up polls fail{since}",
        "they come back with its next good poll. If not, see why in journalctl -t gmond-batch; "
        f"it takes up changed settings only after: {restart}",
    )
