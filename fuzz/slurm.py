"""Slurm's replies beyond the jobs' table."""

from fuzz.targets import Target, poll
from gmond_batch.backends.slurm import gpus, reasons, reservations
from gmond_batch.model import Node, NodeState
from gmond_batch.runner import recording


def _reason(data):
    reasons.cause("PENDING", data.decode(errors="replace"), {"n1"})


def _node_gpus(data):
    gres, _, used = data.decode(errors="replace").partition(" ")
    try:
        found = gpus.of_node(gres, used, True)
    except ValueError:
        return  # Its node is skipped.
    assert 0 <= found.free <= found.total
    assert all(0 <= kind.free <= kind.total for kind in found.types)


def _reservations(data):
    nodes = [Node(f"node00{n}", NodeState.BUSY, 16, 4, 12, 4, 1, 3, withheld=True) for n in (1, 5)]
    try:
        found = reservations.parse(data.decode(errors="replace"))
    except ValueError:
        return  # The part fails alone.
    for node in reservations.with_parts(nodes, found, []):
        assert 0 <= node.cpus_withheld <= 12
        assert 0 <= node.gpus_withheld <= 3


_PARTIAL = (
    b"ReservationName=a b StartTime=1 EndTime=4102444800 Duration=1 Nodes=node00[1,5] NodeCnt=2 "
    b"CoreCnt=3 Flags=SPEC_NODES NodeName=node001 CoreIDs=0-1 NodeName=node005 CoreIDs=4 "
    b"TRES=cpu=6,gres/gpu:a100=2 Users=root State=ACTIVE\n"
)

TARGETS = {
    "slurm-reservations": lambda: Target(_reservations, [_PARTIAL]),
    "slurm-site": lambda: poll(recording.DEMO / "slurm"),
    "slurm-reason": lambda: Target(
        _reason,
        [b"ReqNodeNotAvail, UnavailableNodes:n[1-2],JobHeldUser", b"Reservation a is invalid"],
    ),
    "slurm-gpus": lambda: Target(
        _node_gpus,
        [
            b"gpu:a:2(S:0),gpu:b:2,shard:16 gpu:a:1(IDX:0),shard:(null):2(IDX:1,3)",
            b"gpu:2,mps:200 gpu:0,mps:3(-/4,3/4),shard:2",
        ],
    ),
}
