"""The commands that make a random Slurm site and its queue."""

USERS = ("user1", "user2", "user3", "user4")
#: The reservations that end by themselves. "course" is for jobs to run in, and "forever" stays.
PASSING = ("now", "soon", "cores")

_QOS_LIMITS = {
    "MaxTRESPerUser": ["cpu=8", "cpu=20", "gres/gpu=2", "mem=40G", "node=2"],
    "MaxTRESPerAccount": ["cpu=12", "gres/gpu=3"],
    "MaxTRESPerJob": ["cpu=6", "node=1", "gres/gpu=2"],
    "MaxTRESPerNode": ["cpu=8"],
    "GrpTRES": ["cpu=16", "cpu=40", "gres/gpu=4"],
    "MaxJobsPerUser": ["2"],
    "GrpJobs": ["4"],
    "MaxWall": ["100"],
    "GrpTRESRunMins": ["cpu=3000"],
    "LimitFactor": ["0.5", "2"],
}
_ASSOCIATION_LIMITS = {
    "GrpTRES": ["cpu=10", "cpu=30", "gres/gpu=3", "mem=100G"],
    "MaxTRES": ["cpu=12"],
    "GrpJobs": ["5"],
    "MaxJobs": ["3"],
    "GrpTRESMins": ["cpu=4000"],
}
_HOLDERS = ("user user1", "user user3", "account proj1", "account science")
_NO_TRES = "cpu=-1,mem=-1,node=-1,gres/gpu=-1"


def _cleared(limits):
    return " ".join(f"{key}={_NO_TRES if 'TRES' in key else -1}" for key in limits)


ONCE = [
    "sacctmgr -i add account science",
    "sacctmgr -i modify account proj2 set parent=science",
    "sacctmgr -i add qos qa,qb,qp",
    f"sacctmgr -i modify user {','.join(USERS)} set qos+=qa,qb",
    "scontrol update NodeName=node[001-003] AvailableFeatures=big ActiveFeatures=big",
    "scontrol update NodeName=node[003-005] AvailableFeatures=big,fast ActiveFeatures=big,fast",
    "scontrol create PartitionName=thin Nodes=node[003-004] MaxMemPerCPU=4000",
]
RESET = [
    *(f"scontrol delete ReservationName={name}" for name in (*PASSING, "course", "forever")),
    "scontrol update NodeName=$(sinfo -aho %N -t drain,down | paste -sd,) State=resume",
    *(
        f"scontrol update PartitionName={name} State=UP MaxNodes=UNLIMITED QOS= AllowAccounts=ALL"
        for name in ("batch", "debug", "gpu")
    ),
    f"sacctmgr -i modify qos qa,qb,qp set Flags=-1 {_cleared(_QOS_LIMITS)}",
    *(f"sacctmgr -i modify {who} set {_cleared(_ASSOCIATION_LIMITS)}" for who in _HOLDERS),
]


def _some(rng, limits, most):
    keys = rng.sample(sorted(limits), rng.randint(1, most))
    return " ".join(f"{key}={rng.choice(limits[key])}" for key in keys)


def site(rng):
    """The limits, the partitions' rules and the reservations."""
    lines = [f"sacctmgr -i modify qos {q} set {_some(rng, _QOS_LIMITS, 2)}" for q in ("qa", "qb")]
    lines += [
        f"sacctmgr -i modify {who} set {_some(rng, _ASSOCIATION_LIMITS, 2)}"
        for who in rng.sample(_HOLDERS, rng.randint(0, 2))
    ]
    nodes = [f"node{number:03}" for number in rng.sample([1, 3, 4, 5, 6, 7, 9, 11, 12], 5)]
    reserve = "scontrol create reservation Users=root ReservationName="
    options = [
        f"sacctmgr -i modify qos qp set {_some(rng, _QOS_LIMITS, 2)}; "
        f"scontrol update PartitionName={rng.choice(['batch', 'gpu', 'debug'])} QOS=qp",
        "sacctmgr -i modify qos qb set Flags=OverPartQOS",
        "scontrol update PartitionName=batch MaxNodes=3",
        f"{reserve}now Nodes={nodes[0]} StartTime=now Duration={rng.choice(['30', '30-0'])}",
        f"{reserve}soon Nodes={nodes[1]} StartTime=now+2hours Duration=120 Flags=maint",
        f"{reserve}cores Nodes={nodes[2]} CoreCnt=4 StartTime=now Duration=600",
        f"{reserve}forever Nodes={nodes[3]} StartTime=now+3hours Duration=infinite",
        f"{reserve.replace('root', 'user2')}course Nodes={nodes[4]} StartTime=now+1hour "
        "Duration=900",
    ]
    return lines + [line for line in options if rng.random() < 0.45]


