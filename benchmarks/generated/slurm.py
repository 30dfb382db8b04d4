"""The cluster as squeue and scontrol print it. Each job has its own time limit and memory."""

from benchmarks.generated.cluster import CLOCK, CPUS, QUEUES, finish, hosts, node_name, plan, write
from gmond_batch.backends.slurm import jobs as squeue

SEPARATOR = "@Qz7xK2pw"
TIME = f"{CLOCK - 86400}{SEPARATOR}"
CONFIG = """AccountingStorageTRES   = cpu,mem,energy,node,billing,gres/gpu
MinJobAge               = 300 sec
PrivateData             = none
SLURM_VERSION           = 22.05.8
"""


def slurm(folder, jobs, nodes=2000, arrays=0):
    planned = list(plan(jobs, nodes))
    rows = (_job(job, not job.node and job.number >= jobs - arrays) for job in planned)
    write(folder / "jobs", "", (_line(row, squeue.FIELDS) for row in rows))
    write(folder / "hosts", "", (_node(*host) for host in hosts(planned, nodes)))
    write(folder / "partitions", "", (_partition(queue, nodes) for queue in QUEUES))
    write(folder / "config", CONFIG, ())
    notes = {
        "jobs": {"separator": SEPARATOR, "fields": squeue.FIELDS},
        "hosts": {"mark": SEPARATOR},
    }
    return finish(folder, "slurm", notes)


def _line(row, fields):
    return "".join(f"{row.get(field, 'N/A')}{SEPARATOR}" for field in fields) + "\n"


def _job(job, is_array):
    hours, minutes = divmod(60 + job.number * 7 % 997, 60)
    per_cpu = 100 + job.number * 13 % 1999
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
        "tres-alloc": f"cpu={job.cpus},mem={job.cpus * per_cpu}M,node=1,billing={job.cpus}",
        **dict.fromkeys(["NumNodes", "MinCpus", "cpus-per-task"], 1),
        "MinMemory": f"{per_cpu}M",
        "QOS": "normal",
        "NodeList": job.node or "",
        "TimeLimit": f"{hours}:{minutes:02}:00",
        "Name": f"run_{job.number}",
    }


def _node(name, jobs, out):
    used = sum(job.cpus for job in jobs)
    state = {"offline": "IDLE+DRAIN", "down": "DOWN"}.get(out, "MIXED")
    reason = f" Reason=bad memory [root@{TIME}]" if out else ""
    return (
        f"NodeName={name} Arch=x86_64 CoresPerSocket={CPUS // 2}  CPUAlloc={used} CPUEfctv={CPUS} "
        f"CPUTot={CPUS} CPULoad=1.00 AvailableFeatures=(null) ActiveFeatures=(null) Gres=(null) "
        f"GresDrain=N/A GresUsed=gpu:0 NodeAddr={name} NodeHostName={name} Version=22.05.8 "
        f"OS=Linux 6.1.0 #1 SMP  RealMemory=128000 AllocMem={2048 * used} FreeMem=1000 Sockets=2 "
        f"Boards=1 State={state} ThreadsPerCore=1 TmpDisk=0 Weight=1 Owner=N/A MCS_label=N/A "
        f"Partitions={','.join(QUEUES)}  BootTime={TIME} SlurmdStartTime={TIME} "
        f"LastBusyTime={TIME} CfgTRES=cpu={CPUS},mem=125G,billing={CPUS} AllocTRES= CapWatts=n/a "
        f"CurrentWatts=0 AveWatts=0{reason}\n"
    )


def _partition(name, nodes):
    members = f"node[{node_name(0)[4:]}-{node_name(nodes - 1)[4:]}]"
    return (
        f"PartitionName={name} AllowGroups=ALL QoS=N/A DefaultTime=NONE MaxNodes=UNLIMITED "
        f"MaxTime=7-00:00:00 MaxCPUsPerNode=UNLIMITED Nodes={members} State=UP TotalNodes={nodes}\n"
    )
