"""Find runs in the archive: in its file, over HTTP, or in a recording."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, Optional, Union

from gmond_batch.backends import Backend
from gmond_batch.errors import Error
from gmond_batch.model import Job
from gmond_batch.model.archive import RunUse
from gmond_batch.model.history import Run
from gmond_batch.readings.archive import location, record, store, wire
from gmond_batch.readings.archive.store import RunKey, Stored, key_of
from gmond_batch.readings.bookings import unique_id

#: The name of the archive's reply in a recording.
REPLY = "archive"
_TIMEOUT = 10


class Archived(NamedTuple):
    """What the archive has of the runs that were asked for."""

    uses: Mapping[tuple[str, Optional[str], Optional[int]], RunUse]
    #: Whether there is an archive to ask. Many sites have none, and that is no failure.
    exists: bool = False
    #: Why an archive that exists could not be read, or not all of it.
    error: Optional[str] = None

    def of(self, run: Union[Run, Job]) -> Optional[RunUse]:
        return self.uses.get((unique_id(run), run.task, run.started))


def lookup(backend: Backend, runs: Iterable[Union[Run, Job]]) -> Archived:
    """Ask the file or the URL of the `archive` setting, or a recording. Never raises `Error`."""
    asked = {key_of(run): run for run in runs if run.started}
    try:
        found = _find(backend, list(asked))
    except Error as error:
        return Archived({}, exists=True, error=str(error))
    if found is None:
        return Archived({})
    stored = {key: found[key] for key in asked if key in found}
    backend.runner.keep(REPLY, lambda: wire.encode(stored))
    uses, damaged = {}, 0
    for key, (started, packed) in stored.items():
        run = asked[key]
        try:
            use = record.unpack(started, packed).use()
        except Error:
            damaged += 1
            continue
        if started == key.started or _lies_within(use, run):
            uses[unique_id(run), run.task, run.started] = use
    problem = f"the archive has damaged records ({damaged} of those asked for)" if damaged else None
    return Archived(uses, exists=True, error=problem)


def _find(backend: Backend, keys: Sequence[RunKey]) -> Optional[dict[RunKey, Stored]]:
    """Fetch the runs' records, or return `None` if there is no archive."""
    settings, name = backend.settings, backend.name
    path = location.file_of(settings)
    if reply := backend.runner.kept(REPLY):
        return wire.decode(reply)
    if location.is_url(settings):
        from gmond_batch.readings.archive import client  # Few need it, and it is slow to import.

        try:
            return client.find(settings.archive, name, keys, min(settings.timeout, _TIMEOUT))
        except Error as error:
            raise Error(f"cannot read the archive at {settings.archive}: {error}") from None
    if path is None or (settings.archive == location.DEFAULT and not os.path.lexists(path)):
        return None
    return store.find(path, name, keys)


def _lies_within(use: RunUse, run: Union[Run, Job]) -> bool:
    """Whether a record with a slightly different start is this run's, and no other attempt's."""
    if not isinstance(run, Run) or run.started is None:
        return False
    if run.ended is None:
        return use.last_seen > run.started
    return run.started < use.last_seen and max(use.started, use.last_seen - 1) < run.ended
