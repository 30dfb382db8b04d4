"""sacct's recorded output, against the table of ended jobs in TRUTH.md."""

import re

import pytest

from gmond_batch.backends.slurm.history.accounting import Accounting, Horizon
from gmond_batch.backends.slurm.history.windows import windows
from gmond_batch.errors import CommandError, ReplyError
from gmond_batch.runner import Ending
from gmond_batch.runner.recording import Recorded, Recording
from tests.grid.usage.support import DAY, NOW, Tables
from tests.support import FIXTURES

SLURM = FIXTURES / "slurm-22.05"
CAPTURED = 1798171157
FIELDS = (
    "DBIndex,JobIDRaw,JobID,Cluster,User,UID,Group,Account,Partition,State,ExitCode,"
    "DerivedExitCode,Submit,Start,End,ElapsedRaw,Suspended,AllocCPUS,NNodes,AllocTRES,UserCPU,"
    "SystemCPU,MaxRSS,TRESUsageInTot,JobName"
)


def recorded_runs(path, **ending):
    reply = Recorded(path, notes={"separator": "@Qz7@", "fields": FIELDS.split(",")}, **ending)
    accounting = Accounting(Recording("slurm", CAPTURED, {"ended": reply, "usage": reply}))
    return {run.key: run for run in accounting.measured(list(accounting.ended(0, CAPTURED)))}


def truth():
    table = (SLURM / "TRUTH.md").read_text().partition("| db_index")[2].partition("\n\n")[0]
    head, _, *rows = ([c.strip() for c in line.split("|")] for line in f"|key{table}".split("\n"))
    return [row for row in (dict(zip(head, cells)) for cells in rows) if row["start"] != "0"]


def one(**fields):
    slurm = Tables()
    slurm.add(7, NOW, **fields)
    accounting = Accounting(slurm)
    runs = list(accounting.ended(NOW - DAY, NOW))
    return accounting.measured(runs)[0] if runs else None


@pytest.mark.parametrize("name", ["sacct-ended.txt", "sacct.txt"])
def test_every_run_that_started_and_ended(name):
    runs = recorded_runs(SLURM / name)
    assert len(runs) == len(truth()) == 20
    for row in truth():
        run = runs[row["key"]]
        assert (run.job, run.label, run.state) == (
            row["id"],
            row["display_id"],
            row["state"].lower(),
        )
        assert (run.end, run.cpus) == (int(row["end"]), int(row["cpus"]))
        # sacct prints exit 200 as 72.
        assert run.status == (72 * 256 if run.job == "4" else int(row["wait_status"]))
        assert run.user_ms == pytest.approx(float(row["cpu_user"]) * 1000, abs=3)
        assert run.system_ms == pytest.approx(float(row["cpu_sys"]) * 1000, abs=3)
        assert run.rss == (int(row["max_rss_kib"]) * 1024 if row["max_rss_kib"] else None)
        if run.key != "35":
            assert (run.start, run.wall) == (int(row["start"]), int(row["wall"]))


def test_a_resized_job_counts_each_second_once():
    before, after = (recorded_runs(SLURM / "sacct-ended.txt")[key] for key in ("33", "35"))
    assert [(run.cpus, run.wall) for run in (before, after)] == [(2, 7), (1, 13)]
    assert before.end == after.start


def test_gpus_and_awkward_names():
    runs = recorded_runs(SLURM / "sacct-ended.txt").values()
    assert {run.job: run.gpus for run in runs if run.gpus is not None} == {"16": 1, "17": 2}
    assert [run.name for run in runs if run.job == "17"] == ["a|b `c` <&>\nna\xefve ??"]


def test_a_reply_cut_short_is_not_fewer_jobs(tmp_path):
    (tmp_path / "cut").write_bytes((SLURM / "sacct-ended.txt").read_bytes()[:5000])
    with pytest.raises(ReplyError, match="cut short"):
        recorded_runs(tmp_path / "cut")


def test_a_database_error_is_a_failure_even_with_exit_0():
    said = "sacct: error: slurmdbd: Too wide of a date range in query"
    with pytest.raises(CommandError, match="Too wide"):
        recorded_runs(SLURM / "sacct-ended.txt", stderr=said)
    said = "sacct: error: Ignoring obsolete FastSchedule=1 option."
    assert len(recorded_runs(SLURM / "sacct-ended.txt", stderr=said)) == 20


def test_the_horizon_is_the_controllers_clock(tmp_path):
    (tmp_path / "jobs").write_text("22 CG 1000 0:05\n3 S 2000 1-00:00:01\n4 S 3000 1:00:03\n")
    replies = {"diagnosis": SLURM / "sdiag.txt", "unsettled": tmp_path / "jobs"}
    runner = Recording("slurm", 5, {name: Recorded(path) for name, path in replies.items()})
    horizon = Accounting(runner, pause=lambda _: None).controller.horizon()
    assert horizon == Horizon(CAPTURED, {"22"}, suspended=3000 + 3603)


def test_a_passing_queue_is_waited_out():
    slurm, sizes = Tables(), iter([9, 5, 0, 0])
    slurm.backlog = 9
    accounting = Accounting(slurm, pause=lambda _: setattr(slurm, "backlog", next(sizes)))
    assert accounting.controller.horizon().current


def test_another_clusters_controller_is_asked_by_name():
    for cluster, expected in (("TUX", None), ("other", "other")):
        slurm = Tables()
        Accounting(slurm, cluster, lambda _: None).controller.horizon()
        assert {given.get("cluster") for _, given in slurm.asked[1:]} == {expected}


def test_forms_of_other_versions_and_absurd_figures():
    assert one(Start=NOW, AllocTRES="") is one(Start=NOW, NodeList="None assigned") is None
    assert one(Start=NOW).wall == 0
    assert one(UserCPU="2-03:04:05").user_ms == 183845_000
    assert one(UserCPU="213503982334-14:25:51").user_ms is None
    assert one(DBIndex=2**64 - 1).key == str(2**64 - 1)
    assert (one(User="").user, one(Account="").account) == ("unknown", "users")
    with pytest.raises(ReplyError, match=re.escape("job 7 cannot be read: 'soon'")):
        one(ExitCode="soon")


def test_windows_stay_small_and_give_each_run_once():
    slurm = Tables()
    ends = [NOW - 20 * DAY, *range(NOW - 9 * DAY, NOW - 9 * DAY + 900), *[NOW - DAY] * 90, NOW]
    for job, end in enumerate(ends):
        slurm.add(job, end)
    found = [runs for _, runs in windows(Accounting(slurm).ended, NOW - 31 * DAY, NOW, target=10)]
    assert [run.end for runs in found for run in runs] == ends
    # Only the runs of a single second cannot be parted.
    assert sorted(map(len, found))[-2] < 40
    assert len(slurm.asked) < 400


def test_a_window_whose_query_failed_silently_is_asked_for_again():
    slurm, silences = Tables(), iter([("", Ending(0))])
    slurm.add(1, NOW - DAY + 5)
    slurm.add(2, NOW)
    slurm.faults["ended"] = lambda given: next(silences, None)
    found = Accounting(slurm).windows(NOW - DAY, NOW)
    assert [run.job for _, runs in found for run in runs] == ["1", "2"]
