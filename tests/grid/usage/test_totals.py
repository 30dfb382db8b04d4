"""Totals for a period, from a Slurm made of tables and from the demo."""

import csv
import io
import json

import pytest

from gmond_batch.answers.totals import Row, Totals, total_up
from gmond_batch.backends.slurm.history.books import History
from gmond_batch.errors import CommandError
from gmond_batch.runner import Ending
from gmond_batch.system import moments
from gmond_batch.views import totals as tables
from tests.grid.usage import week
from tests.grid.usage.support import DAY, HOUR, NOW, Tables, fails
from tests.support import cli

SINCE, UNTIL = NOW - 10 * HOUR, NOW - 5 * HOUR


def says(text):
    return lambda given: (text, Ending(0))


@pytest.fixture
def slurm():
    """A cluster that grows from 10 to 20 CPUs an hour into the period, and tracks GPUs."""
    found = Tables()
    grown = SINCE + HOUR
    found.faults["sizes"] = says(f"{grown}|Unknown|cpu=20\n{NOW - DAY}|{grown}|cpu=10,mem=1G\n")
    found.faults["resources"] = says("cpu|\ngres|gpu\n")
    return found


def totals(slurm, by="user", since=SINCE, until=UNTIL):
    return total_up(History(slurm, pause=lambda seconds: None), by, since, until)


def test_a_job_counts_for_its_part_of_the_period(slurm):
    slurm.add(1, SINCE + HOUR, Start=SINCE - HOUR, AllocCPUS=4, State="FAILED")
    slurm.add(2, UNTIL + HOUR, Start=UNTIL - 2 * HOUR, State="FAILED", User="bob")
    slurm.add(3, SINCE - 1)
    slurm.add(4, NOW, Start=UNTIL)
    slurm.rows[1].update(AllocTRES="cpu=1,gres/gpu=3", Eligible=UNTIL - 3 * HOUR)
    found = totals(slurm)
    assert [row._replace(cpu_efficiency=0) for row in (*found.rows, found.total)] == [
        Row("alice", 1, 4, 0, 4 / 90, 4 / 6, 0, None, 1),
        Row("bob", 1, 2, 6, 2 / 90, 2 / 6, 0, HOUR, 0),
        Row("total", 2, 6, 6, 6 / 90, 1, 0, HOUR, 1),
    ]


def test_adjoining_periods_add_up(slurm):
    for job in range(40):
        end = SINCE + 900 * job
        slurm.add(job, end, Start=end - 1700 * (job % 5), AllocCPUS=job % 3 + 1, State="FAILED")
    early, late = totals(slurm).total, totals(slurm, since=UNTIL, until=NOW).total
    whole = totals(slurm, until=NOW).total
    assert early.cpu_hours + late.cpu_hours == pytest.approx(whole.cpu_hours)
    assert early.failed + late.failed == whole.failed == 40


def test_a_job_with_several_runs_counts_once(slurm):
    start = SINCE + HOUR
    slurm.add(1, start + HOUR, Start=start, Eligible=start - 60, State="REQUEUED")
    slurm.add(1, start + 3 * HOUR, Start=start + 2 * HOUR, State="RESIZING", AllocCPUS=2)
    slurm.add(1, NOW, Start=start + 2 * HOUR, Submit=start + 3 * HOUR)
    total = totals(slurm).total
    assert (total.jobs, total.cpu_hours, total.median_wait_seconds) == (1, 1 + 2 + 1, 60)


def test_efficiency_leaves_out_what_is_not_measured_yet(slurm):
    slurm.add(1, UNTIL - 1, steps=[(UNTIL - 1, 25)])
    slurm.add(2, UNTIL - 1, steps=[], User="bob", State="CANCELLED")
    slurm.completing = {2}
    found = totals(slurm)
    assert [row.cpu_efficiency for row in (*found.rows, found.total)] == [0.25, None, 0.25]


@pytest.mark.parametrize(
    "sizes", [says(""), says(f"{UNTIL - 9}|Unknown|cpu=1"), says("?"), fails("")]
)
def test_what_slurm_does_not_keep_is_unknown(slurm, sizes, caplog):
    slurm.add(1, UNTIL - 1, steps=[])
    slurm.faults.update(sizes=sizes, resources=says("cpu|\ngres|gpumem\n"))
    total = totals(slurm).total
    assert (total.gpu_hours, total.share_of_cluster, total.cpu_efficiency) == (None, None, None)
    assert "the shares of the cluster are unknown" in caplog.text


@pytest.mark.parametrize("query", ["crossing", "ended", "usage"])
def test_a_query_that_fails_gives_no_totals(slurm, query):
    slurm.add(1, UNTIL - 1)
    slurm.faults[query] = fails("Connection refused")
    with pytest.raises(CommandError, match="Connection refused"):
        totals(slurm)


def named(*names):
    rows = [Row(name, 1, 0.001, None, 0.0001, 1, None, 90061, 0) for name in (*names, "total")]
    return Totals("account", SINCE, UNTIL, rows[:-1], rows[-1])


def test_no_name_becomes_a_formula():
    names = ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t=1", "\r=1", "a;=1", 'a,"=b"\n=c', "a-b"]
    found = [row[0] for row in csv.reader(io.StringIO(tables.as_csv(named(*names))))]
    assert found[1:6] == ["'=1+1", "'+1", "'-1", "'@SUM(A1)", "' =1"]
    assert found[6:] == ["\\t=1", "\\r=1", "a;'=1", 'a,"=b"\\n=c', "a-b", "total"]


def test_the_table_shows_names_whole_and_inert():
    lines = tables.as_table(named("[red]:smile:\x1b[2J" + "x" * 200)).splitlines()
    name, *figures = lines[-2].split()
    assert name == "[red]:smile:\\x1b[2J" + "x" * 200
    assert figures == ["1", "<0.01", "-", "<0.1%", "100.0%", "-", "1d", "01h", "0"]


@pytest.mark.parametrize(
    ("text", "ago"),
    [("7d", 7 * DAY), ("1 Week", 7 * DAY), ("now-2days", 2 * DAY), ("1.5h", 5400), ("9min", 540)],
)
def test_a_span_before_now(text, ago):
    assert moments.parse(text).at(NOW) == NOW - ago


def test_the_demo_in_every_format(tmp_path):
    table, as_csv, as_json = (
        cli("usage", "--demo", "--since", "9d", "--by", "user", *flags, cwd=tmp_path)
        for flags in ([], ["--format", "csv"], ["--format", "json", "-o", "out"])
    )
    assert (table.returncode, table.stderr, as_json.stdout) == (0, "", "")
    found = json.loads((tmp_path / "out").read_text())
    jobs = list(week.jobs(NOW))
    assert found["total"]["jobs"] == len(jobs)
    assert found["total"]["failed"] == sum(job.state in ("failed", "oom") for job in jobs)
    rows = list(csv.DictReader(io.StringIO(as_csv.stdout)))
    hours = [row["cpu_hours"] for row in (*found["rows"], found["total"])]
    assert [float(row["cpu_hours"]) for row in rows] == hours
    assert [line.split()[2] for line in table.stdout.splitlines()[4:]] == [
        f"{h:,.2f}" for h in hours
    ]
    assert max(map(len, table.stdout.splitlines())) <= 80
