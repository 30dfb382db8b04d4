"""The other schedulers, from recorded replies."""

import json
import re
import shutil

import pytest

from gmond_batch import backends
from gmond_batch.limits import MIB
from gmond_batch.runner import recording
from gmond_batch.runner.recording import DEMO
from tests.grid.glue import sites
from tests.grid.glue.support import GLUE, I32, MANAGER, ce, entries, said
from tests.support import FIXTURES, replay, settings, subset

LIMITS = backends.Scope(jobs=False, limits=True, extras=False)


def replies(backend):
    return dict(recording.load(GLUE / backend / "recording.json").replies)


def changed(tmp_path, backend, name, change):
    """The Snapshot after a change to the text of one reply."""
    found = replies(backend)
    text = found[name].file.read_text()
    assert change(text) != text
    (tmp_path / name).write_text(change(text))
    return replay(backend, found | {name: tmp_path / name}, scope=LIMITS)


@pytest.mark.parametrize(
    ("backend", "queues", "version", "gpus"),
    [
        ("slurm", sites.SLURM_QUEUES, "22.05.8", "GPU:16"),
        ("gridengine", sites.GRIDENGINE_QUEUES, "8.1.9", "GPU:6"),
    ],
)
def test_queues_have_their_own_nodes_and_limits(grid, backend, queues, version, gpus):
    grid.configure("enable_glue_2_1: true", "[LRMS]", f"Backend = {backend.upper()}")
    grid.name_queues(*queues)
    found = grid.entries("--replay", GLUE / backend)
    sites.check(found, queues)
    assert found[MANAGER]["GLUE2ManagerProductVersion"] == version
    assert found[MANAGER]["GLUE2ComputingManagerTotalAcceleratorSlots"] == gpus
    assert grid.calls == []


def test_openpbs(grid):
    grid.configure("enable_glue_2_1: true")
    grid.name_queues("short-1h", "closed")
    found = grid.entries("--backend", "openpbs", "--replay", DEMO / "openpbs")
    expected = {
        "GlueCEInfoLRMSVersion": "23.06.06",
        "GlueCEInfoTotalCPUs": "40",
        "GlueCEStateFreeCPUs": "17",
        "GlueCEPolicyMaxRunningJobs": "100",
        # The server's default of one CPU is no maximum.
        "GlueCEPolicyMaxSlotsPerJob": I32,
        "GlueCEStateStatus": "Production",
    }
    assert subset(found[ce("short-1h")], expected) == expected
    assert found[ce("closed")]["GlueCEStateStatus"] == "Closed"
    assert found[MANAGER]["GLUE2ComputingManagerTotalAcceleratorSlots"] == "GPU:8"
    assert found[MANAGER]["GLUE2ComputingManagerUsedAcceleratorSlots"] == "GPU:4"


def test_flag_wins_over_the_file(grid):
    grid.configure("[LRMS]", "backend: gridengine", "sgeroot: /opt/sge")
    grid.name_queues("batch")
    done = grid.plugin("--backend", "slurm", "scheduler.conf", "--replay", GLUE / "slurm")
    assert entries(done.stdout)[ce("batch")]["GlueCEInfoLRMSVersion"] == "22.05.8"


def test_unknown_limits_are_not_published_as_none(grid):
    grid.name_queues("all.q")
    done = grid.run("--backend", "gridengine", "--replay", DEMO / "gridengine")
    assert "the limits of queue all.q are not known" in done.stderr
    # node004's instance is disabled and node007 is down.
    assert entries(done.stdout)[ce("all.q")] == {
        "GlueCEInfoTotalCPUs": "40",
        "GlueCEPolicyAssignedJobSlots": "40",
        "GlueCEStateFreeCPUs": "17",
        "GlueCEStateStatus": "Production",
    }


def test_filtered_queue_list_drains_nothing(grid):
    (grid.folder / "filtered").mkdir()
    for path in [*DEMO.glob("gridengine/*"), *FIXTURES.glob("gridengine-8.1.9/sge_qstat/*")]:
        grid.write(f"filtered/{path.name}", path.read_bytes())
    assert "sge_qstat" in said(grid.run("--backend", "gridengine", "--replay", "filtered"))


