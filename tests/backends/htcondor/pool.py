"""The jobs of fixtures/htcondor-23.9.6/TRUTH.md, for the live pool, and the figures they give."""

import json
import os
import signal
import time
from pathlib import Path

from tests.support import subset, wait_for

MIB = 1 << 20
A100 = "gputype_NVIDIA_A100-SXM4-40GB.h6297bcb2b4"
V100 = "gputype_Tesla_V100-PCIE-16GB.he623a2f6bf"

#: A text with a tab, a byte that is not UTF-8, and line breaks before a title and a row. The
#: schedd refuses a line break, but not an expression that makes one.
AWKWARD = 'eval("\\"a\tb \udcff\u2028\\n-- Schedd: forged.lab : <x>\\n9 9 2 5 1\\"")'

JOB_FIGURES = {
    "jobs_running": 12,
    "jobs_suspended": 1,
    "jobs_exiting": 0,
    "jobs_pending": 37,
    "pending_capacity": 1,
    "pending_policy": 20,
    "pending_held": 11,
    "pending_broken": 5,
    "cpus_pending": 1302,
    "gpus_pending": 8,
    "users_active": 4,
    "queue_head.lab_jobs_running": 9,
    "queue_head.lab_jobs_pending": 27,
    "queue_head.lab_cpus_used": 16,
    "queue_head.lab_gpus_used": 2,
    "queue_sub2.lab_jobs_running": 3,
    "queue_sub2.lab_jobs_suspended": 1,
    "queue_sub2.lab_jobs_pending": 10,
    "queue_sub2.lab_pending_held": 9,
    "queue_sub2.lab_cpus_used": 4,
    "queue_sub2.lab_gpus_used": 1,
    "gputype_any_gpus_pending": 8,
}
NODE_FIGURES = {
    "nodes_total": 6,
    "nodes_idle": 0,
    "nodes_busy": 4,
    "nodes_draining": 1,
    "nodes_offline": 0,
    "nodes_down": 1,
    "cpus_total": 52,
    "cpus_used": 19,
    "cpus_free": 19,
    "cpus_unavailable": 14,
    "gpus_total": 8,
    "gpus_used": 3,
    "gpus_free": 1,
    "gpus_unavailable": 4,
    "memory_total": 200_000 * MIB,
    "memory_used": 26_528 * MIB,
    f"{A100}_gpus_total": 4,
    f"{A100}_gpus_used": 2,
    f"{A100}_gpus_free": 0,
    f"{V100}_gpus_total": 4,
    f"{V100}_gpus_used": 1,
    f"{V100}_gpus_free": 1,
}
FIGURES = JOB_FIGURES | NODE_FIGURES


