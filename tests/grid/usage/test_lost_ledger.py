"""The loss of the ledger alone loses no job."""

import shutil

import pytest

from gmond_batch.grid.usage.database import LedgerError
from tests.grid.usage.collector import UNAVAILABLE, UNREADABLE, field
from tests.grid.usage.support import CERTINFO, DAY, HOUR, NOW, USAGE, files_in
from tests.grid.usage.test_takeover import archive, old_record, spool


def run_without_collector(ce, after=0):
    ce.collector.answer = lambda form: UNAVAILABLE
    ce.run(after=after, ok=False)
    ce.collector.answer = lambda form: None


def test_following_the_message_sends_what_waited(ce):
    ce.slurm.add(1, NOW)
    ce.run()
    for job in range(2, 202):
        ce.slurm.add(job, NOW + job)
    run_without_collector(ce, after=900)
    ce.ledger.write_bytes(ce.ledger.read_bytes()[:5000])
    with pytest.raises(LedgerError, match=r"move it away .* sent a second time"):
        ce.run()
    ce.ledger.rename(ce.work / "damaged")
    assert ce.run(after=900) == list(range(2, 202))
    assert int(ce.checkpoint.read_text()) == ce.slurm.clock + 1


@pytest.mark.parametrize("backlog", [0, 5])
def test_a_first_run_leaves_a_file_to_go_on_from(ce, backlog):
    ce.slurm.add(1, NOW - 30 * DAY)
    ce.slurm.backlog = backlog
    run_without_collector(ce)
    ce.ledger.unlink()
    assert ce.run(after=10 * DAY) == [1]


def test_a_late_row_draws_the_file_back(ce):
    ce.slurm.add(1, NOW)
    ce.run()
    ce.slurm.add(2, NOW - HOUR)
    run_without_collector(ce, after=DAY)
    ce.ledger.unlink()
    assert ce.run() == [2, 1]


def test_certinfo_waits_for_as_long_as_the_record_does(ce):
    certinfo = ce.data / "gratia_certinfo_slurm_1"
    certinfo.write_text(CERTINFO)
    ce.slurm.add(1, NOW, User="carol")
    run_without_collector(ce)
    ce.slurm.add(2, NOW + 200 * DAY)
    run_without_collector(ce, after=200 * DAY)
    ce.ledger.unlink()
    assert ce.run() == [1, 2]
    assert field(ce.collector.records[0], "ReportableVOName") == "beta"
    assert not certinfo.exists()


def test_a_refused_record_holds_the_file_and_its_followers_repeat_unchanged(ce):
    (ce.data / "gratia_certinfo_slurm_2").write_text(CERTINFO)
    ce.slurm.add(1, NOW - 10, JobName="odd")
    ce.slurm.add(2, NOW)
    ce.collector.answer = lambda form: UNREADABLE if ">odd<" in form["arg1"] else None
    assert ce.run(ok=False) == [2]
    ce.ledger.unlink()
    ce.collector.answer = lambda form: None
    assert ce.run(resend=True) == [1, 2]
    # GRACC tells records apart by all but their first two lines.
    first, _, second = (record.split("\n", 2)[2] for record in ce.collector.records)
    assert first == second


def test_giving_up_on_a_refused_record_frees_the_file(ce):
    ce.slurm.add(1, NOW - 10)
    ce.collector.answer = lambda form: UNREADABLE if "JobName" in form["arg1"] else None
    ce.run(ok=False)
    assert int(ce.checkpoint.read_text()) == NOW - 10
    shutil.rmtree(ce.quarantine)
    ce.run()
    assert int(ce.checkpoint.read_text()) == NOW + 1


def test_a_quarantined_job_is_sent_once_the_map_is_mended(ce):
    ce.slurm.add(1, NOW - DAY, User="carol")
    ce.slurm.add(2, NOW)
    assert ce.run() == [2]
    ce.ledger.unlink()
    assert ce.run() == ce.run(resend=True) == []
    (ce.folder / "user-vo-map").write_text("alice alpha\ncarol gamma\n")
    assert ce.run(resend=True) == [1]
    assert files_in(ce.quarantine) == {}


def test_the_old_meters_spool_is_kept_until_it_is_delivered(ce):
    ce.checkpoint.write_text(str(NOW - HOUR))
    spool(ce.spool, "outbox/r.1", old_record(1))
    spool(ce.spool, "staged/store/tz.2", archive(old_record(2), old_record(3)))
    ce.slurm.add(9, NOW - 2 * HOUR)
    run_without_collector(ce)
    run_without_collector(ce)
    ce.ledger.unlink()
    assert ce.run() == [1, 2, 3]
    assert not (ce.work / "slurm-inherited").exists()
    assert ce.run() == []


def test_a_file_that_release_1_0_moved_too_far_is_drawn_back(ce):
    shutil.copy(USAGE / "ledger-format-1.sqlite", ce.ledger)
    [(checkpoint,)] = ce.sql("SELECT checkpoint FROM meter")
    ce.checkpoint.write_text(str(checkpoint))
    ce.slurm.add(6, NOW - 4)
    run_without_collector(ce)
    ce.ledger.unlink()
    assert ce.run() == [6]
