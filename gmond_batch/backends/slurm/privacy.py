"""Noticing PrivateData=jobs, under which squeue lists only a user's own jobs, and says nothing."""

from __future__ import annotations

from typing import Optional

from gmond_batch.backends.base import only_own_jobs
from gmond_batch.backends.parts import Part
from gmond_batch.backends.slurm import extras
from gmond_batch.backends.slurm.config import Config
from gmond_batch.backends.slurm.jobs import Listing
from gmond_batch.errors import Error, JobsHidden, ReplyError
from gmond_batch.runner import Runner

#: For how many seconds the configuration is trusted when jobs seem to be missing.
_DOUBTED_CONFIG_AGE = 60


class HiddenJobs:
    def __init__(
        self, runner: Runner, config: Part[Config], health: Part[extras.Diagnosis]
    ) -> None:
        self._runner = runner
        self._config = config
        self._health = health

    def notice(self, max_age: Optional[float] = None) -> Optional[JobsHidden]:
        """That Slurm is set up to hide jobs from this user. An operator sees them all the same."""
        user, config = self._runner.user, self._config.get(self._runner, max_age=max_age)
        if user == "root" or not config or not config.lists("PrivateData", "jobs"):
            return None
        return JobsHidden("Slurm", user, "PrivateData=jobs")

    def sees_others(self, listing: Listing) -> bool:
        user = self._runner.user
        return any(job.user != user for jobs in listing for job in jobs or ())

    def proof(self, listing: Listing, cpus_booked: int, *, ask_sdiag: bool) -> Optional[Error]:
        """The error, if a list without other users' jobs is known to be incomplete."""
        user = self._runner.user
        if only_own_jobs(listing.jobs, user, cpus_booked=cpus_booked):
            notice = self.notice(_DOUBTED_CONFIG_AGE)
            if self._config.error and not self._config.value:
                cause = self._config.error
                return ReplyError(f"nodes are busy with jobs that Slurm may be hiding: {cause}")
        else:
            notice = self.notice()
            if not (notice and ask_sdiag and self._sdiag_counts_more(listing)):
                return None
        remedy = f"sacctmgr add user {user} account=root adminlevel=operator"
        return notice and JobsHidden("Slurm", user, notice.setting, remedy)

    def _sdiag_counts_more(self, listing: Listing) -> bool:
        # Its count lags. That misleads only if a job can leave the list before it leaves the count.
        if ((self._config.value or Config()).min_job_age or 0) < extras.COUNT_AGE:
            return False
        diagnosis = self._health.get(self._runner, max_age=0)
        listed = sum(job.tasks for jobs in listing for job in jobs or ())
        return diagnosis is not None and diagnosis.jobs > listed
