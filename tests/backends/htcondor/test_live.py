"""A real pool, asked as `nobody`. The tests share it, and the last ones damage it."""

import json
import os
import re
import signal
from pathlib import Path

import pytest

from tests.backends.htcondor.pool import A100, FIGURES, JOB_FIGURES, NODE_FIGURES, Pool
from tests.lab import checks, lab
from tests.lab.ganglia import Gmond
from tests.support import stand_in, subset, wait_for

CARD = """<gpu id="0000:0{index}:00.0"><minor_number>{index}</minor_number>
<utilization><gpu_util>{busy} %</gpu_util></utilization><processes/></gpu>"""
NODE_CONF = """globals { override_hostname = "gpu1.lab"  override_ip = "10.9.0.1" }
udp_send_channel { host = 127.0.0.1  port = 8649 }
"""


@pytest.fixture(scope="module")
def pool(site):
    with lab("htcondor") as running:
        filled = Pool(running, site.command)
        filled.fill()
        filled.shows(FIGURES)
        yield filled


def ask(pool, *arguments, user="nobody", **options):
    return pool.lab.run(pool.command, *arguments, "--backend=htcondor", user=user, **options)


def test_a_poll_finds_what_was_submitted(pool):
    found = pool.poll()
    assert subset(found, FIGURES) == FIGURES
    assert (found["poll_ok"], found["poll_partial"], found["poll_skipped"]) == (1, 0, 0)
    assert 0 < found["server_duty"] <= 100
    assert found["cycle_main"] >= 0


def test_condor_q_counts_the_same_jobs(pool):
    listing = pool.lab.run("condor_q", "-global", "-allusers", "-totals").stdout
    totals = re.findall(r"all users: .* (\d+) idle, (\d+) running, (\d+) held, (\d+) susp", listing)
    idle, running, held, suspended = (sum(map(int, column)) for column in zip(*totals))
    not_made = 17 + 7
    assert (running, suspended) == (FIGURES["jobs_running"], FIGURES["jobs_suspended"])
    assert idle + held + not_made == FIGURES["jobs_pending"]


@pytest.mark.parametrize(
    ("job", "cause", "said"),
    [
        ("head.lab#6.0", "held", "condor_release -name head.lab 6.0"),
        ("7.0", "broken", "Failed to execute '/no/such'"),
        ("head.lab#5.0", "held", "(in 23 h"),
        ("12.1", "policy", "The concurrency limit solver allows 2, and running jobs hold 2."),
        ("13.0", "policy", "The group capped has a quota of 2 CPUs"),
        ("4.10", "policy", "max_idle = 3"),
        ("8.0", "broken", "8 GPUs on one node, but the most that the pool can give it is 4."),
        ("sub2.lab#6.0", "broken", 'has OpSys == "WINDOWS"'),
    ],
)
def test_why(pool, job, cause, said):
    answer = json.loads(ask(pool, "why", job, "--format=json").stdout)
    assert answer["cause"] == cause
    assert said in answer["explanation"]


def test_why_tells_a_card_that_is_not_there_from_one_that_is_free(pool):
    job = pool.submit("head", "user1", request_gpus=1, require_gpus="Capability >= 9")
    answer = ask(pool, "why", job).stdout
    pool.lab.run("condor_rm", job)
    assert "It asks for 1 suitable GPU, but the pool has 0 in all." in answer


def test_requirements_that_are_false_and_a_percent_sign_in_a_name(pool):
    job = pool.submit("head", "user1", requirements="false", batch_name="50%20 off")
    answer = ask(pool, "why", f"head.lab#{job}").stdout
    pool.lab.run("condor_rm", job)
    assert ("(50%20 off)" in answer, "requirements are always false" in answer) == (True, True)


def test_a_factory_that_was_removed_has_no_pending_jobs(pool):
    job = pool.submit("head", "user1", count=12, max_idle=0)
    pool.shows({"jobs_pending": FIGURES["jobs_pending"] + 12})
    assert "larger max_idle" in ask(pool, "why", f"head.lab#{job}").stdout
    pool.lab.run("condor_rm", job)
    pool.shows({"jobs_pending": FIGURES["jobs_pending"]})


def test_install_chooses_it_on_the_central_manager_alone(pool):
    root = pool.lab.folder / "root"
    install = [pool.command, "install", "--root", root]
    elsewhere = ["unshare", "--uts", "sh", "-c", 'hostname sub2.lab && exec "$@"', "-"]
    refused = pool.lab.run(*elsewhere, *install, check=False)
    assert refused.returncode == 1
    assert "htcondor, but does not seem to be the controller" in refused.stderr

    assert "chose htcondor" in pool.lab.run(*install).stdout
    settings = (root / "etc/ganglia/conf.d/batch_metrics.pyconf").read_text()
    assert f"CONDOR_CONFIG={pool.lab.home}/etc/condor_config" in settings


def test_a_capture_replays_to_the_same_figures_without_the_jobs_arguments(pool):
    folder = pool.lab.home / "home/report"
    ask(pool, "capture", folder)
    replayed = json.loads(ask(pool, "metrics", "--replay", folder, "--format=json").stdout)
    assert {name: replayed[f"batch_htcondor_{name}"] for name in FIGURES} == FIGURES
    recorded = b"".join(file.read_bytes() for file in folder.rglob("*.out"))
    assert b"/no/such" in recorded
    assert b"secret" not in recorded


