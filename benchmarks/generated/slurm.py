"""The cluster as squeue and sinfo print it."""

from benchmarks.generated.cluster import CPUS, QUEUES, finish, hosts, plan, write
from gmond_batch.backends.slurm import jobs as squeue
from gmond_batch.backends.slurm import nodes as sinfo

SEPARATOR = "@Qz7xK2pw"


def slurm(folder, jobs, nodes=2000, arrays=0):
    planned = list(plan(jobs, nodes))
    rows = (_job(job, not job.node and job.number >= jobs - arrays) for job in planned)
    write(folder / "jobs", "", (_line(row, squeue.FIELDS) for row in rows))
    rows = (_node(queue, *host) for host in hosts(planned, nodes) for queue in QUEUES[:2])
    write(folder / "nodes", "", (_line(row, sinfo.FIELDS) for row in rows))
    fields = {"jobs": squeue.FIELDS, "nodes": sinfo.FIELDS}
    notes = {name: {"separator": SEPARATOR, "fields": fields[name]} for name in fields}
    return finish(folder, "slurm", notes)


def _line(row, fields):
    return "".join(f"{row.get(field, 'N/A')}{SEPARATOR}" for field in fields) + "\n"


def _job(job, is_array):
    return {
        **dict.fromkeys(["JobID", "ArrayJobID"], job.number + 1),
        **dict.fromkeys(["NumCPUs", "NumTasks"], job.cpus),
        **dict.fromkeys(["SubmitTime", "EligibleTime", "StartTime"], job.submitted),
        "ArrayTaskID": "1-1000" if is_array else "N/A",
        "State": "RUNNING" if job.node else "PENDING",
        "Reason": {"R": "None", "H": "JobHeldUser", "Q": "Priority"}[job.state],
        "Partition": job.queue,
        "UserName": job.user,
        "Account": f"project{job.user[-1]}",
        "tres-alloc": f"cpu={job.cpus},mem={2 * job.cpus}G,node=1,billing={job.cpus}",
        "NumNodes": 1,
        "NodeList": job.node or "",
        "TimeLimit": "2-00:00:00",
        "Name": f"run_{job.number}",
    }


def _node(queue, name, jobs, out):
    used = sum(job.cpus for job in jobs)
    return {
        "NodeList": name,
        "PartitionName": queue,
        "CPUsState": f"{used}/{CPUS - used}/0/{CPUS}",
        "StateComplete": {"offline": "idle+drain", "down": "down"}.get(out, "mixed"),
        "Available": "up",
        "Memory": 128000,
        "AllocMem": 2048 * used,
        "Gres": "(null)",
        "GresUsed": "gpu:0",
        "Reason": "none",
        **dict.fromkeys(["User", "TimeStamp"], "Unknown"),
        **dict.fromkeys(["NodeHost", "NodeAddr"], name),
    }
