"""The command, with stand-ins that give Slurm's recorded replies."""

import contextlib
import fcntl
import json
import os
import pty
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest
from lxml import etree

from gmond_batch.backends.slurm.history.accounting import FinishedRun
from gmond_batch.errors import Error
from gmond_batch.grid.usage import export
from gmond_batch.grid.usage.config import ProbeConfig
from gmond_batch.grid.usage.identity import Identity
from gmond_batch.grid.usage.record import make
from tests.grid.usage.collector import RECORD, UNAVAILABLE, field
from tests.grid.usage.support import CERTINFO, DAY, USAGE, files_in, write_config
from tests.grid.usage.test_accounting import CAPTURED, FIELDS, SLURM, truth
from tests.grid.usage.test_records import made
from tests.support import COMMAND, cli, stand_in

#: The recorded jobs are moved to yesterday, whenever that is.
YESTERDAY = int(time.time()) - DAY
SHIFT = YESTERDAY - CAPTURED
SACCT = f"""
import sys
given = dict(word.lstrip("-").partition("=")[::2] for word in sys.argv[1:])
values = open({str(SLURM / "sacct-ended.txt")!r}, "rb").read().split(b"@Qz7@")
for row in zip(*[iter(values)] * 25):
    row = dict(zip({FIELDS.split(",")}, row), NodeList=b"node001")
    for name in ("Submit", "Start", "End"):
        row[name] = b"%d" % (int(row[name]) + {SHIFT}) if row[name].isdigit() else row[name]
    for name in given["format"].split(","):
        sys.stdout.buffer.write(row.get(name, b"").strip() + given["delimiter"].encode())
"""
#: The runs in TRUTH.md that started, but for that of job 22, which is completing.
JOBS = [1, 2, 3, 4, 5, 6, 7, 9, 9, 10, 11, 12, 13, 15, 16, 17, 18, 19, 19]
SINCE = YESTERDAY - 300


@pytest.fixture
def programs(tmp_path):
    folder = tmp_path / "slurm/bin"
    folder.parent.mkdir()
    (tmp_path / "sacct.py").write_text(SACCT)
    stand_in(folder, "sacct", f'exec {sys.executable} -IS {tmp_path}/sacct.py "$@"')
    stand_in(folder, "sdiag", f"sed s/{CAPTURED}/{YESTERDAY}/ {SLURM}/sdiag.txt")
    stand_in(folder, "squeue", "echo 22 CG 1798171000 0:01")
    stand_in(folder, "sacctmgr", 'case "$*" in *"list clusters"*) echo lab; esac')
    return folder


@pytest.fixture
def probe(tmp_path, programs, collector):
    """Writes the ProbeConfig of a site whose old meter stopped before the recorded jobs."""
    (tmp_path / "work").mkdir()
    (tmp_path / "user-vo-map").write_text("".join(f"user{n} alpha\n" for n in range(1, 5)))
    basic = {"CollectorHost": collector.address, "SlurmLocation": programs.parent}
    (tmp_path / "work/checkpoint").write_text(str(SINCE))
    return lambda **settings: write_config(tmp_path, **basic, **settings)


