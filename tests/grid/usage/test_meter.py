"""Nothing lost and nothing twice, through all that Slurm and the clock can do."""

import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gmond_batch.runner import Ending
from tests.grid.usage.collector import UNAVAILABLE, Collector, field
from tests.grid.usage.support import CERTINFO, DAY, HOUR, NOW, Site, fails, files_in, says


def test_a_job_is_reported_by_the_next_run_and_by_no_other(ce):
    ce.slurm.add(1, NOW - 32 * DAY)
    ce.slurm.add(2, NOW - 30 * DAY)
    ce.slurm.add(3, NOW)
    assert ce.run() == [2, 3]
    assert ce.checkpoint.read_text() == f"{NOW + 1}\n"
    ce.slurm.add(4, NOW + 1)
    assert ce.run(after=1) == [4]
    assert ce.run(after=900) == ce.run(after=3 * DAY) == []


def test_an_ordinary_run_asks_for_one_short_window_and_only_the_new_jobs(ce):
    ce.slurm.add(1, NOW)
    ce.run()
    ce.slurm.add(2, NOW + 5)
    ce.slurm.asked.clear()
    ce.run(after=900)
    window, usage = (given for _, given in ce.slurm.asked if "starttime" in given)
    assert (window["starttime"], usage["jobs"]) == (f"uts{NOW - 899}", "2")


def test_the_steps_of_a_long_job_count_however_early_they_ended(ce):
    ce.slurm.add(1, NOW)
    ce.run()
    ce.slurm.add(2, NOW + 60, Start=NOW - 5 * DAY, steps=[(NOW - 4 * DAY, 30), (NOW + 60, 5)])
    assert ce.run(after=900) == [2]
    assert field(ce.collector.records[-1], "CpuDuration") == "PT35.0S"


def test_late_rows_are_caught_by_the_overlap_the_daily_sweep_or_a_resend(ce):
    ce.slurm.add(1, NOW)
    ce.run()
    for job, lateness in ((2, 800), (3, 20 * HOUR), (4, 20 * DAY)):
        ce.slurm.add(job, NOW - lateness)
    assert ce.run(after=900) == [2]
    assert ce.run(after=DAY) == [3]
    assert ce.run(resend=True) == [1, 2, 3, 4]


def test_a_completing_job_holds_the_checkpoint_for_as_long_as_it_takes(ce):
    slow = ce.slurm.add(1, NOW - 10, State="CANCELLED by 0", steps=[])
    ce.slurm.add(2, NOW)
    ce.slurm.completing = {1}
    ce.settings["DataFileExpiration"] = 1
    assert ce.run() == [2]
    assert ce.run(after=5 * DAY) == []
    assert int(ce.checkpoint.read_text()) == NOW - 10
    slow["steps"], ce.slurm.completing = [(NOW + 5 * DAY, 7)], set()
    assert ce.run(after=900) == [1]
    assert field(ce.collector.records[-1], "CpuDuration") == "PT7.0S"


@pytest.mark.parametrize("trouble", ["the database lags", "the controller is down"])
def test_while_rows_may_be_missing_the_checkpoint_and_killed_jobs_wait(ce, trouble, caplog):
    ce.slurm.add(1, NOW)
    ce.run()
    ce.slurm.add(2, NOW + 10)
    ce.slurm.add(3, NOW + 20, State="TIMEOUT")
    if lags := trouble == "the database lags":
        ce.slurm.backlog = 5
    else:
        ce.slurm.faults["diagnosis"] = fails("Unable to contact slurm controller")
    assert ce.run(after=5 * DAY, ok=lags) == [2]
    assert "the checkpoint stays" in caplog.text
    ce.slurm.add(4, NOW + 30)
    ce.slurm.backlog, ce.slurm.faults = 0, {}
    assert ce.run(after=900) == [3, 4]


