"""Records, against those of the old meter."""

import grp
import json
import pwd
import re
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lxml import etree

from gmond_batch.backends.slurm.history.accounting import FinishedRun
from gmond_batch.grid.usage import config, markup
from gmond_batch.grid.usage.identity import Identities, Identity
from gmond_batch.grid.usage.record import Fate, clamp, fate, make
from tests.grid.usage.collector import field
from tests.grid.usage.support import USAGE, write_config

RECORDS = USAGE / "records"
CASES = {
    c["case"][:2]: c for c in map(json.loads, (RECORDS / "jobs.jsonl").read_text().splitlines())
}
FATES = {"sent": Fate.PENDING, "quarantined": Fate.QUARANTINED, "suppressed": Fate.SUPPRESSED}
#: The old meter's faults: the recorded case that is nearest to the right record, and what differs.
FAULTS = {
    "13": ("13", "PT0.28S", "PT0.29S"),
    "16": ("01", ">sim<", ">a\ufffdb<"),
    "17": ("01", ">sim<", ">caf\xe9<"),
    "18": ("01", "\t<Queue>batch</Queue>\n", ""),
    "27": ("27", "PT23H59M55.0S", "PT0S"),
    "29": ("29", "PT4.13S", "PT1M4.13S"),
}


def run_of(number):
    job = CASES[number]["job"]
    user, system = (job[k] and round(job[k] * 1000) for k in ("cpu_user", "cpu_sys"))
    return FinishedRun(
        *(job["cluster"], "1", str(job["id_job"]), job["time_start"], job["time_end"]),
        name=job["job_name"],
        user=job["user"] or "",
        account=job["acct"] or "",
        queue=job["partition"] or "",
        status=job["exit_code"],
        wall=job["wall_time"],
        cpus=job["cpus_alloc"],
        user_ms=user,
        system_ms=system,
        rss=job["max_rss"] * 1024,
    )


def made(number, folder, **changes):
    case = CASES[number]
    probe = config.load(write_config(folder, SlurmCluster="tux", **case["probe_config"]))
    if "certinfo_file" in case:
        shutil.copy(RECORDS / case["certinfo_file"], folder / "data")
    run = run_of(number)._replace(**changes)
    return make(run, probe, Identities(probe).of(run)), probe


def recorded(number):
    return (RECORDS / f"{CASES[number]['case']}.xml").read_text(encoding="utf-8")


def timeless(text):
    return re.sub(r'(createTime|recordId)="[^"]*"', r"\1", text).removeprefix(markup.DECLARATION)


@pytest.mark.parametrize("number", sorted(CASES.keys() - FAULTS.keys()))
def test_a_recorded_case_has_the_old_meters_fate_and_bytes(number, tmp_path):
    assert grp.getgrgid(pwd.getpwnam("daemon").pw_gid).gr_name == "daemon"
    record, probe = made(number, tmp_path)
    assert fate(record.identity, record.grid, probe) is FATES[CASES[number]["outcome"]]
    if CASES[number]["outcome"] == "sent":
        assert timeless(markup.gratia(record, probe, "x", 0)) == timeless(recorded(number))


def test_all_cases_are_there_and_the_first_is_equal_to_the_byte(tmp_path):
    assert len(CASES) == 29
    text = markup.gratia(*made("01", tmp_path), "ce.example.org:46.1", 1798170843)
    assert markup.DECLARATION + text == recorded("01")


@pytest.mark.parametrize("number", FAULTS)
def test_a_fault_of_the_old_meter_comes_out_right(number, tmp_path):
    like, wrong, right = FAULTS[number]
    assert wrong in recorded(like)
    expected = re.sub(rf"10{like}(?=<)", f"10{number}", recorded(like)).replace(wrong, right)
    record, probe = made(number, tmp_path)
    assert fate(record.identity, record.grid, probe) is Fate.PENDING
    assert timeless(markup.gratia(record, probe, "x", 0)) == timeless(expected)


@pytest.mark.parametrize(
    ("number", "warnings"),
    [
        ("01", []),
        ("02", ["the CPU count is unknown"]),
        ("04", ["user CPU time is unknown", "system CPU time is unknown"]),
        ("05", ["user CPU time is over"]),
        ("06", ["system CPU time is over"]),
        ("07", ["wall time is too short"]),
        ("08", ["wall time is unknown or 0; reporting 3008.69 s"]),
        ("09", ["wall time is over"]),
        ("11", ["wall time is over", "wall time is too short"]),
    ],
)
def test_each_clamp_warns_and_names_the_job(number, warnings, caplog):
    clamp(run_of(number))
    assert len(caplog.messages) == len(warnings)
    for message, words in zip(caplog.messages, warnings):
        assert message.startswith(f"job 10{number}: {words}")


def test_gpus_are_added(tmp_path):
    record, probe = made("01", tmp_path, gpus=2)
    assert '\t<GPUs urwg:metric="total">2</GPUs>\n' in markup.gratia(record, probe, "x", 0)
    assert field(markup.ogf(record, "x", 0), "ConsumableResource") == "2"


def test_ogf_equals_the_record_that_is_known_to_be_valid(tmp_path):
    text = markup.ogf(made("01", tmp_path)[0], "ce.example.org:46.1", 1798170843)
    assert markup.DECLARATION + text == (USAGE / "plain-as-ogf-ur.xml").read_text()


def test_a_cluster_loses_its_punctuation_in_the_global_id():
    run = FinishedRun("big-iron.2", "1", "7", 0, 0)
    assert make(run, config.ProbeConfig(), Identity()).global_id == "slurm:bigiron2.7"


@given(st.integers(0, 10**11))
def test_a_duration_reads_back_to_the_hundredth(milliseconds):
    pattern = r"P(?:(\d+)D)?T(?=.)(?:(\d+)H)?(?:(\d+)M)?(?:(\d+)(?:\.(\d\d?))?S)?"
    *whole, fraction = re.fullmatch(pattern, markup.duration(milliseconds)).groups("0")
    seconds = sum(int(n) * unit for n, unit in zip(whole, (86400, 3600, 60, 1)))
    assert seconds * 100 + int(fraction.ljust(2, "0")) == milliseconds // 10


@given(st.text(st.characters(exclude_categories=()), min_size=1))
def test_any_name_stays_text(name):
    run = run_of("01")._replace(name=name, user=name, account=name, queue=name)
    probe = config.ProbeConfig()
    text = markup.gratia(make(run, probe, Identity(name, name, name)), probe, name, 0)
    assert len(list(etree.fromstring(text.encode()).iter())) == 24
    found = field(text, "JobName")
    assert len(found) == len(name)
    assert all(a == b or (a == "\ufffd" and not b.isprintable()) for a, b in zip(found, name))
    assert "\x1b" not in text and "\x9b" not in text
