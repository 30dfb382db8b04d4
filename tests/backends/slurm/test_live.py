"""Debian's gmond, as Debian sets it up, beside a real Slurm."""

import json
import math
import re

import pytest

from gmond_batch.system import hostlist
from tests.backends.slurm.support import reconfigure, restart_controller
from tests.lab import SLURM_SUITES, checks, lab
from tests.lab.ganglia import Gmond
from tests.support import subset, wait_for

SUBMITTED = {
    "batch_slurm_jobs_running": 4,
    "batch_slurm_jobs_pending": 8 + 31 + 1,
    "batch_slurm_pending_policy": 8,
    "batch_slurm_pending_held": 31,
    "batch_slurm_pending_capacity": 1,
    "batch_slurm_cpus_used": 3 + 2 + 2,
    "batch_slurm_cpus_total": 192,
    "batch_slurm_gpus_used": 3,
    "batch_slurm_gpus_pending": 4,
    "batch_slurm_users_active": 4,
    "batch_slurm_nodes_offline": 1,
    "batch_slurm_queue_secret_cpus_used": 3,
    "batch_slurm_queue_gpu_gpus_free": 13,
    "batch_slurm_queue_gpu_state_open": 1,
    "batch_slurm_user_user2_jobs_pending": 8 + 31,
}


@pytest.fixture(scope="module", params=SLURM_SUITES)
def slurm(request):
    with lab("slurm", SUITE=SLURM_SUITES[request.param]) as running:
        for user, options in [
            ("user1", "-p secret -n3"),
            ("user2", "-w node001 -a 1-10%2"),
            ("user2", "-H -a 0-300:10"),
            ("user3", "-p gpu -w node009 -n2 --gres=gpu:3"),
            ("user4", "-p gpu -w node009 --sockets-per-node=1 --gpus-per-socket=4"),
        ]:
            script = ["-D", running.home / "home", "-J", "a|b\nc", "--wrap", "sleep 3000"]
            running.run("sbatch", *options.split(), *script, user=user)
        running.run("scontrol", "update", "nodename=node004", "state=drain", "reason=disk")
        yield running


@pytest.fixture(scope="module")
def syslog(slurm):
    return slurm.syslog()


@pytest.fixture
def gmond(slurm, site, syslog):
    syslog.clear()
    with Gmond(slurm).add_module(site, backend="slurm", timeout=3, top_users=4) as gmond:
        yield gmond


def test_a_daemonised_gmond_serves_the_jobs_and_rides_out_a_freeze(slurm, gmond, syslog):
    gmond.start_as_daemon()
    gmond.shows(SUBMITTED | {"batch_slurm_poll_ok": 1, "batch_slurm_poll_skipped": 0})
    (collector,) = slurm.pids("gmond-batch", "collect")
    assert checks.user_of(collector) == checks.user_of(gmond.pid) != 0
    assert len(gmond.xml().findall(".//HOST")) == 1

    with slurm.frozen("slurmctld"):
        names = ("batch_slurm_jobs_running", "batch_slurm_user_user1_cpus_used")
        checks.figures_become_unknown(gmond, "slurm", *names)
    gmond.shows(SUBMITTED | {"batch_slurm_poll_ok": 1})
    # The freeze may have caught any command of a poll.
    said = [re.sub(r"\w+ did not", "it did not", line) for line in syslog if "gmond-batch" in line]
    assert [line for line in said if line.startswith("<27>") or "polling" in line] == [
        "<27>gmond-batch: slurm: it did not finish within 3 s",
        "<30>gmond-batch: slurm: polling works again",
    ]


def test_30_queues_made_later_appear(slurm, gmond):
    gmond.start().shows({"batch_slurm_poll_ok": 1})
    states = {f"late{n}": ("UP", "DOWN", "DRAIN", "INACTIVE")[n % 4] for n in range(30)}
    for name, state in states.items():
        slurm.run("scontrol", "create", f"PartitionName={name}", "Nodes=node002", f"State={state}")
    gmond.shows({f"batch_slurm_queue_{name}_cpus_total": 16 for name in states})
    gmond.shows({f"batch_slurm_queue_{q}_state_open": s == "UP" for q, s in states.items()})
    for name in states:
        slurm.run("scontrol", "delete", f"PartitionName={name}")
    wait_for(lambda: not [name for name in gmond.values() if "_late" in name], "them to expire")


