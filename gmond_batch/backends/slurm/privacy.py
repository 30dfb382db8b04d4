"""What PrivateData hides. With `jobs`, squeue lists only a user's own, and does not say so."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Optional

from gmond_batch.backends.base import only_own_jobs
from gmond_batch.backends.parts import Part
from gmond_batch.backends.slurm import extras, scontrol, table
from gmond_batch.backends.slurm.config import Config
from gmond_batch.backends.slurm.jobs import Listing
from gmond_batch.errors import Error, JobsHidden, ReplyError
from gmond_batch.model import EndedJob, Job
from gmond_batch.model.privacy import HIDES_ALL, Privacy
from gmond_batch.runner import Command, Runner

#: For how many seconds the configuration is trusted when jobs seem to be missing.
_DOUBTED_CONFIG_AGE = 60
#: For how many seconds slurmdbd may keep a person waiting.
_DATABASE_TIMEOUT = 10


def of_controller(config: Config, partitions: Optional[Mapping[str, scontrol.Record]]) -> Privacy:
    """What slurm.conf hides. The history counts as hidden, since slurmdbd has its own setting."""
    if "PrivateData" not in config:
        return HIDES_ALL
    private = set(config["PrivateData"].split(",")) - {"none", "cloud"}
    return Privacy(
        jobs="jobs" in private,
        history=True,
        nodes="nodes" in private,
        queues="partitions" in private or partitions is None,
        hidden_queues=frozenset(
            name for name, record in (partitions or {}).items() if record.get("Hidden") == "YES"
        ),
        reservations="reservations" in private,
        owners=bool(private & {"accounts", "users", "usage"}),
        setting=f"PrivateData={config['PrivateData']}" if private else "",
    )


def with_database(privacy: Privacy, runner: Runner) -> Privacy:
    """Add what slurmdbd.conf hides. Raises `Error` if slurmdbd does not tell."""
    argv = ["sacctmgr", "show", "config"]
    command = Command("database config", argv, table.ENVIRONMENT, timeout=_DATABASE_TIMEOUT)
    text = runner.run(command).decode(errors="replace").partition("SlurmDBD configuration:")[2]
    found = re.search(r"(?m)^PrivateData *= (\S+)", text)
    if not found:
        raise ReplyError("sacctmgr's output lacks the PrivateData of slurmdbd")
    private = set(found[1].split(",")) - {"none"}
    hides_more = private - set(privacy.setting.partition("=")[2].split(","))
    own = f"PrivateData={found[1]} in slurmdbd.conf" if hides_more else ""
    return privacy._replace(
        history=privacy.jobs or "jobs" in private,
        owners=privacy.owners or bool(private & {"accounts", "users", "usage"}),
        setting="; ".join(filter(None, (privacy.setting, own))),
    )


class HiddenJobs:
    """Tells whether a list of jobs lacks those of other users."""

    def __init__(
        self, runner: Runner, config: Part[Config], health: Part[extras.Diagnosis]
    ) -> None:
        self._runner = runner
        self._config = config
        self._health = health

    def notice(self, max_age: Optional[float] = None) -> Optional[JobsHidden]:
        """Return an error if Slurm is set up to hide jobs. An operator sees them all the same."""
        user, config = self._runner.user, self._config.get(self._runner, max_age=max_age)
        if user == "root" or not config or not config.lists("PrivateData", "jobs"):
            return None
        return JobsHidden("Slurm", user, "PrivateData=jobs")

    def sees_others(self, listing: Listing) -> bool:
        user = self._runner.user
        return any(job.user != user for job in _all_jobs(listing))

    def proof(self, listing: Listing, cpus_booked: int, *, ask_sdiag: bool) -> Optional[Error]:
        """Return an error if a list without other users' jobs is known to be incomplete."""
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
        listed = sum(job.tasks for job in _all_jobs(listing))
        return diagnosis is not None and diagnosis.jobs > listed


def _all_jobs(listing: Listing) -> Iterator[Job | EndedJob]:
    yield from listing.jobs
    yield from listing.ended or ()
