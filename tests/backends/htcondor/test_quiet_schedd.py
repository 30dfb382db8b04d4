"""A schedd that lists no job, which `condor_q -global` does not ask."""

from tests.backends.htcondor.pool import Pool
from tests.lab import lab


def test_its_factory_counts_and_its_death_is_seen(site):
    with lab("htcondor") as running:
        pool = Pool(running, site.command)
        pool.shows({"poll_ok": 1, "jobs_pending": 0})
        pool.submit("sub2", "user1", count=12, max_idle=0)
        pool.shows({"poll_ok": 1, "queue_sub2.lab_jobs_pending": 12})
        pool.kill("sub2", "condor_schedd")
        pool.shows({"poll_ok": 0, "jobs_pending": None})
