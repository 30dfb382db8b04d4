"""The loader, the module's manual route and `run`, under a real gmond."""

import json
import os
import shutil
import signal

import pytest

from gmond_batch.ganglia import pyconf
from gmond_batch.settings import BACKENDS
from tests.ganglia.test_conf import SPELLINGS
from tests.lab import checks
from tests.lab.ganglia import Gmetad, Gmond
from tests.support import FIXTURES, ROOT, stand_in, wait_for

SLURM = FIXTURES / "slurm-22.05"
OTHER_MODULE = """
import ctypes, decimal, sys, threading, time
import ganglia

ticks = 0

def tick():
    global ticks
    while True:
        ticks += 1
        time.sleep(0.001)

def metric_init(params):
    global farewell
    farewell = params["farewell"]
    threading.Thread(target=tick, daemon=True).start()
    values = {
        "uint": lambda: 4000000000, "int": lambda: -5, "float": lambda: 1.5,
        "double": lambda: ganglia.get_debug_msg_level() + 0.25, "string": lambda: "x" * 100,
    }
    found = [describe("other_" + kind, kind, value) for kind, value in values.items()]
    found.append(describe("other_ticks", "uint", lambda: ticks))
    found.append(describe("other_raises", "uint", lambda: 1 / 0))
    found.append(describe("other_exits", "uint", sys.exit))
    return found + [{"name": "other_without_callback"}, "not a descriptor"]

def describe(name, kind, value):
    return {"name": name, "call_back": lambda name: value(), "value_type": kind, "time_max": 45,
            "units": "things", "slope": "zero", "description": "Another module's",
            "groups": "one, two", "colour": "green"}

def metric_cleanup():
    with open(farewell, "w") as file:
        file.write("clean")
"""
MODULES = {
    "other": OTHER_MODULE,
    "single": "metric_init = lambda params: "
    "dict(name='other_single', call_back=len, value_type='int')",
    "broken": "import sys; sys.exit(1)",
    "disabled": "open('/nonesuch/imported')",
}


def test_the_loader_runs_other_peoples_modules_beside_ours(host, site):
    gmond = Gmond(host).add_module(site, replay=SLURM)
    host.folder.chmod(0o777)
    farewell = host.folder / "farewell"
    for name, source in MODULES.items():
        (gmond.folder / f"modules/{name}.py").write_text(source)
        section = f"name = {name} language = python enabled = {name != 'disabled'} "
        section += f'param farewell {{ value = "{farewell}" }}'
        (gmond.conf_d / f"{name}.pyconf").write_text(f"modules {{ module {{ {section} }} }}")
    (gmond.conf_d / "collect.conf").write_text(
        'collection_group { collect_every = 1 time_threshold = 1 metric { name = "other_" } }'
    )
    with gmond.start():
        expected = {"other_uint": 4e9, "other_int": -5, "other_float": 1.5, "other_double": 0.25}
        expected |= {"other_string": "x" * 63, "other_raises": 0, "other_exits": 0}
        found = gmond.shows(expected | {"other_single": 12, "batch_slurm_jobs_running": 22})
        # Its thread runs between callbacks, not only during them.
        wait_for(lambda: gmond.values()["other_ticks"] > found["other_ticks"] + 500, "its thread")
        metric = gmond.metrics()["other_int"]
        assert [metric.get(key) for key in ("UNITS", "TMAX", "SLOPE")] == ["things", "45", "zero"]
        extras = {(extra.get("NAME"), extra.get("VAL")) for extra in metric.iter("EXTRA_ELEMENT")}
        assert {("GROUP", "one"), ("GROUP", "two"), ("colour", "green")} <= extras
    assert farewell.read_text() == "clean"
    assert gmond.log().count("other_raises: call_back failed: ZeroDivisionError") == 1
    assert "broken: cannot be imported: SystemExit" in gmond.log()
    assert "disabled" not in gmond.log()


def test_copying_two_files_and_setting_a_backend_is_enough(host, site):
    host.overlay("/opt")
    host.run("ln", "-s", site.bin.parent, "/opt/gmond-batch")
    gmond = Gmond(host).add_module(site)
    text = (ROOT / "conf.d" / pyconf.NAME).read_text()
    (gmond.conf_d / pyconf.NAME).write_text(text.replace('value = ""', 'value = "nvidia"'))
    host.overlay("/usr/sbin")
    script = f"#!/bin/sh\ncat {next(site.bin.parent.rglob('demo/nvidia/*.xml'))}"
    host.run("install", "/dev/stdin", "/usr/sbin/nvidia-smi", input=script)
    with gmond.start():
        found = gmond.shows({"batch_collector_ok": 1, "batch_nvidia_poll_ok": 1})
        assert wait_for(lambda: gmond.values().get("gpu_num"), "the cards") > 0, found


