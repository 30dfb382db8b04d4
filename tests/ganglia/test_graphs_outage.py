"""An outage is a gap: in gmetad's files, and in what ganglia-web exports of our own reports.

gmetad reads a second gmond, which keeps what it has heard through a restart of the first.
"""

import contextlib
import os
import shutil
import signal
import subprocess
import time

import pytest

from tests.lab import lab
from tests.lab.ganglia import Gmetad, Gmond
from tests.lab.web import Web
from tests.support import stand_in, wait_for

pytestmark = pytest.mark.needs("ganglia", "web", "apache")

SUMS = "__SummaryInfo__"
#: The idle lab's free CPUs. The module registers the cluster's, and has no room for the queue's.
FREE = {"batch_slurm_cpus": 12 * 16, "batch_slurm_queue_gpu_cpus": 4 * 16}
ROOM = 45
#: A gap counts once it has this many rows of the RRD files.
ROWS = 3


@pytest.fixture(scope="module")
def slurm():
    with lab("slurm") as running:
        yield running


class Site:
    """The publishing gmond, with the module or with `run` beside it, and all that hears it."""

    def __init__(self, slurm, site, mode):
        self.lab, self.mode, self.began = slurm, mode, int(time.time())
        self.listener = Gmond(slurm, port=8650, cluster=mode)
        self.gmond = Gmond(slurm, cluster=mode)
        with open(self.gmond.conf, "a") as conf:
            conf.write("udp_send_channel { host = 127.0.0.1  port = 8650 }\n")
        self.command = stand_in(self.gmond.folder, "command", f'exec {site.command} "$@"')
        if mode == "module":
            params = {"command": self.command, "timeout": 3, "max_registered": ROOM}
            self.gmond.add_module(site, backend="slurm", **params)
        self.gmetad = Gmetad(self.listener, step=1)
        self.service = self.web = None

    def start(self):
        self.gmond.start()
        if self.mode == "run":
            flags = ["--backend", "slurm", "--refresh-rate", 1, "--timeout", 3]
            run = [self.command, "run", *flags, "--gmond-conf", self.gmond.conf]
            self.service = self.lab.spawn(*run, log=self.gmond.log_file)

    def kill_collector(self):
        if self.service:
            self.service.stop(signal.SIGKILL)
        for pid in self.lab.pids("gmond-batch", "collect"):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def rrd(self, host, metric):
        """The value or `None` at each time, up to gmetad's last update."""
        # Of a copy: rrdtool and gmetad both fail on a file that the other has locked.
        original = self.gmetad.rrds / self.mode / host / f"{metric}.rrd"
        file = shutil.copy(original, self.gmetad.folder)
        last = subprocess.check_output(["rrdtool", "last", file], text=True).strip()
        fetch = ["rrdtool", "fetch", file, "AVERAGE", "-s", str(self.began), "-e", last]
        rows = (line.split() for line in subprocess.check_output(fetch, text=True).splitlines()[2:])
        return {
            int(at[:-1]): None if "nan" in value else float(value)
            for at, value, *_ in rows
            if int(at[:-1]) <= int(last)
        }

    def drawn(self):
        """The same for each report's "Free", up to now."""
        period = {"c": self.mode, "cs": self.began, "ce": "now"}
        tables = self.web.tables(
            *(self.web.url("graph.php", g=f"{r}_report", **period) for r in FREE)
        )
        return {report: table.get("Free", {}) for report, table in zip(FREE, tables)}

    def wait_for_figures(self):
        since = time.time()

        def are_drawn():
            return all(FREE[r] in after(since, column) for r, column in self.drawn().items())

        wait_for(are_drawn, "the figures", 120)

    def wait_for_gap(self):
        """One that gmetad has written, in the sums too. A file that it leaves alone is no proof."""
        since = time.time()

        def is_written():
            columns = (self.rrd(host, f"{r}_free") for host in (self.host, SUMS) for r in FREE)
            return all(after(since, column)[-ROWS:] == [None] * ROWS for column in columns)

        wait_for(is_written, "a gap", 120)
        end = min(max(self.rrd(self.host, f"{report}_free")) for report in FREE)
        assert [column[end] for column in self.drawn().values()] == [None, None]

    @property
    def host(self):
        (folder,) = {p.name for p in (self.gmetad.rrds / self.mode).iterdir()} - {SUMS}
        return folder


def after(moment, column):
    return [value for at, value in column.items() if at > moment]


@pytest.fixture(params=["run", "module"])
def cluster(slurm, site, request):
    it = Site(slurm, site, request.param)
    with it.listener.start(), it.gmond, it.gmetad.start(), Web(slurm, it.gmetad.rrds) as it.web:
        it.start()
        slurm.run(site.command, "graphs", "--install", "--backend", "slurm", "--cluster", it.mode)
        yield it
        assert it.web.fatal_errors() == []
        it.kill_collector()


def test_an_outage_is_a_gap_and_never_0(cluster):
    cluster.wait_for_figures()
    if cluster.mode == "module":
        lifetimes = [cluster.gmond.metrics()[f"{report}_free"].get("DMAX") for report in FREE]
        assert lifetimes[0] == "0" != lifetimes[1], "one is registered, and one is pushed"

    with cluster.lab.frozen("slurmctld"):
        cluster.wait_for_gap()
    cluster.wait_for_figures()

    # The second gmond still has good figures when the first one and its collector start anew.
    with cluster.lab.frozen("slurmctld"):
        cluster.gmond.stop()
        cluster.kill_collector()
        cluster.start()
        cluster.wait_for_gap()
    cluster.wait_for_figures()

    for report, free in FREE.items():
        assert set(cluster.rrd(cluster.host, f"{report}_free").values()) == {free, None}

    # Now nothing can push NaN, and gmetad writes 0 into the sums. The graphs must not follow.
    stand_in(cluster.command.parent, cluster.command.name, "exit 1")
    cluster.kill_collector()
    killed, queue = time.time(), "batch_slurm_queue_gpu_cpus_free"
    wait_for(lambda: after(killed, cluster.rrd(SUMS, queue))[-ROWS:] == [0] * ROWS, "zeros", 180)
    end = max(cluster.rrd(SUMS, queue))
    for report, column in cluster.drawn().items():
        assert column[end] is None
        assert set(column.values()) == {FREE[report], None}
