"""`nodes` against each scheduler's own tools."""

import json
import re
from collections import Counter, defaultdict
from xml.etree import ElementTree

from gmond_batch.system.hostlist import expand
from tests.backends.htcondor.pool import Pool
from tests.lab import lab
from tests.support import wait_for

MIB, HOUR = 1 << 20, 3600


def nodes(running, site, *arguments, user="user1"):
    done = running.run(site.command, "nodes", "--format=json", *arguments, user=user)
    return {node["name"]: node for node in json.loads(done.stdout)["nodes"]}


def rows(running, *command):
    return [line.split() for line in running.run(*command).stdout.splitlines()]


def test_slurm(site):
    with lab("slurm") as slurm:

        def submit(user, options, script="sleep 9000"):
            words = ["--parsable", "-D", slurm.home / "home", *options.split(), "--wrap", script]
            return slurm.run("sbatch", *words, user=user).stdout.strip()

        def reserve(name, options):
            slurm.run("scontrol", "create", "reservation", f"reservation={name}", *options.split())

        def status():
            return slurm.run(site.command, "status", user="user1").stdout

        failed = submit("user2", "-w node009 -p gpu -t 5", "exit 3")
        submit("user1", "-w node[001-002] -N2 -n6 --mem=2G -t 120")
        submit("user2", "-w node002 -c2 --mem=1G -t 30 -a 1-2")
        submit("user3", "-w node003 -c4 --mem=1G -t 60")
        trainer = submit("user3", "-w node009 -p gpu --gres=gpu:a100:3 -c2 --mem=8G -t 90")
        wait_for(lambda: rows(slurm, "squeue", "-rho", "%t") == [["R"]] * 5, "the jobs to run")
        slurm.run("scontrol", "update", "nodename=node003", "state=drain", "reason=new fan")
        reserve("course", "start=now duration=300 nodes=node005 users=user4")
        reserve("disks", "start=now+2days duration=60 nodes=node006 users=root flags=maint")
        marked = ["sinfo", "-hn", "node005", "-o", "%T"]
        wait_for(lambda: rows(slurm, *marked) == [["reserved"]], "Slurm to mark the node")
        listed = nodes(slurm, site)

        ids, ends = defaultdict(set), defaultdict(list)
        squeue = ["env", "SLURM_TIME_FORMAT=%s", "squeue", "-rho", "%i %e %N"]
        for job, end, hosts in rows(slurm, *squeue):
            for host in expand(hosts):
                ids[host].add(job)
                ends[host].append(int(end))
        fields = "NodeHost,StateCompact,CPUsState,Memory,AllocMem"
        for name, state, cpus, memory, booked in rows(slurm, "sinfo", "-aNhO", fields):
            node, (used, idle, _, total) = listed[name], map(int, cpus.split("/"))
            is_open = state.rstrip("-") in ("idle", "mix", "plnd")
            assert (node["cpus"], node["cpus_used"]) == (total, used)
            assert node["cpus_free"] == (idle if is_open else 0)
            assert node["memory_free"] == ((int(memory) - int(booked)) * MIB if is_open else 0)
            assert set(node["jobs"]) == ids[name]
            assert node["empty_by"] == max(ends[name], default=None)
        assert (listed["node003"]["state"], listed["node003"]["reason"]) == ("draining", "new fan")
        assert listed["node009"]["gpu_types"] == [{"name": "a100", "total": 4, "free": 1}]
        assert list(nodes(slurm, site, "--gpus", "a100:2")) == ["node010"]

        show = ["env", "SLURM_TIME_FORMAT=%s", "scontrol", "show", "reservation", "disks"]
        start = int(re.search(r"StartTime=(\d+)", slurm.run(*show).stdout)[1])
        whole = nodes(slurm, site, "--cpus=16", "-p", "batch")
        untils = {name: node["free_until"] for name, node in whole.items()}
        assert untils == {"node004": None, "node006": start, "node007": None}
        text = " ".join(status().split())
        assert "Withheld by reservation course on node005, until " in text
        assert "Planned maintenance disks on node006, from " in text

        def ended():
            page = nodes(slurm, site, "node009")["node009"]
            return page["ended"]["latest"] and page

        page = wait_for(ended, "the failed job to reach the history", step=1)
        assert [(run["id"], run["exit_code"]) for run in page["ended"]["latest"]] == [(failed, 3)]
        assert [(job["id"], job["cards"]) for job in page["job_details"]] == [(trainer, [0, 1, 2])]


