"""Nodes through scontrol, the way back to sinfo, and nodes' GPUs."""

import pytest

from gmond_batch.backends import Scope
from gmond_batch.backends.slurm import gpus
from gmond_batch.errors import CommandError
from gmond_batch.model import GpuType, NodeState
from gmond_batch.runner.recording import Recorded
from tests.backends.slurm.support import CAPTURE, T, node, poll
from tests.support import values

TIME = f"1798000000{T}"


def record(name="n1", cpus="CPUAlloc=0 CPUEfctv=16", kept="", state="IDLE", tail="", **texts):
    """A node of 2 x 4 cores with 2 threads each, as scontrol prints it."""
    time = texts.get("time", TIME)
    return (
        f"NodeName={name} Arch=x86_64 CoresPerSocket=4  {cpus} CPUTot=16 CPULoad=0.00 "
        f"AvailableFeatures={texts.get('features', 'a')} ActiveFeatures=a Gres=gpu:2 GresDrain=N/A "
        f"GresUsed=gpu:0 NodeAddr=10.0.0.1 NodeHostName=host1 OS={texts.get('os', 'Linux')}  "
        f"RealMemory=1000 AllocMem=0 FreeMem=1 Sockets=2 Boards=1 {kept}State={state} "
        f"ThreadsPerCore=2 Partitions=batch  BootTime={time} CfgTRES=cpu=16 AllocTRES={tail}\n"
    )


@pytest.fixture
def through_scontrol(reply, table):
    """Poll some records. sinfo, if it is asked, says that n1 is drained by "sinfo"."""

    def run(*records, members="n1", **replies):
        return poll(
            **{
                "hosts": reply("".join(records), notes={"mark": T}),
                "partitions": reply(
                    f"PartitionName=batch AllowGroups=ALL Nodes={members} State=UP\n"
                ),
                "nodes": table(node(CPUsState="0/16/0/16", Reason="sinfo")),
                **replies,
            },
            scope=Scope(jobs=False),
        )

    return run


def test_scontrol_gives_the_figures_that_sinfo_does():
    hosts = Recorded(CAPTURE / "scontrol-node.txt", notes={"mark": T})
    unusable = Recorded(None, status=1)
    snapshot = poll(hosts=hosts, partitions=CAPTURE / "scontrol-partition.txt", nodes=unusable)
    found = values("slurm", snapshot)
    assert {name: value for name, value in found.items() if "state_open" not in name} == values(
        "slurm", poll()
    )


@pytest.mark.parametrize(
    ("cpus", "kept", "free"),
    [
        ("CPUAlloc=2 CPUEfctv=12", "CoreSpecCount=2 CPUSpecList=0-3  ", 10),
        ("CPUAlloc=2 CPUEfctv=16", "RestrictedCoresPerGPU=1(0-1)  ", 14),
        # Before 22.05.
        ("CPUAlloc=2", "CoreSpecCount=2  ", 10),
        ("CPUAlloc=2", "CPUSpecList=0-1,8 MemSpecLimit=1 ", 11),
        ("CPUAlloc=2", "", 14),
    ],
)
def test_cpus_that_are_kept(through_scontrol, cpus, kept, free):
    (found,) = through_scontrol(record(cpus=cpus, kept=kept, state="MIXED")).nodes
    assert (found.cpus, found.cpus_free, found.reason) == (16, free, "")
    assert found.aliases == ("10.0.0.1", "host1")


