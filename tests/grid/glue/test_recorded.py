"""Against the original's own output. fixtures/glue/TRUTH.md says where that is wrong."""

import calendar
import re
import time

import pytest

from tests.grid.glue.support import CREATED, GLUE, MANAGER, ce, entries, recorded, said, share
from tests.support import cli, subset

CASES = sorted(path.name for path in (GLUE / "cases").iterdir())
WRONG = [name for name in CASES if name.startswith("bug-")] + ["unknown-queue", "server-defaults"]
RIGHT = [name for name in CASES if name not in WRONG]
SHORT = {dn: recorded("both")[dn] for dn in (ce("short"), MANAGER, share("short"))}


def published(grid, case):
    done = grid.case(case)
    assert done.returncode == 0, done.stderr
    return entries(done.stdout)


def in_order(found):
    return {dn: list(values.items()) for dn, values in found.items()}


def test_every_case_is_there():
    assert (len(RIGHT), len(WRONG)) == (12, 15)


@pytest.mark.parametrize("case", RIGHT)
def test_same_as_the_original(grid, case):
    done = grid.case(case)
    assert done.returncode == int((GLUE / "cases" / case / "exit").read_text())
    assert in_order(entries(done.stdout)) == in_order(recorded(case))
    if done.returncode:
        assert done.stderr


