"""Real jobs on a real Slurm, and a meter that is harmed in every way that a site can manage."""

import json
import os
import shutil
import signal
import sys
import time
from collections import defaultdict
from datetime import datetime

import pytest

from tests.grid.usage.collector import field
from tests.grid.usage.support import CERTINFO, USAGE, files_in, write_config
from tests.lab import lab
from tests.support import COMMAND, ROOT, wait_for

pytestmark = pytest.mark.needs("slurm")

BURN = "perl -e '1 while (times)[0] < 0.5'"


class Cluster:
    def __init__(self, running):
        self.lab, self.folder = running, running.folder
        self.work = self.folder / "work"
        self.work.mkdir()
        # A disk of its own, that can be filled.
        running.run("mount", "-t", "tmpfs", "-o", "size=2m,mode=755", "work", self.work)
        running.run("sh", "-c", f"date +%s >{self.work}/checkpoint")
        (self.folder / "user-vo-map").write_text("user1 alpha\n")
        self.config = write_config(self.folder, SlurmCluster="lab", BundleSize=4)
        self.start_collector()

    def start_collector(self):
        (self.folder / "listening").unlink(missing_ok=True)
        script = ROOT / "tests/grid/usage/collector.py"
        log = self.folder / "collector.log"
        self.collector = self.lab.spawn(sys.executable, script, 8880, self.folder, log=log)
        wait_for((self.folder / "listening").exists, "the collector")

    def submit(self, script, *options):
        command = ["sbatch", "--parsable", "-D", self.lab.home / "home", *options, "--wrap", script]
        return self.lab.run(*command, user="user1").stdout.strip()

    def queue(self, *options):
        return self.lab.run("squeue", "-h", "-o", "%A", *options).stdout.split()

    def finish(self, count=1):
        """Run some jobs to their end."""
        jobs = [self.submit("true") for _ in range(count)]
        wait_for(lambda: not set(jobs) & set(self.queue()), "jobs to end")
        return jobs

    def await_accounting(self):
        wait_for(lambda: "DBD Agent queue size: 0" in self.lab.run("sdiag").stdout, "slurmdbd")

    def meter(self, *flags):
        done = self.lab.run(*COMMAND, "usage", "-f", self.config, *flags or ["-c"], check=False)
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def report(self):
        self.await_accounting()
        done = self.meter()
        assert done.returncode == 0, done.stderr

    def received(self, site="EXAMPLE"):
        """Each job's records, in order. What came twice came with the same bytes."""
        lines = (self.folder / "received").read_text().splitlines()
        found, runs = defaultdict(list), {}
        for record in (r for line in lines for r in json.loads(line) if f">{site}<" in r):
            job, *times = (field(record, tag) for tag in ("LocalJobId", "StartTime", "EndTime"))
            assert runs.setdefault((job, *times), record) == record
            found[job].append(record)
        return dict(found)

    def once(self, jobs):
        received = self.received()
        return all(len(received.get(job, ())) == 1 for job in jobs)


@pytest.fixture(scope="module")
def cluster():
    with lab("slurm") as running:
        yield Cluster(running)


def seconds(record, tag="CpuDuration"):
    minutes, _, rest = field(record, tag)[2:].rpartition("M")
    return int(minutes or 0) * 60 + float(rest.removesuffix("S") or 0)


def test_jobs_of_every_kind(cluster):
    run, submit, home = cluster.lab.run, cluster.submit, cluster.lab.home / "home"
    ready = f"touch {home}/ready-$SLURM_JOB_ID"
    wait = f"{ready}; until [ -e {home}/go ]; do sleep 0.2; done"
    failed = submit("exit 3", "-J", 'a<b>\x1b\n&"\xe9')
    early_step = submit(f"srun {BURN}; {wait}")
    requeued = submit(wait, "--requeue")
    resized = submit(wait, "-N2", "-n2", "-w", "node[006-007]")
    slow = submit(f"trap '' TERM; {BURN}; {wait}")
    never = submit("true", "-H")
    het = submit("true", "-n1", ":", "-p", "gpu", "-n2", "--gres=gpu:1")
    array = submit("true", "-a", "1-3")
    (cluster.folder / f"data/gratia_certinfo_slurm_{requeued}").write_text(CERTINFO)
    waiting = {early_step, requeued, resized, slow}
    wait_for(lambda: all((home / f"ready-{job}").exists() for job in waiting), "jobs to start")
    wait_for(lambda: set(cluster.queue()) == {*waiting, never}, "the short jobs")
    # Slurm tells a job's rows apart by the second in which each began.
    time.sleep(2)
    run("scontrol", "requeue", requeued)
    run("scontrol", "update", f"job={resized}", "nodelist=node006")
    run("scancel", slow, never)
    wait_for(lambda: cluster.queue("-t", "CG") == [slow], "the requeue")
    cluster.report()
    assert cluster.once([failed, requeued, resized])
    assert not {slow, early_step} & cluster.received().keys()

    (home / "go").touch()
    run("scontrol", "update", f"job={requeued}", "starttime=now")
    wait_for(lambda: not cluster.queue(), "all jobs to end")
    cluster.report()
    found = cluster.received()
    tasks = run("sacct", "-nXo", "JobIDRaw", "-j", array).stdout.split()
    assert len(tasks) == 3 and never not in found
    assert cluster.once([failed, early_step, slow, het, str(int(het) + 1), *tasks])
    assert field(found[failed][0], "Status") == "768"
    assert field(found[failed][0], "JobName") == "a<b>\ufffd\n&`\xe9"
    assert field(found[str(int(het) + 1)][0], "GPUs") == "1"
    assert seconds(found[slow][0]) >= 0.49 and seconds(found[early_step][0]) >= 0.49
    assert [field(record, "ReportableVOName") for record in found[requeued]] == ["beta", "beta"]
    before, after = found[resized]
    assert [field(record, "Processors") for record in (before, after)] == ["2", "1"]
    assert field(before, "EndTime") == field(after, "StartTime")

    # A window that holds only the job's last second still gives the CPU time of its first step.
    end = field(found[early_step][0], "EndTime")
    rows = map(json.loads, cluster.meter("--format", "json", "--since", end).stdout.splitlines())
    assert [row["user_seconds"] >= 0.49 for row in rows if row["job"] == early_step] == [True]


