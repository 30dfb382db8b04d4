"""The cluster's worst day, under a real gmond: it goes on, recovers, and leaves nothing behind."""

import math
import os
import shutil
import signal
from pathlib import Path

import pytest

from gmond_batch.runner.recording import DEMO
from tests import needs
from tests.lab import checks, lab
from tests.lab.ganglia import Gmond
from tests.support import FIXTURES, stand_in, wait_for

HEALTHY = {"batch_collector_ok": 1, "batch_gridengine_poll_ok": 1}
HEALTHY |= {"batch_gridengine_jobs_running": 10, "sge_queue_all.q_used": 19}
JOBS = "qstat-r.xml"


class Cluster:
    """gmond with our module, over stand-ins that print a captured Grid Engine."""

    def __init__(self, host, site, **params):
        self.host = host
        self.data = shutil.copytree(DEMO / "gridengine", host.folder / "data")
        self.bin = host.folder / "bin"
        go = f"cd {self.data};"
        stand_in(self.bin, "qhost", f"{go} cat qhost-q-j-F.xml")
        stand_in(self.bin, "qconf", f"{go} [ ! -e qconf$1.txt ] || cat qconf$1.txt")
        stand_in(self.bin, "qstat", f"{go} [ $1 = -g ] && exec cat qstat-gc.xml; . {self.bin}/jobs")
        self.jobs_come_from(f"cat {JOBS}")
        self.command = self.bin / "gmond-batch"
        self.command.symlink_to(site.command)
        params |= {"backend": "gridengine", "path": self.bin, "command": self.command}
        self.gmond = Gmond(host).add_module(site, **params)

    def jobs_come_from(self, script):
        stand_in(self.bin, "draft", script).replace(self.bin / "jobs")

    def collector(self):
        (pid,) = wait_for(lambda: self.host.pids("gmond-batch", "collect"), "a collector")[:1]
        return pid

    def footprint(self):
        """The fewest processes and descriptors seen over a poll or two."""
        seen = []

        def look():
            counts = map(checks.descriptors, (self.gmond.pid, self.collector()))
            seen.append((len(self.host.pids()), *counts))
            return len(seen) == 8

        wait_for(look, "a quiet moment")
        return tuple(map(min, zip(*seen)))

    def recovers(self):
        self.gmond.shows(HEALTHY)
        checks.gmond_goes_on(self.gmond)
        wait_for(lambda: self.footprint() == self.clean, "the footprint of the start")


@pytest.fixture(scope="module")
def running(site):
    with lab("bare") as host:
        cluster = Cluster(host, site)
        with cluster.gmond.start():
            cluster.gmond.shows(HEALTHY)
            cluster.clean = cluster.footprint()
            yield cluster


@pytest.fixture
def cluster(running):
    pid = running.gmond.pid
    yield running
    running.jobs_come_from(f"cat {JOBS}")
    running.recovers()
    assert running.gmond.pid == pid


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (f"head -c 5000 {JOBS}; kill -9 $$", "qstat died of signal 9"),
        (f"head -c 5000 {JOBS}", "garbled or cut short"),
        ("echo '<job_info>'; exec yes '<a>b</a>'", "a record of over 8 MiB"),
    ],
    ids=["dies in mid-output", "stops short", "prints without end"],
)
def test_a_command_that(cluster, script, message):
    cluster.jobs_come_from(script)
    found = cluster.gmond.shows({"batch_gridengine_poll_ok": 0, "batch_collector_ok": 1})
    assert found["batch_gridengine_jobs_running"] != 0
    checks.turns_nan(cluster.gmond, "batch_gridengine_jobs_running", "sge_queue_all.q_used")
    wait_for(lambda: message in cluster.gmond.log(), "the log")
    checks.gmond_goes_on(cluster.gmond)


def test_a_command_that_hangs_and_ignores_sigterm(host, site):
    cluster = Cluster(host, site, timeout=3)
    cluster.jobs_come_from("trap '' TERM; sleep 602 & wait")
    with cluster.gmond.start() as gmond:
        (sleeper, *_) = wait_for(lambda: host.pids("sleep", "602"), "the command")
        cluster.jobs_come_from(f"cat {JOBS}")
        wait_for(lambda: "qstat did not finish within 3 s" in gmond.log(), "the log")
        wait_for(lambda: sleeper not in host.pids(), "the command to be killed")
        gmond.shows(HEALTHY)


def test_a_command_that_leaves_a_child_holding_its_pipe(cluster):
    cluster.jobs_come_from(f"sleep 600 & sed 's/>hr</>s</' {JOBS}")
    cluster.gmond.shows({"batch_gridengine_poll_ok": 1, "batch_gridengine_jobs_running": 9})