@pytest.mark.parametrize(
    ("case", "corrections"),
    [
        ("bug-job-ranges", {ce("short"): {"GlueCEStateFreeCPUs": "16"}}),
        (
            "bug-gpu-overcount",
            {
                MANAGER: {"GLUE2ComputingManagerUsedAcceleratorSlots": "GPU:1"},
                share("short"): {
                    "GLUE2ComputingShareFreeAcceleratorSlots": "GPU:0",
                    "GLUE2ComputingShareUsedAcceleratorSlots": "GPU:1",
                },
            },
        ),
        (
            "bug-negative-waiting",
            {
                ce("short"): {"GlueCEPolicyMaxWaitingJobs": "0"},
                share("short"): {"GLUE2ComputingShareMaxWaitingJobs": "0"},
            },
        ),
        (
            "server-defaults",
            {
                ce("long"): {"GlueCEPolicyMaxWaitingJobs": "0"},
                share("long"): {"GLUE2ComputingShareMaxWaitingJobs": "0"},
            },
        ),
        (
            "bug-memory-units",
            {
                share("long"): {"GLUE2ComputingShareMaxMainMemory": "400"},
                **{
                    dn: {
                        "GLUE2ComputingShareMaxMainMemory": "8192",
                        "GLUE2ComputingShareMaxVirtualMemory": "8192",
                    }
                    for dn in (share("short"), share("short").replace("alpha", "beta"))
                },
            },
        ),
        (
            "bug-minutes-seconds",
            {
                ce("short"): {
                    "GlueCEPolicyMaxWallClockTime": "30",
                    "GlueCEPolicyMaxObtainableWallClockTime": "30",
                    "GlueCEStateStatus": "Production",
                },
                share("short"): {
                    "GLUE2ComputingShareDefaultWallTime": "1800",
                    "GLUE2ComputingShareMaxWallTime": "1800",
                    "GLUE2ComputingShareServingState": "production",
                },
            },
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_wrong_values_are_corrected(grid, case, corrections):
    expected = recorded(case)
    for dn, values in corrections.items():
        expected[dn].update(values)
    assert published(grid, case) == expected


@pytest.mark.parametrize("case", ["bug-folded-dn", "bug-probe-prints"])
def test_one_whole_entry(grid, case):
    assert published(grid, case) == {ce("short"): SHORT[ce("short")]}


def test_manager_dn_in_the_standard_spelling(grid):
    expected = {MANAGER.replace("ManagerId", "ManagerID"): SHORT[MANAGER]}
    assert published(grid, "bug-manager-dn-case") == expected | recorded("bug-manager-dn-case")


def test_a_missing_probe_does_not_say_production(grid):
    drained = recorded("probe-exit-1")
    expected = {dn: drained[dn] for dn in recorded("bug-probe-missing")}
    assert published(grid, "bug-probe-missing") == expected


def test_quoted_ldif_dir(grid):
    assert published(grid, "bug-quoted-ldif-dir") == recorded("both")


def test_card_without_a_utilization(grid):
    cpus = ("GlueCEInfoTotalCPUs", "GlueCEPolicyAssignedJobSlots", "GlueCEStateFreeCPUs")
    expected = SHORT | {ce("short"): SHORT[ce("short")] | dict.fromkeys(cpus, "4")}
    assert published(grid, "bug-gpu-status-na") == expected


def test_no_version_is_left_out(grid):
    expected = {
        dn: {name: text for name, text in values.items() if text != "None"}
        for dn, values in recorded("bug-no-version").items()
    }
    assert published(grid, "bug-no-version") == expected


def test_silent_failure_is_a_failure(grid):
    assert "exited with status 1" in said(grid.case("bug-silent-failure"))


@pytest.mark.parametrize("reply", ["server", "queues", "nodes"])
def test_no_failed_query_reads_as_zero(grid, reply):
    grid.write(f"base/{reply}.fail", "")
    assert "exited with status 1" in said(grid.run())


def test_node_list_that_is_cut_short(grid):
    grid.write("base/nodes.txt", grid.read("base/nodes.txt").partition("<Node><name>wn3")[0])
    assert "cut short" in said(grid.run())


def test_an_only_node_that_cannot_be_read_is_not_zero_cpus(grid):
    grid.write("base/nodes.txt", "<Data><Node><name>n</name><state>free</state></Node></Data>")
    assert "records cannot be read" in said(grid.run())


def test_unknown_queue_drains_alone(grid):
    done = grid.case("unknown-queue")
    assert done.returncode == 0
    assert "no queue long" in done.stderr
    assert entries(done.stdout) == recorded("both") | {
        ce("long"): {"GlueCEInfoLRMSVersion": "6.1.3", "GlueCEStateStatus": "Draining"},
        share("long"): {"GLUE2ComputingShareServingState": "draining", CREATED: "now"},
    }


def test_three_commands_no_job_list_and_no_message(grid):
    assert grid.case("both").stderr == ""
    assert sorted(grid.calls) == ["pbsnodes -x", "qstat -B -f", "qstat -Q -f -1"]


def test_pbs_host_is_asked(grid):
    grid.case("pbs-host")
    assert sorted(call for call in grid.calls if not call.startswith("ssh")) == [
        "pbsnodes -x -s pbs.example.org",
        "qstat -B -f pbs.example.org",
        "qstat -Q -f -1 @pbs.example.org",
    ]


def test_ces_then_managers_then_shares(grid):
    kinds = [dn.partition("=")[0] for dn in grid.entries()]
    assert kinds == ["dn: GlueCEUniqueID"] * 4 + ["dn: GLUE2ManagerId"] + ["dn: GLUE2ShareID"] * 5


def test_creation_time_is_utc(grid):
    before = int(time.time())
    (stamp,) = set(re.findall(f"{CREATED}: (.*)", grid.run(TZ="XXX-9").stdout))
    assert before <= calendar.timegm(time.strptime(stamp, "%Y-%m-%dT%H:%M:%SZ")) <= time.time()


@pytest.mark.parametrize("arguments", [[], ["a.conf", "b.conf"], ["-x", "scheduler.conf"]])
def test_usage(grid, arguments):
    done = grid.plugin(*arguments)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr == "Usage: info-dynamic-pbs <config-file>\n"


def test_usage_of_the_subcommand():
    done = cli("glue")
    assert (done.returncode, done.stderr) == (1, "Usage: gmond-batch glue <config-file>\n")


def test_limit_beyond_the_attributes_range_is_no_limit(grid):
    grid.edit("base/queues.txt", "max_queuable = 500", "max_queuable = 3000000000")
    expected = {"GlueCEPolicyMaxTotalJobs": "2147483647"}
    assert subset(grid.entries()[ce("short")], expected) == expected
