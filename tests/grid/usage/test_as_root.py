"""What other users put into the meter's folders harms no file, and holds back no job."""

import os
import pwd

import pytest

from gmond_batch.errors import Error
from gmond_batch.grid.usage import config, export, messages, vomap
from gmond_batch.grid.usage.certinfo import Logs
from tests.grid.usage.collector import UNREADABLE, field
from tests.grid.usage.support import CERTINFO, DAY, NOW, files_in, write_config
from tests.grid.usage.test_takeover import old_record, spool
from tests.support import cli

pytestmark = pytest.mark.needs("bare")

STRANGER, OWNER, USER = "nobody", "bin", "daemon"


def give(path, user=STRANGER):
    os.lchown(path, pwd.getpwnam(user).pw_uid, -1)
    return path


@pytest.fixture
def private(tmp_path):
    """A file of root's, in a folder of root's, which every test must leave as it is."""
    path = tmp_path / "private/r.secret"
    path.parent.mkdir()
    path.write_text(CERTINFO)
    os.utime(path, (1, 1))
    yield path
    assert files_in(path.parent) == {path: CERTINFO.encode()}


def link(path, target):
    path.symlink_to(target)
    give(path)


PLANTED = {
    "link": link,
    "hard link": lambda path, target: os.link(target, path),
    "FIFO": lambda path, target: (os.mkfifo(path), give(path)),
    "folder": lambda path, target: (path.mkdir(), give(path)),
}


@pytest.fixture(params=PLANTED)
def plant(request, private):
    return lambda path: PLANTED[request.param](path, private)


def test_certinfo_that_is_no_plain_file_is_passed_over(ce, plant, caplog):
    plant(ce.data / "gratia_certinfo_slurm_1")
    ce.slurm.add(1, NOW)
    ce.slurm.add(2, NOW)
    assert ce.run() == [1, 2]
    assert field(ce.collector.records[0], "VOName") == "alpha"
    assert "gratia_certinfo_slurm_1 is ignored: it is " in caplog.text


@pytest.mark.parametrize(
    ("writer", "mode", "vo"),
    [
        ("root", 0o644, "beta"),
        (OWNER, 0o644, "beta"),
        (USER, 0o600, "beta"),
        (STRANGER, 0o644, "own"),
        ("root", 0o666, "own"),
    ],
)
def test_whose_certinfo_counts(ce, writer, mode, vo, caplog):
    give(ce.data, OWNER)
    (ce.folder / "user-vo-map").write_text(f"{USER} own\n")
    path = ce.data / "gratia_certinfo_slurm_1"
    path.write_text(CERTINFO)
    give(path, writer).chmod(mode)
    ce.slurm.add(1, NOW, User=USER)
    assert ce.run() == [1]
    assert field(ce.collector.records[0], "ReportableVOName") == vo
    assert ("is ignored" in caplog.text) == (vo == "own")


def test_a_strangers_certinfo_does_not_hide_the_real_one(ce):
    (ce.data / "gratia_certinfo_pbs_1").write_text(CERTINFO)
    (ce.data / "gratia_certinfo_slurm_1").write_text(CERTINFO.replace("beta", "forged"))
    give(ce.data / "gratia_certinfo_slurm_1")
    ce.slurm.add(1, NOW)
    ce.run()
    assert field(ce.collector.records[0], "ReportableVOName") == "beta"


def test_a_strangers_log_of_certinfo_is_ignored(tmp_path, caplog):
    (tmp_path / "blah.1").write_text('"userDN=/CN=Forged" "lrmsID=7"\n')
    give(tmp_path / "blah.1")
    assert Logs(f"{tmp_path}/blah.*").get("7") is None
    assert f"blah.1 is ignored: it belongs to {STRANGER}" in caplog.text


@pytest.mark.parametrize("kind", ["r", "refused"])
def test_nothing_is_written_through_a_name_in_the_quarantine(ce, plant, kind):
    ce.quarantine.mkdir(parents=True)
    plant(ce.quarantine / f"{kind}.1-{NOW}-1.gratia.xml")
    ce.slurm.add(1, NOW, JobName="odd", User="carol" if kind == "r" else "alice")
    ce.slurm.add(2, NOW)
    ce.collector.answer = lambda form: UNREADABLE if ">odd<" in form["arg1"] else None
    ce.meter().run()
    assert ce.collector.jobs == [2]