def test_grid_engine(site):
    with lab("gridengine", 4) as cell:
        for user, options in [
            ("user1", "-q all.q@node001 -l h_rt=2:00:00,gpu=1"),
            ("user2", "-q all.q@node002,all.q@node003 -pe mpi 12 -l h_rt=5:00:00"),
            ("user3", "-q all.q@node001 -t 1-2 -l h_rt=1:00:00"),
        ]:
            job = [*options.split(), "-o", "/dev/null", "-j", "y", "-b", "y", "/bin/sleep", "3000"]
            cell.run("qsub", *job, user=user)
        running = ["qstat", "-u", "*", "-s", "r"]
        wait_for(lambda: cell.run(*running).stdout.count(" r ") == 4, "the jobs to run")
        cell.run("qmod", "-d", "all.q@node003")
        flags = ("--sgeroot", cell.home, "--qstat", "/usr/lib/gridengine/qstat")
        listed = nodes(cell, site, *flags)

        full = ElementTree.fromstring(cell.run("qstat", "-f", "-u", "*", "-xml").stdout)
        queues = list(full.iter("Queue-List"))
        assert len(queues) == 4
        for queue in queues:
            node = listed[queue.findtext("name").partition("@")[2]]
            used, total = (int(queue.findtext(key)) for key in ("slots_used", "slots_total"))
            assert node["cpus_used"] == used
            assert node["cpus_free"] == (0 if queue.findtext("state") else total - used)
            ids = {
                ".".join(filter(None, [job.findtext("JB_job_number"), job.findtext("tasks")]))
                for job in queue.iter("job_list")
            }
            assert set(node["jobs"]) == ids
        assert (listed["node003"]["state"], listed["node001"]["gpus_free"]) == ("draining", 1)
        now = int(cell.run("date", "+%s").stdout)
        hours = [round((listed[f"node00{n}"]["empty_by"] - now) / HOUR) for n in (1, 2, 3)]
        assert (hours, listed["node004"]["empty"]) == ([2, 5, 5], "now")

        cell.run("qrsub", "-d", 3600, "-q", "all.q@node004", "-pe", "mpi", 3)
        wait_for(lambda: " r " in cell.run("qrstat").stdout, "the reservation to begin")
        node = nodes(cell, site, *flags)["node004"]
        assert (node["cpus_free"], node["cpus_withheld"]) == (5, 3)

        for options in ["-ar 1 -pe mpi 2", "-q all.q@node004"]:
            cell.run("qsub", *options.split(), "-o", "/dev/null", "-b", "y", "/bin/sleep", "3000")
        wait_for(lambda: cell.run(*running).stdout.count(" r ") == 6, "two more jobs to run")
        node = nodes(cell, site, *flags)["node004"]
        assert (node["cpus_used"], node["cpus_free"], node["cpus_withheld"]) == (3, 4, 1)


def test_htcondor(site):
    with lab("htcondor") as running:
        pool = Pool(running, site.command)
        pool.submit("head", "user1", on="node1", request_cpus=3, count=2)
        pool.submit("sub2", "user2", on="gpu1", request_gpus=1)
        slots = ["condor_status", "-af", "Machine", "State", "Cpus", "Memory", "JobId"]
        slots += ["-constraint", "BackfillSlot =!= true"]

        def settled():
            ads, listed = rows(running, *slots), nodes(running, site)
            has_begun = sum(ad[4] != "undefined" for ad in ads) == 3
            is_listed = sum(len(node["jobs"]) for node in listed.values()) == 3
            return has_begun and is_listed and ads == rows(running, *slots) and (ads, listed)

        ads, listed = wait_for(settled, "the jobs to run", step=2)
        cpus, memory, ids = Counter(), Counter(), defaultdict(set)
        for machine, state, count, megabytes, job in ads:
            if state == "Unclaimed":
                cpus[machine] += int(count)
                memory[machine] += int(megabytes) * MIB
            elif job != "undefined":
                ids[machine].add(job)
        assert {name: (cpus[name], memory[name], ids[name]) for name in cpus} == {
            name: (node["cpus_free"], node["memory_free"], set(node["jobs"]))
            for name, node in listed.items()
        }
        assert (listed["gpu1.lab"]["gpus_free"], listed["gpu1.lab"]["empty"]) == (3, "no_limit")
        assert list(nodes(running, site, "node1")) == ["node1.lab"]