@pytest.mark.parametrize("query", ["ended", "usage"])
@pytest.mark.parametrize("status", [0, 1])
def test_a_query_that_fails_even_silently_loses_nothing(ce, query, status):
    ce.slurm.add(1, NOW)
    ce.run()
    ce.slurm.add(2, NOW + 10)
    ce.slurm.faults[query] = lambda given: ("", Ending(status))
    assert ce.run(after=5 * DAY, ok=not status) == []
    ce.slurm.faults = {}
    assert ce.run(after=5 * DAY) == [2]


@pytest.mark.parametrize(("level", "ok"), [("None", False), ("", False), ("Operator", True)])
def test_jobs_that_slurm_hides_are_not_passed_over(ce, level, ok, caplog):
    ce.slurm.user = "gratia"
    config = "PrivateData            = none\nPrivateData            = jobs,usage\n"
    ce.slurm.faults["accounting-config"] = lambda given: (config, Ending(0))
    ce.slurm.faults["admin-level"] = lambda given: (f"{level}\n", Ending(0))
    ce.slurm.add(1, NOW)
    assert ce.run(ok=ok) == ([1] if ok else [])
    assert ce.checkpoint.exists() == ok == ("hides other users' jobs" not in caplog.text)


def test_private_data_in_slurm_conf_alone_hides_nothing_from_sacct(ce):
    ce.slurm.user = "gratia"
    config = "PrivateData            = jobs\nPrivateData            = none\n"
    ce.slurm.faults["accounting-config"] = lambda given: (config, Ending(0))
    ce.slurm.add(1, NOW)
    assert ce.run() == [1]


def test_a_pause_that_outlasts_slurms_memory_is_reported(ce, caplog):
    ce.slurm.faults["accounting-config"] = says("PurgeJobAfter = 7 days\n")
    ce.slurm.add(1, NOW)
    assert (ce.run(), ce.run(after=6 * DAY), ce.run(after=6 * DAY)) == ([1], [], [])
    ce.slurm.add(2, NOW + 21 * DAY)
    assert ce.run(after=9 * DAY, ok=False) == [2]
    assert "may be lost: Slurm has deleted the jobs from before" in caplog.text
    assert ce.run(after=900) == []


def test_stored_records_are_delivered_while_slurm_is_down(ce):
    ce.slurm.add(1, NOW)
    ce.collector.answer = lambda form: UNAVAILABLE
    assert ce.run(ok=False) == []
    ce.collector.answer, ce.slurm.faults["ended"] = lambda form: None, fails("Connection refused")
    assert ce.run(ok=False) == [1]


def test_runs_of_one_job_on_both_sides_of_a_checkpoint(ce):
    (ce.data / "gratia_certinfo_slurm_1").write_text(CERTINFO)
    ce.slurm.add(1, NOW, State="REQUEUED")
    assert ce.run() == [1]
    assert not (ce.data / "gratia_certinfo_slurm_1").exists()
    start, resize, end = NOW + HOUR, NOW + 2 * HOUR, NOW + 9 * HOUR
    ce.slurm.add(1, resize, Start=start, State="RESIZING", AllocCPUS=2)
    assert ce.run(after=3 * HOUR) == [1]
    ce.slurm.add(1, end, Start=start, Submit=resize)
    assert ce.run(after=6 * HOUR) == [1]
    records = ce.collector.records
    assert [field(record, "WallDuration") for record in records] == ["PT1M40.0S", "PT1H", "PT7H"]
    assert {field(record, "DN") for record in records} == {"/DC=org/DC=example/CN=Alice"}


