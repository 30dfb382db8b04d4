"""A random site and queue on the lab's Slurm. To run many seeds by hand, as root:

SUITE=trixie .venv/bin/python -m tests.differential.slurm_site GMOND-BATCH FIRST LAST
"""

import contextlib
import fcntl
import json
import os
import re
import shlex
import signal
import sys
import time
from pathlib import Path

from gmond_batch.system.hostlist import expand
from tests.backends.slurm.support import restart_controller
from tests.differential import judge, slurm_draws
from tests.lab import lab
from tests.support import wait_for

_SETTINGS = """
SchedulerParameters=bf_interval=1,sched_interval=1,batch_sched_delay=0,bf_window=14400
MinJobAge=3600
"""
#: Both of Slurm's schedulers look at the queue a few times in this many seconds.
_QUIET = 4
_POLL = """
import json
from gmond_batch import backends
jobs = backends.poll("slurm").jobs
print(json.dumps([[job.id, job.reason, job.cause] for job in jobs if job.cause]))"""
#: By a word of a command, the reasons that Slurm must no longer give once it has run.
_REMOVES = {
    "release": "JobHeld",
    "Dependency=": "Dependency",
    "TimeLimit=": "PartitionTimeLimit|.*MaxWall|.*Reserved for maint",
    "ReservationName=": "Reservation",
    "StartTime=": "BeginTime",
    "ArrayTaskThrottle=": "JobArrayTaskLimit",
}
_SIZES = {"K": 2**10, "M": 2**20, "G": 2**30, "T": 2**40}


@contextlib.contextmanager
def uneven_lab(suite, **variables):
    """A lab with scratch space as a GRES on node001, and two threads a core on node002."""

    def change(text):
        for node, more in [
            ("node001", "Gres=tmp:800G"),
            ("node002", "Sockets=2 CoresPerSocket=4 ThreadsPerCore=2"),
        ]:
            text = re.sub(rf"(?m)^NodeName={node} .*", rf"\g<0> {more}", text)
        text = text.replace("Enforce=limits", "Enforce=limits,safe")
        return text.replace("GresTypes=gpu", "GresTypes=gpu,tmp") + _SETTINGS

    with lab("slurm", SUITE=suite, FAIR_SHARE="1", **variables) as slurm:
        conf, gres = slurm.home / "etc/slurm.conf", slurm.home / "etc/gres.conf"
        for pid in slurm.pids("slurmd"):
            os.kill(pid, signal.SIGTERM)
        wait_for(lambda: not slurm.pids("slurmd"), "the nodes to stop")
        gres.write_text(f"{gres.read_text()}NodeName=node001 Name=tmp Count=800G Flags=CountOnly\n")
        restart_controller(slurm, lambda: conf.write_text(change(conf.read_text())))
        wait_for(lambda: slurm.run("scontrol", "ping", check=False).returncode == 0, "slurmctld")
        for node in expand("node[001-012]"):
            slurm.spawn("slurmd", "-D", "-N", node, log=slurm.home / "log" / node)
        wait_for(lambda: slurm.run("sinfo", "-aho", "%T").stdout == "idle\n", "the nodes")
        yield slurm


