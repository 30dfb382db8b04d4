"""Slurm's history of one job: from sacct's recorded output, and where a source is lacking."""

import time

import pytest

from gmond_batch import backends
from gmond_batch.backends.slurm.history import controller
from gmond_batch.backends.slurm.history.database import purge_edge
from gmond_batch.model import JobEnd
from gmond_batch.model.history import HistoryQuery, KilledBy, MissingKind
from gmond_batch.runner.recording import Recorded, Recording
from gmond_batch.settings import Settings
from tests.grid.usage.support import DAY, NOW, Tables, fails, says
from tests.grid.usage.test_accounting import CAPTURED, FIELDS, SLURM, truth

GIB = 1 << 30


def history(runner, **query):
    found = backends.create("slurm", runner, Settings()).history(HistoryQuery(**query))
    return list(found.runs), [lack.kind for lack in found.missing]


@pytest.fixture
def slurm():
    """Its controller has forgotten every job."""
    tables = Tables()
    tables.faults["remembered-jobs"] = fails("slurm_load_jobs error: Invalid job id specified")
    return tables


@pytest.mark.parametrize("row", truth(), ids=lambda row: row["key"])
def test_a_recorded_run_is_as_in_the_database(row):
    listing = Recorded(
        SLURM / "sacct.txt", notes={"separator": "@Qz7@", "fields": FIELDS.split(",")}
    )
    recording = Recording("slurm", CAPTURED, {"job-runs": listing, "accounting-config": Recorded()})
    runs, _ = history(recording, job=row["id"])
    [run] = (r for r in runs if (r.serial, r.ended) == (row["id"], int(row["end"])))
    assert (run.reason.split()[0].rstrip(","), run.cpus) == (row["state"], int(row["cpus"]))
    # The row that follows a resize covers the whole job in the database.
    if row["key"] != "35":
        assert (run.started, run.wall_seconds) == (int(row["start"]), int(row["wall"]))


@pytest.mark.parametrize(
    ("fields", "end", "killed_by"),
    [
        ({"State": "TIMEOUT", "TimelimitRaw": 1}, JobEnd.TIMEOUT, KilledBy.TIME),
        ({"State": "TIMEOUT", "TimelimitRaw": 60}, JobEnd.TIMEOUT, KilledBy.LIMIT),
        ({"State": "CANCELLED by 5", "UID": 5}, JobEnd.CANCELLED, KilledBy.OWNER),
        ({"State": "CANCELLED by 0", "UID": 5}, JobEnd.CANCELLED, KilledBy.OTHER_USER),
        ({"State": "PREEMPTED"}, JobEnd.CANCELLED, KilledBy.PREEMPTION),
        ({"ExitCode": "0:9", "AllocTRES": "cpu=1,mem=1G"}, JobEnd.FAILED, KilledBy.MEMORY),
        ({"ExitCode": "0:9", "AllocTRES": "cpu=1,mem=3G"}, JobEnd.FAILED, None),
    ],
)
def test_how_a_run_ended(slurm, fields, end, killed_by):
    slurm.add(
        7,
        NOW,
        in_steps={"TRESUsageInTot": "mem=2G", "ExitCode": "0:0"},
        **{"State": "FAILED", **fields},
    )
    [run], _ = history(slurm, job="7")
    assert (run.end, run.killed_by, run.memory_peak) == (end, killed_by, 2 * GIB)


@pytest.mark.parametrize("query", [{"job": "7"}, {"since": NOW - DAY}, {"since": NOW - 50}])
def test_the_time_before_a_resize_counts_against_the_limit(slurm, query):
    slurm.add(7, NOW - 100, Start=NOW - 300, State="RESIZING", TimelimitRaw=5)
    slurm.add(7, NOW, State="TIMEOUT", TimelimitRaw=5)
    runs, _ = history(slurm, **query)
    assert runs[-1].killed_by is KilledBy.TIME


@pytest.mark.parametrize(("state", "requeued"), [("NODE_FAIL", True), ("COMPLETED", False)])
def test_a_number_that_comes_again_is_a_requeue_only_after_a_lost_run(slurm, state, requeued):
    slurm.add(7, NOW - 200, State=state)
    slurm.add(7, NOW)
    runs, _ = history(slurm, job="7")
    assert runs[0].requeued is requeued


