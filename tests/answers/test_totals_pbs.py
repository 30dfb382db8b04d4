"""Totals of a real Torque and a real OpenPBS, against what the jobs themselves wrote down."""

import pytest

from gmond_batch.answers.totals import Selection, total_up
from tests.backends.pbs.test_history import FOLDERS, TRUTH, backend


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize("name", FOLDERS)
def test_each_users_jobs_and_hours(name, log, tmp_path):
    since = int(TRUTH[name][0]["submitted"])
    found = total_up(backend(name, tmp_path, log=log), ["user"], Selection(since, 2**32))
    assert found.complete
    assert sorted(row.names[0] for row in found.rows) == sorted({j["user"] for j in TRUTH[name]})
    for row in found.rows:
        own = [job for job in TRUTH[name] if job["user"] == row.names[0]]
        never_ran = [job for job in own if "never ran" in job["end"]]
        ended_or_running = [job for job in own if job["name"] != "stillqueued"]
        assert (row.jobs + row.gave_up, row.gave_up) == (len(ended_or_running), len(never_ran))
        # Only the log has a job's earlier runs.
        runs = [(job, run) for job in own for run in job["runs"][0 if log else -1 :]]
        for resource, hours in ("cpus", row.cpu_hours), ("gpus", row.gpu_hours):
            held = sum(job[resource] * run["seconds"] for job, run in runs)
            assert hours * 3600 == pytest.approx(held, rel=0.1)  # A killed job lingers.
