"""What we cost a real gmond."""

import shutil
import statistics
import subprocess
import sys
import time

from benchmarks.generated import slurm
from benchmarks.measure import cpu_of, memory_of, report, sized
from gmond_batch import backends
from gmond_batch.ganglia import conf, sender
from gmond_batch.ganglia.jobs import Reporter
from gmond_batch.settings import Settings
from tests.lab import lab
from tests.lab.ganglia import Gmetad, Gmond
from tests.support import ROOT, stand_in, wait_for

#: Stands in for our module in gmond, and times each of its callbacks.
STOPWATCH = """
import time
import timed

slowest = {"batch_callback_cpu": 0.0, "batch_callback_wall": 0.0}
metric_cleanup = timed.metric_cleanup

def call(name):
    cpu, wall = time.thread_time(), time.perf_counter()
    value = timed.metric_handler(name)
    for key, spent in zip(slowest, (time.thread_time() - cpu, time.perf_counter() - wall)):
        slowest[key] = max(slowest[key], 1000 * spent)
    return value

def metric_init(params):
    ours = [dict(name=key, call_back=slowest.get, value_type="double") for key in slowest]
    return ours + [dict(metric, call_back=call) for metric in timed.metric_init(params)]
"""


def footprint(site):
    with lab("bare") as host:
        with Gmond(host).start() as gmond:
            time.sleep(3)
            bare = memory_of(gmond.pid)
        jobs = sized(50_000, 500)
        busy = {"replay": slurm(host.folder / "recording", jobs), "startup_wait": 30}
        for program in ("scontrol", "sinfo"):
            stand_in(host.folder / "bin", program, "sleep 600")
        frozen = {"backend": "slurm", "path": host.folder / "bin", "startup_wait": 1}
        for case, params in {f"reading {jobs:,} jobs": busy, "scheduler frozen": frozen}.items():
            gmond = Gmond(host).add_module(site, **params)
            module = gmond.folder / "modules/batch_metrics.py"
            shutil.move(module, module.with_name("timed.py"))
            module.write_text(STOPWATCH)
            with gmond.start():
                time.sleep(30)
                added, values = memory_of(gmond.pid) - bare, gmond.values()
                (collector,) = host.pids("gmond-batch", "collect")
                peak = memory_of(collector, "VmHWM")
            assert values["batch_collector_ok"] == 1 and values["batch_callback_cpu"] > 0
            if params is busy:
                assert (
                    values["batch_slurm_jobs_running"] + values["batch_slurm_jobs_pending"] == jobs
                )
                report(f"{case}: the collector's peak", peak, "MB", most=150)
            report(f"{case}: added to gmond's memory, Python included", added, "MB", most=15)
            report(f"{case}: slowest callback's CPU", values["batch_callback_cpu"], "ms", most=1)
            report(f"{case}: slowest callback's time", values["batch_callback_wall"], "ms")


def crashes(site):
    stops = sized(40, 2)
    with lab("bare") as host:
        for case, gmond in [
            ("without", Gmond(host)),
            ("with", Gmond(host).add_module(site, demo="yes", backend="slurm")),
        ]:
            statuses = []
            for _ in range(stops):
                gmond.start()
                time.sleep(0.5)
                statuses.append(gmond.stop())
            report(
                f"crashes in {stops} stops of gmond {case} the module", stops - statuses.count(0)
            )


def records(site):
    with lab("bare") as host:
        recording = slurm(host.folder / "recording", 2000)
        params = {"replay": recording, "job_metrics": "monarch", "refresh_rate": 5}
        with Gmond(host).add_module(site, **params).start() as gmond, Gmetad(gmond, step=1).start():
            time.sleep(sized(60, 10))
            arrived = sum("_job_" in name for name in gmond.values())
            sockets = host.run("cat", "/proc/net/udp").stdout.splitlines()
        report("of 2,000 jobs, missing from gmond while gmetad polls", 2000 - arrived, most=0)
        dropped = sum(int(row.split()[-1]) for row in sockets[1:])
        report("packets that its default buffer dropped meanwhile", dropped, most=0)

        with Gmond(host).start() as gmond:
            wait_for(gmond.values, "gmond")
            argv = [sys.executable, "-m", __name__, recording, gmond.conf]
            ours, gmetric = map(float, host.run(*argv, cwd=ROOT).stdout.split())
        report("CPU of one gmetric call, through a shell", 1e6 * gmetric, "us")
        report("CPU to build and send one job", 1e6 * ours, "us")
        report("the one over the other", ours / gmetric, most=0.01)


def _job_costs(recording, gmond_conf):
    settings = Settings(replay=recording, job_metrics="monarch")
    snapshot = backends.connect(settings)["slurm"].poll(backends.Scope())
    link = sender.Sender(conf.read(gmond_conf).channels, None)
    link.reconnect()
    reporter = Reporter(settings, "head.example.org")

    def publish():
        metrics = reporter.report(snapshot, 30).metrics
        for first in range(0, len(metrics), sender.BURST):
            link.burst(metrics[first : first + sender.BURST])

    def gmetric():
        value = reporter.report(snapshot, 30).metrics[-1].value
        line = f"gmetric -c {gmond_conf} -n TOGA-JOB-1 -v '{value}' -t string -d 60"
        return cpu_of(lambda: [subprocess.run(line, shell=True, check=True) for _ in range(100)])

    rounds = [(cpu_of(publish) / 2000, gmetric() / 100) for _ in range(sized(7, 1))]
    print(*map(statistics.median, zip(*rounds)))


if __name__ == "__main__":
    _job_costs(*sys.argv[1:])
