"""Polling once, to learn which graphs a cluster has."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple, Optional

from gmond_batch.backends import Backend
from gmond_batch.errors import SettingError
from gmond_batch.ganglia import conf, graphs
from gmond_batch.poller import Poller
from gmond_batch.settings import Settings


class Survey(NamedTuple):
    cluster: str
    #: The views of the backends that answered.
    views: list[graphs.View]
    complaints: list[str]
    all_answered: bool


def cluster_name(given: Optional[str], settings: Settings) -> str:
    try:
        return given or conf.read(settings.gmond_conf).cluster
    except SettingError as error:
        raise SettingError(f"{error}; give --cluster NAME or --gmond-conf FILE") from None


def survey(backends: Mapping[str, Backend], settings: Settings, cluster: str) -> Survey:
    views: list[graphs.View] = []
    complaints = []
    all_answered = True
    for name, backend in backends.items():
        outcome = Poller(name, backend, settings, records=False).poll()
        if outcome.error:
            complaints.append(f"{name}: {outcome.error}")
        for part, cause in outcome.errors.items():
            complaints.append(f"{name}: {part}: {cause}; some graphs may be missing")
        # A poll whose jobs are hidden has an error, but still lists every queue.
        if outcome.snapshot and outcome.sums:
            views += graphs.all_views(name, outcome.snapshot, outcome.sums, cluster, settings)
        else:
            all_answered = False
    return Survey(cluster, views, complaints, all_answered)
