"""Slurm's replies beyond the jobs' table."""

from fuzz.targets import Target, poll
from gmond_batch.backends.slurm import gpus, reasons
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


TARGETS = {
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
