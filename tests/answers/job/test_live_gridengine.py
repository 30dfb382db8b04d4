"""Jobs that end in each way on a real Grid Engine, read back by their owner."""

import shlex

import pytest

from tests.answers.job.support import MIB, SECRET, Asker, check_use
from tests.answers.report.support import Page
from tests.lab import lab
from tests.support import subset

BIN = "/usr/lib/gridengine"


@pytest.fixture(scope="module")
def cell(site):
    with lab("gridengine") as running:
        running.run("qconf", "-mattr", "exechost", "complex_values", "slots=32", "head")
        running.run("qconf", "-mattr", "queue", "slots", "32", "all.q")
        asker = Asker(running, site, "--backend=gridengine", f"--path={BIN}")
        run_jobs(asker)
        asker.await_later_second()
        yield asker


def run_jobs(asker):
    running, ids, work = asker.lab, asker.ids, asker.program

    def submit(name, options, script="sleep 600"):
        command = [f"{BIN}/qsub", "-terse", "-S", "/bin/sh", "-v", f"TOKEN={SECRET}", "-N", name]
        done = running.run(*command, *shlex.split(options), input=script, user="user1")
        ids[name] = done.stdout.strip().partition(".")[0]

    submit("done", "-pe smp 2 -l h_vmem=200M,h_rt=600,gpu=1 -A owner=y", f"{work} 150 2 8")
    submit("running", "-l h_rt=3600", f"{work} 80 1 3000")
    submit("time", "-l h_rt=3")
    submit("warned", "-notify -l h_rt=3")
    submit("memory", "-l h_vmem=100M", f"{work} 60 0 600 & {work} 60 0 600")
    submit("exit", "", "exit 3")
    submit("signal", "", "kill -SEGV $$")
    submit("array", "-t 1-4", "case $SGE_TASK_ID in 2|3) exit 1; esac")
    submit("again", "-r y", '[ "$RESTARTED" = 1 ] || exit 99')
    submit("deleted", "")
    submit("held", "-h")
    asker.await_output(lambda out: " deleted " in out, "qstat", "-u", "*", "-s", "r")
    running.run(f"{BIN}/qdel", ids["deleted"], user="user1")
    # A record for each run: the array has four, and one job has two.
    asker.await_output(lambda out: out.count("jobnumber") == 13, "qacct", "-j")
    asker.await_output(lambda out: out.count("user1") == 2, "qstat", "-u", "*")


def test_the_report_counts_each_end(cell):
    page = Page(cell.run("report", "--since", "1d").stdout)
    ends = {"Completed": 4, "Failed with an error": 5, "Ran out of memory": 1, "Ran out of time": 2}
    assert {end: int(cells[0]) for end, cells in page.rows("endings").items()} == ends
    assert "Shares are of the cluster as it is now" in page.text("#fullness")


def test_a_completed_job_has_what_it_asked_for_and_used(cell):
    found = cell.job("done")
    asked = {"end": "completed", "cpus": 2, "gpus": 2, "memory_asked": 400 * MIB, "time_limit": 600}
    asked |= {"user": "user1", "account": "owner=y", "hosts": ["head"], "advice": []}
    assert subset(found, asked) == asked
    check_use(found, cpu_seconds=2, mebibytes=150)


@pytest.mark.parametrize(
    ("name", "end", "phrase"),
    [
        ("time", ("timeout", "time", None, None), "-l h_rt=00:01:00"),
        ("warned", ("timeout", "time", None, None), "-l h_rt=00:01:00"),
        ("memory", ("failed", "memory", None, None), "-l h_vmem="),
        ("exit", ("failed", None, 3, None), "exit code 3"),
        ("signal", ("failed", None, None, 11), "SIGSEGV"),
        ("deleted", ("failed", None, None, 9), "qdel"),
    ],
)
def test_each_kind_of_end(cell, name, end, phrase):
    assert cell.end(name) == end
    assert phrase in cell.job(name)["explanation"]


def test_a_running_job_has_its_use_so_far(cell):
    found = cell.job("running", user="user2")
    assert found["state"] == "running"
    check_use(found, cpu_seconds=1, mebibytes=80)


def test_a_rescheduled_job_has_both_runs(cell):
    runs = cell.job("again")["runs"]
    assert [run["requeued"] for run in runs] == [True, False]
    assert runs[1]["end"] == "completed"


def test_an_array_names_the_tasks_to_submit_again(cell):
    explanation = cell.job("array")["explanation"]
    assert "-t 2-3" in explanation
    assert "deleted while it waited" in explanation, "such tasks are not counted"


def test_a_pending_job_gets_the_answer_of_why(cell):
    assert cell.job("held")["cause"] == "held"


def test_jobs_lists_the_callers_own(cell):
    found = cell.jobs()
    assert found["complete"]
    assert sorted(job["name"] for job in found["jobs"]) == sorted([*cell.ids, *["array"] * 3])
    assert cell.jobs(user="user2")["jobs"] == []


def test_usage_adds_the_jobs_up(cell):
    # The first run of the rescheduled job has failed too.
    cell.check_totals(jobs=13, failed=6, gave_up=0)


@pytest.mark.parametrize("name", ["memory", "running", "held"])
def test_a_capture_replays(cell, name):
    cell.check_capture(name)


def test_an_accounting_file_that_is_closed_is_reported(cell):
    (cell.lab.home / "lab/common/accounting").chmod(0o600)
    done = cell.run("jobs")
    assert (done.returncode, "share the cell's" in done.stderr) == (1, True)
    assert "running" in done.stdout
