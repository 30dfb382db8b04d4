"""Warn where a setting publishes what the scheduler hides from its users."""

from __future__ import annotations

from collections.abc import Iterator

from gmond_batch import backends
from gmond_batch.collector.report import PollReport
from gmond_batch.settings import Settings, flag
from gmond_batch.setup import Note


def notes(name: str, report: PollReport, settings: Settings, install: str) -> Iterator[Note]:
    hidden = report.privacy
    if hidden is None:
        return
    hides_owners = hidden.jobs or hidden.owners
    leaks = []
    if settings.top_users and hides_owners:
        leaks.append(("top_users", "users' names and their use"))
    if settings.top_accounts and hides_owners:
        leaks.append(("top_accounts", "accounts' names and their use"))
    if settings.job_metrics != "off" and (hides_owners or hidden.nodes):
        leaks.append(("job_metrics", "each job with its owner and its nodes"))
    title = backends.backend_class(name).title
    hides = f"hides ({hidden.setting})" if hidden.setting else "may be hiding"
    for setting, what in leaks:
        yield Note(
            f"{setting} publishes {what} to anyone who can read Ganglia or /metrics, which shows "
            f"what {title} {hides}; to end that: {install} {flag(setting)}="
        )