class SlurmSite(judge.Site):
    def __init__(self, slurm, command, jobs=60):
        self.lab, self.command, self.jobs = slurm, Path(command), jobs
        self._gate = slurm.folder / "gate"
        self._gate.touch()
        self._lock = None
        self._script(slurm_draws.ONCE)

    def build(self, rng):
        self._script([f"scancel -u {user}" for user in slurm_draws.USERS])
        wait_for(lambda: not self._queue(), "the last queue to go")
        self._script(slurm_draws.RESET, check=False)
        self._close_gate()
        self._script(slurm_draws.site(rng), check=False)
        submit = f"sbatch --parsable -o /dev/null -D / --wrap 'flock -s {self._gate} true'"
        lines = [
            f"job{number}=$(runuser -u {user} -- {submit} {options})"
            for number, (user, options) in enumerate(slurm_draws.queue(rng, self.jobs))
        ]
        self._script(lines, check=False)
        self._script(slurm_draws.later(rng), check=False)
        self._await_quiet()

    def answers(self):
        self._nodes = self._records("-d show node", "NodeName")
        self._reserved = self._records("show reservation", "ReservationName")
        self._licenses = self._records("show licenses", "LicenseName")
        pending = {row["job"]: row for row in self._queue() if row["state"] == "PENDING"}
        self._owners = {job: row["user"] for job, row in pending.items()}
        self._answers = dict(zip(pending, self._why(*pending)))
        if any(answer["state"] != "pending" for answer in self._answers.values()):
            # On a busy machine Slurm may still be starting jobs, so no figure above holds.
            self._await_quiet()
            return self.answers()
        for job, row in pending.items():
            # `free` gives the figures as a job outside all reservations sees them.
            if row["reservation"] != "(null)":
                self._answers[job]["shortages"] = []
        return self._answers

    def polled_causes(self):
        python = self.command.parent / "python"
        polled = json.loads(self.lab.run(python, "-c", _POLL, user="user1").stdout)
        reads_limits = any(re.match("Assoc|QOS|Max", reason or "") for _, reason, _ in polled)
        causes = {}
        for job, reason, cause in polled:
            answer = self._answers.get(job, {})
            text = " ".join(answer.get("blockers", ()))
            # Not every squeue shows the nodes that a job excludes.
            is_unseen = " without node" in text or ("The limit" in text and not reads_limits)
            # Slurm changes its reasons from one moment to the next.
            if answer.get("reason", "") == reason and not is_unseen:
                causes[job] = cause
        return causes

    def free(self, resource, hosts):
        kind, _, name = resource.partition(":")
        if kind == "license":
            return int(self._licenses[name]["Free"])
        return sum(self._free_on(self._nodes[host], resource) for host in hosts)

    def run_dry(self):
        self._lock.close()
        lines = [f"scontrol delete ReservationName={name}" for name in slurm_draws.PASSING]
        lines += [
            f"scontrol update JobId={row['job']} StartTime=now"
            for row in self._queue()
            if row["name"] == "later"
        ]
        self._script(lines, check=False)
        if "course" in self._reserved:
            self._await_quiet(dry=True)
            self._script(["scontrol update ReservationName=course StartTime=now"])
            self._await_quiet(dry=True)
            # It cannot be deleted while a job asks for it, so it moves to a node that none uses.
            self._script(["scontrol update ReservationName=course Nodes=node008"])
        self._await_dry()
        return set(self._answers) - {row["job"] for row in self._queue()}

    def follow(self, job, answer):
        faults = []
        for command in answer["commands"]:
            user = "root" if "JobHeldAdmin" in (answer["reason"] or "") else self._owners[job]
            done = self.lab.run(*shlex.split(command), user=user, check=False)
            reasons = next(reasons for word, reasons in _REMOVES.items() if word in command)

            def stays(reasons=reasons):
                return any(
                    r["job"] == job and re.match(reasons, r["reason"]) for r in self._queue()
                )

            # The command for an earlier job may have let this one start.
            waiting = {row["job"] for row in self._queue() if row["state"] == "PENDING"}
            if done.returncode and job in waiting:
                faults.append(f"{command} failed: {done.stderr}")
                continue
            try:
                wait_for(lambda stays=stays: not stays(), "the blocker to go", timeout=5 * _QUIET)
            except TimeoutError:
                faults.append(f"{command} left its blocker in place")
        return faults

    def _why(self, *jobs):
        done = self.lab.run(self.command, "why", *jobs, "--format=json", user="user1", timeout=600)
        found = json.loads(done.stdout)
        return found if len(jobs) > 1 else [found]

    def _free_on(self, node, resource):
        reserved = [
            each
            for each in self._reserved.values()
            if each["State"] == "ACTIVE" and node["NodeName"] in expand(each["Nodes"])
        ]
        withheld = sum(int(re.match(r"cpu=(\d+)", each["TRES"])[1]) for each in reserved)
        if re.search("DRAIN|DOWN", node["State"]) or withheld >= int(node["CPUTot"]):
            return 0
        cpus = max(int(node["CPUTot"]) - int(node["CPUAlloc"]) - withheld, 0)
        if resource in ("cpu", "core"):
            return cpus // int(node["ThreadsPerCore"]) if resource == "core" else cpus
        if resource == "memory":
            return (int(node["RealMemory"]) - int(node["AllocMem"])) * _SIZES["M"]
        return _gres(node["Gres"], resource) - _gres(node.get("GresUsed", ""), resource)

    def _close_gate(self):
        """Every job waits for a lock on the gate, and ends as soon as it has it."""
        self._lock = self._gate.open()
        fcntl.flock(self._lock, fcntl.LOCK_EX)

    def _script(self, lines, check=True):
        self.lab.run("bash", "-e" if check else "+e", input="\n".join(lines), check=check)

    def _queue(self):
        fields = ["id", "job", "state", "user", "name", "reservation", "reason"]
        listed = self.lab.run("squeue", "-aho", "%A|%F|%T|%u|%j|%v|%r").stdout
        return [dict(zip(fields, line.split("|"))) for line in listed.splitlines()]

    def _records(self, what, key):
        lines = self.lab.run("scontrol", "-o", *what.split()).stdout.splitlines()
        # The first of a key counts: a reservation of cores names its nodes again.
        records = (dict(reversed(re.findall(r"(?<!\S)(\w+)=(\S*)", line))) for line in lines)
        return {record[key]: record for record in records if key in record}

    def _await_quiet(self, seconds=_QUIET, dry=False):
        """Wait until no job has started for a while. With `dry`, none may run either."""
        seen, since = None, time.monotonic()
        while time.monotonic() - since < seconds:
            started = re.search(r"Jobs started: *(\d+)", self.lab.run("sdiag").stdout)[1]
            if started != seen or (dry and any(row["state"] != "PENDING" for row in self._queue())):
                seen, since = started, time.monotonic()
            time.sleep(0.5)

    def _await_dry(self):
        """Slurm gets longer while a job is left that was told to wait."""
        self._await_quiet(dry=True)
        if any(self._answers.get(row["job"], {}).get("passes") for row in self._queue()):
            # A heterogeneous job that cannot start keeps the nodes of its other components idle.
            stuck = [row["job"] for row in self._queue() if row["name"] == "parts"]
            self._script([f"scontrol uhold {job}" for job in stuck], check=False)
            self._await_quiet(4 * _QUIET, dry=True)


def _gres(text, resource):
    entries = re.findall(r"([\w:]+):(\d+)([KMGT]?)(?:\(|,|$)", text)
    return sum(
        int(amount) * _SIZES.get(unit, 1)
        for name, amount, unit in entries
        if resource in (name, name.partition(":")[0])
    )


if __name__ == "__main__":
    program, first, last = sys.argv[1:]
    with uneven_lab(os.environ.get("SUITE", "")) as running:
        sys.exit(judge.run_by_hand(SlurmSite(running, program), range(int(first), int(last) + 1)))
