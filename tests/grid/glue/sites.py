"""Limits for the Slurm and Grid Engine labs. fixtures/glue holds their replies after this."""

from tests.grid.glue.support import I32, U32, U64, ce, share
from tests.support import subset

SLURM = """
sacctmgr -i add qos capped MaxWall=10 GrpJobs=5 GrpSubmitJobs=20 \
    MaxTRESPerJob=cpu=8,mem=4G MaxTRESMinsPerJob=cpu=100
scontrol update PartitionName=batch DefaultTime=90 MaxNodes=2 MaxMemPerNode=32000 PriorityTier=5
scontrol update PartitionName=debug QOS=capped State=DOWN
scontrol update PartitionName=gpu MaxCPUsPerNode=6 MaxMemPerCPU=2000
scontrol update PartitionName=secret State=INACTIVE
scontrol create PartitionName=empty State=DRAIN MaxTime=1-2
scontrol update NodeName=node001 State=DRAIN Reason=disk
runuser -u user1 -- sbatch -D /tmp -o /dev/null -p gpu -w node009 -c 3 --gres gpu:2 \
    --wrap 'sleep 600'
until [ "$(squeue -ho %T)" = RUNNING ]; do sleep 0.2; done
"""

GRIDENGINE = """
qconf -sq all.q >all
sed -E 's/^(qname).*/\\1 uneven.q/; s/^(slots).*/\\1 2/; s/^(pe_list).*/\\1 NONE/
        s/^(h_rt).*/\\1 INFINITY,[@allhosts=3::],[node001=7200]/; s/^(s_cpu).*/\\1 0:1:30/
        s/^(h_cpu).*/\\1 600/; s/^(h_vmem).*/\\1 1.5G/; s/^(h_rss).*/\\1 1000m/' all >queue
qconf -Aq queue
sed -E 's/^(qname).*/\\1 empty.q/; s/^(hostlist).*/\\1 NONE/
        s/^(h_rt).*/\\1 1:0:0,[node001=2:0:0]/' all >queue
qconf -Aq queue
qmod -d uneven.q@node003
until [ "$(qstat -f -qs u | wc -l)" = 0 ]; do sleep 0.2; done
"""

#: What follows from the above and the labs' nodes. Times are seconds, sizes MiB.
_NO_LIMITS = {
    **dict.fromkeys(["DefaultCPUTime", "MaxCPUTime", "DefaultWallTime", "MaxWallTime"], U64),
    **dict.fromkeys(["MaxSlotsPerJob", "MaxRunningJobs", "MaxTotalJobs", "MaxWaitingJobs"], U32),
    **dict.fromkeys(["MaxMainMemory", "MaxVirtualMemory"], U64),
}


def _queue(state, cpus, free, priority=I32, gpus=(0, 0), **limits):
    glue_1 = {"InfoTotalCPUs": cpus, "StateFreeCPUs": free, "PolicyPriority": priority}
    glue_2 = {**_NO_LIMITS, **limits, "ServingState": state.lower()}
    glue_2.update(FreeAcceleratorSlots=f"GPU:{gpus[0]}", UsedAcceleratorSlots=f"GPU:{gpus[1]}")
    return (
        {f"GlueCE{name}": str(value) for name, value in {**glue_1, "StateStatus": state}.items()},
        {f"GLUE2ComputingShare{name}": str(value) for name, value in glue_2.items()},
    )


# fmt: off
SLURM_QUEUES = {
    "batch": _queue("Production", 96, 96, 5, DefaultWallTime=5400, MaxWallTime=7 * 86400,
                    MaxSlotsPerJob=32, MaxMainMemory=32000),
    "debug": _queue("Queueing", 32, 32, 1, DefaultWallTime=600, MaxWallTime=600,
                    DefaultCPUTime=6000, MaxCPUTime=6000, MaxSlotsPerJob=8, MaxMainMemory=4096,
                    MaxRunningJobs=5, MaxTotalJobs=20, MaxWaitingJobs=15),
    "gpu": _queue("Production", 64, 61, 1, gpus=(14, 2), MaxSlotsPerJob=24, MaxMainMemory=48000),
    "secret": _queue("Closed", 16, 16, 1),
    "empty": _queue("Draining", 0, 0, 1, DefaultWallTime=93600, MaxWallTime=93600),
}
GRIDENGINE_QUEUES = {
    "all.q": _queue("Production", 24, 24, gpus=(6, 0)),
    "uneven.q": _queue("Production", 4, 4, gpus=(6, 0), DefaultWallTime=7200, MaxWallTime=10800,
                       DefaultCPUTime=90, MaxCPUTime=90, MaxSlotsPerJob=1, MaxMainMemory=953,
                       MaxVirtualMemory=1536),
    "empty.q": _queue("Queueing", 0, 0, DefaultWallTime=3600, MaxWallTime=3600),
}
# fmt: on


def check(found, queues):
    for name, (glue_1, glue_2) in queues.items():
        assert subset(found[ce(name)], glue_1) == glue_1, name
        assert subset(found[share(name)], glue_2) == glue_2, name
