"""A random HTCondor pool and queue, for `judge`.

By hand: python -m tests.differential.htcondor GMOND_BATCH SEED...
"""

import json
import sys
import time

from tests.backends import polled
from tests.backends.htcondor.pool import MIB, Pool
from tests.differential import judge
from tests.lab import lab

USERS = ["user1", "user2", "user3"]
MACHINES = ["node1", "node2", "node4", "gpu1", "gpu2"]
FILLERS = [
    {"request_cpus": 8},
    {"request_cpus": 7},
    {"request_cpus": 4, "request_gpus": 3},
    {"request_cpus": 6, "concurrency_limits": "solver"},
    {"request_cpus": 2, "accounting_group": "capped"},
    {"request_memory": 30000},
]
#: For each line of a submit file, its odds and its values.
REQUESTS = {
    "request_cpus": (0.85, [2, 4, 6, 8, 8, 12, 16, 24]),
    "request_memory": (0.3, [4000, 20000, 40000, 900000]),
    "request_gpus": (0.2, [1, 2, 4, 9]),
    "request_disk": (0.04, ["90000GB"]),
    "concurrency_limits": (0.2, ["solver", "solver", "solver:2", "solver:5"]),
    "accounting_group": (0.15, ["capped", "proj1"]),
    "+WallMinutes": (0.15, [10, 20000]),
    "hold": (0.08, ["true"]),
    "deferral_time": (0.08, [4_000_000_000, 1_700_000_000]),
    "requirements": (
        0.35,
        [
            'Machine == "node1.lab"',
            'Machine == "node3.lab" || Machine == "node4.lab"',
            'OpSys == "WINDOWS" || Arch == "X86_64"',
            'OpSys == "WINDOWS"',
            'regexp("^gpu", Machine)',
            "TARGET.HasUnicorn =?= true",
            "KeyboardIdle >= 0",
        ],
    ),
}
#: The seconds in which the schedds and the negotiator look at a new job at least once.
CYCLE = 7


class Site(judge.Site):
    def __init__(self, running, command, jobs=24):
        self.lab, self.command, self.count = running, command, jobs
        self.pool = Pool(running, command)

    def build(self, rng):
        self.pool.empty()
        self.pool.configure("head", f"SOLVER_LIMIT = {rng.randint(1, 3)}")
        self.pool.configure("sub2", f"MAX_JOBS_RUNNING = {rng.choice([2, 10000])}")
        picky, closed = rng.sample(MACHINES, 2)
        starts = {picky: "(TARGET.WallMinutes ?: 0) < 2880", closed: rng.choice(["true", "false"])}
        for machine in MACHINES:
            self.pool.configure(machine, f"START = {starts.get(machine, 'true')}")
        for _ in range(rng.randint(6, 9)):
            self.submit(rng, rng.choice(FILLERS))
        self.settle()
        for _ in range(self.count):
            lines = {k: rng.choice(v) for k, (odds, v) in REQUESTS.items() if rng.random() < odds}
            if "request_gpus" in lines and rng.random() < 0.3:
                lines["require_gpus"] = rng.choice(["Capability >= 8", "Capability >= 9"])
            self.submit(rng, lines, count=rng.choice([1, 1, 1, 2]))
        self.settle()

    def submit(self, rng, lines, count=1):
        schedd, user = rng.choice(["head", "head", "sub2"]), rng.choice(USERS)
        self.pool.submit(schedd, user, count=count, **lines)

    def jobs(self):
        """The status of each job, by `SCHEDD#12.0`."""
        listing = self.lab.run(
            "condor_q", "-global", "-allusers", "-af", "GlobalJobId", "JobStatus"
        )
        rows = (line.split() for line in listing.stdout.splitlines() if "#" in line)
        return {name.rpartition("#")[0]: status for name, status in rows}

    def claimed(self):
        return self.lab.run("condor_status", "-claimed", "-af", "Name").stdout.split()

    def settle(self):
        """Wait until a whole cycle has started nothing."""
        before = None
        while (now := (self.jobs(), self.claimed())) != before:
            before = now
            time.sleep(CYCLE)

    def answers(self):
        pending = {job.rpartition(".")[0] for job, status in self.jobs().items() if status != "2"}
        options = ["--backend=htcondor", "--format=json"]
        done = self.lab.run(self.command, "why", *sorted(pending), *options, user="nobody")
        self.given = dict(zip(sorted(pending), json.loads(done.stdout)))
        return self.given

    def polled_causes(self):
        records = polled.causes(self.lab, self.command, "htcondor")
        causes = {serial.rpartition(".")[0]: cause for _, serial, cause in records}
        # A poll does not read the jobs' requirements.
        return {job: cause for job, cause in causes.items() if not self.has_requirements(job)}

    def has_requirements(self, job):
        return any(
            word in self.attribute(job, "Requirements")
            for word in ("Machine", "WINDOWS", "RequireGPUs")
        )

    def has_missed_its_time(self, job):
        schedd, number = job.split("#")
        is_past = "DeferralTime + DeferralWindow < time()"
        return "true" in self.lab.run("condor_q", "-name", schedd, number, "-af", is_past).stdout

    def attribute(self, job, name):
        schedd, number = job.split("#")
        return self.lab.run("condor_q", "-name", schedd, "-allusers", number, "-af:r", name).stdout

    def free(self, resource, hosts):
        open_slots = 'State == "Unclaimed" && Start =!= false && BackfillSlot =!= true'
        column = {
            "cpu": "Cpus",
            "gpu": "GPUs ?: 0",
            # Of the random require_gpus, only this one can be met.
            "gpu:suitable": "countMatches(Capability >= 8, AvailableGPUs)",
            "memory": f"Memory * {MIB}",
        }[resource]
        listing = self.lab.run(
            "condor_status", "-const", open_slots, "-af", "Name", "Machine", column
        )
        rows = map(str.split, listing.stdout.splitlines())
        return sum(float(amount) for *names, amount in rows if {*names} & {*hosts})

    def run_dry(self):
        for job, answer in self.given.items():
            if answer["passes"] and "undefined" not in self.attribute(job, "DeferralTime"):
                schedd, number = job.split("#")
                soon = ["DeferralTime", int(time.time()), "DeferralWindow", 3600]
                self.lab.run("condor_qedit", "-name", schedd, number, *soon)
        last_start = time.monotonic()
        while time.monotonic() - last_start < 2 * CYCLE:
            if "2" in self.jobs().values():
                last_start = time.monotonic()
                for schedd in ("head.lab", "sub2.lab"):
                    self.lab.run(
                        "condor_rm", "-name", schedd, "-const", "JobStatus == 2", check=False
                    )
            time.sleep(1)
        return set(self.given) - {job.rpartition(".")[0] for job in self.jobs()}

    def follow(self, job, answer):
        faults = []
        for command in answer["commands"]:
            done = self.lab.run("sh", "-c", command, user=answer["user"], check=False)
            if done.returncode:
                faults.append(f"{command} failed: {done.stdout}{done.stderr}")
        if "5" in self.attribute(job, "JobStatus"):
            faults.append("it is still on hold")
        if self.has_missed_its_time(job):
            faults.append("its deferral_window is still closed")
        return faults


if __name__ == "__main__":
    with lab("htcondor") as pool:
        sys.exit(judge.run_by_hand(Site(pool, sys.argv[1]), map(int, sys.argv[2:])))
