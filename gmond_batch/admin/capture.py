"""Recording one poll, so that it can be replayed elsewhere."""

from __future__ import annotations

import os
from pathlib import Path

from gmond_batch import backends
from gmond_batch.collector.poller import Outcome, Poller
from gmond_batch.commands import Runner
from gmond_batch.commands.live import Live
from gmond_batch.commands.recorder import Recorder
from gmond_batch.errors import Error
from gmond_batch.settings import Settings


def prepare(folder: Path) -> None:
    """Make a new or empty folder its owner's alone."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if os.listdir(folder):
            raise Error(f"{folder} is not empty; name a new folder")
        folder.chmod(0o700)
    except OSError as error:
        raise Error(f"cannot use {folder}: {error.strerror}") from None


def capture(name: str, settings: Settings, folder: Path) -> Outcome:
    """Poll a backend and write its recording, whether or not the poll succeeds."""
    source: Runner = Live(settings)
    recorded = backends.recordings(settings) or {}
    if name in recorded:
        source, settings = recorded[name], settings.with_params(recorded[name].params)
    recorder = Recorder(source)
    backend = backends.create(name, recorder, settings)
    outcome = Poller(name, backend, settings).poll()
    kept = {key: getattr(settings, key) for key in backend.recorded_settings}
    params = {key: "yes" if value is True else str(value) for key, value in kept.items() if value}
    recorder.save(folder / name, name, params, backend.redact)
    return outcome
