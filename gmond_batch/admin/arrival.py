"""Whether the figures of a poll are in gmond's XML, fresh, and from one host."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Union

from gmond_batch.admin import Fault
from gmond_batch.admin.observed import Host
from gmond_batch.admin.trial import Poll
from gmond_batch.module import COLLECTOR_OK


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
    if host.readings[flag].value != "1":
        collector = host.readings.get(COLLECTOR_OK)
        what = "its collector is down" if collector and collector.value == "0" else "polls fail"
        return Fault(f"the metrics of {name} are stale: in the running set-up {what}", fix)
    # Queues and jobs come and go, so only the cluster's own figures are expected.
    steady = re.compile(rf"batch_{name}_[^_]+_[^_]+|gpu_num")
    for metric in filter(steady.fullmatch, poll.values):
        reading = host.readings.get(metric)
        if not reading or reading.stale or "nan" in reading.value:
            return Fault(f"{metric} is missing or stale in gmond's XML", fix)
    return f"gmond shows {name} under {host.name}"
