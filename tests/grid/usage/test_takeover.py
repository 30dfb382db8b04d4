import io
import tarfile

import pytest

from gmond_batch.errors import Error
from gmond_batch.grid.usage.markup import DECLARATION, instant
from tests.grid.usage.collector import UNAVAILABLE, field
from tests.grid.usage.support import DAY, HOUR, NOW, USAGE, files_in


def old_record(job, end=NOW - DAY, case="01-plain"):
    text = (USAGE / f"records/{case}.xml").read_text().replace(f"10{case[:2]}<", f"{job}<")
    return text.replace("2023-11-14T23:14:21Z", instant(end))


def spool(folder, name, content):
    path = folder / f"{name}.gratia.xml__abcdefghij"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def archive(*records):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w:bz2") as tar:
        for number, record in enumerate(records):
            member = tarfile.TarInfo(f"r.{number}.gratia.xml__abcdefghij")
            member.size = len(record)
            tar.addfile(member, io.BytesIO(record.encode()))
    return data.getvalue()


@pytest.mark.parametrize("form", ["{}\n", "\ufeff {} \r\n\r\n", "{}.0"])
def test_nothing_before_the_old_checkpoint_is_ever_reported(ce, form):
    ce.checkpoint.write_bytes(form.format(NOW - 100).encode())
    ce.slurm.add(1, NOW - 101)
    ce.slurm.add(2, NOW - 100)
    assert ce.run() == ce.run(resend=True) == [2]
    assert ce.run(after=2 * DAY) == ce.run(after=-3 * DAY) == []


def test_an_old_checkpoint_counts_however_old(ce):
    ce.checkpoint.write_text("0\n")
    ce.slurm.add(1, NOW - 400 * DAY)
    assert ce.run() == [1]
    assert len(ce.slurm.asked) < 100


@pytest.mark.parametrize(
    "text", ["", "yesterday", "-5", str(NOW + DAY), "20261224", "2026122415", str(NOW // 10)]
)
def test_an_old_checkpoint_that_makes_no_sense_is_not_guessed_at(ce, text):
    ce.checkpoint.write_text(text)
    with pytest.raises(Error, match=f"^{ce.checkpoint} .*; write into it"):
        ce.run()
    assert files_in(ce.work) == {ce.checkpoint: text.encode()}


def test_once_there_is_a_ledger_it_outranks_the_file(ce):
    ce.slurm.add(1, NOW)
    ce.run()
    for job, text in ((2, "rubbish"), (3, "5")):
        ce.checkpoint.write_text(text)
        ce.slurm.add(job, ce.slurm.clock + 5)
        assert ce.run(after=900) == [job]
        assert int(ce.checkpoint.read_text()) == ce.slurm.clock + 1


def test_a_return_to_the_old_meter_and_back(ce):
    ce.slurm.add(1, NOW)
    ce.run()
    ce.slurm.add(2, NOW + HOUR)
    ce.checkpoint.write_text(f"{NOW + HOUR + 1}\n")
    spool(ce.spool, "outbox/r.1", old_record(1, NOW))
    ce.slurm.add(3, NOW + 2 * HOUR)
    assert ce.run(after=3 * HOUR) == [3]


def test_a_lost_ledger_repeats_nothing(ce):
    ce.slurm.add(1, NOW)
    ce.run()
    ce.ledger.unlink()
    ce.slurm.add(2, NOW + 5)
    assert ce.run(after=900) == [2]


def test_the_whole_spool_is_sent_as_it_was_written(ce):
    ce.checkpoint.write_text(str(NOW - HOUR))
    spool(ce.spool, "outbox/r.1", old_record(1))
    spool(ce.spool, "outbox/r.empty", "")
    spool(ce.spool, "outbox/r.handshake", f"{DECLARATION}<ProbeDetails/>")
    spool(ce.spool, "staged/outbox/r.2", old_record(2, NOW - 90 * DAY))
    spool(ce.spool, "staged/store/tz.3", archive(old_record(3), old_record(4)))
    spool(ce.spool.with_name("subdir.slurm_ce.example.org_z_80"), "outbox/r.5", old_record(5))
    before, shown = files_in(ce.work), []
    ce.meter().rehearse(shown.append)
    assert (len(shown), files_in(ce.work)) == (5, before)
    ce.collector.answer = lambda form: UNAVAILABLE
    ce.run(ok=False)
    assert files_in(ce.spool.parent) == {}
    ce.collector.answer = lambda form: None
    assert ce.run() == [1, 2, 3, 4, 5]
    assert DECLARATION + ce.collector.records[0] == old_record(1)


def test_a_job_spooled_just_before_a_crash_is_not_made_again(ce):
    ce.checkpoint.write_text(str(NOW - HOUR))
    spool(ce.spool, "outbox/r.1", old_record(1, NOW - 60))
    ce.slurm.add(1, NOW - 60)
    ce.slurm.add(2, NOW - 60)
    assert ce.run() == [1, 2]
    assert ce.run() == []


@pytest.mark.parametrize("names", ["ab", "ba"])
def test_of_the_old_meters_repeats_the_one_with_the_dn_is_sent(ce, names):
    spool(ce.spool, f"outbox/r.{names[0]}", old_record(1))
    spool(ce.spool, f"outbox/r.{names[1]}", old_record(1, case="25-certinfo"))
    assert ce.run() == [1]
    assert field(ce.collector.records[0], "DN")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("outbox/r.0", old_record(1)[:700].encode()),
        ("outbox/r.0", b"<other/>"),
        ("staged/store/tz.0", archive(old_record(1))[:300]),
    ],
    ids=["cut", "foreign", "archive"],
)
def test_a_spooled_file_that_cannot_be_read_is_set_aside(ce, name, content, caplog):
    bad = spool(ce.spool, name, content)
    spool(ce.spool, "outbox/r.2", old_record(2))
    assert ce.run(ok=False) == [2]
    assert f"{bad} cannot be read" in caplog.text
    assert list(files_in(ce.quarantine).values()) == [content]


def test_the_spools_of_other_probes_are_left_alone(ce, caplog):
    for name in ("subdir.condor_ce.example.org_c_80", "subdir.slurm_former_c_80"):
        spool(ce.spool.with_name(name), "outbox/r.1", old_record(1))
    assert ce.run() == []
    assert len(files_in(ce.spool.parent)) == 2
    assert "slurm_former_c_80 has unsent records" in caplog.text
    assert "condor" not in caplog.text
