"""A day on the lab's Slurm that raises every question. The live tests and the demo share it."""

import os
import re
import shlex
import signal

from tests.support import wait_for

HOUR = 3600
CONFIGURATION = """
FirstJobId=112
PriorityType=priority/multifactor
PriorityWeightFairshare=10000
PriorityWeightAge=1000
SchedulerParameters=bf_interval=1,sched_interval=1,batch_sched_delay=0
"""
ACCOUNTING = """
add account science
modify account proj2 set parent=science
modify account science set GrpTRES=gres/gpu=5
add qos small MaxTRESPerUser=cpu=4
add qos quick GrpTRES=cpu=2
modify user user1,user2,user3,user4 set qos+=small
modify user user4 set MaxJobs=1
"""


class Scene:
    """`ids` has each job's number by its name, and `reasons` what Slurm is to say of it."""

    def __init__(self, lab):
        self.lab = lab
        self.ids = {}
        self.reasons = {}
        self._starting = set()

    def build(self, travel=lambda seconds_ago: None):
        """`travel` sets the controller's clock back, for a scene whose jobs are hours old."""
        self.restart_controller(CONFIGURATION)
        for line in ACCOUNTING.strip().splitlines():
            self.lab.run("sacctmgr", "--immediate", *line.split())
        for seconds_ago, act in [
            (30 * HOUR, self._yesterday),
            (5 * HOUR, self._this_morning),
            (HOUR / 3, self._lately),
            (0, self._now),
        ]:
            travel(seconds_ago)
            act()
            self.await_starts()
        self.settle()
        return self

    def _yesterday(self):
        self.start("train", "user1", "-p gpu -w node009 -c8 --gres=gpu:a100:4 -t 2-0")
        self.start("lattice", "user3", "-w node001 -n16 -t 3-0")
        self.control("update NodeName=node004 State=drain Reason='disk replacement'")

    def _this_morning(self):
        self.start("finetune", "user2", "-p gpu -w node010 -c4 --gres=gpu:a100:2 -t 8:00:00")
        self.start("notebook", "user3", "-p gpu -w node011 -c2 --gres=gpu:1 -t 1-0")
        self.start("render", "user4", "-p gpu -w node011 -c4 --gres=gpu:2 -t 1-0")
        self.start("infer", "user2", "-p gpu -w node012 -c2 --gres=gpu:1 -t 1-0")
        self.start("embed", "user3", "-p gpu -w node012 -c2 --gres=gpu:1 -t 1-0")
        self.start("mesh", "user3", "-w node002 -n8 --mem=60000 -L solver:2 -t 12:00:00")
        self.start("fold", "user2", "-w node003 -n12 -t 1-0")
        self.start("post", "user1", "-w node002 -n3 -q small -t 1-0")
        a100 = "-p gpu -c4 --gres=gpu:a100:2 -t 4:00:00"
        self.wait("distill", "user2", f"{a100} --nice=5000", "Priority|Resources")
        self.wait("ablate-1", "user1", a100, "Resources|Priority")
        self.wait("ablate-2", "user1", a100, "Priority|Resources")

    def _lately(self):
        self.start("probe", "user1", "-p gpu -w node012 -c2 --gres=gpu:1 -t 2:00:00")
        self.control("update NodeName=node003 State=drain Reason='Kill task failed'")
        self.wait("report", "user1", f"-d afterok:{self.ids['train']} -t 10", "Dependency")
        self.wait("post-2", "user1", "-n3 -q small -t 60", "QOSMaxCpuPerUserLimit")
        self.wait("soak", "user1", "-p debug -t 3:00:00", "PartitionTimeLimit")
        self.wait("stress", "user1", "-L solver:1 -t 60", "Licenses")
        self.wait("segment", "user3", "-p gpu --gres=gpu:v100:2 -t 60", "AssocGrpGRES")
        self.wait("encode", "user4", "-t 60", "AssocMaxJobsLimit")
        self.wait("wide", "user3", "-n8 -q small -t 60", "QOSMaxCpuPerUserLimit")
        self.wait("replay", "user3", "-w node004 -t 60", "ReqNodeNotAvail, UnavailableNodes")
        self.wait("assemble", "user3", "-w node002 --mem=32G -t 60", "Resources|Priority")
        self.wait("nightly", "user2", "--begin=now+6hours -t 60", "BeginTime")
        self.wait("paused", "user2", "--hold -a 1-20 -t 60", "JobHeldUser")
        self.wait("scan", "user3", "--hold -t 60", "JobHeldAdmin")
        self.control(f"hold {self.ids['scan']}")

    def _now(self):
        self.control("update PartitionName=debug QOS=quick")
        self.reserve("firmware", "Nodes=node005 StartTime=now Duration=4:00:00 Flags=maint")
        self.reserve("course", "Nodes=node006 StartTime=now+2hours Duration=3:00:00", "user2")
        self.start("check-1", "user2", "-p debug -w node006 -n2 -t 60")
        self.wait("check-2", "user2", "-p debug -n2 -t 60", "QOSGrpCpuLimit")
        self.wait("flash", "user2", "-w node005 -t 60", "ReqNodeNotAvail")
        self.wait("lesson", "user2", "--reservation=course -t 60", "Reservation")
        self.submit("prepare", "user2", "-w node006 -t 5", script="exit 0")
        for number in range(1, 13):
            self.submit(f"step-{number}", f"user{1 + number % 2}", "-w node007 -t 5", "exit 3")
        after = f"-d afterok:{self.ids['step-1']} -t 10"
        self.wait("collect", "user2", after, "DependencyNeverSatisfied")
        self.wait("sweep", "user2", "-w node006 -a 1-10%2 -t 90", "JobArrayTaskLimit")

    def submit(self, name, user, options, script="sleep 3000"):
        command = ["sbatch", "--parsable", "-D", self.lab.home / "home", "-J", name]
        done = self.lab.run(*command, *shlex.split(options), "--wrap", script, user=user)
        self.ids[name] = done.stdout.strip()

    def start(self, name, user, options):
        self.submit(name, user, options)
        self._starting.add(name)

    def await_starts(self):
        def started():
            return {name for name, state in self.queue().items() if state == "RUNNING None"}

        if self._starting:
            wait_for(lambda: self._starting <= started(), f"{self._starting} to run")
        self._starting.clear()

    def wait(self, name, user, options, reasons):
        self.await_starts()
        self.submit(name, user, options)
        self.reasons[name] = tuple(f"PENDING {reason}" for reason in reasons.split("|"))

    def settle(self):
        """Wait until Slurm has looked at every job, and has planned the first for an A100."""

        def unsettled():
            found = self.queue()
            late = [n for n, reasons in self.reasons.items() if not found[n].startswith(reasons)]
            late += [n for n in found if n.startswith("step-") and "FAILED" not in found[n]]
            return {name: found[name] for name in late}

        try:
            wait_for(lambda: not unsettled(), "every job's reason")
        except TimeoutError:
            raise TimeoutError(f"Slurm still says {unsettled()}") from None
        planned = ["squeue", "-h", "-j", self.ids["ablate-1"], "-o", "%Y"]
        wait_for(lambda: "node" in self.lab.run(*planned).stdout, "a forecast")

    def queue(self):
        """Each job's state and reason, by its name. Of an array, its pending tasks' count."""
        lines = self.lab.run("squeue", "-h", "-t", "all", "-S", "-T", "-o", "%j %T %r").stdout
        return dict(line.split(" ", 1) for line in lines.splitlines())

    def control(self, line):
        return self.lab.run("scontrol", *shlex.split(line)).stdout

    def reserve(self, name, options, user="root"):
        self.control(f"create reservation ReservationName={name} Users={user} {options}")
        self._await_reservations()

    def _await_reservations(self):
        """Slurm marks a reservation's nodes, and lists its cores, only every five seconds."""

        def are_marked():
            active = re.findall(r" Nodes=(\S+) .* State=ACTIVE", self.control("-o show res"))
            ask = ["sinfo", "-ahN", "-O", "StateComplete:80", "-n"]
            states = (
                state for nodes in active for state in self.lab.run(*ask, nodes).stdout.split()
            )
            return all("reserved" in state for state in states)

        wait_for(are_marked, "the reserved nodes to be marked")

    def restart_controller(self, settings="", wrapper=()):
        with open(self.lab.home / "etc/slurm.conf", "a") as conf:
            conf.write(settings)
        for pid in self.lab.pids("slurmctld"):
            os.kill(pid, signal.SIGTERM)
        wait_for(lambda: not self.lab.pids("slurmctld"), "slurmctld to stop")
        self.lab.spawn(*wrapper, "slurmctld", "-D", log=self.lab.home / "log/slurmctld")

        def is_ready():
            done = self.lab.run("sinfo", "-h", "-N", "-O", "StateComplete:80", check=False)
            return done.returncode == 0 and not re.search("unknown|not_responding", done.stdout)

        wait_for(is_ready, "slurmctld and its nodes")
        self._await_reservations()