def exported(programs, *arguments, **options):
    done = cli("usage", "--path", programs, "--since", SINCE, "--format", *arguments, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_old_cron_line(probe, collector, tmp_path):
    (tmp_path / "log").mkdir()
    (tmp_path / "log/2001-01-01.log").touch()
    script = "from gmond_batch.cli.usage import main; raise SystemExit(main())"
    argv = [sys.executable, "-c", script, "-s", "1", "-c", "--gratia_config", probe()]
    done = subprocess.run(argv, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
    assert "slurm_meter: warning: job 3: wall time is unknown or 0" in done.stderr
    assert sorted(collector.jobs) == JOBS
    [third] = (record for record in collector.records if field(record, "LocalJobId") == "3")
    assert field(third, "Status") == "768"
    assert field(third, "GlobalJobId") == "slurm:db.example.org/3306/slurm_acct_db/lab.3"
    [log] = (tmp_path / "log").iterdir()
    assert "records: 19 delivered" in log.read_text()
    again = cli("usage", "-c", "-f", probe())
    assert (again.returncode, again.stderr, len(collector.records)) == (0, "", 19)


def test_flags_may_be_shortened_as_for_the_old_meter(probe, collector):
    done = cli("usage", "--check", "--verb", f"--gratia={probe()}")
    assert (done.returncode, sorted(collector.jobs)) == (0, JOBS)


def test_undelivered_records_are_a_failure(probe, collector):
    collector.answer = lambda form: UNAVAILABLE
    done = cli("usage", "-cv", "-f", probe(UseSoapProtocol=1))
    assert done.returncode == 1
    for words in ("answered 503", "sqlite: 19", "job 22 is held", "UseSoapProtocol is not"):
        assert words in done.stderr


def test_a_dry_run_of_a_probe_that_is_off(probe, collector, tmp_path):
    path = probe(EnableProbe=0)
    before = files_in(tmp_path)
    assert cli("usage", "-c", "-f", path).returncode == 2
    done = cli("usage", "-c", "--dry-run", "-f", path)
    assert len(etree.fromstring(done.stdout.encode())) == 19
    assert f"would send 19 to http://{collector.address}/" in done.stderr
    assert (done.returncode, files_in(tmp_path), collector.forms) == (0, before, [])


def test_a_second_run_keeps_out(probe, collector, tmp_path):
    with open(tmp_path / "lock", "w") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX)
        print(4242, file=lock, flush=True)
        done = cli("usage", "-c", "-f", probe())
    assert done.stderr == f"gmond-batch: another run (process 4242) holds {tmp_path}/lock\n"
    assert (done.returncode, collector.forms) == (1, [])


@pytest.mark.parametrize(("name", "status"), [("ProbeConfig", 2), ("work/slurm-ledger.sqlite", 1)])
def test_a_broken_file_gets_one_line_and_stays(probe, tmp_path, name, status):
    path = probe()
    (tmp_path / name).write_text("<broken")
    before = files_in(tmp_path / "work")
    done = cli("usage", "-c", "-f", path)
    [line] = done.stderr.splitlines()
    assert (done.returncode, f"{tmp_path}/{name} is" in line) == (status, True)
    assert (files_in(tmp_path / "work"), (tmp_path / name).read_text()) == (before, "<broken")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--since 2026-01-01", "--since needs --format"),
        ("--format json -c", "--checkpoint does not go with --format"),
        ("--by user -c", "--checkpoint does not go with --by"),
        ("--by user --format apel", "--format apel does not go with --by"),
        ("--by group", "'group' is not one or more of user"),
        ("--by user --since 1mo", "is not a time such as"),
        ("--format csv", "--format csv needs --by"),
        ("--demo", "--demo needs --by"),
        ("--format apel", "give --site"),
        ("--format json --since 01/02/2026", "is not a time such as"),
        ("--format json --since 20260102", "is not a time such as"),
        ("--format json --since 2026-02-30", "is not a time such as"),
        ("--format json --since 2020-02-01 --until 2020-01-01", "before --until"),
        ("--format json --cluster a,b", "not the name of one cluster"),
        ("--format apel --site X --service-level fast", "hepscore23=N"),
        ("-f /nonexistent/ProbeConfig", "cannot read /nonexistent/ProbeConfig"),
    ],
)
def test_bad_flags(arguments, message):
    done = cli("usage", *arguments.split())
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr


@pytest.mark.parametrize(("name", "status"), [("ProbeConfig", 2), ("work", 2), ("user-vo-map", 1)])
def test_what_anyone_can_write_is_refused_and_nothing_is_lost(probe, collector, name, status):
    path = probe()
    opened = path.with_name(name)
    opened.chmod(0o777)
    done = cli("usage", "-c", "-f", path)
    assert (done.returncode, collector.jobs) == (status, [])
    assert f"chmod o-w {opened}" in done.stderr
    opened.chmod(0o775)
    assert (cli("usage", "-c", "-f", path).returncode, sorted(collector.jobs)) == (0, JOBS)


def test_no_other_user_can_read_about_jobs(probe, tmp_path):
    path = probe()
    (tmp_path / "user-vo-map").write_text("user1 alpha\n")
    earlier = tmp_path / time.strftime("log/%F.log", time.localtime(YESTERDAY))
    earlier.parent.mkdir()
    earlier.touch(0o644)
    cli("usage", "-c", "-f", path)
    kept = [*tmp_path.glob("log/*"), *tmp_path.glob("work/*.sqlite*")]
    quarantined = list(tmp_path.glob("data/quarantine/**/*"))
    assert len(quarantined) > 1
    assert [file for file in kept + quarantined if file.stat().st_mode & 0o077] == []