class Pool:
    """A running lab, and a gmond-batch that `nobody` can run."""

    def __init__(self, lab, command):
        self.lab = lab
        self.command = command

    def submit(self, schedd, user, *, count=1, on=None, **lines):
        lines = {"executable": "/bin/sleep", "arguments": 86400, "request_memory": 1024, **lines}
        if on:
            lines["requirements"] = f'Machine == "{on}.lab"'
        text = "".join(f"{name} = {value}\n" for name, value in lines.items()) + f"queue {count}\n"
        command = ["condor_submit", "-terse", "-name", f"{schedd}.lab", "-"]
        done = self.lab.run(*command, user=user, input=text, cwd=self.lab.home / "home")
        return done.stdout.partition(".")[0]

    def fill(self):
        def head(user, **lines):
            self.submit("head", user, **lines)

        def sub2(user, **lines):
            self.submit("sub2", user, **lines)

        proj1, proj2 = {"accounting_group": "proj1"}, {"accounting_group": "proj2"}
        a100, v100 = {"require_gpus": "Capability >= 8"}, {"require_gpus": "Capability < 8"}
        missing = {"executable": "/no/such", "transfer_executable": "false"}
        self.lab.run("condor_off", "-name", "gpu2.lab", "-daemon", "startd")
        head("user1", count=2, on="node1", request_cpus=4, request_memory=4000, **proj1)
        head(
            "user2", on="gpu1", request_cpus=2, request_gpus=2, request_memory=8192, **a100, **proj2
        )
        head("user3", count=2, on="node1", concurrency_limits="solver", batch_name="solve")
        head("user4", count=20, request_cpus=64, max_idle=3, batch_name="sweep")
        head("user1", deferral_time=int(time.time()) + 86400)
        head("user1", hold="true", request_cpus=2.5)
        head("user2", on="node1", arguments="secret", **missing)
        head("user1", request_cpus="2 * 2", request_gpus="2 * 4", batch_name="train")
        head("user1", universe="local")
        head("user3", on="node4", request_cpus=2)
        head("user2", count=2, on="node2", accounting_group="capped")
        sub2("user2", on="node3", request_memory=100)
        sub2("user3", requirements="TARGET.BackfillSlot", request_cpus=2, **{"+Backfill": "true"})
        sub2("user4", count=9, max_materialize=2, requirements="false")
        sub2("user4", on="gpu1", request_gpus=1, **v100, **proj2)
        sub2("user2", on="node3")
        sub2("user4", requirements='OpSys == "WINDOWS"', request_cpus="TARGET.Cpus")
        self.shows({"jobs_running": 13, "pending_broken": 5, "cpus_used": 19})
        # Not sooner: the negotiator can overshoot a limit until the slots show its last matches.
        head("user3", count=2, on="node1", concurrency_limits="solver", batch_name="solve")
        head("user2", on="node2", accounting_group="capped")
        self.lab.run("condor_hold", "-name", "sub2.lab", "3", user="user4")
        self.lab.run("condor_suspend", "-name", "sub2.lab", "5.0")
        self.lab.run("condor_drain", "-reason", "new disk", "node4.lab")

    def configure(self, host, text):
        with open(self.lab.home / "etc" / host, "a") as file:
            print(text, file=file)
        self.lab.run("condor_reconfig", "-name", f"{host}.lab")

    def empty(self):
        """Remove all jobs, and wait until their slots are free."""
        for schedd in ("head.lab", "sub2.lab"):
            self.lab.run("condor_rm", "-name", schedd, "-all", check=False)
        self.shows({"jobs_running": 0, "jobs_pending": 0, "cpus_used": 0})

    def edit(self, job, **expressions):
        """As user1, on head.lab."""
        words = [word for pair in expressions.items() for word in pair]
        self.lab.run("condor_qedit", job, *words, user="user1")

    def spoil(self, job):
        """Give each attribute that we ask for, and that a user can set, an awkward value."""
        texts = ("JobBatchName", "AcctGroup", "RemoteHost", "LastRejMatchReason", "HoldReason")
        self.edit(job, **dict.fromkeys(texts, AWKWARD))
        self.edit(
            job,
            GlobalJobId='"sub2.lab#1.0#1"',
            JobUniverse='[a = "b c"]',
            RequestCpus='real("INF")',
            RequestGpus="-3",
            RequestMemory='{1, "a b"}',
            QDate="1e30",
            EnteredCurrentStatus='"x y"',
        )

    def kill(self, host, daemon):
        """End a daemon without a word. Its master is stopped, so that it stays away."""
        master = self.lab.pids("condor_master", self.lab.home / host / "pid")[0]
        os.kill(master, signal.SIGSTOP)
        children = Path(f"/proc/{master}/task/{master}/children").read_text().split()
        (pid,) = set(map(int, children)) & set(self.lab.pids(daemon))
        os.kill(pid, signal.SIGKILL)

    def poll(self):
        """The figures that `nobody` gets, less their common prefix."""
        arguments = ["metrics", "--backend=htcondor", "--format=json"]
        done = self.lab.run(self.command, *arguments, user="nobody", check=False)
        assert "Traceback" not in done.stderr
        found = json.loads(done.stdout)
        return {name.removeprefix("batch_htcondor_"): value for name, value in found.items()}

    def shows(self, expected):
        """Wait until a poll has these figures, and return all of them."""
        seen = {}

        def matches():
            seen.clear()
            seen.update(self.poll())
            return subset(seen, expected) == expected or time.sleep(1)

        try:
            wait_for(matches, "the pool", timeout=180)
        except TimeoutError:
            assert subset(seen, expected) == expected
        return seen
