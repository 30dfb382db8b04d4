import os

import pytest

from gmond_batch.backends.slurm.history.accounting import FinishedRun
from gmond_batch.errors import SettingError
from gmond_batch.grid.usage import config, vomap
from gmond_batch.grid.usage.identity import Identities
from gmond_batch.grid.usage.record import Fate, fate, make
from tests.grid.usage.support import CERTINFO, USAGE, write_config

PILOT = ("/beta/Role=pilot/Capability=NULL", "beta", "/DC=org/DC=example/CN=Alice")


def who(folder, user="alice", job="7", **settings):
    identities = Identities(config.load(write_config(folder, **settings)))
    return identities.of(FinishedRun("tux", "1", job, 0, 0, user=user))[:3]


def read_map(path):
    return vomap.read(path).users


@pytest.fixture
def data(tmp_path):
    (tmp_path / "data").mkdir()
    return tmp_path / "data"


@pytest.mark.parametrize("name", ["slurm_7", "batch_7", "pbs_7.0.0"])
def test_certinfo_comes_before_the_map(tmp_path, data, name):
    (data / f"gratia_certinfo_{name}").write_text(CERTINFO)
    assert who(tmp_path) == PILOT
    assert who(tmp_path, job="77") == ("alpha", "Alpha", "")


def test_certinfo_without_a_vo_gives_only_its_dn_in_gratias_spelling(tmp_path, data):
    text = "<GratiaCertInfo><DN>DC=org, UID=a, CN=A</DN><VO/></GratiaCertInfo>"
    (data / "gratia_certinfo_slurm_7").write_text(text)
    assert who(tmp_path) == ("alpha", "Alpha", "/DC=org/USERID=a/CN=A")


def test_broken_certinfo_is_named(tmp_path, data, caplog):
    (data / "gratia_certinfo_slurm_7").write_text(CERTINFO[:90])
    assert who(tmp_path) == ("alpha", "Alpha", "")
    assert "gratia_certinfo_slurm_7 is ignored" in caplog.text


def test_certinfo_is_read_in_its_declared_encoding(tmp_path, data):
    text = '<?xml version="1.0" encoding="ISO-8859-2"?><a><DN>/CN=\u0141ukasz</DN></a>'
    (data / "gratia_certinfo_slurm_7").write_bytes(text.encode("iso-8859-2"))
    assert who(tmp_path)[2] == "/CN=\u0141ukasz"


def test_certinfo_without_a_declaration_may_be_latin_1(tmp_path, data):
    (data / "gratia_certinfo_slurm_7").write_bytes(b"<a><DN>/CN=Ren\xe9</DN></a>")
    assert who(tmp_path)[2] == "/CN=Ren\xe9"


def test_the_newest_certinfo_log_wins(tmp_path):
    (tmp_path / "blah.1").write_text('"userDN=/CN=Old" "lrmsID=7"\n"userDN=/CN=B" "lrmsID=8"\n')
    os.utime(tmp_path / "blah.1", (1, 1))
    (tmp_path / "blah.2").write_text(
        '"userDN=/CN=Other" "lrmsID=77"\r\n'
        '"userDN=/CN=New" "userFQAN=/cms/Role=a" "userFQAN=/cms/Role=b" "lrmsID=7"\r\n'
    )
    logs = {"CertInfoLogPattern": tmp_path / "blah.*"}
    assert who(tmp_path, **logs) == ("/cms/Role=a", "cms", "/CN=New")
    assert who(tmp_path, job="8", **logs) == ("alpha", "Alpha", "/CN=B")
    assert who(tmp_path, job="9", **logs) == ("alpha", "Alpha", "")


def test_groups_count_only_for_users_that_the_map_lacks(tmp_path):
    assert who(tmp_path, MapUnknownToGroup=1) == ("alpha", "Alpha", "")
    assert who(tmp_path, "daemon", MapUnknownToGroup=1, VOOverride="osg") == ("osg", "osg", "")
    assert who(tmp_path, "departed", MapUnknownToGroup=1) == ("departed", "departed", "")


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: f"\n # caf\xe9\n{text}".replace(" ", " \t").encode("latin-1"),
        lambda text: "\n".join(reversed(text.replace("#VOc", "#voc").splitlines())).encode(),
    ],
)
def test_the_map_as_people_save_it(tmp_path, save):
    (tmp_path / "map").write_bytes(save((USAGE / "user-vo-map").read_text()))
    assert read_map(tmp_path / "map") == {"alice": ("alpha", "Alpha"), "bob": ("beta", "BETA")}