def test_an_open_period_ends_before_a_job_that_is_still_completing(programs, tmp_path):
    flags = ["usage", "--path", programs, "--since", SINCE, "--format", "json"]
    done = cli(*flags, "-o", tmp_path / "out")
    edge = int(re.search(r"job 22 is still completing.*--since (\d+)", done.stderr)[1])
    assert (done.returncode, edge) == (0, recorded_end("22") + SHIFT)
    assert exported(programs, "json", "--until", edge) == (tmp_path / "out").read_text()
    done = cli(*flags, "--until", edge + 1)
    assert (done.returncode, len(done.stdout.splitlines())) == (1, len(JOBS))
    assert "not complete. Jobs that are still completing are left out: 22." in done.stderr


@pytest.mark.parametrize("output", ["out", "out/"])
@pytest.mark.parametrize(
    ("program", "says", "cause"),
    [
        ("sacctmgr", "PurgeJobAfter = 2 hours", "PurgeJobAfter=2 hours"),
        ("sacctmgr", "PurgeStepAfter = 2 hours", "PurgeStepAfter=2 hours"),
        ("sreport", "2073600", "sreport has 576.0"),
    ],
)
def test_a_partial_export_writes_no_file(programs, tmp_path, output, program, says, cause):
    stand_in(programs, program, f"echo {says}")
    flags = ["--path", programs, "--since", "3d", "--format", "json", "-o", output]
    done = cli("usage", *flags, cwd=tmp_path)
    assert (done.returncode, list(tmp_path.glob("*out*"))) == (1, [])
    assert cause in done.stderr


def recorded_end(job):
    return max(int(row["end"]) for row in truth() if row["id"] == job)


def test_json_lines(programs):
    rows = [json.loads(line) for line in exported(programs, "json").splitlines()]
    assert sorted(int(row["job"]) for row in rows) == JOBS
    assert [row["end"] for row in rows] == sorted(row["end"] for row in rows)
    [ok] = (row for row in rows if row["name"] == "ok")
    assert (ok["wall_seconds"], ok["cpus"], ok["rss_bytes"]) == (27, 2, 110752 * 1024)
    assert (ok["user_seconds"], ok["vo"], ok["gpus"]) == (3.317, None, None)


def test_adjoining_periods_share_no_job_in_any_time_zone(programs):
    env = {"TZ": "Asia/Tokyo", "LC_ALL": "C", "PYTHONUTF8": "0"}
    edge = 1798170951 + SHIFT
    utc, paris = (time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(edge + h)) for h in (0, 3600))
    early = exported(programs, "json", "--until", utc, env=env)
    late = exported(programs, "json", "--since", f"{paris}+01:00", env=env)
    assert json.loads(late.splitlines()[0])["end"] == edge
    assert early + late == exported(programs, "json")


@pytest.mark.parametrize(("form", "root"), [("ogf", "UsageRecords"), ("gratia", "RecordEnvelope")])
def test_xml_into_a_file(programs, tmp_path, form, root):
    assert exported(programs, form, "-o", tmp_path / "out.xml", env={"LC_ALL": "C"}) == ""
    document = etree.parse(tmp_path / "out.xml").getroot()
    assert etree.QName(document).localname == root
    assert sorted(int(e.text) for e in document.iter("{*}LocalJobId")) == JOBS
    assert "a|b `c` <&>\nna\xefve ??" in [e.text for e in document.iter("{*}JobName")]


def test_a_folder_is_made(programs, tmp_path):
    exported(programs, "json", "-o", f"{tmp_path}/out/")
    [path] = (tmp_path / "out").iterdir()
    assert (path.suffix, len(path.read_text().splitlines())) == (".jsonl", len(JOBS))


def test_a_failed_export_replaces_nothing(programs, tmp_path):
    stand_in(programs, "sacct", "echo 'sacct: error: Connection refused' >&2; exit 1")
    (tmp_path / "out").write_text("last month")
    done = cli("usage", "--path", programs, "--format", "ogf", "-o", tmp_path / "out")
    assert (done.returncode, (tmp_path / "out").read_text()) == (1, "last month")
    assert "Connection refused" in done.stderr
    assert list(tmp_path.glob(".out*")) == []


def test_an_export_is_what_the_meter_sent_and_moves_nothing(probe, programs, collector, tmp_path):
    path = probe()
    (tmp_path / "data/gratia_certinfo_slurm_2").write_text(CERTINFO)
    cli("usage", "-c", "-f", path)
    before = files_in(tmp_path / "work")
    records = RECORD.findall(exported(programs, "gratia", "-f", path))
    assert [r.split("\n", 2)[2] for r in records] == [
        r.split("\n", 2)[2] for r in collector.records
    ]
    assert "CN=Alice" in "".join(records)
    assert files_in(tmp_path / "work") == before


