"""Set-ups that real sites have, on a real Slurm, as an ordinary user sees them."""

import json
import re

import pytest

from tests.backends.slurm.support import reconfigure, snapshot_of, submit
from tests.lab import lab
from tests.support import subset, wait_for

MORE_SETTINGS = """
NodeName=cloud[1-3] State=CLOUD
NodeName=later State=FUTURE
PartitionName=cloud Nodes=cloud[1-3],later
SuspendProgram=/bin/true
ResumeProgram=/bin/true
SuspendTime=100000
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
"""
FORGED_FIELDS = "x CPUAlloc=9 MemSpecLimit=9 State=DOWN Gres=gpu:9 RealMemory=9 [user1@9]"


@pytest.fixture(scope="module")
def slurm():
    """GPUs are not in AccountingStorageTRES, as by default."""

    def change(conf):
        conf = re.sub(r"AccountingStorageTRES=.*\n", "", conf)
        conf = re.sub("NodeName=node003 .*", r"\g<0> CoreSpecCount=2", conf)
        conf = re.sub("NodeName=node004 .*", r"\g<0> CpuSpecList=0,1,2", conf)
        conf = re.sub("NodeName=node011 .*", r"\g<0> MemSpecLimit=4000", conf)
        return conf.replace("Licenses=solver:2", "Licenses=solver:5,mesher:1") + MORE_SETTINGS

    with lab("slurm", FAIR_SHARE="1", SHARDS="1") as running:
        reconfigure(running, change)
        yield running


@pytest.fixture(autouse=True)
def tidy(slurm):
    yield
    slurm.run("sh", "-c", "squeue -aho %A | xargs -r scancel")
    wait_for(lambda: not slurm.run("squeue", "-ah").stdout, "the queue to empty")


@pytest.fixture
def metrics(slurm, site):
    def poll(*flags):
        argv = ["metrics", "--backend=slurm", "--format=json", "--top-users=9", "--top-accounts=9"]
        done = slurm.run(site.command, *argv, *flags, user="ganglia", check=False)
        found = json.loads(done.stdout)
        return {name.removeprefix("batch_slurm_"): value for name, value in found.items()}

    return poll


def holds(found, **expected):
    assert subset(found, expected) == expected


def test_what_is_kept_for_the_system_is_not_free(slurm, metrics):
    submit(slurm, "user1", "-w node003 -n4", "-p gpu -w node011 -G1 --mem=60000")
    holds(
        metrics(),
        poll_partial=0,
        cpus_total=192,
        cpus_free=192 - 5 - 2 - 3,
        cpus_unavailable=2 + 3,
        gpus_free=15,
        gpus_stranded=3,
    )


def test_gpus_that_squeue_does_not_show_are_counted(slurm, metrics):
    submit(slurm, "user1", "-p gpu -w node009 --exclusive")
    submit(slurm, "user2", "-p gpu -w node012 --exclusive --gres=gpu:1")
    submit(slurm, "user4", "-p gpu -w node010")
    submit(slurm, "user3", "-p gpu -w node010 -n4 --ntasks-per-gpu=2")
    submit(slurm, "user3", "-p gpu -H -n6 --ntasks-per-gpu=2", until="PD")
    holds(
        metrics(),
        gpus_used=10,
        queue_gpu_gpus_used=10,
        user_user1_gpus_used=4,
        user_user2_gpus_used=4,
        user_user3_gpus_used=2,
        user_user4_gpus_used=0,
        gpus_pending=3,
    )


def test_a_card_that_carries_shards_is_used(slurm, metrics):
    submit(slurm, "user1", "-p gpu -w node009 --gres=shard:3", "-p gpu -w node009 --gres=gpu:1")
    holds(metrics(), gpus_used=2, gpus_free=14, gputype_a100_gpus_free=4, user_user1_gpus_used=1)


def test_an_exclusive_job_beside_a_suspended_one_has_every_gpu(slurm, metrics):
    submit(slurm, "user1", "-p gpu -w node010 -n1")
    slurm.run("scontrol", "suspend", slurm.run("squeue", "-ho%A").stdout.strip())
    submit(slurm, "user2", "-p gpu -w node010 --exclusive --gres=gpu:1 --mem=1000")
    holds(metrics(), gpus_used=4, user_user2_gpus_used=4)


def test_pending_gpus_that_could_not_all_be_asked_about_are_unknown(slurm, metrics):
    submit(slurm, "user3", *["-p gpu -H -n6 --ntasks-per-gpu=2"] * 7, until="PD")
    holds(metrics(), jobs_pending=7, gpus_pending=None)


def test_types_licences_reservations_and_shares(slurm, metrics):
    submit(slurm, "user1", "-p gpu -w node009 --gres=gpu:a100:4 -L solver:2")
    waiting = ["-p gpu -H -a 1-3 --gres=gpu:a100:2 -L solver,mesher", "-p gpu -H -G1"]
    submit(slurm, "user3", *waiting, until="PD")
    reservation = ["starttime=now", "duration=60", "users=user2", "licenses=solver:1"]
    slurm.run("scontrol", "create", "reservationname=course", "nodes=node010", *reservation)
    wait_for(lambda: "resv" in slurm.run("sinfo").stdout, "the reservation to begin")
    found = metrics()
    slurm.run("scontrol", "delete", "reservationname=course")
    holds(
        found,
        gputype_a100_gpus_total=6,
        gputype_a100_gpus_free=2,
        gputype_a100_gpus_pending=6,
        gputype_v100_gpus_pending=0,
        gputype_any_gpus_pending=1,
        license_solver_seats_used=2,
        license_solver_seats_free=5 - 2 - 1,
        license_solver_seats_pending=3,
        license_mesher_seats_pending=3,
        cpus_withheld=16,
        gpus_withheld=4,
        accounting_backlog=0,
    )
    # root, proj1 and proj2 have a share each.
    assert found["account_proj1_share_allowed"] == pytest.approx(100 / 3, abs=0.1)


