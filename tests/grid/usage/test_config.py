import dataclasses
import re

import pytest

from gmond_batch.errors import SettingError
from gmond_batch.grid.usage import config
from tests.grid.usage.support import USAGE, write_config

SAMPLE = (USAGE / "ProbeConfig").read_text()


def declared(encoding):
    return f'<?xml version="1.0" encoding="{encoding}"?>\n'


def test_the_sample():
    probe = config.load(USAGE / "ProbeConfig")
    assert str(probe.check()) == "http://127.0.0.1:8880/gratia-servlets/rmi"
    assert (probe.enabled, probe.site, probe.cluster) == (True, "EXAMPLE", "tux")
    assert probe.database == "db.example.org/3306/slurm_acct_db/"
    assert probe.fragment == "slurm_ce.example.org_127.0.0.1_8880"
    assert probe.warnings == []


@pytest.mark.parametrize(
    "data",
    [
        SAMPLE.replace("\n", "\r\n").encode("utf-8-sig"),
        f'<?xml version="1.0" encoding="UTF-16"?>{SAMPLE}'.encode("utf-16"),
        f"\n\n{declared('ISO-8859-1')}<!-- caf\xe9 -->\n{SAMPLE}\n\n".encode("latin-1"),
        f"\r\n{declared('UTF-8')}{SAMPLE}".encode("utf-8-sig"),
        f"\ufeff\r\n{declared('UTF-16')}{SAMPLE}".encode("utf-16-le"),
        f"\ufeff\r\n{declared('UTF-16')}{SAMPLE}".encode("utf-16-be"),
        SAMPLE.replace("Grid=", 'DataLengthMax="0" Grid=').encode(),
        re.sub(r'(\w+)="(.*)"', lambda m: f"{m[1].upper()} = ' {m[2]} '", SAMPLE).encode(),
        SAMPLE.replace("ProbeName", "MeterName").replace("CollectorHost", "SOAPHost").encode(),
        SAMPLE.replace('Grid="OSG"', 'Title1="x" Comments32="y" Whatever=""').encode(),
    ],
)
def test_as_people_save_it(tmp_path, data):
    (tmp_path / "ProbeConfig").write_bytes(data)
    found = dataclasses.replace(config.load(tmp_path / "ProbeConfig"), path=USAGE / "ProbeConfig")
    assert found == config.load(USAGE / "ProbeConfig")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not well-formed"),
        (SAMPLE[:200], "not well-formed XML: .*line 7"),
        ("<html/>", "no ProbeConfiguration element"),
        ("<a>" * 10_000, "not well-formed"),
        ('<ProbeConfiguration Grid="a" grid="b"/>', "grid is set twice"),
    ],
)
def test_a_broken_file_is_named(tmp_path, text, cause):
    (tmp_path / "ProbeConfig").write_text(text)
    with pytest.raises(SettingError, match=f"^{tmp_path}/ProbeConfig.*{cause}"):
        config.load(tmp_path / "ProbeConfig")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("BundleSize", "many"),
        ("DataFileExpiration", "-1"),
        ("CollectorHost", "http://127.0.0.1:8880"),
        ("CollectorHost", "127.0.0.1:88880"),
        ("CollectorHost", None),
        ("CollectorService", "/a b"),
        ("SiteName", "Generic Site"),
        ("SiteName", None),
        ("SlurmCluster", "a,b"),
        ("SlurmCluster", "all"),
        ("UseSSL", "tls"),
        ("QuarantineUnknownVORecords", "always"),
        ("EnableProbe", "disabled"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, name, value):
    with pytest.raises(SettingError, match=f"^{tmp_path}/ProbeConfig: .*{name}"):
        config.load(write_config(tmp_path, **{name: value})).check()


@pytest.mark.parametrize(("word", "on"), [("yes", True), ("ON", True), ("Y", True), ("No", False)])
def test_a_switch_means_what_it_says(tmp_path, word, on):
    probe = config.load(write_config(tmp_path, QuarantineUnknownVORecords=word, EnableProbe=word))
    assert (probe.quarantine_without_vo, probe.enabled, probe.warnings) == (on, on, [])


def test_ssl_never_falls_back_on_the_plain_collector(tmp_path):
    with pytest.raises(SettingError, match="SSLHost"):
        config.load(write_config(tmp_path, UseSSL=1)).check()
    probe = config.load(write_config(tmp_path, UseSSL=1, SSLHost="[::1]", SSLCollectorService="/s"))
    assert str(probe.check()) == "https://[::1]:443/s"


@pytest.mark.parametrize(
    ("settings", "warning"),
    [
        ({"DataLengthMax": 30}, "DataLengthMax is not honoured"),
        ({"UseSoapProtocol": 1}, "UseSoapProtocol is not honoured"),
        ({"UseSSL": 1, "UseGratiaCertificates": 1}, "UseGratiaCertificates is not honoured"),
        ({"CondorCEHistoryFolder": USAGE}, "CondorCEHistoryFolder is not honoured"),
        ({"SupressNoDNRecords": 1}, "is not honoured (did you mean SuppressNoDNRecords?)"),
    ],
)
def test_what_is_not_honoured_gets_a_warning(tmp_path, settings, warning):
    [found] = config.load(write_config(tmp_path, **settings)).warnings
    assert warning in found


def test_the_declared_encoding_counts():
    assert config.load(USAGE / "as-saved/ProbeConfig-latin2").site == "\u0141\xf3d\u017a"


@pytest.mark.parametrize(
    ("data", "fault"),
    [
        ((USAGE / "as-saved/ProbeConfig-mixed").read_bytes(), "line 1: the byte 0xe9 is not UTF-8"),
        (f"\n{declared('US-ASCII')}<a\n b='\xfc'/>".encode(), "line 4: the byte 0xc3 is not US-A"),
        (f"{declared('cp1252')}<a\n b='\x81'/>".encode("latin-1"), "line 3: the byte 0x81 is not"),
        (f"{declared('UTF-16')}{SAMPLE}".encode(), "line 1: this is not UTF-16"),
    ],
)
def test_bytes_that_do_not_fit_the_encoding_are_refused(tmp_path, data, fault):
    (tmp_path / "ProbeConfig").write_bytes(data)
    with pytest.raises(SettingError, match=f"ProbeConfig, {fault}.*; save the file in"):
        config.load(tmp_path / "ProbeConfig")


def test_xml_that_is_already_text_stays_as_it_is():
    assert config.parse_xml(f"\n{declared('ISO-8859-2')}<a>\xa3\u0141</a>").text == "\xa3\u0141"
