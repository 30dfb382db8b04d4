"""What Slurm's tests share."""

import dataclasses
import json
import os
import signal

from gmond_batch.runner import recording
from gmond_batch.runner.recording import Recorded
from tests.support import FIXTURES, replay, wait_for

CAPTURE = FIXTURES / "slurm-22.05"
RECORDED = recording.load(CAPTURE / "recording.json")
T = "@Qz7@"

_AS_JSON = """
import dataclasses, json
from gmond_batch import backends
snapshot = backends.poll("slurm")
print(json.dumps({
    "nodes": {node.name: dataclasses.asdict(node) for node in snapshot.nodes},
    "queues": {queue.name: dataclasses.asdict(queue) for queue in snapshot.queues},
    "ended": [job._asdict() for job in snapshot.ended],
    "warnings": snapshot.warnings,
    "errors": snapshot.errors,
}))"""


def poll(user="ganglia", scope=None, **replies):
    """The captured cluster, with some replies changed."""
    changed = {
        name: dataclasses.replace(RECORDED.replies[name], file=reply)
        if name in RECORDED.replies and not isinstance(reply, Recorded)
        else reply
        for name, reply in replies.items()
    }
    everything = {**RECORDED.replies, **changed}
    return replay("slurm", everything, clock=RECORDED.clock, user=user, scope=scope)


def job(**fields):
    usual = {"JobID": "1", "State": "PENDING", "Partition": "batch", "UserName": "ann"}
    return {**usual, "ArrayTaskID": "", "Reason": "", "NumCPUs": "1", "NodeList": "", **fields}


def node(**fields):
    usual = {"NodeList": "n1", "PartitionName": "batch", "CPUsState": "0/8/0/8"}
    state = {} if "StateLong" in fields else {"StateComplete": "idle"}
    return {**usual, **state, **fields}


def restart_controller(slurm, before=lambda: None):
    (pid,) = slurm.pids("slurmctld")
    os.kill(pid, signal.SIGTERM)
    wait_for(lambda: not slurm.pids("slurmctld"), "slurmctld to stop")
    before()
    slurm.spawn("slurmctld", "-D", log=slurm.home / "log/slurmctld")


def reconfigure(slurm, change):
    """Restart the controller with `change(text)` as its slurm.conf."""
    conf = slurm.home / "etc/slurm.conf"
    restart_controller(slurm, lambda: conf.write_text(change(conf.read_text())))

    def nodes_answer():
        done = slurm.run("sinfo", "-aho", "%T", check=False)
        return done.returncode == 0 and "unk" not in done.stdout and "*" not in done.stdout

    wait_for(nodes_answer, "slurmctld and the nodes")


def submit(slurm, user, *jobs, script="sleep 3000", until="R"):
    """Submit a job for each string of options, and wait for their state. Returns the last id."""
    common = ["--parsable", "-D", slurm.home / "home", "--wrap", script]
    ids = [slurm.run("sbatch", *j.split(), *common, user=user).stdout.strip() for j in jobs]

    def arrived():
        return set(ids) <= set(slurm.run("squeue", "-aho", "%F", "-t", until).stdout.split())

    wait_for(arrived, f"the state {until}")
    return ids[-1]


def snapshot_of(slurm, site):
    """Some of the Snapshot that a script gets, as JSON."""
    return json.loads(slurm.run(site.bin / "python", "-c", _AS_JSON, user="ganglia").stdout)