@pytest.mark.parametrize("name", ["user-vo-map-typed", "user-vo-map-two-boms"])
def test_what_is_plain_in_a_typed_map_is_read(name, caplog):
    found = {user: vo for user, (vo, _) in read_map(USAGE / "as-saved" / name).items()}
    assert (found, caplog.text) == ({"user3": "atlas", "user4": "cms", "user5": "cms"}, "")


@pytest.mark.parametrize(
    "line", ["a=b", "a: b", "a,b", "a;b", "'a' 'b'", '"a"\t"b" # c', "a\xa0b", "  a  =b"]
)
def test_other_ways_to_type_a_line(tmp_path, line, caplog):
    (tmp_path / "map").write_text(f'#voi b\n#VOc "B"\n{line}\n', encoding="utf-8")
    assert (read_map(tmp_path / "map"), caplog.text) == ({"a": ("b", "B")}, "")


@pytest.mark.parametrize(
    "line", ["a =", "a b c", "a -> b", 'a "b', 'a ""', 'a "b c"', "a b,c", "a == b", "= b", "a #b"]
)
def test_a_line_that_is_not_plain_gives_no_vo(tmp_path, line, caplog):
    (tmp_path / "map").write_text(f"x /y/Role=z\n{line}\n")
    assert read_map(tmp_path / "map") == {"x": ("/y/Role=z", "/y/Role=z")}
    assert f"{tmp_path}/map, line 2" in caplog.text


def test_faults_of_the_map_are_named(tmp_path, caplog):
    (tmp_path / "user-vo-map").write_text("alice gamma\nbob\n")
    assert who(tmp_path) == ("gamma", "gamma", "")
    assert "user-vo-map, line 2: 'bob' has no VO" in caplog.text
    who(tmp_path, UserVOMapFile=tmp_path / "gone")
    assert f"{tmp_path}/gone does not exist" in caplog.text


@pytest.mark.parametrize(
    ("user", "setting", "expected"),
    [
        ("alice", "SuppressNoDNRecords", Fate.SUPPRESSED),
        ("alice", "SuppressUnknownVORecords", Fate.PENDING),
        ("carol", "SuppressUnknownVORecords", Fate.SUPPRESSED),
        ("carol", "SuppressGridLocalRecords", Fate.SUPPRESSED),
    ],
)
def test_suppression_comes_before_quarantine(tmp_path, user, setting, expected):
    probe = config.load(write_config(tmp_path, **{setting: "True"}))
    run = FinishedRun("tux", "1", "7", 0, 0, user=user)
    record = make(run, probe, Identities(probe).of(run))
    assert fate(record.identity, record.grid, probe) is expected


@pytest.mark.parametrize("comment", [b"", b"# caf\xe9\n", b"# caf\xc3\xa9\n"])
@pytest.mark.parametrize("name", ["g\xe9ant", "/\u0142/Role=a", "\xe0\xa0"])
def test_a_vo_that_is_not_ascii_is_refused_with_its_line(tmp_path, comment, name):
    (tmp_path / "user-vo-map").write_bytes(f'bob beta\nalice "{name}"\n'.encode() + comment)
    [fault] = vomap.read(tmp_path / "user-vo-map").faults
    assert fault.startswith(f"{tmp_path}/user-vo-map, line 2: the VO ")
    assert who(tmp_path, MapUnknownToGroup=1) == ("", "", "")
    assert who(tmp_path, "bob") == ("beta", "beta", "")


def test_a_proper_name_that_is_not_ascii_is_refused_too(tmp_path):
    (tmp_path / "map").write_bytes(b"#voi a b\n#VOc \xc5 B\nalice a\nbob b\n")
    users, [fault] = vomap.read(tmp_path / "map")
    assert (users, "line 2" in fault) == ({"alice": ("", ""), "bob": ("b", "B")}, True)


def test_a_map_in_a_folder_that_anyone_can_write_is_refused(tmp_path):
    (tmp_path / "map").write_text("alice alpha\n")
    tmp_path.chmod(0o777)
    with pytest.raises(SettingError, match=f"run: chmod o-w {tmp_path}$"):
        read_map(tmp_path / "map")


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
@pytest.mark.parametrize("planted", ["site", "link"])
def test_a_map_that_anyone_could_have_made_first_is_refused(tmp_path, planted):
    tmp_path.chmod(0o1777)
    (tmp_path / "site").mkdir()
    (tmp_path / "site/map").write_text("alice alpha\n")
    (tmp_path / "link").symlink_to("site")
    assert "alice" in vomap.read(tmp_path / "link/map").users
    os.lchown(tmp_path / planted, 65534, -1)
    with pytest.raises(SettingError, match=f"run: chown -h root {tmp_path / planted}$"):
        vomap.read(tmp_path / "link/map")
