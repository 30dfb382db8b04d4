"""Ganglia's sums when a scheduler's publisher stops, moves, or gets a rival."""

import math
import re

from tests.lab.ganglia import Gmetad, Gmond
from tests.support import FIXTURES, wait_for

SLURM = FIXTURES / "slurm-22.05"
RUNNING, POLL_OK = "batch_slurm_jobs_running", "batch_slurm_poll_ok"


def conf_of(host, address):
    """The configuration of a further host, which sends from that address."""
    path = host.folder / f"{address}.conf"
    path.write_text(f"udp_send_channel {{ host = 127.0.0.1 port = 8649 bind = {address} }}")
    return path


def run_on(host, site, address, *flags):
    conf = conf_of(host, address)
    return [site.command, "run", "--refresh-rate=1", "--gmond-conf", conf, *flags]


def cluster_sum(gmetad):
    """As gmetad has it now."""
    script = "exec 3<>/dev/tcp/127.0.0.1/8652; echo '/lab?filter=summary' >&3; cat <&3"
    xml = gmetad.lab.run("bash", "-c", script, check=False).stdout
    found = re.search(f'<METRICS NAME="{RUNNING}" SUM="([^"]*)"', xml)
    return found and float(found[1])


def metric_at(gmond, address, name):
    return gmond.xml().find(f".//HOST[@IP='{address}']/METRIC[@NAME='{name}']")


def test_a_stop_is_a_gap_and_a_successor_gets_the_sums_back(host, site):
    host.overlay("/etc/systemd")
    replay, log = f"--replay={SLURM}", host.folder / "run.log"
    with Gmond(host).start() as gmond, Gmetad(gmond).start() as gmetad:
        first = host.spawn(*run_on(host, site, "127.0.0.2", replay), log=log)
        wait_for(lambda: cluster_sum(gmetad) == 22, "the sum")

        second = run_on(host, site, "127.0.0.3", replay)
        install = [site.command, "install", "--service", "--dry-run", *second[2:]]
        refused = host.run(*install, check=False)
        assert refused.returncode == 1
        assert "127.0.0.2 already publishes slurm" in refused.stderr
        host.run(*install, "--no-push", "--listen=:9780")

        assert first.stop() == 0
        wait_for(lambda: math.isnan(cluster_sum(gmetad)), "a gap")
        for name in (RUNNING, POLL_OK, "batch_slurm_queue_gpu_gpus_used"):
            left = metric_at(gmond, "127.0.0.2", name)
            assert (left.get("VAL"), int(left.get("DMAX")) > 86400) == ("nan", True)

        host.spawn(*second, log=log)
        wait_for(lambda: cluster_sum(gmetad) == 22, "the sum to come back")


def test_run_refuses_only_a_scheduler_that_another_host_publishes_now(host, site):
    def another_host_says(backend, value):
        metric = [f"-nbatch_{backend}_poll_ok", f"-v{value}", "-tdouble", "-S127.0.0.9:backup"]
        host.run("gmetric", "-c", gmond.conf, *metric)
        wait_for(lambda: metric_at(gmond, "127.0.0.9", metric[0][2:]) is not None, "the metric")

    with Gmond(host).start() as gmond:
        another_host_says("slurm", 0)
        another_host_says("nvidia", 1)
        command = [site.command, "run", "--demo", "--gmond-conf", gmond.conf]
        refused = host.run(*command, "--backend=slurm", check=False)
        assert refused.returncode == 1
        assert "backup already publishes slurm" in refused.stderr
        host.spawn(*command, "--backend=nvidia,torque", log=host.folder / "run.log")
        gmond.shows({"gpu_num": 4, "batch_torque_poll_ok": 1})


def test_a_module_leaves_nan_with_the_gmond_that_it_sends_to(host, site):
    with Gmond(host, 8650).start() as receiver:
        gmond = Gmond(host).add_module(site, replay=SLURM, max_registered=20, startup_wait=60)
        send = "udp_send_channel { host = 127.0.0.1  port = "
        gmond.conf.write_text(gmond.conf.read_text().replace(f"{send}8649", f"{send}8650"))
        names = {RUNNING: 22, POLL_OK: 1, "batch_slurm_queue_gpu_gpus_used": 11}
        with gmond.start():
            receiver.shows(names)
        wait_for(lambda: all(math.isnan(receiver.values()[name]) for name in names), "NaN")
        assert receiver.values()["batch_collector_ok"] == 0
