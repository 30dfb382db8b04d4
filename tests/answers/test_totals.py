"""Totals for a period, from a Slurm made of tables, from made-up runs and from the demo."""

import csv
import io
import json
import os
import time
from datetime import datetime, timezone

import pytest

from gmond_batch import backends
from gmond_batch.answers.totals import Row, Selection, Totals, reading, total_up
from gmond_batch.errors import CommandError
from gmond_batch.model.archive import CardUse, RunUse, Timeline
from gmond_batch.model.history import MissingKind
from gmond_batch.readings.archive.lookup import Archived
from gmond_batch.settings import Settings
from gmond_batch.system import moments
from gmond_batch.views import totals as tables
from tests.grid.usage import week
from tests.grid.usage.support import DAY, HOUR, NOW, Tables, fails, says
from tests.support import cli

SINCE, UNTIL = NOW - 10 * HOUR, NOW - 5 * HOUR
GPUS = "gres/gpu=8,gres/gpu:a100=4,gres/gpu:v100=4"


@pytest.fixture
def slurm():
    """A cluster with 8 GPUs, which grows from 10 to 20 CPUs an hour into the period."""
    found, grown = Tables(), SINCE + HOUR
    sizes = f"{grown}|Unknown|cpu=20,{GPUS}\n{NOW - 40 * DAY}|{grown}|cpu=10,{GPUS}\n"
    found.faults["sizes"] = says(sizes)
    return found


def totals(slurm, by="user", since=SINCE, until=UNTIL, **filters):
    backend = backends.create("slurm", slurm, Settings())
    return total_up(backend, by.split(","), Selection(since, until, **filters))


def hour(slurm, job, tres="cpu=1", **fields):
    """Add a run of one hour within the period."""
    return slurm.add(job, SINCE + 2 * HOUR, Start=SINCE + HOUR, AllocTRES=tres, **fields)


def test_a_job_counts_for_its_part_of_the_period(slurm):
    slurm.add(1, SINCE + HOUR, Start=SINCE - HOUR, AllocTRES="cpu=4", State="FAILED")
    slurm.add(2, UNTIL + HOUR, Start=UNTIL - 2 * HOUR, State="FAILED", User="bob")
    slurm.add(3, SINCE - 1)
    slurm.add(4, NOW, Start=UNTIL)
    slurm.rows[1].update(AllocTRES="cpu=1,gres/gpu=3", Eligible=UNTIL - 3 * HOUR)
    found = totals(slurm)
    assert found.complete
    assert [row._replace(cpu_efficiency=0) for row in (*found.rows, found.total)] == [
        Row(("alice",), 1, 4, 0, 4 / 90, 4 / 6, 0, None, 1, 0),
        Row(("bob",), 1, 2, 6, 2 / 90, 2 / 6, 0, HOUR, 0, 6 / 40, p90_wait_seconds=HOUR),
        Row((), 2, 6, 6, 6 / 90, 1, 0, HOUR, 1, 6 / 40, p90_wait_seconds=HOUR),
    ]


def test_adjoining_periods_add_up(slurm):
    for job in range(40):
        end, cpus = SINCE + 900 * job, f"cpu={job % 3 + 1}"
        slurm.add(job, end, Start=end - 1700 * (job % 5), AllocTRES=cpus, State="FAILED")
    early, late = totals(slurm).total, totals(slurm, since=UNTIL, until=NOW).total
    whole = totals(slurm, until=NOW).total
    assert early.cpu_hours + late.cpu_hours == pytest.approx(whole.cpu_hours)
    assert early.failed + late.failed == whole.failed == 40


def test_a_job_with_several_runs_counts_once(slurm):
    start = SINCE + HOUR
    slurm.add(1, start + HOUR, Start=start, Eligible=start - 60, State="REQUEUED")
    slurm.add(1, start + 3 * HOUR, Start=start + 2 * HOUR, State="RESIZING", AllocTRES="cpu=2")
    slurm.add(1, NOW, Start=start + 2 * HOUR, Submit=start + 3 * HOUR)
    total = totals(slurm).total
    assert (total.jobs, total.cpu_hours, total.median_wait_seconds) == (1, 1 + 2 + 1, 60)


def test_a_job_that_fails_twice_is_one_failed_job(slurm):
    for number, state in enumerate(["NODE_FAIL", "NODE_FAIL", "FAILED"], 1):
        slurm.add(1, SINCE + 200 * number, State=state)
    total = totals(slurm).total
    assert (total.jobs, total.failed) == (1, 1)


@pytest.mark.parametrize("user", ["alice", "bob"])
@pytest.mark.parametrize("state", ["PREEMPTED", "NODE_FAIL"])
def test_a_reused_number_is_another_job(slurm, user, state):
    slurm.add(8000, NOW - 20 * DAY, State=state)
    slurm.add(8000, NOW - 2 * DAY, User=user)
    assert totals(slurm, since=NOW - 31 * DAY).total.jobs == 2


