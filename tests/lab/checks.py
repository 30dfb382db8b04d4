"""What must hold beside any real scheduler."""

import math
import os
from pathlib import Path

from tests.support import wait_for


def user_of(pid):
    return Path(f"/proc/{pid}").stat().st_uid


def descriptors(pid):
    return len(os.listdir(f"/proc/{pid}/fd"))


def gmond_goes_on(gmond):
    """Its own metrics keep arriving."""
    reported = int(gmond.xml().find(".//HOST").get("REPORTED"))
    wait_for(lambda: int(gmond.xml().find(".//HOST").get("REPORTED")) > reported, "a report")
    wait_for(lambda: int(gmond.metrics()["load_one"].get("TN")) <= 1, "a fresh load_one")


def turns_nan(daemon, *names):
    wait_for(lambda: all(math.isnan(daemon.values().get(name, 0)) for name in names), "NaN")


def figures_become_unknown(gmond, backend, registered, pushed):
    """A gap in the graphs, and never a 0 on the way there."""
    gmond.shows({f"batch_{backend}_poll_ok": 0, "batch_collector_ok": 1})

    def unknown():
        values = gmond.values()
        assert 0 not in (values[registered], values.get(pushed))
        return math.isnan(values[registered]) and math.isnan(values.get(pushed, 0))

    wait_for(unknown, "the figures to turn NaN")
    gmond_goes_on(gmond)
