"""Debian's gmond beside a real Grid Engine."""

import json
import re

import pytest

from tests.lab import checks, lab
from tests.lab.ganglia import Gmetad, Gmond
from tests.support import wait_for

SUBMITTED = {
    "batch_gridengine_jobs_running": 3,
    "batch_gridengine_jobs_pending": 11,
    "batch_gridengine_pending_held": 10,
    # The cell has 32 slots, and one job asks for 64.
    "batch_gridengine_pending_broken": 1,
    "batch_gridengine_cpus_total": 32,
    "batch_gridengine_cpus_used": 1 + 2 + 12,
    "batch_gridengine_cpus_free": 17,
    "batch_gridengine_cpus_pending": 10 + 64,
    "batch_gridengine_gpus_used": 2,
    "batch_gridengine_gpus_free": 4 * 2 - 2,
    "batch_gridengine_users_active": 3,
    "batch_gridengine_queue_all.q_jobs_pending": 1,
    "sge_queue_all.q_used": 15,
    "sge_queue_globalstatistics_total": 32,
}


@pytest.fixture(scope="module")
def cell():
    with lab("gridengine", 4) as running:
        for user, options in [
            ("user1", ""),
            ("user1", "-pe smp 2 -l gpu=1"),
            ("user2", "-pe mpi 12"),
            ("user3", "-h -t 10-100:10"),
            ("user3", "-pe mpi 64 -q all*"),
        ]:
            job = [*options.split(), "-o", "/dev/null", "-j", "y", "-b", "y", "/bin/sleep", "3000"]
            running.run("/usr/lib/gridengine/qsub", *job, user=user)
        yield running


@pytest.fixture
def gmond(cell, site):
    # Only the params of the Open Grid Scheduler module say what to poll.
    old = {"sgeroot": cell.home, "qstat": "/usr/lib/gridengine/qstat"}
    with Gmond(cell).add_module(site, timeout=3, **old) as gmond:
        yield gmond


def test_gmond_serves_the_jobs_and_rides_out_a_freeze(cell, gmond):
    gmond.start().shows(SUBMITTED | {"batch_gridengine_poll_ok": 1})
    assert 0 <= gmond.values()["batch_gridengine_wait_oldest"] < 600
    group = gmond.metrics()["sge_queue_all.q_used"].find(".//*[@NAME='GROUP']")
    assert group.get("VAL") == "Open Grid Scheduler metrics"
    with cell.frozen("sge_qmaster"):
        names = ("batch_gridengine_jobs_running", "sge_queue_all.q_used")
        checks.figures_become_unknown(gmond, "gridengine", *names)
    gmond.shows(SUBMITTED | {"batch_gridengine_poll_ok": 1})


def test_a_parallel_jobs_record_has_all_its_hosts(cell, site):
    def record():
        flags = ["--backend=gridengine", "--job-metrics=toga", "--format=json"]
        found = json.loads(cell.run(site.command, "metrics", *flags, user="ganglia").stdout)
        return "status=R" in found["TOGA-JOB-3"] and found["TOGA-JOB-3"]

    hosts = set(wait_for(record, "job 3 to start").partition("nodes=")[2].split(";"))
    listed = cell.run("qstat", "-u", "user2", "-g", "t").stdout
    assert hosts == set(re.findall(r"all\.q@(\w+)", listed))
    assert len(hosts) > 1


def metrics(cell, site):
    flags = ["--backend=gridengine", "--format=json"]
    done = cell.run(site.command, "metrics", *flags, user="ganglia", check=False)
    return json.loads(done.stdout), done.stderr


@pytest.mark.parametrize("option", ["-f", "-g t"])
def test_sge_qstat_cannot_multiply_a_parallel_job(cell, site, option):
    wait_for(lambda: metrics(cell, site)[0]["batch_gridengine_jobs_running"] == 3, "the jobs")
    defaults = cell.home / "lab/common/sge_qstat"
    defaults.write_text(f"{option}\n")
    found, said = metrics(cell, site)
    defaults.unlink()
    assert (found["batch_gridengine_poll_ok"], found["batch_gridengine_cpus_used"]) == (0, 15)
    assert "batch_gridengine_jobs_running" not in found
    assert "-f or -g t" in said and "common/sge_qstat" in said