@pytest.mark.parametrize("takeover", [NOW - DAY, NOW - 50])
def test_a_row_that_slurm_reuses_after_a_requeue_reports_only_the_rest(ce, takeover):
    ce.checkpoint.write_text(str(takeover))
    ce.slurm.add(1, NOW - 100, State="RESIZING")
    row = ce.slurm.add(1, NOW, State="REQUEUED")
    ce.run()
    row.update(State="COMPLETED", End=NOW + 61, ElapsedRaw=161, steps=[(NOW, 10), (NOW + 61, 3)])
    assert ce.run(after=900) == [1]
    rest = ce.collector.records[-1]
    assert (field(rest, "WallDuration"), field(rest, "CpuDuration")) == ("PT1M", "PT3.0S")
    assert ce.run(after=1) == []


def test_a_job_that_is_cancelled_after_days_of_suspension_is_caught(ce):
    ce.slurm.add(1, NOW)
    ce.run()
    ce.slurm.suspended = [(NOW - 50, "1:00")]
    for job in (2, 3):
        ce.slurm.add(job, ce.slurm.clock + 3 * DAY)
        assert ce.run(after=3 * DAY) == [job]
    ce.slurm.suspended = []
    ce.slurm.add(4, NOW + 10, State="CANCELLED by 0")
    assert ce.run(after=900) == [4]
    assert int(ce.checkpoint.read_text()) > NOW + 6 * DAY


@pytest.mark.parametrize("state", ["CANCELLED", "PREEMPTED", "NODE_FAIL"])
def test_a_row_that_changes_is_not_reported_again(ce, state):
    row = ce.slurm.add(1, NOW, State=state)
    ce.run()
    row.update(End=NOW + 30, State="REQUEUED", JobName="renamed")
    assert ce.run(after=900) == []


def test_a_new_database_may_use_the_old_keys(ce):
    ce.slurm.add(1, NOW)
    ce.run()
    ce.slurm.rows.clear()
    ce.slurm.add(1, NOW + 500)
    assert ce.run(after=900) == [1]


def test_a_resend_has_the_same_bytes_and_nothing_older_than_the_ledger(ce):
    (ce.data / "gratia_certinfo_slurm_2").write_text(CERTINFO)
    ce.slurm.add(1, NOW - 25 * DAY)
    ce.slurm.add(2, NOW)
    ce.run()
    ce.settings["SiteName"] = "RENAMED"
    ce.slurm.add(3, NOW + 10 * DAY)
    assert ce.run(after=10 * DAY, resend=True) == [2, 3]
    assert ce.collector.records[1] == ce.collector.records[2]
    assert ce.sql("SELECT job FROM records") == [("2",), ("3",)]
    ce.settings["DataFileExpiration"] = 365
    assert ce.run(resend=True) == [2, 3]


def test_pruning_spares_the_overlap_and_all_that_is_undelivered(ce):
    ce.checkpoint.write_text(f"{NOW - DAY}\n")
    ce.settings["DataFileExpiration"] = 0
    ce.slurm.add(1, NOW - HOUR)
    ce.slurm.add(2, NOW - 10)
    ce.collector.answer = lambda form: UNAVAILABLE
    ce.run(ok=False)
    ce.collector.answer = lambda form: None
    assert ce.run() == [1, 2]
    ce.slurm.add(3, NOW - 20)
    assert ce.run() == [3]
    assert ce.run(after=90 * DAY) == ce.run(resend=True) == []
    assert ce.sql("SELECT * FROM records") == []


def test_the_clock_steps_back(ce, caplog):
    ce.slurm.add(1, NOW)
    ce.run()
    ce.slurm.add(2, NOW - 3 * DAY - 60)
    assert ce.run(after=-3 * DAY) == [2]
    assert "the clock has gone back" in caplog.text
    ce.slurm.add(3, NOW - 2 * DAY)
    assert ce.run(after=4 * DAY) == [3]


def test_the_clock_leaps_a_year_and_returns(ce):
    ce.slurm.add(1, NOW)
    ce.run()
    ce.slurm.add(2, NOW + 365 * DAY)
    assert ce.run(after=365 * DAY) == [2]
    ce.slurm.add(3, NOW + 600)
    assert ce.run(after=900 - 365 * DAY) == [3]