def test_a_poll_is_one_dump_of_jobs_and_under_seven_requests(slurm, site):
    script = """
from gmond_batch import backends, settings
slurm = backends.connect(settings.Settings(backend=("slurm",)))["slurm"]
clock = 0
slurm.runner.elapsed = lambda: clock
slurm = backends.create("slurm", slurm.runner, slurm.settings)
for clock in range(0, 600, 30):
    assert not slurm.poll(backends.Scope()).errors"""
    slurm.run("sdiag", "--reset")
    slurm.run(site.bin / "python", "-c", script, user="ganglia")
    said = slurm.run("sdiag").stdout
    assert int(re.search(r"REQUEST_JOB_INFO .* count:(\d+)", said)[1]) == 20
    # Health and licences are asked for in every other poll. The configuration takes two requests,
    # or up to four on 24.11.
    assert int(re.search(r"ganglia .* count:(\d+)", said)[1]) - (20 * 5 + 10 + 10) in (2, 3, 4)


def test_a_capture_replays_to_the_same_figures(slurm, site, gmond):
    gmond.start().shows(SUBMITTED)
    slurm.run(site.command, "capture", slurm.folder / "report")
    flags = ["--replay", slurm.folder / "report", "--format=json", "--top-users=4"]
    found = json.loads(slurm.run(site.command, "metrics", *flags).stdout)
    assert subset(found, SUBMITTED) == SUBMITTED


@pytest.mark.parametrize(
    "text",
    ["n[8-11]", "n[008-011,7],gpu1", "r[1-2]n[09-10]", "a,b[5],a", "r[1-2]c[1-2]x[4-5]n[3,1]"],
)
def test_host_lists_expand_as_slurms_do(slurm, text):
    assert hostlist.expand(text) == slurm.run("scontrol", "show", "hostnames", text).stdout.split()


def test_install_chooses_slurm_on_its_controller_and_keeps_its_environment(slurm, site):
    root = slurm.folder / "root"
    said = slurm.run(site.command, "install", "--root", root).stdout
    assert "chose slurm: /usr/bin/squeue is Slurm's" in said
    written = (root / "etc/ganglia/conf.d/batch_metrics.pyconf").read_text()
    assert f'"SLURM_CONF={slurm.home}/etc/slurm.conf"' in written
    elsewhere = f"hostname node003 && {site.command} install --root {root}2"
    done = slurm.run("unshare", "-u", "sh", "-c", elsewhere, check=False)
    assert (done.returncode, "install --backend slurm" in done.stderr) == (1, True)


def test_a_scheduler_that_was_down_at_the_start_appears(slurm, gmond):
    def start_gmond():
        gmond.start().shows({"batch_slurm_poll_ok": 0, "batch_collector_ok": 1})
        checks.turns_nan(gmond, "batch_slurm_jobs_running", "batch_slurm_memory_used")

    gmond.start().shows(SUBMITTED)  # Once it pushes, its collector has saved the names.
    gmond.stop()
    restart_controller(slurm, start_gmond)
    gmond.shows(SUBMITTED | {"batch_slurm_poll_ok": 1})


def test_hidden_jobs_are_not_an_empty_queue(slurm, site, gmond):
    reconfigure(slurm, lambda conf: f"{conf}PrivateData=jobs\n")
    gmond.add_module(site, backend="slurm", env=f"SLURM_CONF={slurm.home}/etc/slurm.conf")
    found = gmond.start().shows({"batch_slurm_poll_ok": 0, "batch_slurm_cpus_used": 7})
    assert all(math.isnan(value) for name, value in found.items() if "_jobs_" in name)
    for flags, ok in ([], 1), (["--user=ganglia"], 0):
        done = slurm.run(site.command, "metrics", "--format=json", *flags, check=False)
        assert json.loads(done.stdout)["batch_slurm_poll_ok"] == ok
    doctor = slurm.run(site.command, "doctor", "--gmond-conf", gmond.conf, check=False)
    assert (doctor.returncode, "FAULT jobs are hidden" in doctor.stdout) == (1, True)

    # The remedy that the log gives works.
    remedy = re.search(r"PrivateData=jobs.*: sacctmgr (.*)", gmond.log())[1]
    slurm.run("sacctmgr", "--immediate", *remedy.split())
    gmond.shows({"batch_slurm_poll_ok": 1, "batch_slurm_jobs_running": 4})
