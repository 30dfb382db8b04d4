"""The status probe, ssh and the run's deadline. ssh is always a stand-in."""

import re

import pytest

from gmond_batch.grid.glue.accelerators import PARALLEL
from tests.grid.glue.support import MANAGER, ce, entries, recorded, said
from tests.support import stand_in

# Longer than any test waits.
HANG = "exec sleep 600"
IDLE = "gpu_state=Unallocated;gpu_utilization=0%;gpu_memory_utilization=0%"


def gpu_nodes(grid, names, *lines, card=IDLE):
    """Give the site these nodes, with one card each."""
    node = "<Node><name>{}</name><state>free</state><np>4</np><gpus>1</gpus>"
    node += f"<gpu_status>gpu[0]=gpu_id=0;{card},driver_ver=470</gpu_status></Node>"
    grid.write("base/nodes.txt", f"<Data>{''.join(map(node.format, names))}</Data>")
    grid.configure("enable_glue_2_1: true", *lines)


def used_of_total(done):
    assert done.returncode == 0, done.stderr
    manager = entries(done.stdout)[MANAGER]
    slots = (manager[f"GLUE2ComputingManager{x}AcceleratorSlots"] for x in ("Used", "Total"))
    return tuple(int(text.removeprefix("GPU:")) for text in slots)


def ssh_calls(grid):
    return sorted(call for call in grid.calls if call.startswith("ssh"))


def test_probe_runs_once(grid):
    grid.case("probe-exit-1")
    assert grid.calls.count("probe") == 1


@pytest.mark.parametrize(
    ("probe", "state"),
    [
        ("sh -c 'exit 1'", "Draining"),
        ("\"sh -c 'exit 2'\" ; the CE", "Draining"),
        ('"sh -c "exit 2""', "Draining"),
        ('"my tools/off"', "Draining"),
        ('"my tools/off" "now"', "Draining"),
        ("'my tools/off' 100%", "Draining"),
        ("false\xa0now", "Draining"),
        ("true && false", "Production"),
        ("sh -c 'kill -2 $$'", "Draining"),
        ("sh -c 'exit 1", "Draining"),
        ("/no/such/probe", "Draining"),
        ("sh -c no-such-probe", "Draining"),
        ("timeout 0.1 sleep 60", "Draining"),
        ("sh -c 'exit 3'", "Production"),
        ('""', "Production"),
    ],
)
def test_probe_is_words_and_no_shell(grid, probe, state):
    stand_in(grid.folder / "my tools", "off", "exit 1")
    grid.configure("[WSInterface]", f"status-probe: {probe}")
    assert grid.entries()[ce("short")]["GlueCEStateStatus"] == state


def test_hung_probe_leaves_the_scheduler_its_time(grid):
    grid.write("base/bdii.conf", "BDII_LDIF_DIR=base/ldif\nBDII_READ_TIMEOUT=20")
    grid.configure("[WSInterface]", "status-probe: sleep 600")
    done = grid.run()
    assert entries(done.stdout) == recorded("probe-exit-1")
    assert "status-probe: sleep did not finish within 2.5 s" in done.stderr


def test_hung_scheduler_is_given_up_before_the_bdii_gives_us_up(grid):
    grid.write("base/bdii.conf", "BDII_LDIF_DIR=base/ldif\nBDII_READ_TIMEOUT=4")
    for reply in ("server", "queues", "nodes"):
        grid.write(f"base/{reply}.sh", HANG)
    assert re.search(r"did not finish within [0-2](\.\d)? s|leaves no time", said(grid.run()))


def test_ssh_is_in_batch_mode_and_only_for_nodes_in_service(grid):
    grid.case("gpu")
    assert ssh_calls(grid) == [
        f"ssh -o BatchMode=yes -o PasswordAuthentication=no -o ConnectTimeout=10 -- {node} "
        "nvidia-smi --query-compute-apps=gpu_uuid,pid --format=csv,noheader"
        for node in ("gn1", "gn2")
    ]


def test_no_ssh_for_glue_1_alone(grid):
    grid.configure("enable_glue_2_1: true", "outputformat: glue1")
    assert grid.entries() == recorded("glue1")
    assert ssh_calls(grid) == []


def test_nodes_are_asked_at_once(grid):
    names = [f"n{i}" for i in range(8)]
    gpu_nodes(grid, names, "[LRMS]", "ssh-timeout: 100")
    # None answers until all have been called.
    meet = 'until [ "$(grep -c ^ssh calls)" = 8 ]; do sleep 0.1; done; echo "GPU-1, 7"'
    for name in names:
        grid.write(f"base/smi-{name}.sh", meet)
    assert used_of_total(grid.run()) == (8, 8)


def test_hung_node_falls_back_alone(grid):
    grid.configure("enable_glue_2_1: true", "[LRMS]", "ssh-timeout: 4")
    grid.write("base/smi-gn2.sh", HANG)
    done = grid.run()
    assert entries(done.stdout) == recorded("gpu")
    assert "gn2: ssh did not finish within 4 s" in done.stderr


def test_hung_nodes_cannot_outlast_the_read_timeout(grid):
    names = [f"n{i}" for i in range(PARALLEL + 3)]
    gpu_nodes(grid, names, "[LRMS]", "ssh-timeout: 500")
    grid.write("base/bdii.conf", "BDII_LDIF_DIR=base/ldif\nBDII_READ_TIMEOUT=14")
    stand_in(grid.folder / "bin", "ssh", HANG)
    done = grid.run()
    assert used_of_total(done) == (0, len(names))
    assert done.stderr.count("using Torque's figures") == len(names)


@pytest.mark.parametrize(
    ("script", "used"),
    [
        ("true", 0),
        ("echo Welcome, friend; printf 'GPU-a, 1\\r\\nGPU-a, [N/A]\\r\\n'", 1),
        ("echo 'Failed to initialize NVML: Driver/library version mismatch'; exit 18", 2),
        ("echo 'This account is currently not available.'", 2),
        ("echo 'GPU-a, 1'; exit 255", 2),
    ],
)
def test_only_a_good_answer_overrules_torque(grid, script, used):
    gpu_nodes(grid, ["a", "b"], card=IDLE.replace("=0%", "=50%"))
    grid.write("base/smi-a.sh", script)
    grid.write("base/smi-b.sh", script if used != 1 else "true")
    assert used_of_total(grid.run()) == (used, 2)


@pytest.mark.parametrize(
    ("card", "used"),
    [
        (IDLE, 0),
        (IDLE.replace("memory_utilization=0", "memory_utilization=3"), 1),
        (IDLE.replace("Unallocated", "Exclusive"), 1),
        (IDLE.replace("0%", "N/A"), 0),
        ("gpu_utilization=N/A", 1),
    ],
)
def test_torques_figures(grid, card, used):
    gpu_nodes(grid, ["unreachable"], card=card)
    assert used_of_total(grid.run()) == (used, 1)


def test_gpus_without_a_status_are_not_counted(grid):
    gpu_nodes(grid, ["a"])
    grid.write(
        "base/nodes.txt", re.sub("<gpu_status>.*</gpu_status>", "", grid.read("base/nodes.txt"))
    )
    assert used_of_total(grid.run()) == (0, 0)
    assert ssh_calls(grid) == []


def test_odd_host_names_never_reach_ssh(grid):
    gpu_nodes(grid, ["-V", "root@gn1", "a$(b)", "gn1 id"])
    done = grid.run()
    assert used_of_total(done) == (0, 4)
    assert done.stderr.count("no plain host name") == 4
    assert ssh_calls(grid) == []