@pytest.mark.parametrize("days", [20, 400])
@pytest.mark.parametrize("ahead", ["clock", "skew"])
def test_a_first_run_with_the_clock_ahead_silences_no_other(ce, ahead, days, caplog):
    """`clock` is the whole cluster's, and `skew` this host's alone."""
    ce.slurm.add(1, NOW - 30 * DAY)
    ce.slurm.add(2, NOW - 32 * DAY)
    setattr(ce.slurm, ahead, getattr(ce.slurm, ahead) + days * DAY)
    ce.run()
    ce.slurm.clock, ce.slurm.skew = NOW, 0
    ce.slurm.add(3, NOW + 5)
    ce.run(after=900)
    assert ce.collector.jobs == [1, 3]
    ce.slurm.add(4, NOW + 905)
    assert ce.run(after=900) == [4]
    assert caplog.text.count("the clock was ahead at the first run") == 1


def test_a_rehearsal_and_the_checkpoint_file_recover_from_that_too(ce):
    ce.slurm.add(1, NOW + 400 * DAY)
    ce.run(after=400 * DAY)
    ce.slurm.clock, shown = NOW, []
    ce.slurm.add(2, NOW)
    assert ce.meter().rehearse(shown.append)
    assert [int(field(record, "LocalJobId")) for record in shown] == ce.run() == [2]
    assert int(ce.checkpoint.read_text()) == NOW + 1


def test_a_clock_that_is_far_behind_is_named_and_repeats_nothing(ce, caplog):
    ce.checkpoint.write_text(str(NOW - DAY))
    ce.slurm.add(1, NOW - 2 * DAY)
    ce.slurm.add(2, NOW)
    assert ce.run() == [2]
    assert ce.run(after=-400 * DAY, ok=False) == []
    assert "if that clock is right, move the ledger away" in caplog.text
    assert ce.run(after=400 * DAY) == []


@pytest.mark.parametrize("skew", [-3 * DAY, 90 * DAY])
def test_this_hosts_clock_does_not_move_the_checkpoint(ce, skew):
    ce.slurm.add(1, NOW)
    ce.run()
    ce.slurm.skew = skew
    for job in (2, 3):
        ce.slurm.add(job, ce.slurm.clock + 5)
        assert ce.run(after=900) == [job]


def test_certinfo_stays_until_the_ledger_has_the_record(ce):
    used, waiting, stale = (ce.data / f"gratia_certinfo_slurm_{job}" for job in (1, 2, 3))
    for path, age in ((used, 0), (waiting, 40), (stale, 100)):
        path.write_text(CERTINFO)
        os.utime(path, (NOW - age * DAY,) * 2)
    ce.run()
    ce.slurm.add(1, NOW)
    ce.sql("CREATE TRIGGER t BEFORE INSERT ON records BEGIN SELECT RAISE(FAIL, 'full'); END")
    assert ce.run(ok=False) == []
    assert used.exists()
    ce.sql("DROP TRIGGER t")
    assert ce.run() == [1]
    assert field(ce.collector.records[0], "Grid") == "OSG"
    assert [path.exists() for path in (used, waiting, stale)] == [False, True, False]


@pytest.mark.parametrize("resend", [False, True])
def test_a_job_without_a_vo_waits_in_quarantine_for_a_mended_map(ce, caplog, resend):
    ce.slurm.add(1, NOW, User="carol")
    assert ce.run() == ce.run() == []
    assert caplog.text.count("job 1: user carol has no VO") == 1
    [path] = ce.quarantine.iterdir()
    assert field(path.read_bytes(), "LocalUserId") == "carol"
    (ce.folder / "user-vo-map").write_text("carol gamma\n")
    shown = []
    assert ce.meter(resend=resend).rehearse(shown.append)
    assert [field(record, "VOName") for record in shown] == ["gamma"]
    assert ce.run(resend=resend) == [1]
    assert field(ce.collector.records[0], "VOName") == "gamma"
    assert (path.exists(), ce.run(after=900)) == (False, [])


