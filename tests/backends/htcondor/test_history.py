"""Runs from ads that a pool holds only for moments. The values are those of a real one."""

from gmond_batch.backends.htcondor.history.ads import Ad, last_runs


def test_a_suspended_jobs_time_stands_still():
    values = {"cluster": "2.0", "proc": "0.0", "owner": "ann", "status": "7.0"}
    values |= {"started": "1798695743.0", "suspended_since": "1798695807.0", "suspended": "0.0"}
    [run] = last_runs(Ad("head", values), now=1798695900)
    assert run.wall_seconds == 64