def test_efficiency_is_of_the_runs_whose_figures_can_be_true(slurm):
    end = SINCE + 2 * HOUR
    hour(slurm, 1, "cpu=1,mem=4G", steps=[(end, 900)], in_steps={"TRESUsageInTot": "mem=1G"})
    hour(slurm, 2, steps=[], User="bob", State="CANCELLED")
    hour(slurm, 3, steps=[(end, 3 * HOUR)], User="carol")
    hour(slurm, 4, steps=[(end, 0)], User="dan", in_steps={"TRESUsageInTot": "cpu=00:45:00"})
    found = totals(slurm)
    assert [row.cpu_efficiency for row in found.rows] == [0.25, None, None, 0.75]
    assert (found.total.cpu_efficiency, found.total.memory_efficiency) == (0.5, 0.25)


def test_waits_and_the_jobs_that_gave_up(slurm):
    for job in range(1, 21):
        hour(slurm, job, Eligible=SINCE + HOUR - job * 60)
    unstarted = {"State": "CANCELLED by 0", "NodeList": "None assigned", "steps": []}
    hour(slurm, 30, "", JobID="30_[1-5%2]", **unstarted)
    slurm.add(31, UNTIL, **unstarted)
    total = totals(slurm).total
    assert (total.jobs, total.gave_up, total.failed) == (20, 5, 0)
    assert (total.median_wait_seconds, total.p90_wait_seconds) == (630, 18 * 60)


def test_a_run_on_two_gpu_types_is_in_both_rows_and_once_in_the_total(slurm):
    hour(slurm, 1, "cpu=4,gres/gpu=4,gres/gpu:a100=3,gres/gpu:v100=1")
    hour(slurm, 2, "cpu=1,gres/gpu=2", NodeList="g1")
    hour(slurm, 3)
    found = totals(slurm, "gputype")
    assert [(*r.names, r.jobs, r.gpu_hours, r.gpu_share_of_cluster) for r in found.rows] == [
        ("a100", 2, 5, 5 / 20),
        ("v100", 1, 1, 1 / 20),
    ]
    assert (found.total.jobs, found.total.gpu_hours, found.total.cpu_hours) == (2, 6, 5)


def test_cards_of_no_known_type_are_not_called_none(slurm):
    hour(slurm, 1, "cpu=1,gres/gpu=2", NodeList="gone")
    assert "\n(unknown) " in tables.as_table(totals(slurm, "gputype"))


def test_two_groupings_and_the_filters(slurm):
    hour(slurm, 1, "cpu=3", Account="chem", User="bob", Partition="long")
    hour(slurm, 2, "cpu=2")
    hour(slurm, 3, "cpu=2", User="bob")

    def names(**filters):
        return ["/".join(row.names) for row in totals(slurm, "account,user", **filters).rows]

    assert names() == ["physics/alice", "physics/bob", "chem/bob"]
    assert names(owners=("bob", "carol")) == ["chem/bob", "physics/bob"]
    assert names(accounts=("Chem",)) == names(queues=("long",)) == ["chem/bob"]


def test_gpu_use_is_weighted_by_what_the_archive_saw(slurm, monkeypatch):
    def use(share, seen):
        card = CardUse(**dict.fromkeys(CardUse._fields))._replace(
            utilization=share, seen_seconds=seen
        )
        return RunUse(0, 0, 1, (card,), Timeline(60))

    for job in (1, 2, 3):
        hour(slurm, job, "cpu=1,gres/gpu=1")
    uses = {("1", None, SINCE + HOUR): use(0.9, HOUR), ("2", None, SINCE + HOUR): use(0, HOUR / 2)}
    monkeypatch.setattr(reading, "lookup", lambda backend, runs: Archived(uses, exists=True))
    found = totals(slurm)
    assert found.total.gpu_utilization == pytest.approx(0.6)
    assert "GPU use was seen for only 50% of the GPU hours." in found.notes


@pytest.mark.parametrize(
    "sizes", [says(""), says(f"{UNTIL - 9}|Unknown|cpu=1"), says("?"), fails("")]
)
def test_what_slurm_does_not_keep_is_unknown(slurm, sizes):
    slurm.add(1, UNTIL - 1, steps=[], NodeList="g1")
    slurm.faults.update(sizes=sizes)
    found = totals(slurm)
    total = found.total
    assert (total.gpu_hours, total.share_of_cluster, total.cpu_efficiency) == (None, None, None)
    assert "The shares of the cluster are not known" in found.notes[0]


@pytest.mark.parametrize("query", ["crossing", "ended-runs", "whole-runs"])
def test_a_query_that_fails_gives_no_totals(slurm, query):
    slurm.add(1, UNTIL - 1, Start=SINCE - 1)
    slurm.faults[query] = fails("Connection refused")
    with pytest.raises(CommandError, match="Connection refused"):
        totals(slurm)


