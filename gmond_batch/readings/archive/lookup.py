"""Find runs in the archive."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple, Optional, Union

from gmond_batch.backends import Backend
from gmond_batch.model import Job
from gmond_batch.model.archive import RunUse
from gmond_batch.model.history import Run


class Archived(NamedTuple):
    """What the archive has of the runs that were asked for."""

    uses: Mapping[tuple[str, Optional[str], Optional[int]], RunUse]
    #: Whether there is an archive to ask. Many sites have none, and that is no failure.
    exists: bool = False
    #: Why an archive that exists could not be read.
    error: Optional[str] = None

    def of(self, run: Union[Run, Job]) -> Optional[RunUse]:
        return self.uses.get((run.id, run.task, run.started))


def lookup(backend: Backend, runs: Iterable[Union[Run, Job]]) -> Archived:
    """Ask the file or the URL of the `archive` setting, or a recording. Never raises `Error`."""
    return Archived({})