def later(rng):
    """What befalls the site once the jobs are in the queue."""
    nodes = rng.sample(range(1, 13), rng.randint(0, 3))
    lines = [f"scontrol update NodeName=node{n:03} State=drain Reason=repair" for n in nodes]
    options = [
        "scontrol update PartitionName=debug State=DOWN",
        "scontrol update PartitionName=gpu AllowAccounts=proj1",
        "scontrol hold $(squeue -ho %A -t PD | sort -n | tail -1)",
    ]
    return lines + [line for line in options if rng.random() < 0.15]


def queue(rng, jobs):
    """Each job's user and options. They may name the id of an earlier job as `$job3`."""
    for number in range(jobs):
        user = rng.choice(USERS)
        options = [f"-t {rng.choice([20, 50, 50, 90, 200, 600])}"]
        if rng.random() < 0.3:
            options.append(f"-q {rng.choice(['qa', 'qb'])}")
        # The first jobs are plain, so that they fill the nodes.
        if number > jobs // 5 and rng.random() < 0.35:
            options.append(_condition(rng, number))
        shape = _shape(rng)
        if "--reservation" in options[-1]:
            user = "user2"
        if len(options) == 1 and rng.random() < 0.04:
            shape += f" -J parts : {options[0]} -p gpu --gres=gpu:{rng.randint(1, 4)}"
        yield user, " ".join([*options, shape])


def _condition(rng, number):
    one, other = (f"$job{rng.randrange(number)}" for _ in range(2))
    return rng.choice(
        [
            "--hold",
            "-J later --begin=now+5hours",
            f"-d afterok:{one}",
            f"-d afterany:{one}:{other}",
            f"-d afterok:{one}?afterok:{other}",
            "-J same -d singleton",
            "-a 1-3",
            "-a 1-4%2",
            "--reservation=course",
            f"-L solver:{rng.randint(1, 2)}",
        ]
    )


def _shape(rng):
    number, cpus = rng.randint, rng.choice([1, 2, 4, 6, 8, 12, 16])
    return rng.choice(
        [
            f"-n{cpus}",
            f"-n{cpus * 3}",
            f"-c{cpus}",
            f"-N1 -n{cpus} --mem={rng.choice([2, 30, 50])}G",
            f"-N{number(2, 7)} --ntasks-per-node={cpus}",
            "-n4 --ntasks-per-node=3",
            f"-n{number(2, 5)} -c{number(2, 8)} --mem-per-cpu={number(1, 6)}G",
            f"-N{number(1, 3)} --exclusive",
            "-N1 --mem=0",
            f"-N{number(1, 2)}-4 -n{cpus + 4}",
            f"-w node00{number(1, 7)} -c{cpus}",
            f"-x node00[1-{number(2, 6)}] -c{cpus}",
            f"-C '{rng.choice(['big', 'fast', 'big&fast', 'big|fast'])}' -N{number(1, 3)} -c{cpus}",
            f"-w node002 -n{number(2, 8)} --hint=nomultithread",
            f"--gres=tmp:{rng.choice([200, 700])}G",
            f"-p debug -N{number(1, 2)} -c{cpus}",
            f"-p batch,debug -c{cpus}",
            f"-p thin --mem={rng.choice([8, 40])}G",
            f"-p gpu --gres=gpu:{number(1, 4)} -c{cpus}",
            f"-p gpu -N{number(1, 4)} --gres=gpu:{number(1, 3)}",
            f"-p gpu --gres=gpu:{rng.choice(['a100', 'v100'])}:{number(1, 2)}",
            f"-p gpu --gpus={number(2, 10)}",
            f"-p gpu -n{number(1, 4)} --gpus-per-task={number(1, 2)}",
        ]
    )
