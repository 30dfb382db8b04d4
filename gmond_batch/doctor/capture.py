"""Record one poll, and the questions about one job, so that they can be replayed elsewhere."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Optional

from gmond_batch import backends
from gmond_batch.answers import why
from gmond_batch.answers.job.report import report
from gmond_batch.errors import Error, failing_to
from gmond_batch.poller import Outcome, Poller
from gmond_batch.runner import Runner
from gmond_batch.runner.live import Live
from gmond_batch.runner.recorder import Recorder
from gmond_batch.settings import Settings
from gmond_batch.system import files

#: The settings that change which cards are judged idle, so that a replay needs them too.
_WASTE_SETTINGS = ("idle_after", "card_order")


def prepare(folder: Path) -> None:
    """Make the folder if it is missing, and let only its owner open it. It must be empty."""
    with failing_to("use", folder), files.open_folder(folder, create=True) as opened:
        if opened.names():
            raise Error(f"{folder} is not empty; name a new folder")
        os.chmod(".", 0o700, dir_fd=opened.descriptor)


def capture(name: str, settings: Settings, folder: Path, job_id: Optional[str] = None) -> Outcome:
    """Poll a backend, ask it about a job, and write its recording, whether or not that succeeds."""
    source: Runner = Live(settings)
    recorded = backends.recordings(settings) or {}
    if name in recorded:
        source, settings = recorded[name], settings.with_params(recorded[name].params)
    recorder = Recorder(source)
    backend = backends.create(name, recorder, settings)
    everything = backends.Scope(limits=True, hosts=True, usage=True, plans=True)
    outcome = Poller(name, backend, settings, scope=everything, records=False).poll()
    if job_id and not backend.per_host:
        recorder.keeps_all = True
        # Each question gets a new backend, as it will when it is replayed.
        with contextlib.suppress(Error):
            why.about_job([backends.create(name, recorder, settings)], job_id)
        with contextlib.suppress(Error):
            report(backends.create(name, recorder, settings), job_id)
    keys = backend.recorded_settings + (() if backend.per_host else _WASTE_SETTINGS)
    recorder.save(folder / name, name, _params(settings, keys), backend.redact)
    return outcome


def _params(settings: Settings, keys: Iterable[str]) -> dict[str, str]:
    """Return those of these settings that differ from their defaults, written as params."""
    values = {key: getattr(settings, key) for key in keys}
    return {
        key: ("yes" if value else "no") if isinstance(value, bool) else str(value)
        for key, value in values.items()
        if value != getattr(Settings(), key)
    }
