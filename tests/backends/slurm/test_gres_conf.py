import pytest

from gmond_batch.backends.slurm import gres_conf
from gmond_batch.model.cards import DeviceOrder
from tests.readings.support import node

IN_ORDER = DeviceOrder(minors=(0, 1, 2, 3))


@pytest.mark.parametrize(
    ("text", "order"),
    [
        ("Name=gpu File=/dev/nvidia[0-3]", IN_ORDER),
        ("nodename=n[1-9] \\\r\n name=GPU file=/dev/nvidia[0-3] # File=/dev/nvidia9\r\n", IN_ORDER),
        (
            "Name=gpu File=/dev/nvidia[2-3]\nName=gpu File=/dev/nvidia[0-1]",
            DeviceOrder(minors=(2, 3, 0, 1)),
        ),
        ("AutoDetect=nvml", DeviceOrder(by_index=True)),
        ("NodeName=n1 AutoDetect=off Name=gpu File=/dev/nvidia[0-3]\nAutoDetect=nvml", IN_ORDER),
        ("AutoDetect=nvidia", None),
        ("NodeName=n2 Name=gpu File=/dev/nvidia[0-3]", None),
        ("Name=gpu File=/dev/nvidia[1-3]", None),
        ("Name=gpu Count=4", None),
        ("Include more.conf\nName=gpu File=/dev/nvidia[0-3]", None),
    ],
)
def test_what_proves_an_order(text, order):
    assert gres_conf.parse(text, [node()], "22.05.8").get("n1") == order


def test_nvml_had_another_order_before_21_08():
    assert gres_conf.parse("AutoDetect=nvml", [node()], "20.11.9") == {}
