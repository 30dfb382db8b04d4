import grp
import os
import sqlite3
from pathlib import Path

import pytest

from gmond_batch.errors import Error, LimitError
from gmond_batch.system import files

NOBODY = 65534


@pytest.fixture
def precious(tmp_path):
    """A file outside the folder that is worked in."""
    (tmp_path / "private").mkdir()
    path = tmp_path / "private" / "file"
    path.write_bytes(b"kept")
    yield path
    assert os.listdir(path.parent) == ["file"]
    assert path.read_bytes() == b"kept"


@pytest.fixture
def folder(tmp_path):
    with files.open_folder(tmp_path / "spool" / "data", create=True) as opened:
        yield opened


def test_a_file_is_replaced_whole_or_not_at_all(tmp_path):
    path = tmp_path / "file"
    files.replace(path, b"old", 0o640)
    with pytest.raises(KeyError), files.writing(path) as file:
        file.write(b"half")
        raise KeyError
    assert (files.read(path), path.stat().st_mode & 0o777) == (b"old", 0o640)
    assert os.listdir(tmp_path) == ["file"]


def test_a_link_is_replaced_and_not_written_through(folder, precious):
    (folder.path / "file").symlink_to(precious)
    files.replace(folder.path / "file", b"new")
    assert files.read(folder.path / "file") == b"new"


@pytest.mark.parametrize("flags", [os.O_RDONLY, os.O_WRONLY | os.O_TRUNC, os.O_RDWR | os.O_CREAT])
def test_only_regular_files_are_opened(folder, precious, flags):
    (folder.path / "link").symlink_to(precious)
    os.mkfifo(folder.path / "fifo")
    (folder.path / "folder").mkdir()
    causes = {"link": "symbolic link", "fifo": "not a regular", "folder": "regular|a directory"}
    for name, cause in causes.items():
        with pytest.raises(OSError, match=cause):
            files.open_regular(folder.path / name, flags)


def test_a_hard_link_is_not_written(folder, precious):
    os.link(precious, folder.path / "lock")
    with pytest.raises(OSError, match="hard link"):
        folder.open("lock", os.O_RDWR | os.O_TRUNC)


def test_no_link_is_followed_below_an_open_folder(folder, precious):
    (folder.path / "quarantine").symlink_to(precious.parent)
    with pytest.raises(OSError, match="quarantine is a symbolic link"):
        folder.subfolder("quarantine", create=True)
    with pytest.raises(OSError, match="slash"):
        folder.read("quarantine/file")


def test_an_open_folder_stays_the_same_when_its_name_changes(folder, precious):
    moved = folder.path.rename(folder.path.with_name("moved"))
    folder.path.symlink_to(precious.parent)
    folder.replace("file", b"new")
    assert (moved / "file").read_bytes() == b"new"


def test_our_own_links_are_followed(folder, tmp_path, monkeypatch):
    (tmp_path / "relative").symlink_to("spool/../spool/data")
    (tmp_path / "absolute").symlink_to(tmp_path / "relative")
    (tmp_path / "last").symlink_to("absolute/file")
    monkeypatch.chdir(tmp_path)
    files.replace(files.resolve(Path("last")), b"new")
    assert folder.read("file")[0] == b"new"


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_root_follows_no_link_of_another_user(folder, precious):
    link = folder.path / "link"
    link.symlink_to(precious.parent)
    os.lchown(link, NOBODY, NOBODY)
    cause = f"{link} is another user's symbolic link"
    with pytest.raises(Error, match=cause):
        files.replace(link / "file", b"new")
    with pytest.raises(Error, match=cause):
        files.make_folder(link / "more")
    with pytest.raises(OSError, match=cause):
        files.resolve(link)