@pytest.mark.parametrize(
    ("backend", "extra"),
    [
        ("slurm", ["partitions", "qos"]),
        ("gridengine", ["queue-config", "instance-config", "version"]),
    ],
)
def test_limits_are_read_only_on_request(backend, extra):
    asked = []

    class Watched(recording.Recording):
        def start(self, command):
            asked.append(command.name)
            return super().start(command)

    def names(scope):
        asked.clear()
        backends.create(backend, Watched(backend, 0, replies(backend)), settings()).poll(scope)
        return list(asked)

    assert names(LIMITS) == names(backends.Scope(jobs=False, extras=False)) + extra


@pytest.mark.parametrize(
    ("backend", "name"),
    [
        ("slurm", "config"),
        ("slurm", "partitions"),
        ("slurm", "qos"),
        ("gridengine", "queue-config"),
        ("gridengine", "instance-config"),
    ],
)
def test_failed_query_is_not_no_limit(grid, backend, name):
    manifest = shutil.copytree(GLUE / backend, grid.folder / "recording") / "recording.json"
    content = json.loads(manifest.read_text())
    content["replies"][name] = {"status": 1}
    manifest.write_text(json.dumps(content))
    assert "exited with status 1" in said(grid.run("--backend", backend, "--replay", "recording"))


@pytest.mark.parametrize(
    ("backend", "name", "change"),
    [
        ("slurm", "partitions", lambda text: text[:-30]),
        ("slurm", "partitions", lambda text: text.partition("PartitionName=gpu")[0]),
        ("slurm", "partitions", lambda text: text.replace("MaxTime=7-", "MaxTime=x")),
        ("slurm", "partitions", lambda text: text.replace(" MaxTime=", " ")),
        ("slurm", "qos", lambda text: text.partition("QOS=")[0]),
        ("gridengine", "queue-config", lambda text: text[:-4]),
        ("gridengine", "queue-config", lambda text: text.rpartition("h_vmem")[0]),
        ("gridengine", "queue-config", lambda text: text.rpartition("qname")[0]),
        ("gridengine", "instance-config", lambda text: text.replace("1.5G", "much")),
    ],
)
def test_damaged_reply_is_not_no_limit(grid, backend, name, change):
    shutil.copytree(GLUE / backend, grid.folder / "recording")
    reply = f"recording/{replies(backend)[name].file.name}"
    grid.write(reply, change(grid.read(reply)))
    message = said(grid.run("--backend", backend, "--replay", "recording"))
    assert re.search("garbled|cut short", message)


def test_qos_counts_only_where_slurm_enforces_it(tmp_path):
    snapshot = changed(
        tmp_path, "slurm", "config", lambda t: t.replace("associations,limits", "none")
    )
    limits = snapshot.queue("debug").limits
    assert (limits.max_wall_time, limits.max_jobs) == (3600, None)


def test_partition_inherits_the_clusters_memory_limit(tmp_path):
    def change(text):
        return text.replace("MaxMemPerNode           = UNLIMITED", "MaxMemPerNode           = 500")

    snapshot = changed(tmp_path, "slurm", "config", change)
    assert snapshot.queue("secret").limits.max_memory == 500 * MIB
    assert snapshot.queue("batch").limits.max_memory == 32000 * MIB


def test_one_host_without_a_limit_lifts_the_maximum(tmp_path):
    snapshot = changed(
        tmp_path, "gridengine", "instance-config", lambda t: t.replace("3::", "infinity")
    )
    limits = snapshot.queue("uneven.q").limits
    assert (limits.default_wall_time, limits.max_wall_time) == (7200, None)


def test_unknown_gpus_are_left_out(grid):
    grid.configure("enable_glue_2_1: true", "[LRMS]", "backend: gridengine", "gpu_resource: cuda")
    grid.name_queues("all.q")
    done = grid.run("--replay", GLUE / "gridengine")
    assert done.returncode == 0
    assert "Accelerator" not in done.stdout
    assert "no consumable cuda" in done.stderr


def test_a_limit_that_cannot_be_understood_is_not_no_limit(grid):
    grid.edit("base/queues.txt", "Queue: short\n", "Queue: short\n    resources_max.vmem = lots\n")
    done = grid.run()
    found = entries(done.stdout)
    assert "the limits of queue short are not known" in done.stderr
    assert "GlueCEPolicyMaxTotalJobs" not in found[ce("short")]
    assert "GlueCEPolicyMaxTotalJobs" in found[ce("long")]


def test_a_backend_that_is_no_scheduler_is_refused(grid):
    assert "it is no scheduler" in said(grid.run("--backend", "nvidia"))