def test_a_planned_outage_is_policy_and_a_limit_per_job_is_broken(slurm, metrics):
    outage = ["starttime=now+3600", "duration=60", "users=root", "flags=maint", "nodes=node008"]
    slurm.run("scontrol", "create", "reservationname=outage", *outage)
    slurm.run("sacctmgr", "-i", "add", "qos", "brief", "MaxWall=1")
    slurm.run("sacctmgr", "-i", "modify", "user", "user2", "set", "qos+=brief")
    submit(slurm, "user1", "-p secret -t 600 -a 1-2", until="PD")
    submit(slurm, "user2", "-p debug --qos=brief -t 5", until="PD")

    def reasons():
        said = slurm.run("squeue", "-aho", "%r").stdout
        return "Reserved for maintenance" in said and "QOSMaxWallDurationPerJobLimit" in said

    wait_for(reasons, "the scheduler to look at the jobs")
    found = metrics()
    slurm.run("scontrol", "delete", "reservationname=outage")
    holds(found, pending_policy=2, pending_broken=1, pending_capacity=0)


def test_how_jobs_ended(slurm, site):
    scripts = {"true": "COMPLETED", "exit 3": "FAILED, exit status 3"}
    scripts["kill -9 $$"] = "FAILED, signal 9"
    ids = {submit(slurm, "user4", "-w node005", script=s, until="CD,F"): s for s in scripts}
    array = submit(slurm, "user4", "-H -a 1-10", until="PD")
    slurm.run("scancel", array)
    ended = {job["id"]: job for job in snapshot_of(slurm, site)["ended"]}
    assert {script: ended[id]["reason"] for id, script in ids.items()} == scripts
    assert {ended[id]["host"] for id in ids} == {"node005"}
    holds(ended[array], end="cancelled", tasks=10, started=None, host=None)


@pytest.mark.parametrize(
    ("field", "text"),
    [
        ("comment", FORGED_FIELDS),
        ("comment", "x\n{node002}"),
        ("comment", "x\n{cloud1}"),
        ("extra", "x Reason=forged [user1@9]"),
        ("availablefeatures", FORGED_FIELDS.replace("[user1@9]", "")),
    ],
    ids=["fields", "a record", "a hidden node", "a reason", "features"],
)
def test_a_free_text_forges_nothing(slurm, site, field, text):
    def update(*pairs):
        slurm.run("scontrol", "update", "nodename=node003", *pairs)

    record = slurm.run("scontrol", "-od", "show", "node", "node002").stdout.strip()
    busy = record.replace("CPUAlloc=0", "CPUAlloc=9")
    hidden = busy.replace("node002", "cloud1").replace("Partitions=batch", "Partitions=cloud")
    reason = f"{FORGED_FIELDS}\nsecond line"
    update("state=drain", f"reason={reason}")
    before = snapshot_of(slurm, site)["nodes"]
    update(f"{field}={text.format(node002=busy, cloud1=hidden)}")
    after = snapshot_of(slurm, site)["nodes"]
    update("activefeatures=", f"{field}=", "state=undrain")
    # Slurm doubts a node that returns to service until it has answered.
    wait_for(lambda: slurm.run("sinfo", "-hn", "node003", "-o%T").stdout == "idle\n", "node003")
    assert after == before
    holds(after["node003"], state="offline", reason=reason, out_by="root", cpus_used=0, gpus=0)
    assert after["node003"]["out_since"] > 1_600_000_000
    assert after["node004"]["cpus_free"] == 13


def test_partitions_may_have_any_name(slurm, site):
    names = ["two words", "a State=DOWN MaxTime=1", "x\ny", "c,d", "p AllowGroups=q"]
    for name in names:
        slurm.run("scontrol", "create", f"PartitionName={name}", "Nodes=node002", "MaxTime=5")
    found = snapshot_of(slurm, site)
    for name in names:
        slurm.run("scontrol", "delete", f"PartitionName={name}")
    assert found["errors"] == {}
    for name in names:
        queue = found["queues"][name]
        assert (queue["nodes"], queue["started"]) == (["node002"], True)
        assert queue["limits"]["max_wall_time"] == 300


def test_hidden_cloud_nodes_are_named_and_then_idle(slurm, site, metrics):
    (warning,) = snapshot_of(slurm, site)["warnings"]
    assert "add cloud to PrivateData" in warning
    holds(metrics(), nodes_total=12, queue_cloud_state_open=1, queue_cloud_cpus_total=None)
    reconfigure(slurm, lambda conf: f"{conf}PrivateData=cloud\n")
    assert snapshot_of(slurm, site)["warnings"] == []
    holds(metrics(), nodes_total=15, nodes_idle=15, queue_cloud_cpus_free=48)


def test_under_private_data_what_is_hidden_is_unknown(slurm, metrics):
    private = "PrivateData=cloud,jobs,usage,users,accounts,reservations\n"
    # No node is busy, so only sdiag's count gives this job away.
    submit(slurm, "user1", "-H", until="PD")
    reconfigure(slurm, lambda conf: conf.replace("PrivateData=cloud\n", "") + private)
    wait_for(lambda: re.search("Jobs pending: +1", slurm.run("sdiag").stdout), "sdiag's count")
    found = metrics()
    holds(found, poll_ok=0, jobs_pending=None, rate_cancelled=None, account_proj1_share_used=None)
    holds(found, cpus_used=0, license_solver_seats_total=5)
    assert found["server_threads"] > 0