def test_no_attribute_of_a_job_breaks_its_record_or_forges_another(pool):
    job = pool.submit("head", "user1", requirements="false") + ".0"
    pool.spoil(job)
    assert "\n9 9 2 5 1" in pool.lab.run("condor_q", job, "-af", "JobBatchName").stdout
    one_more = ("jobs_pending", "pending_capacity", "cpus_pending", "queue_head.lab_jobs_pending")
    expected = FIGURES | {name: FIGURES[name] + 1 for name in one_more} | {"poll_skipped": 0}
    found = pool.poll()
    pool.lab.run("condor_rm", job)
    assert subset(found, expected) == expected
    assert not [name for name in found if "forged" in name]


def test_machines_that_start_no_jobs_have_nothing_free(pool):
    def configure(start):
        for host in ("node3", "gpu1"):
            pool.configure(host, f"START = {start}")

    configure("false")
    pool.shows({"nodes_draining": 3, "cpus_used": 19, "cpus_free": 12, "gpus_free": 0})
    configure("true")
    pool.shows(NODE_FIGURES)


def test_waste_counts_the_idle_cards(pool):
    """Of gpu1's three booked cards one is busy. So the job with two has at least one idle."""
    folder = pool.lab.folder / "gpu1"
    cards = "".join(CARD.format(index=i, busy=95 if i == 0 else 0) for i in range(4))
    stand_in(folder, "nvidia-smi", f"echo '<nvidia_smi_log>{cards}</nvidia_smi_log>'")
    (folder / "gmond.conf").write_text(NODE_CONF)
    flags = ["--backend=nvidia", "--refresh-rate=1", f"--path={folder}"]
    flags.append(f"--gmond-conf={folder}/gmond.conf")

    def named():
        flags = ["--gmetad=127.0.0.1:8649", "--idle-after=1", "--format=json"]
        jobs = json.loads(ask(pool, "waste", *flags).stdout)["jobs"]
        return [(job["id"], job["user"], job["gpus_wasted"]) for job in jobs if job["gpus_wasted"]]

    with Gmond(pool.lab).start() as gmond:
        node = pool.lab.spawn(pool.command, "run", *flags, user="user1", log=folder / "log")
        wait_for(lambda: gmond.values().get("gpu3_idle_seconds", 0) > 1, "the cards' clocks")
        assert named() == [("2.0", "user2", 1)]
        node.stop()


def test_gmond_serves_the_figures_and_a_dead_schedd_leaves_the_nodes_standing(pool, site):
    params = {"backend": "htcondor", "path": pool.lab.home / "bin", "job_metrics": "monarch"}
    with Gmond(pool.lab).add_module(site, **params).start() as gmond:
        gmond.shows({f"batch_htcondor_{name}": value for name, value in FIGURES.items()})

        def records():
            found = [text for name, text in gmond.values().items() if "_monarch_job_" in name]
            return [text for text in found if "status=R" in text]

        # Both schedds run a job 1.0 and a job 2.0. A suspended job has no record.
        wait_for(lambda: len(records()) == FIGURES["jobs_running"], "the jobs' records")

        diagnosis = pool.lab.run(pool.command, "doctor", "--gmond-conf", gmond.conf, check=False)
        assert "htcondor" in diagnosis.stdout
        assert diagnosis.returncode == 0, diagnosis.stdout

        pool.kill("sub2", "condor_schedd")
        checks.turns_nan(gmond, "batch_htcondor_jobs_running")
        standing = {"poll_ok": 0, "cpus_total": 52, "nodes_down": 1, f"{A100}_gpus_total": 4}
        gmond.shows({f"batch_htcondor_{name}": value for name, value in standing.items()})
    found = pool.poll()
    assert subset(found, NODE_FIGURES) == NODE_FIGURES
    assert not found.keys() & JOB_FIGURES
    verdict = ask(pool, "check", check=False)
    assert (verdict.returncode, "sub2.lab" in verdict.stdout) == (2, True)
    assert "condor_release" in ask(pool, "why", "6.0").stdout


def test_a_collector_that_has_just_restarted_is_not_an_empty_pool(pool):
    with pool.lab.frozen("condor_startd"), pool.lab.frozen("condor_schedd"):
        (collector,) = pool.lab.pids("condor_collector")
        os.kill(collector, signal.SIGKILL)
        wait_for(lambda: collector not in pool.lab.pids("condor_collector"), "its end")
        wait_for(lambda: not pool.lab.run("condor_status", check=False).returncode, "a new one")
        done = ask(pool, "metrics", "--format=json", check=False)
    assert json.loads(done.stdout) == {"batch_htcondor_poll_ok": 0}
    assert "if it has just restarted" in done.stderr


def test_a_collector_that_is_still_filling_is_not_a_smaller_pool(pool):
    def slots():
        return pool.lab.run("condor_status", "-af", "Machine", check=False).stdout

    master = pool.lab.pids("condor_master", pool.lab.home / "node1/pid")[0]
    startd = int(Path(f"/proc/{master}/task/{master}/children").read_text().split()[-1])
    assert startd in pool.lab.pids("condor_startd")
    os.kill(startd, signal.SIGSTOP)
    (collector,) = pool.lab.pids("condor_collector")
    os.kill(collector, signal.SIGKILL)
    wait_for(lambda: collector not in pool.lab.pids("condor_collector"), "its end")
    wait_for(lambda: "node2.lab" in slots(), "the other machines")
    wait_for(lambda: pool.lab.run("condor_status", "-schedd").stdout, "a schedd")
    assert pool.poll() == {"poll_ok": 0}
    assert ask(pool, "check", check=False).returncode != 0
