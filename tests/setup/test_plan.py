import os

import pytest

from gmond_batch.errors import Error
from gmond_batch.setup.plan import Access, Plan


def state_of(top):
    return {
        path: (path.lstat().st_mode, path.is_file() and path.read_bytes())
        for path in top.rglob("*")
    }


def refuse():
    raise Error("refused")


@pytest.mark.parametrize("in_web_folders", [False, True])
def test_every_kind_of_step_is_undone(tmp_path, in_web_folders):
    for name in ("changed", "removed", "target"):
        (tmp_path / name).write_text(name)
        (tmp_path / name).chmod(0o640)
    for name in ("link", "removed link"):
        (tmp_path / name).symlink_to("target")
    before = state_of(tmp_path)
    plan = Plan(
        writes={tmp_path / name: b"new" for name in ("changed", "link", "a/b/new")},
        removals=[tmp_path / "removed", tmp_path / "removed link"],
        new_folders={tmp_path / "c/d": Access(0o700)},
        in_web_folders=in_web_folders,
        check=refuse,
    )
    with pytest.raises(Error, match="refused"):
        plan.carry_out()
    assert state_of(tmp_path) == before


def test_a_failed_write_undoes_the_earlier_ones(tmp_path):
    (tmp_path / "folder").mkdir()
    with pytest.raises(Error, match=r"cannot write .*folder"):
        Plan(writes={tmp_path / "first": b"1", tmp_path / "folder": b"2"}).carry_out()
    assert os.listdir(tmp_path) == ["folder"]


def test_a_link_in_a_web_folder_is_replaced_and_not_followed(tmp_path):
    (tmp_path / "target").write_text("kept")
    (tmp_path / "link").symlink_to("target")
    Plan(writes={tmp_path / "link": b"new"}, in_web_folders=True).carry_out()
    assert [(tmp_path / name).read_text() for name in ("target", "link")] == ["kept", "new"]


def test_a_backup_has_the_mode_of_its_original(tmp_path):
    (tmp_path / "file").touch(0o600)
    plan = Plan()
    plan.back_up(tmp_path / "file", tmp_path / "backup", b"old")
    assert plan.carry_out() == [f"wrote {tmp_path}/backup"]
    assert (tmp_path / "backup").stat().st_mode & 0o777 == 0o600