@pytest.mark.parametrize("released", ["module.txt", "module-1.1.txt"])
def test_a_released_module_runs_todays_collector(host, site, released):
    gmond = Gmond(host).add_module(site, replay=SLURM, max_registered=9, startup_wait=60)
    shutil.copy(FIXTURES / "protocol-1" / released, gmond.folder / "modules/batch_metrics.py")
    with gmond.start():
        gmond.shows({"batch_slurm_jobs_running": 22, "batch_slurm_queue_gpu_gpus_used": 11})
        assert gmond.metrics()["batch_slurm_jobs_running"].get("DMAX") == "0"


def test_a_restart_while_the_scheduler_hangs_does_not_wait_to_say_so(host, site):
    gmond = Gmond(host).add_module(site, replay=SLURM)
    with gmond.start():
        gmond.shows({"batch_slurm_queue_secret_cpus_used": 3})
    for program in ("scontrol", "sinfo"):
        stand_in(host.folder / "bin", program, "sleep 600")
    hung = {"backend": "slurm", "path": host.folder / "bin", "refresh_rate": 3600, "timeout": 600}
    with gmond.add_module(site, **hung, startup_wait=0).start():
        checks.turns_nan(gmond, "batch_slurm_jobs_running", "batch_slurm_queue_secret_cpus_used")


def test_an_empty_backend_does_no_harm(host, site):
    with Gmond(host).add_module(site).start() as gmond:
        checks.gmond_goes_on(gmond)
        assert gmond.log().count("gmond-batch: ") == 1
        assert not host.pids("collect")


@pytest.mark.parametrize("push", ["yes", "no"])
def test_a_replay_of_every_backend_is_served_whole(host, site, push):
    printed = json.loads(host.run(site.command, "metrics", "--demo", "--format=json").stdout)
    expected = {name: v for name, v in printed.items() if not name.endswith(("_age", "_seconds"))}
    assert {f"batch_{name}_poll_ok" for name in BACKENDS} <= expected.keys()
    params = {"demo": "yes", "backend": ",".join(BACKENDS), "push": push, "startup_wait": 30}
    gmond = Gmond(host).add_module(site, **params)
    if push == "no":
        with gmond.start():
            advice = wait_for(lambda: gmond.log().partition("set buffer = ")[2], "the warning")
        # The machine's rmem_max may not allow that much, so gmond is asked for its list instead.
        assert int(advice.split()[0]) > 2000 * len(expected)
        listed = host.run("gmond", "-m", "-c", gmond.conf).stdout
        assert expected.keys() <= {line.split()[0] for line in listed.splitlines() if line.strip()}
    else:
        with gmond.start():
            gmond.shows(expected)


def test_without_push_it_is_a_classic_module(host, site):
    params = {"replay": SLURM, "push": "no", "startup_wait": 30}
    with Gmond(host).add_module(site, **params).start() as gmond:
        gmond.shows({"batch_slurm_jobs_running": 22, "batch_slurm_queue_secret_cpus_used": 3})
        assert {metric.get("DMAX") for metric in gmond.metrics().values()} == {"0"}


def test_pushed_metrics_follow_an_overridden_host_name(host, site):
    gmond = Gmond(host).add_module(site, demo="yes", backend="gridengine")
    (gmond.conf_d / "name.conf").write_text('globals { override_hostname = "front" }')
    with gmond.start():
        gmond.shows({"batch_gridengine_jobs_running": 10, "sge_queue_all.q_used": 19})
        hosts = gmond.xml().iterfind(".//HOST")
        assert [h.get("NAME") for h in hosts if h.find("METRIC") is not None] == ["front"]


def test_a_multicast_channel(host, site):
    host.run("ip", "route", "add", "239.0.0.0/8", "dev", "lo")
    gmond = Gmond(host).add_module(site, demo="yes", backend="gridengine")
    text = gmond.conf.read_text().replace(
        "host = 127.0.0.1", "mcast_join = 239.9.9.9 mcast_if = lo"
    )
    group = "mcast_join = 239.9.9.9 mcast_if = lo bind = 239.9.9.9"
    gmond.conf.write_text(text.replace("bind = 127.0.0.1", group, 1))
    with gmond.start():
        gmond.shows({"batch_gridengine_jobs_running": 10, "sge_queue_all.q_used": 19})
        assert len(gmond.xml().findall(".//HOST")) == 1


def test_an_unreadable_gmond_conf_costs_only_the_pushed_metrics(host, site):
    gmond = Gmond(host).add_module(site, demo="yes", backend="gridengine")
    gmond.conf.chmod(0o600)
    with gmond.start():
        wait_for(lambda: f"cannot read {gmond.conf}: Permission denied" in gmond.log(), "the log")
        assert "sge_queue_all.q_used" not in gmond.shows({"batch_gridengine_jobs_running": 10})
        assert gmond.log().count("gmond-batch: ") == 1
        gmond.conf.chmod(0o644)
        gmond.shows({"sge_queue_all.q_used": 19})


