"""Links to a host's graphs in ganglia-web."""

from __future__ import annotations

from typing import NamedTuple, Optional
from urllib.parse import urlencode

from gmond_batch.model import Snapshot
from gmond_batch.system.durations import MINUTE

#: A job's graphs begin this long before it and end this long after it, so that both ends show.
_MARGIN = 2 * MINUTE


class GangliaWeb(NamedTuple):
    url: str
    #: This host's Ganglia cluster. It stands in where gmetad was not read.
    cluster: str

    def host_url(
        self, snapshot: Snapshot, node: str, since: float, until: Optional[float] = None
    ) -> str:
        known = snapshot.ganglia_hosts or {}
        cluster, host = known.get(node) or (self.cluster, node)
        # ganglia-web hands both times to rrdtool, which takes epoch seconds in any time zone.
        period = {"cs": int(since - _MARGIN), "ce": int(until + _MARGIN) if until else "now"}
        return f"{self.url}?{urlencode({'c': cluster, 'h': host, 'r': 'custom', **period})}"