def test_apel_from_the_command(programs):
    text = exported(programs, "apel", "--site", "A%%%B\nVO: x", "--service-level", "HEPSPEC=9.5")
    assert text.count("%%") == text.count("\nSite: A%_%B\\nVO: x\n") == len(JOBS)
    assert text.count("ServiceLevelType: HEPSPEC\nServiceLevel: 9.5\n") == len(JOBS)


def test_apel_counts_the_records_without_a_vo(probe, programs, tmp_path):
    flags = ["--path", programs, "--since", SINCE, "--format", "apel", "--site", "X"]
    warned = cli("usage", *flags).stderr
    assert f"without a VO, which APEL files under None: {len(JOBS)} (of user" in warned
    assert "UserVOMapFile" in warned
    assert "without a VO" not in cli("usage", *flags, "-f", probe()).stderr


def test_a_record_that_apel_would_reject_shares_no_message(tmp_path, caplog):
    week, probe = 7 * DAY, ProbeConfig(site="EXAMPLE")
    runs = [
        FinishedRun("tux", job, job, 0, week, wall=week, cpus=4096, user_ms=cpu * 1000, system_ms=0)
        for job, cpu in (("1", 2**31 - 1), ("2", 2**31), ("3", 5), ("4", 2_400_000_000))
    ]
    found = [make(run, probe, Identity("alpha")) for run in runs]

    form, context = export.FORMATS["apel"], export.Context(probe, 0)
    with pytest.raises(Error, match=r"not complete: job 2 .*CpuDuration.*job 4"):
        export.save(found, form, context, f"{tmp_path}/one")
    export.save(found, form, context, str(tmp_path))
    assert re.findall(r"job (\d) .*CpuDuration", caplog.text) == ["2", "4"]
    messages = [file.read_text() for file in sorted(tmp_path.iterdir())]
    assert [re.findall(r"LocalJobId: (\d)", text) for text in messages] == [
        ["1", "3"],
        ["2"],
        ["4"],
    ]


def test_an_export_into_a_pipe(programs):
    assert exported(programs, "json", "-o", "/dev/stdout") == exported(programs, "json")


def test_an_export_to_a_redirected_stream_keeps_what_its_file_holds(tmp_path):
    (log := tmp_path / "log").write_text("earlier\n")
    with log.open("ab") as stream, export.output_file(Path(f"/dev/fd/{stream.fileno()}")) as file:
        file.write(b"new\n")
    assert log.read_text() == "earlier\nnew\n"


def test_apel_equals_the_message_that_apel_took(tmp_path):
    record, probe = made("01", tmp_path, nodes=1)
    record = record._replace(identity=Identity("/alpha/Role=NULL/Capability=NULL", "alpha"))
    context = export.Context(probe, 0, ("HEPscore23", "12.5"))
    export.save([record], export.FORMATS["apel"], context, f"{tmp_path}/message")
    assert (tmp_path / "message").read_text() == (USAGE / "apel-v0.3.txt").read_text()


def test_apel_messages_in_a_folder_replace_no_record(tmp_path):
    runs = [FinishedRun("tux", str(n), str(n), n, n + 9, wall=9, cpus=1) for n in range(2001)]
    runs.insert(1000, runs[999]._replace(key="resized at the end", start=1008, wall=0))
    probe = ProbeConfig(site="EXAMPLE")
    found = (make(run, probe, Identity()) for run in runs)
    export.save(found, export.FORMATS["apel"], export.Context(probe, 0), str(tmp_path))
    texts = [path.read_text() for path in tmp_path.iterdir()]
    assert sorted(text.count("WallDuration: 9\n") for text in texts) == [1, 1000, 1000]
    assert sum(text.count("%%") for text in texts) == 2001
    assert all(text.startswith("APEL-individual-job-message: v0.3\n") for text in texts)


def test_a_catch_up_shows_its_progress_on_a_terminal(probe, tmp_path):
    path = probe(BundleSize=2)
    (tmp_path / "work/checkpoint").write_text(str(SINCE - 2 * DAY))
    ours, theirs = pty.openpty()
    argv, shown = [*COMMAND, "usage", "-c", "-f", path], b""
    with subprocess.Popen(argv, stderr=theirs, env={**os.environ, "TERM": "xterm"}) as meter:
        os.close(theirs)
        with contextlib.suppress(OSError), open(ours, "rb", buffering=0) as terminal:
            while piece := terminal.read(65536):
                shown += piece
    assert meter.returncode == 0
    assert b"Reading jobs" in shown
    assert b"Sending records" in shown