def test_jobs_whose_end_slurm_moves(cluster):
    run, home = cluster.lab.run, cluster.lab.home / "home"
    suspended = cluster.submit(f"touch {home}/begun; sleep 600")
    wait_for((home / "begun").exists, "the job to start")
    run("scontrol", "suspend", suspended)
    time.sleep(2)
    [ended] = cluster.finish()
    ran = run("sacct", "-nXo", "ElapsedRaw", "-j", ended).stdout
    time.sleep(3)
    run("scontrol", "requeuehold", ended)
    cluster.report()
    checkpoint = int(run("cat", cluster.work / "checkpoint").stdout)
    run("scancel", suspended, ended)
    wait_for(lambda: not cluster.queue(), "the jobs to end")
    cluster.report()
    assert cluster.once([suspended, ended])
    end = datetime.strptime(
        field(cluster.received()[suspended][0], "EndTime"), "%Y-%m-%dT%H:%M:%S%z"
    )
    assert checkpoint <= end.timestamp()
    assert seconds(cluster.received()[ended][0], "WallDuration") <= int(ran) + 1


def test_the_collector_is_stopped(cluster):
    cluster.collector.stop()
    jobs = cluster.finish(2)
    cluster.await_accounting()
    done = cluster.meter()
    cluster.start_collector()
    assert (done.returncode, "Connection refused" in done.stderr) == (1, True)
    cluster.report()
    assert cluster.once(jobs)


def test_the_ledgers_disk_is_full(cluster):
    jobs = cluster.finish(2)
    certinfo = cluster.folder / f"data/gratia_certinfo_slurm_{jobs[0]}"
    certinfo.write_text(CERTINFO)
    cluster.await_accounting()
    ledger, filler = cluster.work / "slurm-ledger.sqlite", cluster.work / "filler"
    fill = f"rm -f {ledger}-journal; cat /dev/zero >{filler}"
    cluster.lab.run("sh", "-c", fill, check=False)
    done = cluster.meter()
    cluster.lab.run("rm", filler)
    assert done.returncode == 1
    assert f"{ledger}: database or disk is full" in done.stderr
    assert certinfo.exists()
    assert not set(jobs) & cluster.received().keys()
    cluster.report()
    assert cluster.once(jobs) and not certinfo.exists()
    assert field(cluster.received()[jobs[0]][0], "DN")


def test_slurmdbd_is_stopped(cluster):
    [slurmdbd] = cluster.lab.pids("slurmdbd", "-D")
    os.kill(slurmdbd, signal.SIGTERM)
    wait_for(lambda: not cluster.lab.pids("slurmdbd", "-D"), "slurmdbd to stop")
    jobs = cluster.finish(3)
    done = cluster.meter()
    cluster.lab.spawn("slurmdbd", "-D", log=cluster.folder / "slurmdbd.log")
    assert (done.returncode, "sacct exited with status 1" in done.stderr) == (1, True)
    cluster.meter()  # sacct may answer by now, without the jobs.
    cluster.report()
    assert cluster.once(jobs)


def test_a_kill_at_every_step(cluster):
    """From the takeover of an old meter's files to the last delivery."""
    began = int(time.time()) + 1
    wait_for(lambda: time.time() > began, "the next second")
    jobs = cluster.finish(3)
    cluster.await_accounting()
    site = cluster.folder / "site"
    spool = site / "work/gratiafiles/subdir.slurm_ce.example.org_127.0.0.1_8880/outbox"
    spool.mkdir(parents=True)
    shutil.copy(USAGE / "records/01-plain.xml", spool / "r.1.gratia.xml__abcdefghij")
    (site / "work/checkpoint").write_text(f"{began}\n")
    (site / "user-vo-map").write_text("user1 alpha\n")
    places = {"WorkingFolder": "work", "DataFolder": "data", "LogFolder": "log", "Lockfile": "lock"}
    write_config(site, BundleSize=2, **places)
    (site / f"data/gratia_certinfo_slurm_{jobs[0]}").write_text(CERTINFO)
    time.sleep(1)  # The second in which the last job ended is over.

    done = cluster.lab.run(sys.executable, ROOT / "tests/grid/usage/doomed.py", site, timeout=900)
    rounds, repeats = int(done.stdout), 0
    assert rounds > 25
    for number in range(1, rounds + 1):
        found = cluster.received(f"round{number}")
        assert found.keys() == {"1001", *jobs}, number
        assert field(found[jobs[0]][0], "DN"), number
        left = files_in(cluster.folder / f"round{number}")
        assert not [path for path in left if path.name.startswith(("r.", "gratia_", "."))]
        repeats += any(len(records) > 1 for records in found.values())
    # Only a kill between a post and its entry in the ledger repeats anything.
    assert 0 < repeats < rounds / 2