@pytest.mark.parametrize(
    ("replies", "kind"),
    [
        ({"accounting-config": "PurgeJobAfter = 6 hours\n"}, MissingKind.PURGED),
        ({"ended-runs": "", "rolled-up": f"{HOUR}\n"}, MissingKind.UNREADABLE),
        ({"whole-runs": ""}, MissingKind.UNREADABLE),
        ({"ended-runs": "", "crossing": "", "witness": ""}, MissingKind.UNREADABLE),
        ({"listed-jobs": ""}, MissingKind.NOT_YET_WRITTEN),
    ],
)
def test_a_part_is_not_passed_off_as_the_whole(slurm, replies, kind):
    hour(slurm, 1)
    slurm.add(2, NOW, Start=UNTIL - 9, State="RUNNING", steps=[])
    assert totals(slurm).complete
    slurm.faults |= {name: says(text) for name, text in replies.items()}
    found = totals(slurm)
    assert [lack.kind for lack in found.missing] == [kind]
    assert json.loads(tables.as_json(found))["complete"] is False
    assert "incomplete total" in tables.as_csv(found)


def named(*names):
    rows = [Row((name,), 1, 0.001, None, 0.0001, 1, None, 90061, 0) for name in names]
    return Totals(("account",), SINCE, UNTIL, rows, rows[0]._replace(names=()))


def test_no_name_becomes_a_formula():
    names = ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t=1", "\r=1", "a;=1", 'a,"=b"\n=c', "a-b"]
    found = [row[0] for row in csv.reader(io.StringIO(tables.as_csv(named(*names))))]
    assert found[1:6] == ["'=1+1", "'+1", "'-1", "'@SUM(A1)", "' =1"]
    assert found[6:] == ["\\t=1", "\\r=1", "a;'=1", 'a,"=b"\\n=c', "a-b", "total"]


def test_the_table_shows_names_whole_and_inert():
    lines = tables.as_table(named("[red]:smile:\x1b[2J" + "x" * 200), 999).splitlines()
    name, *figures = lines[-2].split()
    assert name == "[red]:smile:\\x1b[2J" + "x" * 200
    assert " ".join(figures) == "<0.01 <0.1% 100.0% - - - - - 1 0 0 1d01h -"


@pytest.mark.parametrize(
    ("text", "ago"),
    [("7d", 7 * DAY), ("1 Week", 7 * DAY), ("now-2days", 2 * DAY), ("1.5h", 5400), ("30M", 1800)],
)
def test_a_span_before_now(text, ago):
    assert moments.parse(text).at(NOW) == NOW - ago


@pytest.mark.parametrize("text", ["2026-03-01Z", "2026-03-01 UTC", "2026-03-01T00:00Z"])
def test_a_day_in_utc_is_not_local_time(text):
    assert moments.parse(text).date == datetime(2026, 3, 1, tzinfo=timezone.utc)


def demo(*flags, **options):
    done = cli("usage", "--demo", "--by", "user", "--format", "JSON", *flags, **options)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


def test_the_demo_in_every_format(tmp_path):
    table, as_csv, as_json = (
        cli("usage", "--demo", "--since", "9d", "--by", "user", *flags, cwd=tmp_path)
        for flags in ([], ["--format", "csv"], ["--format", "json", "-o", "out"])
    )
    assert (table.returncode, table.stderr, as_json.stdout) == (0, "", "")
    found = json.loads((tmp_path / "out").read_text())
    jobs = list(week.jobs(NOW))
    assert (found["total"]["jobs"], found["total"]["gave_up"]) == (len(jobs), 3)
    assert found["total"]["failed"] == sum(job.state in ("failed", "oom") for job in jobs)
    rows = list(csv.DictReader(io.StringIO(as_csv.stdout)))
    hours = [row["cpu_hours"] for row in (*found["rows"], found["total"])]
    assert [float(row["cpu_hours"]) for row in rows] == hours
    shown = [line.split()[1] for line in table.stdout.splitlines()[4:9]]
    assert shown == [f"{h:,.2f}" for h in hours]
    assert max(map(len, table.stdout.splitlines())) <= 80


@pytest.mark.parametrize("since", ["90", "30m", "12h", "today", "yesterday", "400d"])
def test_the_demo_takes_any_span(since):
    found = demo("--since", since)
    assert found["complete"]
    assert found["total"]["cpu_hours"] > 0


def test_a_date_is_local_time():
    midnight = demo("--since", "yesterday", env={"TZ": "UTC0"})["since"]
    date = time.strftime("%Y-%m-%d", time.gmtime(midnight))
    assert demo("--since", date, env={"TZ": "JST-9"})["since"] == midnight - 9 * HOUR


@pytest.mark.parametrize(("flag", "name"), [("-u", "user9"), ("-p", "nosuch")])
def test_a_filter_that_names_nothing_is_an_error(flag, name):
    done = cli("usage", "--demo", "--by", "user", flag, name)
    assert (done.returncode, done.stdout, f"'{name}'" in done.stderr) == (2, "", True)


def test_an_output_file_obeys_the_umask_and_keeps_its_mode(tmp_path):
    def mode_after_writing(umask):
        before = os.umask(umask)
        try:
            cli("usage", "--demo", "--by", "user", "-o", tmp_path / "out")
        finally:
            os.umask(before)
        return (tmp_path / "out").stat().st_mode & 0o777

    assert mode_after_writing(0o077) == mode_after_writing(0o022) == 0o600