def test_gmetric_reads_our_spellings_as_we_do(host):
    with Gmond(host).start() as gmond:
        for number, text in enumerate(SPELLINGS):
            (host.folder / "spelt.conf").write_text(text)
            host.run("gmetric", "-c", host.folder / "spelt.conf", f"-nm{number}", "-v1", "-tint8")
        gmond.shows({f"m{number}": 1 for number in range(len(SPELLINGS))})


def test_two_clusters_under_one_gmetad(host, site):
    with Gmond(host, 8649, "east") as east, Gmond(host, 8659, "west") as west:
        east.add_module(site, replay=SLURM).start()
        west.add_module(site, demo="yes", backend="gridengine").start()
        with Gmetad(east, west).start() as gmetad:
            gmetad.shows({"batch_slurm_jobs_running": 22, "sge_queue_all.q_used": 19})
            for cluster, backend in {"east": "slurm", "west": "gridengine"}.items():
                found = gmetad.xml().iterfind(f".//CLUSTER[@NAME='{cluster}']//METRIC")
                flags = {m.get("NAME") for m in found if m.get("NAME").endswith("_poll_ok")}
                assert flags == {f"batch_{backend}_poll_ok"}
                for folder in (f"{cluster}/__SummaryInfo__", "__SummaryInfo__"):
                    rrd = gmetad.rrds / folder / f"batch_{backend}_jobs_running.rrd"
                    wait_for(rrd.exists, rrd)


class TestRun:
    def command(self, host, site):
        (host.folder / "remote.conf").write_text(
            "udp_send_channel { host = 127.0.0.1 port = 8649 }"
        )
        flags = [f"--replay={SLURM}", "--refresh-rate=1", "--job-metrics=toga"]
        return [site.command, "run", *flags, "--gmond-conf", host.folder / "remote.conf"]

    def test_it_survives_restarts_of_gmond_and_stops_on_sigterm(self, host, site):
        expected = {"batch_slurm_poll_ok": 1, "batch_slurm_queue_gpu_gpus_used": 11}
        expected["TOGA-HEARTBEAT"] = "1798171157"
        host.folder.chmod(0o777)
        textfile, log = host.folder / "batch.prom", host.folder / "run.log"
        flags = ["--user=ganglia", "--textfile", textfile]
        service = host.spawn(*self.command(host, site), *flags, log=log)
        wait_for(lambda: textfile.exists() and " 192" in textfile.read_text(), "the text file")
        assert checks.user_of(service.pid) != 0
        with Gmond(host) as gmond:
            gmond.start().shows(expected)
            gmond.stop()
            gmond.start().shows(expected)
            assert service.stop(signal.SIGTERM) == 0
            checks.turns_nan(gmond, "batch_slurm_poll_ok", "batch_slurm_queue_gpu_gpus_used")
            wait_for(lambda: "TOGA-HEARTBEAT" not in gmond.values(), "the records to expire")
        assert log.read_text() == "gmond-batch: publishing slurm\n"
        assert not textfile.exists()

    def test_it_does_not_take_the_params_of_a_module_with_other_backends(self, host, site):
        with Gmond(host).add_module(site, demo="yes", backend="nvidia", push="no").start() as gmond:
            command = [site.command, "run", "--backend=torque", "--gmond-conf", gmond.conf]
            host.spawn(*command, log=host.folder / "run.log")
            gmond.shows({"batch_torque_poll_ok": 0})

    def test_it_refuses_what_the_module_publishes(self, host, site):
        with Gmond(host).add_module(site, replay=SLURM, max_registered=9) as gmond:
            gmond.start().shows({"batch_slurm_queue_gpu_gpus_used": 11})
            done = host.run(*self.command(host, site), check=False)
        assert done.returncode == 1
        assert "slurm is already published from this host, by process" in done.stderr

    def test_the_module_leaves_alone_what_it_publishes(self, host, site):
        log = host.folder / "run.log"
        service = host.spawn(*self.command(host, site), log=log)
        wait_for(log.read_text, "the service")
        with Gmond(host).add_module(site, demo="yes", backend="slurm,nvidia").start() as gmond:
            # That is the service's recording, not the module's.
            gmond.shows({"batch_nvidia_poll_ok": 1, "batch_slurm_jobs_running": 22})
            assert "slurm is already published" in gmond.log()
            assert gmond.metrics()["batch_slurm_poll_ok"].get("DMAX") != "0"
        os.kill(service.pid, signal.SIGINT)
        assert service.wait(30) == 0
