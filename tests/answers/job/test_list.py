"""How `jobs` joins a poll and a history, and what it prints of them."""

import csv

from gmond_batch.answers.jobs import JobFilter, list_jobs
from gmond_batch.model import Job, JobEnd, JobState
from gmond_batch.model.history import Allowance, KilledBy, Missing, MissingKind
from gmond_batch.views.job_data import list_csv
from gmond_batch.views.jobs import allowance_rows, as_text
from tests.answers.job.made_up import HOUR, NOW, MadeUp, run

TODAY = JobFilter(since=NOW - 24 * HOUR)
LOST = {"end": JobEnd.FAILED, "killed_by": KilledBy.NODE, "requeued": True}


def states(backend, wanted=TODAY):
    return [(job.id, job.state.value) for job in list_jobs(backend, wanted).jobs]


def test_a_running_job_that_both_sources_have_is_listed_once():
    running = run(ended=None, end=None)
    listed = Job("7", JobState.SUSPENDED, "ann", ("batch",), 8, started=running.started)
    assert states(MadeUp(running, listed=[listed])) == [("7", "suspended")]


def test_a_run_without_an_end_that_the_scheduler_lost_is_not_called_running():
    assert states(MadeUp(run(ended=None, end=None))) == [("7", "unknown")]


def test_a_question_about_a_node_gets_the_run_that_was_there():
    first = run(**LOST, hosts=("n9",), started=NOW - 9 * HOUR, ended=NOW - 8 * HOUR)
    (job,) = list_jobs(MadeUp(first, run()), TODAY._replace(nodes=("n9",))).jobs
    assert job.last.killed_by is KilledBy.NODE


def test_a_moment_has_only_the_jobs_that_ran_then():
    backend = MadeUp(run(), run(id="8", wall_seconds=60), run(id="9", started=None))
    at = NOW - 2 * HOUR
    assert states(backend, JobFilter(at, at, ran=True)) == [("7", "ended")]


def test_a_cancelled_job_did_not_fail():
    ends = [run(id=str(number), end=end) for number, end in enumerate(JobEnd)]
    found = list_jobs(MadeUp(*ends), TODAY._replace(failed=True))
    assert {job.last.end for job in found.jobs} == {JobEnd.FAILED, JobEnd.TIMEOUT}


def test_lost_earlier_runs_matter_only_to_a_question_about_a_place_or_time():
    backend = MadeUp(run(), missing=[Missing(MissingKind.NOT_KEPT, "Lost.", lacks_jobs=False)])
    assert list_jobs(backend, TODAY).complete
    assert not list_jobs(backend, TODAY._replace(nodes=("n1",))).complete


def test_the_indices_of_a_stepped_array_do_not_widen_the_table():
    indices = ",".join(map(str, range(0, 9000, 3)))
    found = list_jobs(MadeUp(run(indices=indices, tasks=3000)), TODAY)
    assert max(map(len, as_text(found).splitlines())) <= 100
    assert indices in list_csv([found])


def test_a_name_stays_text_in_a_spreadsheet_and_on_a_terminal():
    found = list_jobs(MadeUp(run(name='=1+1,"x"\n\x1b[2J' + "y" * 200, cpu_seconds=None)), TODAY)
    (row,) = csv.DictReader(list_csv([found]).splitlines())
    assert row["name"].startswith("'=1+1,")
    assert (row["user"], row["cpu_seconds"]) == ("ann", "")
    text = as_text(found, 100)
    assert "\x1b" not in text
    assert max(map(len, text.splitlines())) <= 100


def test_a_limit_of_one_is_in_the_singular():
    limits = [Allowance("ann", "MaxJobs", "running jobs", most, 0) for most in (1, 2)]
    assert [row[1] for row in allowance_rows(limits)[1:]] == ["1 running job", "2 running jobs"]