def test_the_collector_killed_in_mid_command(cluster):
    cluster.jobs_come_from("sleep 601")
    wait_for(lambda: cluster.host.pids("sleep", "601"), "the command")
    cluster.jobs_come_from(f"cat {JOBS}")
    os.kill(cluster.collector(), signal.SIGKILL)
    wait_for(lambda: "the collector died of signal 9" in cluster.gmond.log(), "the log")


def test_the_collector_stopped(cluster):
    os.kill(cluster.collector(), signal.SIGSTOP)
    cluster.gmond.shows({"batch_gridengine_poll_ok": 0})
    checks.gmond_goes_on(cluster.gmond)
    wait_for(lambda: "the collector was silent for 10 s" in cluster.gmond.log(), "the log")


def test_its_program_gone_for_a_while(cluster):
    away = cluster.command.rename(cluster.bin / "away")
    os.kill(cluster.collector(), signal.SIGTERM)
    cluster.gmond.shows({"batch_collector_ok": 0})
    wait_for(lambda: f"cannot run {cluster.command}" in cluster.gmond.log(), "the log")
    away.rename(cluster.command)


def test_gmond_listing_its_metrics_beside_the_running_one(cluster):
    before = cluster.gmond.log()
    listed = cluster.host.run("gmond", "-m", "-c", cluster.gmond.conf)
    assert "batch_gridengine_jobs_running" in listed.stdout
    assert "already published" not in listed.stderr + cluster.gmond.log().removeprefix(before)


def test_gmond_reloaded_stopped_and_started(host, site):
    cluster = Cluster(host, site)
    idle = len(host.pids())
    with cluster.gmond as gmond:
        # gmond 3.7.2 can crash on its way out all by itself, and a reload takes that way too.
        for _ in range(8):
            gmond.start().shows(HEALTHY)
            first = cluster.collector()
            os.kill(gmond.pid, signal.SIGHUP)
            wait_for(lambda: first not in host.pids(), "the first collector to end")  # noqa: B023
            wait_for(lambda: gmond.process.poll() is not None or gmond.answers(), "the reload")
            if gmond.process.poll() is None:
                break
        gmond.shows(HEALTHY)
        gmond.stop()
        wait_for(lambda: len(host.pids()) == idle, "everything to end")
        gmond.start().shows(HEALTHY)
        assert "gmond-batch:" not in gmond.log()


@pytest.mark.parametrize("step", ["+1d", "-1d"])
def test_the_wall_clock_stepping(host, site, step):
    """Only the collector's clock steps here: gmond itself stops collecting when time goes back."""
    needs.require("faketime")
    cluster = Cluster(host, site)
    clock = host.folder / "clock"
    clock.write_text("+0")
    library = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"))
    fake = f"LD_PRELOAD={library} FAKETIME_TIMESTAMP_FILE={clock} FAKETIME_NO_CACHE=1"
    cluster.command.unlink()
    script = f'{fake} FAKETIME_DONT_FAKE_MONOTONIC=1 exec {site.command} "$@"'
    stand_in(cluster.bin, "gmond-batch", script)
    with cluster.gmond.start() as gmond:
        gmond.shows(HEALTHY)
        clock.write_text(step)
        cluster.jobs_come_from(f"sed 's/>hr</>s</' {JOBS}")
        found = gmond.shows(HEALTHY | {"batch_gridengine_jobs_running": 9})
        assert 0 <= found["batch_gridengine_poll_age"] < 60
        assert found["batch_gridengine_wait_oldest"] >= 0
        assert "gmond-batch:" not in gmond.log()


def test_1000_queues_that_come_and_go(host, site):
    folder = shutil.copytree(FIXTURES / "slurm-22.05", host.folder / "recording")
    row = (folder / "sinfo.txt").read_text().splitlines(keepends=True)[0]

    def make_queues(numbers):
        (folder / "draft").write_text("".join(row.replace("batch", f"a{n}") for n in numbers))
        (folder / "draft").replace(folder / "sinfo.txt")
        return {f"batch_slurm_queue_a{n}_cpus_total": 16 for n in numbers}

    missing = make_queues(range(1000))
    with Gmond(host).add_module(site, replay=folder).start() as gmond:

        def all_have_come():
            """gmond drops packets while it writes its XML, so they need not all come at once."""
            for name, value in gmond.values().items():
                if missing.get(name) == value:
                    del missing[name]
            return not missing

        wait_for(all_have_come, "every queue", timeout=600, step=3)
        checks.gmond_goes_on(gmond)
        gmond.shows(make_queues([1000]), timeout=600)
        last = "batch_slurm_queue_a999_cpus_total"
        wait_for(lambda: last not in gmond.values(), "the others to expire", timeout=600, step=3)
        assert math.isnan(gmond.values()["batch_slurm_queue_a0_cpus_total"])