def test_an_exit_code_that_may_hide_a_crash_says_so(slurm):
    slurm.add(7, NOW, steps=[], State="FAILED", ExitCode="11:0")
    slurm.add(8, NOW, steps=[], State="FAILED", ExitCode="1:0")
    [crashed], [failed] = (history(slurm, job=job)[0] for job in "78")
    assert "139" in crashed.detail
    assert (failed.detail, failed.reason) == (None, "FAILED, exit status 1")


def test_a_job_that_was_cancelled_on_arrival_has_ended(slurm):
    row = slurm.add(7, NOW, steps=[], State="CANCELLED", AllocTRES="", NodeList="None assigned")
    row["End"] = "Unknown"
    [run], missing = history(slurm, job="7")
    assert (run.end, run.started, missing) == (JobEnd.CANCELLED, None, [])


def test_a_job_that_slurm_cancelled_for_its_dependency(slurm):
    slurm.add(7, NOW, steps=[], State="CANCELLED", Reason="Dependency", AllocTRES="", Start=NOW)
    [run], _ = history(slurm, job="7")
    assert "depended on" in run.detail


@pytest.mark.parametrize(("seconds", "partial"), [(1, True), (100, False)])
def test_a_brief_srun_does_not_measure_the_other_nodes(slurm, seconds, partial):
    slurm.add(7, NOW, NNodes=2, in_steps={"NNodes": 2, "ElapsedRaw": seconds})
    [run], _ = history(slurm, job="7")
    assert run.measurement.partial is partial


@pytest.mark.parametrize(("user", "used"), [("alice", (90, GIB)), ("bob", (None, None))])
def test_a_running_jobs_use_is_known_only_to_those_whom_sstat_answers(slurm, user, used):
    slurm.user = user
    slurm.add(7, NOW, State="RUNNING", in_steps={"End": "Unknown"})
    slurm.faults["remembered-jobs"] = fails("Unable to contact slurm controller")
    slurm.faults["running-steps"] = says(f"7.0|cpu=00:01:30,mem={GIB}\n")
    [run], _ = history(slurm, job="7")
    assert (run.ended, run.cpu_seconds, run.memory_peak) == (None, *used)


def test_an_unknown_job_comes_with_what_may_hide_it(slurm):
    assert history(slurm, job="7") == ([], [])
    slurm.user = "bob"
    slurm.faults["accounting-config"] = says("PrivateData = jobs\nPurgeJobAfter = 12 months\n")
    assert history(slurm, job="7") == ([], [MissingKind.HIDDEN, MissingKind.PURGED])


@pytest.mark.parametrize("query", [{"job": "7"}, {"since": NOW - DAY}])
def test_without_a_database_the_controller_answers(tmp_path, query):
    job = dict.fromkeys(controller.FIELDS, "") | dict.fromkeys(["JobID", "JobArrayID"], "7")
    job |= {"State": "FAILED", "exit_code": "768", "NodeList": "n1", "tres-alloc": "cpu=2"}
    job |= {"StartTime": NOW - 90, "EndTime": NOW - 30, "TimeUsed": "1:00"}
    notes = {"separator": "|", "fields": list(controller.FIELDS)}
    (tmp_path / "jobs").write_text("".join(f"{value}|" for value in job.values()) + "\n")
    replies = {
        "remembered-jobs": Recorded(tmp_path / "jobs", notes=notes),
        "accounting-config": Recorded(status=1, stderr="Slurm accounting storage is disabled"),
    }
    [run], missing = history(Recording("slurm", NOW, replies, "root"), **query)
    assert (run.exit_code, run.wall_seconds, run.cpu_seconds) == (3, 60, None)
    assert missing == [MissingKind.NOT_KEPT]


@pytest.mark.parametrize(
    ("kept", "edge"),
    [("3 hours", (2027, 1, 15, 5)), ("20 days", (2026, 12, 26, 0)), ("2 months", (2026, 11, 1, 0))],
)
def test_slurm_purges_whole_hours_days_or_months(kept, edge):
    now = time.mktime((2027, 1, 15, 8, 30, 0, 0, 0, -1))
    assert time.localtime(purge_edge(kept, now))[:4] == edge