@pytest.mark.parametrize(
    ("options", "queues", "gpus"),
    [
        ("-l q=other.q", ["other.q"], 0),
        ("-l qname=*.q -q all.q", ["all.q"], 0),
        ("-pe mpi 2 -masterq other.q", ["other.q"], 0),
        ("-q !all.q", ["other.q"], 0),
        ("-q *.q&!o*", ["all.q"], 0),
        ("-q !(all.q|none.q)", ["other.q"], 0),
        ("-l gpu", [], 1),
    ],
)
def test_other_ways_to_ask(cell, site, options, queues, gpus):
    (cell.folder / "queue").write_text(
        cell.run("qconf", "-sq", "all.q").stdout.replace("all.q", "other.q")
    )
    cell.run("qconf", "-Aq", cell.folder / "queue")
    qsub = ["/usr/lib/gridengine/qsub", "-terse", "-h", "-w", "n", *options.split()]
    job = cell.run(*qsub, "-b", "y", "/bin/true", user="user1").stdout.strip()
    found, _ = metrics(cell, site)
    cell.run("qdel", job)
    cell.run("qconf", "-dq", "other.q")
    held = [q for q in ("all.q", "other.q") if found[f"batch_gridengine_queue_{q}_pending_held"]]
    assert (held, found["batch_gridengine_gpus_pending"]) == (queues, gpus)


def test_doctor_finds_a_missing_environment(cell, site):
    with Gmond(cell).add_module(site, backend="gridengine", path="/usr/lib/gridengine") as gmond:
        said = cell.run(site.command, "doctor", "--gmond-conf", gmond.conf, check=False).stdout
    assert "FAULT gridengine: qhost exited with status 1" in said
    assert f"--env 'SGE_ROOT={cell.home} SGE_CELL=lab SGE_QMASTER_PORT=16444'" in said


def test_a_scheduler_that_was_down_at_the_start_appears(cell, gmond):
    good = {"batch_gridengine_poll_ok": 1, "batch_gridengine_jobs_running": 3}
    with open(gmond.conf, "a") as conf:
        conf.write("udp_send_channel { host = 127.0.0.1  port = 8650 }\n")
    # These keep what the module registered before its restart.
    with Gmond(cell, port=8650).start() as central, Gmetad(central).start() as gmetad:
        gmond.start()
        published = gmetad.shows(good).keys() | gmond.shows(good).keys()
        gmond.stop()
        cell.run("qconf", "-km")
        wait_for(lambda: not cell.pids("sge_qmaster"), "qmaster to stop")
        for each in gmond.start(), central, gmetad:
            each.shows({"batch_gridengine_poll_ok": 0, "batch_collector_ok": 1})
            checks.turns_nan(each, "batch_gridengine_jobs_running", "batch_gridengine_poll_age")
        assert {name for name in gmetad.values() if name.startswith("batch_")} <= published
        cell.spawn("sge_qmaster", log=cell.folder / "qmaster.log")
        for each in gmond, central, gmetad:
            each.shows(good)


def test_30_queues_made_later_appear(cell, gmond):
    gmond.start().shows({"batch_gridengine_poll_ok": 1})
    template = cell.run("qconf", "-sq", "all.q").stdout
    for n in range(30):
        (cell.folder / "queue").write_text(template.replace("all.q", f"late{n}"))
        cell.run("qconf", "-Aq", cell.folder / "queue")
    expected = {f"batch_gridengine_queue_late{n}_cpus_total": 32 for n in range(30)}
    # The hosts' own limits still cap the cluster.
    gmond.shows(expected | {"sge_queue_late29_total": 32, "batch_gridengine_cpus_total": 32})
