"""Reservations of some cores, as Slurm 22.05.8 and 24.11.5 print them."""

import pytest

from gmond_batch.backends.slurm import reservations
from gmond_batch.errors import ReplyError
from gmond_batch.model import GpuType, Node, NodeState
from tests.support import FIXTURES

LISTED = (FIXTURES / "cases/slurm-gpu-reservation/reservation_details.out").read_text()
UNLISTED_CORES = (
    "ReservationName=two words StartTime=10 EndTime=3610 Duration=01:00:00 Nodes=node011 "
    "NodeCnt=1 CoreCnt=3 Flags=SPEC_NODES TRES={} Users=user1 State=ACTIVE\n"
)


def withheld(text, name="node011"):
    types = (GpuType("a100", 4, 0, 4),)
    node = Node(name, NodeState.IDLE, 16, 0, 16, 4, 0, 4, gpu_types=types, withheld=True)
    (node,) = reservations.with_parts([node], reservations.parse(text), [])
    return node.cpus_withheld, node.gpus_withheld, dict(node.gpu_types_withheld)


def test_the_windows_come_earliest_first():
    windows = [each.window for each in reservations.parse(LISTED)]
    assert [window.name for window in windows] == ["part", "g", "lic", "m"]
    assert windows[-1] == ("m", 1798607871, 1798611471, ("node006", "node007"), True)
    assert windows[2].hosts == ()


def test_some_cores_withhold_no_gpu_and_all_cores_every_gpu():
    assert withheld(LISTED, "node001") == (4, 0, {})
    assert withheld(LISTED) == (16, 4, {"a100": 4})


@pytest.mark.parametrize(
    ("held", "expected"),
    [
        ("cpu=3", (3, 0, {})),
        ("cpu=6,gres/gpu=1", (6, 1, {"a100": 1})),
        ("cpu=16", (16, 4, {"a100": 4})),
    ],
)
def test_a_part_shows_by_its_size_where_the_cores_are_not_listed(held, expected):
    assert withheld(UNLISTED_CORES.format(held)) == expected


def test_a_floating_reservation_withholds_nothing_unless_another_is_in_force():
    floating = (
        "ReservationName=short StartTime=3600 EndTime=7200 Nodes=node[011-012] "
        "Flags=SPEC_NODES,TIME_FLOAT TRES=cpu=32 State=INACTIVE\n"
    )
    found = reservations.parse(floating + UNLISTED_CORES.format("cpu=16"))
    marked = [Node(f"node01{n}", NodeState.IDLE, 16, 0, 16, withheld=True) for n in range(3)]
    nodes = reservations.without_floating(marked, found)
    assert [node.cpus_withheld for node in nodes] == [16, 16, 0]


def test_another_text_is_not_an_empty_list():
    assert reservations.parse("No reservations in the system\n") == []
    with pytest.raises(ReplyError, match="garbled"):
        reservations.parse("hello\n")
