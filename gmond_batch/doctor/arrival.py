"""Whether the figures of a poll are in gmond's XML, fresh, and from one host."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Optional, Union

from gmond_batch.doctor.observed import Host
from gmond_batch.module import COLLECTOR_OK
from gmond_batch.setup import Fault
from gmond_batch.setup.trial import Poll

#: Every good poll of a scheduler gives these. Others come and go with queues, jobs and parts.
_STEADY = ("jobs_running", "jobs_pending", "cpus_total", "nodes_total", "users_active")


def verdict(name: str, poll: Poll, hosts: Sequence[Host], restart: str) -> Union[str, Fault]:
    """`restart` restarts whatever publishes."""
    flag, fix = f"batch_{name}_poll_ok", f"{restart}, then see: journalctl -t gmond-batch"
    seen = [host for host in hosts if flag in host.readings]
    live = [host for host in seen if not host.readings[flag].stale]
    if not seen:
        return Fault(f"the metrics of {name} are missing from gmond's XML", fix)
    if not live:
        age = min(host.readings[flag].age for host in seen)
        return Fault(f"the metrics of {name} are stale: {age} s old", fix)
    if len(live) > 1:
        names = " and ".join(sorted(host.name for host in live))
        return Fault(
            f"{name} is published by {names}, which Ganglia adds up",
            "gmond-batch uninstall on all of them but one",
        )
    [host] = live
    steady = [f"batch_{name}_{stat}" for stat in _STEADY] + ["gpu_num"]
    expected = [metric for metric in steady if metric in poll.values]
    if _value(host, COLLECTOR_OK) == 0 and _value(host, flag) != 1:
        cause = "in the running set-up its collector is down"
        return Fault(f"the metrics of {name} are stale: {cause}", fix)
    if _value(host, flag) != 1:
        return _outage(name, host, expected, restart)
    for metric in expected:
        if _value(host, metric) is None:
            return Fault(f"{metric} is missing, stale or unknown in gmond's XML", fix)
    return f"gmond shows {name} under {host.name}"


def _outage(name: str, host: Host, expected: Sequence[str], restart: str) -> Fault:
    """The publisher lives and says that its polls fail, although ours has just succeeded."""
    standing = any(_value(host, metric) is not None for metric in expected)
    age = _value(host, f"batch_{name}_poll_age")
    since = "" if age is None else f", and have for {age:.0f} s"
    return Fault(
        f"the metrics of {name} are {'stale' if standing else 'unknown'}: "
        f"in the running set-up polls fail{since}",
        "they come back with its next good poll. If not, see why in journalctl -t gmond-batch; "
        f"it takes up changed settings only after: {restart}",
    )


def _value(host: Host, metric: str) -> Optional[float]:
    """`None` unless it is a fresh number. In an outage the collector keeps sending NaN."""
    reading = host.readings.get(metric)
    try:
        number = float(reading.value) if reading and not reading.stale else math.nan
    except ValueError:
        return None
    return None if math.isnan(number) else number