def test_a_record_outwaits_the_expiry_and_slurms_memory_and_is_sent_as_any_other(ce):
    (ce.data / "gratia_certinfo_slurm_1").write_text("<a><DN>/CN=A &amp; B</DN></a>")
    ce.slurm.add(1, NOW, User="carol")
    ce.run()
    ce.slurm.rows.clear()
    ce.slurm.add(2, NOW + 200 * DAY)
    assert ce.run(after=200 * DAY) == [2]
    (ce.folder / "user-vo-map").write_text("carol gamma\n")
    (ce.data / "gratia_certinfo_slurm_1").write_text(CERTINFO)  # The number is another job's now.
    assert (ce.run(after=900), ce.run(after=900)) == ([1], [])
    late = ce.collector.records[-1]
    assert [field(late, tag) for tag in ("VOName", "DN", "Grid")] == ["gamma", "/CN=A & B", "OSG"]


@pytest.mark.parametrize("text", [None, "", "#voi alpha\n"])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"SuppressUnknownVORecords": 1},
        {"MapUnknownToGroup": 1},
        {"QuarantineUnknownVORecords": 0},
    ],
)
def test_a_map_that_is_gone_for_a_while_loses_nothing(ce, settings, text, caplog):
    path = ce.folder / "map"
    path.write_text("alice alpha\n")
    ce.settings |= {"UserVOMapFile": path, **settings}
    ce.run()
    path.unlink()
    if text is not None:
        path.write_text(text)
    (ce.data / "gratia_certinfo_slurm_2").write_text(CERTINFO)
    ce.slurm.add(1, NOW + 5)
    ce.slurm.add(2, NOW + 6)
    assert ce.run(after=900, ok=False) == [2]
    assert f"the map {path} is missing or names no user" in caplog.text
    assert ce.run(after=40 * DAY, ok=False) == []
    path.write_text("alice alpha\n")
    assert ce.run(after=900) == [1]
    assert field(ce.collector.records[-1], "VOName") == "alpha"


def test_only_a_map_can_show_that_a_job_is_to_be_suppressed(ce):
    ce.settings |= {"UserVOMapFile": ce.folder / "map", "SuppressUnknownVORecords": 1}
    ce.slurm.add(1, NOW)
    ce.slurm.add(2, NOW, User="carol")
    assert ce.run() == []
    (ce.folder / "map").write_text("alice alpha\n")
    assert ce.run() == [1]
    assert ce.sql("SELECT fate FROM records WHERE job = '2'") == [("suppressed",)]


def test_a_site_that_has_no_map_or_gives_it_up_goes_by_groups(ce):
    ce.settings |= {"UserVOMapFile": ce.folder / "none", "MapUnknownToGroup": 1}
    for job, path in enumerate([ce.folder / "none", ce.folder / "user-vo-map", os.devnull]):
        ce.settings["UserVOMapFile"] = path
        ce.slurm.add(job, NOW + job)
        assert ce.run(after=1) == [job]
    assert [field(r, "VOName") for r in ce.collector.records] == ["alice", "alpha", "alice"]


def test_a_host_whose_clock_is_ahead_expires_nothing_in_quarantine(ce):
    ce.slurm.add(1, NOW, User="carol")
    ce.run()
    ce.slurm.skew = 400 * DAY
    ce.run()
    ce.slurm.skew = 0
    (ce.folder / "user-vo-map").write_text("carol gamma\n")
    assert ce.run(resend=True) == [1]


def test_the_quarantine_is_limited_in_size_and_age(ce):
    ce.settings["QuarantineSize"] = 1
    for job in range(900):
        ce.slurm.add(job, NOW, User="carol")
    ce.slurm.skew = int(ce.folder.stat().st_mtime) - NOW
    ce.checkpoint.write_text("1000000000")
    ce.run()
    assert 900_000 < sum(map(len, files_in(ce.quarantine).values())) <= 1_000_000
    ce.run(after=32 * DAY)
    assert files_in(ce.quarantine) == {}