@pytest.mark.parametrize("depth", [0, 1])
def test_a_linked_quarantine_is_neither_written_nor_tidied(ce, private, depth, caplog):
    place = [ce.quarantine.parent, ce.quarantine][depth]
    place.parent.mkdir(exist_ok=True)
    link(place, private.parent)
    ce.slurm.add(1, NOW, User="carol")
    ce.slurm.add(2, NOW, JobName="odd")
    ce.slurm.add(3, NOW)
    ce.collector.answer = lambda form: UNREADABLE if ">odd<" in form["arg1"] else None
    assert ce.run(ok=False) == [3]
    assert f"{place} is a symbolic link" in caplog.text
    ce.collector.answer = lambda form: None
    assert ce.run() == [2]


def test_a_strangers_file_in_the_quarantine_fails_no_run(ce):
    ce.quarantine.mkdir(parents=True)
    (ce.quarantine / "refused.1").touch()
    give(ce.quarantine / "refused.1")
    assert ce.run() == []


def test_the_spool_gives_only_what_the_old_meter_wrote(ce, private, caplog):
    spool(ce.spool, "outbox/r.1", old_record(1))
    give(spool(ce.spool, "outbox/r.2", old_record(2)))
    link(ce.spool / "outbox/r.3", private)
    os.mkfifo(ce.spool / "outbox/r.4")
    (ce.spool / "staged").mkdir()
    link(ce.spool / "staged/outbox", private.parent)
    assert ce.run() == [1]
    assert caplog.text.count("is ignored") == 4


@pytest.mark.parametrize("name", ["lock", "work/slurm-ledger.sqlite", "work/checkpoint"])
def test_a_planted_lock_ledger_or_checkpoint_is_named(ce, plant, name):
    plant(ce.folder / name)
    with pytest.raises(Error, match=name):
        ce.run()


def test_a_planted_journal_is_named(ce, plant):
    ce.run()
    journal = ce.work / "slurm-ledger.sqlite-journal"
    journal.unlink()
    plant(journal)
    with pytest.raises(Error, match=f"cannot use {journal}: it is"):
        ce.run()


def test_a_strangers_checkpoint_skips_no_job(ce, caplog):
    ce.slurm.add(1, NOW)
    ce.run()
    ce.checkpoint.write_text(str(NOW + DAY))
    give(ce.checkpoint)
    ce.slurm.add(2, NOW + 5)
    assert ce.run(after=DAY) == [2]
    assert f"{ce.checkpoint} is unusable" in caplog.text


def test_a_ledger_cannot_have_another_file_deleted(ce, private):
    ce.run()
    ce.sql(f"INSERT INTO credentials VALUES ('tux', '1', 'alice', 1, '', '', '', '{private}')")
    assert ce.run() == []


def test_roots_own_links_to_the_folders_are_followed(ce):
    for folder in (ce.work, ce.data):
        folder.symlink_to(folder.rename(folder.with_suffix(".real")))
    (ce.data / "gratia_certinfo_slurm_1").write_text(CERTINFO)
    ce.slurm.add(1, NOW)
    assert ce.run() == [1]
    assert field(ce.collector.records[0], "DN")
    assert files_in(ce.folder / "data.real") == {}


def test_a_planted_log_is_not_written(tmp_path, plant, caplog, monkeypatch):
    monkeypatch.setattr(messages, "_DAY_FILE", "today.log")
    (tmp_path / "log").mkdir()
    plant(tmp_path / "log/today.log")
    with messages.to_file(config.load(write_config(tmp_path))):
        messages.log.warning("a message")
    assert "cannot keep the log" in caplog.text


@pytest.mark.parametrize("kind", ["link", "FIFO"])
def test_an_export_goes_nowhere_that_a_stranger_chose(tmp_path, private, kind):
    (tmp_path / "shared").mkdir()
    (tmp_path / "shared").chmod(0o1777)
    PLANTED[kind](tmp_path / "shared/out", private)
    context = export.Context(config.ProbeConfig(), 0)
    with pytest.raises(Error, match=r"cannot write .*another user's"):
        export.save([], export.FORMATS["ogf"], context, f"{tmp_path}/shared/out")


def test_a_probe_config_that_another_user_can_write_is_named(tmp_path):
    path = give(write_config(tmp_path))
    done = cli("usage", "-f", path, "--dry-run", env={"PATH": "/nonexistent"})
    assert f"user {STRANGER} can write {path}" in done.stderr


def test_a_checkpoint_that_every_user_can_write_is_not_believed(ce):
    ce.checkpoint.write_text(str(NOW - DAY))
    ce.checkpoint.chmod(0o666)
    with pytest.raises(Error, match="every user can write it"):
        ce.run()


def test_a_vo_map_may_belong_to_the_service_that_writes_it(tmp_path, caplog):
    (tmp_path / "map").write_text("alice alpha\n")
    assert vomap.read(give(tmp_path / "map")).users == {"alice": ("alpha", "alpha")}
    assert caplog.text == ""
