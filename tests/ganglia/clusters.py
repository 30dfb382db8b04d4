"""Snapshots to draw."""

from gmond_batch.model import (
    Cause,
    EndedJob,
    Job,
    JobEnd,
    JobState,
    Node,
    NodeState,
    Queue,
    Reservation,
    Snapshot,
)
from gmond_batch.model.cards import NodeCards
from gmond_batch.model.nodes import GpuType
from gmond_batch.model.server import License, Server, Share
from gmond_batch.model.waste import Waste


def cluster(queues=("a",), gpus=2):
    """Each queue is busier than the one before."""
    return Snapshot(
        taken=0,
        jobs=[Job("1", JobState.RUNNING, "u", (q,), i + 1, gpus=0) for i, q in enumerate(queues)],
        nodes=[Node("n", NodeState.BUSY, 8, 1, 7, gpus, 0, gpus)],
        queues=[Queue(name, nodes=("n",)) for name in queues],
    )


def everything():
    """A cluster that has every stat."""
    typed = (GpuType("1g.5gb", 2, 0, 2),)
    return Snapshot(
        taken=1000,
        jobs=[
            Job("1", JobState.RUNNING, "ann", ("a",), 1, gpus=1, account="x"),
            Job(
                "2", JobState.PENDING, "bob", ("a",), 2, cause=Cause.CAPACITY, eligible=400, gpus=0
            ),
        ],
        nodes=[
            Node("n", NodeState.BUSY, 4, 1, 3, 2, 1, 1, 2**30, 2**29, withheld=False),
            Node("m", NodeState.IDLE, 4, 0, 4, 2, 0, 2, gpu_types=typed, withheld=True),
        ],
        queues=[Queue("a", True, True, nodes=("n",))],
        reservations=[Reservation("r", ("a",), 2, 1)],
        ended=[EndedJob("0", JobEnd.FAILED, "ann", 990)],
        server=Server(3, 0, 0, 0.001, 0.5, 20, 12.5),
        licenses=[License("solver@flex", 10, 3, 5)],
        shares={"x": Share(25, 70)},
        waste=Waste(3600, cards_read=True, cpus_wasted=0.5),
        node_cards={"m": NodeCards(poll_fails=True, faulty=(0, 1))},
    )