def test_a_loop_of_links_ends(tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(Error, match="Too many levels"):
        files.read(tmp_path / "loop" / "file")


def test_a_draft_that_is_opened_by_name_is_out_of_reach(folder):
    with files.drafted(folder.path / "ledger") as draft:
        assert draft.parent.stat().st_mode & 0o777 == 0o700
        database = sqlite3.connect(draft)
        database.execute("CREATE TABLE runs (job)")
        database.close()
    assert folder.names() == ["ledger"]
    assert b"CREATE TABLE runs" in folder.read("ledger")[0]


def test_drafts_of_a_killed_run_are_removed(folder):
    for name in (".a[1].0f3c0f3c.draft", ".b.0f3c0f3c.draft", "a[1]"):
        folder.replace(name, b"")
    files.remove_drafts(folder.path / "a[1]")
    assert sorted(folder.names()) == [".b.0f3c0f3c.draft", "a[1]"]


def test_the_first_write_removes_abandoned_drafts_but_no_live_one(folder):
    (folder.path / ".other.0f3c0f3c.draft").write_bytes(b"half")
    (folder.path / ".notes.draft").write_bytes(b"not ours")
    with folder.writing("file") as file:
        assert folder.remove_drafts() == []
        file.write(b"new")
    assert sorted(folder.names()) == [".notes.draft", "file"]


@pytest.mark.parametrize(
    ("umask", "old", "asked", "expected"),
    [
        (0o022, None, None, 0o644),
        (0o077, None, None, 0o600),
        (0o002, None, None, 0o664),
        (0o022, 0o600, None, 0o600),
        (0o077, 0o664, None, 0o664),
        (0o022, 0o644, files.PRIVATE, 0o600),
        (0o077, None, 0o644, 0o644),
    ],
)
def test_the_mode_is_the_one_asked_for_or_the_old_one_or_the_umasks(
    tmp_path, umask, old, asked, expected
):
    path = tmp_path / "file"
    if old:
        path.touch()
        path.chmod(old)
    before = os.umask(umask)
    try:
        files.replace(path, b"new", asked)
    finally:
        os.umask(before)
    assert path.stat().st_mode & 0o777 == expected


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
@pytest.mark.parametrize(("folder_mode", "owner"), [(0o755, NOBODY), (0o1777, 0)])
def test_the_owner_is_kept_unless_anyone_could_have_made_the_file(folder, folder_mode, owner):
    folder.path.chmod(folder_mode)
    (folder.path / "file").touch()
    os.chown(folder.path / "file", NOBODY, NOBODY)
    folder.replace("file", b"new")
    assert folder.status("file").st_uid == owner


def test_a_file_over_the_limit_is_refused(folder):
    folder.replace("file", b"12345")
    with pytest.raises(LimitError, match="file is over 4 bytes"):
        folder.read("file", 4)


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_who_else_can_write(folder, tmp_path):
    spool, file = folder.path.parent, folder.path / "file"
    (link := tmp_path / "link").symlink_to(file)
    assert files.other_writer(link) is None
    file.touch()
    file.chmod(0o666)
    os.chown(folder.path, 0, NOBODY)
    folder.path.chmod(0o775)
    os.chown(spool, NOBODY, 0)
    assert list(map(str, files.openings(link))) == [
        f"user nobody can write {spool}",
        f"group {grp.getgrgid(NOBODY).gr_name} can write {folder.path}",
        f"every user can write {file}",
    ]


def test_a_sticky_folder_guards_only_what_is_in_it(folder):
    folder.replace("file", b"")
    folder.path.chmod(0o1777)
    assert files.other_writer(folder.path / "file") is None
    assert files.other_writer(folder.path) == f"every user can write {folder.path}"


def test_a_link_between_two_links_can_be_replaced_too(tmp_path):
    (shared := tmp_path / "shared").mkdir()
    shared.chmod(0o777)
    (tmp_path / "file").touch()
    (shared / "second").symlink_to("../file")
    (tmp_path / "first").symlink_to(shared / "second")
    (tmp_path / "loop").symlink_to("loop")
    assert files.openings(tmp_path / "first") == [(shared, files.EVERY_USER)]
    assert files.openings(tmp_path / "loop") == []