def test_a_quarantine_that_cannot_be_written_stops_no_other_job(ce, caplog):
    (ce.data / "quarantine").touch()
    ce.slurm.add(1, NOW, User="carol")
    ce.slurm.add(2, NOW)
    assert ce.run(ok=False) == [2]
    assert f"cannot make the folder {ce.quarantine}" in caplog.text
    assert ce.sql("SELECT job FROM records WHERE fate = 'quarantined'") == [("1",)]


def test_a_suppressed_job_is_never_sent(ce):
    ce.settings["SuppressGridLocalRecords"] = 1
    ce.slurm.add(1, NOW)
    assert ce.run() == ce.run(resend=True) == []
    assert not ce.quarantine.exists()


@pytest.mark.parametrize("resend", [False, True])
def test_a_rehearsal_shows_what_a_run_sends_and_changes_nothing(ce, resend):
    ce.slurm.add(1, NOW - 50)
    ce.run()
    ce.slurm.add(2, NOW - 40)
    ce.collector.answer = lambda form: UNAVAILABLE
    ce.run(ok=False)
    ce.collector.answer = lambda form: None
    (ce.data / "gratia_certinfo_slurm_3").write_text(CERTINFO)
    ce.slurm.add(3, NOW - 30)
    ce.slurm.add(4, NOW - 20, User="carol")
    before, posts, shown = files_in(ce.folder), len(ce.collector.forms), []
    assert ce.meter(resend=resend).rehearse(shown.append)
    assert (files_in(ce.folder), len(ce.collector.forms)) == (before, posts)
    jobs = [int(field(record, "LocalJobId")) for record in shown]
    assert jobs == ce.run(resend=resend) == [1, 2, 3][not resend :]


ROUND = st.fixed_dictionaries(
    {
        "pause": st.sampled_from([1, 900, 5 * HOUR, 3 * DAY, 40 * DAY]),
        "ends": st.lists(st.floats(0, 1), max_size=3),
        "troubles": st.sets(st.sampled_from(["lag", "slow exit", "sacct", "503", "lost reply"])),
        "resend": st.booleans(),
    }
)


@settings(max_examples=40)
@given(st.lists(ROUND, max_size=6), st.sampled_from([0, 1, 31]))
def test_after_any_history_each_job_has_arrived_in_one_form(tmp_path_factory, rounds, days):
    with Collector() as collector:
        ce = Site(tmp_path_factory.mktemp("ce"), collector)
        ce.settings["DataFileExpiration"] = days
        ce.checkpoint.write_text(str(NOW))
        slurm, late, jobs = ce.slurm, [], 0
        for turn in [*rounds, {"pause": 1, "ends": [], "troubles": set(), "resend": False}]:
            troubles, pause = turn["troubles"], turn["pause"]
            for share in turn["ends"]:
                jobs += 1
                late.append((jobs, slurm.clock + 1 + int(share * (pause - 1))))
                slurm.completing.add(jobs)
            slurm.clock += pause
            slurm.backlog = int("lag" in troubles)
            while late and not slurm.backlog:
                slurm.add(*late.pop())
            if "slow exit" not in troubles:
                slurm.completing.clear()
            slurm.faults = {"usage": fails("down")} if "sacct" in troubles else {}
            reply = UNAVAILABLE if "503" in troubles else None
            reply = "store and hang up" if "lost reply" in troubles else reply
            collector.answer = lambda form, reply=reply: reply
            done = ce.meter(resend=turn["resend"]).run()
        assert done
        arrived = sorted(int(field(record, "LocalJobId")) for record in set(collector.records))
        assert arrived == list(range(1, jobs + 1))