@pytest.mark.parametrize(
    ("state", "expected", "free", "withheld", "maintenance"),
    [
        ("IDLE+CLOUD+POWERED_DOWN", NodeState.IDLE, 16, False, False),
        ("IDLE*+CLOUD+POWER", NodeState.IDLE, 16, False, False),
        ("IDLE+BLOCKED+DYNAMIC_NORM", NodeState.IDLE, 0, False, False),
        ("IDLE+RESERVED", NodeState.IDLE, 16, True, False),
        ("MAINT", NodeState.IDLE, 16, True, True),
        ("DOWN+MAINTENANCE+RESERVED", NodeState.DOWN, 0, True, True),
    ],
)
def test_states(through_scontrol, state, expected, free, withheld, maintenance):
    (found,) = through_scontrol(record(state=state)).nodes
    assert (found.state, found.cpus_free, found.gpus_free) == (expected, free, free // 8)
    assert (found.withheld, found.maintenance) == (withheld, maintenance)


def test_a_future_node_counts_nowhere(through_scontrol, table):
    snapshot = through_scontrol(record(), record("n2", state="FUTURE"), members="n[1-2]")
    assert ([n.name for n in snapshot.nodes], snapshot.queues[0].nodes) == (["n1"], ("n1",))
    rows = table(node(), node(NodeList="n2", StateComplete="future"))
    assert [n.name for n in poll(nodes=rows).nodes] == ["n1"]


@pytest.mark.parametrize(
    ("tail", "expected"),
    [
        (f" Reason=a [b@1] c [ann@x.org@{TIME}] Comment=d", ("a [b@1] c", 1798000000, "ann@x.org")),
        (f" Reason=a [root@{TIME}]        b Extra=c", ("a\nb", 1798000000, "root")),
        (" Reason=no time Comment=c", ("no time", None, "")),
        (" Comment=c Reason=forged [root@1]", ("", None, "")),
    ],
)
def test_why_a_node_is_out(through_scontrol, tail, expected):
    (found,) = through_scontrol(record(state="DOWN", tail=tail)).nodes
    assert (found.reason, found.out_since, found.out_by) == expected


KEPT = {"cpus": "CPUAlloc=0 CPUEfctv=14"}
FORGED = record(cpus="CPUAlloc=9 CPUEfctv=9", time="1")


@pytest.mark.parametrize(
    "text",
    [
        record(**KEPT, tail=f" Comment=x\n{FORGED[:-1]}"),
        record(**KEPT, tail=f" Extra=x\n{FORGED[:-1].replace('n1', 'n2')}"),
        record(**KEPT, tail=" Comment=x\nNodeName=n2"),
        record(**KEPT, os="x RealMemory=1 AllocMem=1 FreeMem=1 Sockets=1 Boards=1 State=DOWN "),
        record(**KEPT, features="x Gres=gpu:9 GresUsed=gpu:9 "),
        record(**KEPT).replace("GresUsed=gpu:0 ", ""),
        record(**KEPT).replace("Partitions=batch", "Partitions=made-just-now"),
    ],
    ids=["twice", "hidden", "stub", "kernel", "features", "no GresUsed", "changed partitions"],
)
def test_a_doubtful_reply_gives_way_to_sinfo_and_still_tells_what_is_kept(through_scontrol, text):
    snapshot = through_scontrol(text, members="n[1-2]")
    assert [(n.name, n.reason, n.cpus_free) for n in snapshot.nodes] == [("n1", "sinfo", 14)]
    assert snapshot.errors == {}


def test_a_refusal_of_scontrol_is_a_failed_part(through_scontrol):
    snapshot = through_scontrol(hosts=Recorded(None, 1, "Access denied", {"mark": T}))
    assert snapshot.nodes[0].reason == "sinfo"
    assert snapshot.errors == {"node settings": "scontrol exited with status 1: Access denied"}


def test_a_controller_that_is_down_is_waited_for_once(through_scontrol):
    said = "slurm_load_node error: Unable to contact slurm controller (connect failure)"
    with pytest.raises(CommandError, match=r"scontrol exited .* Unable to contact"):
        through_scontrol(hosts=Recorded(None, 1, said, {"mark": T}))


@pytest.mark.parametrize(
    ("config", "warned"),
    [
        ("SLURM_VERSION = 22.05.8\nPrivateData = jobs\n", True),
        ("SLURM_VERSION = 22.05.8\nPrivateData = cloud,jobs\n", False),
        ("SLURM_VERSION = 23.02.1\nPrivateData = none\n", False),
    ],
)
def test_hidden_cloud_nodes(through_scontrol, reply, config, warned):
    snapshot = through_scontrol(record(), members="n[1-3]", config=reply(config))
    assert len(snapshot.warnings) == warned


TWO_TYPES = "gpu:a:2(S:0),gpu:b:2(S:1),shard:16"


@pytest.mark.parametrize(
    ("gres", "used", "booked", "by_type"),
    [
        ("gpu:4,mps:400", "gpu:1,mps:(null):2(IDX:1,3)", 3, {}),
        ("gpu:2,shard:8", "gpu:0,shard:3(0/4,3/4)", 1, {}),
        ("gpu:2,shard:8", "gpu:0,shard:5", 2, {}),
        ("gpu:a:2,shard:8", "gpu:a:1(IDX:0),shard:(null):3(-/4,3/4)", 2, {"a": 2}),
        ("gpu:a:2,shard:a:8,mps:a:200", "gpu:a:0,shard:a:2(IDX:0-1),mps:a:1(IDX:0)", 2, {"a": 2}),
        ("gpu:a:1(S:0),gpu:a:1(S:1)", "gpu:2", 2, {"a": 2}),
        ("gpu:a:no_consume:2", "gpu:a:0", 0, {"a": 0}),
        (TWO_TYPES, "gpu:a:1(IDX:0),gpu:b:0(IDX:N/A),shard:b:1(IDX:3)", 2, {"a": 1, "b": 1}),
        (TWO_TYPES, "gpu:a:0,gpu:b:0,shard:(null):3(IDX:1-3)", 3, {"a": 1, "b": 2}),
        (TWO_TYPES, "gpu:a:0,gpu:b:0,shard:5(0/4,0/4,4/4,1/4)", 2, {"a": 0, "b": 2}),
    ],
)
def test_booked_cards(gres, used, booked, by_type):
    found = gpus.of_node(gres, used, True)
    assert (found.used, found.free) == (booked, found.total - booked)
    assert found.types == tuple(GpuType(name, 2, n, 2 - n) for name, n in by_type.items())
