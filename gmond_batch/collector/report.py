"""One poll's result as data, which `doctor` gets from a collector that runs as another user."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Optional

from gmond_batch import backends
from gmond_batch.errors import Error, JobsHidden, SettingError
from gmond_batch.model.privacy import Privacy
from gmond_batch.poller import Health, Poller, describe, pollers
from gmond_batch.settings import Settings


class PollReport(NamedTuple):
    #: By the metric's name.
    values: Mapping[str, Any] = {}
    error: Optional[str] = None
    #: Whether the error is that the scheduler hides jobs, and the command that shows them.
    jobs_hidden: bool = False
    remedy: str = ""
    #: Whether the error is that a setting of the scheduler's client filters the jobs.
    jobs_filtered: bool = False
    warnings: Sequence[str] = ()
    #: Why each optional part that failed did so, by the part's name.
    failed_parts: Mapping[str, str] = {}
    #: `None` if the poll failed, or if no setting publishes users, accounts or jobs.
    privacy: Optional[Privacy] = None

    def as_json(self) -> str:
        privacy = self.privacy and self.privacy._replace(hidden_queues=frozenset())._asdict()
        return json.dumps({**self._asdict(), "privacy": privacy}, default=list)

    @classmethod
    def from_json(cls, text: bytes) -> PollReport:
        """Raises `ValueError` or `TypeError` if the text is no report."""
        report = cls(**json.loads(text))
        privacy: Any = report.privacy
        return report._replace(privacy=privacy and Privacy(**privacy))


def poll_once(name: str, settings: Settings) -> PollReport:
    """Poll one backend as the collector does, but write no file."""
    try:
        backend = backends.connect(settings)[name]
    except Error as error:
        return PollReport(error=describe(error))
    [poller] = pollers({name: backend}, settings, brief=True)
    outcome, health = poller.poll(), Health(name)
    health.note(outcome)
    samples = [*health.samples(outcome.ended), *(outcome.samples or ())]
    failure = outcome.snapshot and outcome.snapshot.jobs_failure
    part_lines = {f"{part}: {cause}" for part, cause in outcome.errors.items()}
    return PollReport(
        values={sample.name: sample.value for sample in samples},
        error=outcome.error,
        jobs_hidden=isinstance(failure, JobsHidden),
        remedy=failure.remedy if isinstance(failure, JobsHidden) else "",
        jobs_filtered=isinstance(failure, SettingError),
        warnings=[line for line in outcome.warnings if line not in part_lines],
        failed_parts={**outcome.errors, **_archive_damage(poller)},
        privacy=backend.privacy() if outcome.snapshot and names_people(settings) else None,
    )


def _archive_damage(poller: Poller) -> dict[str, str]:
    """Check the archive's file, which a poll that writes nothing does not open."""
    if poller.finder is None or poller.finder.keeper.path is None:
        return {}
    from gmond_batch.readings.archive import keeper, store

    damage = store.damage(poller.finder.keeper.path)
    return {keeper.ARCHIVE: damage} if damage else {}


def names_people(settings: Settings) -> bool:
    """Whether the settings publish the names of users or accounts, or single jobs."""
    return bool(settings.top_users or settings.top_accounts or settings.job_metrics != "off")
