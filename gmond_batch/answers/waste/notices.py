"""Decide whom to tell about idle GPUs, and remember the jobs that have been mentioned."""

from __future__ import annotations

import contextlib
import fcntl
import os
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from typing import NamedTuple

from gmond_batch.answers.waste.present import WasteNow
from gmond_batch.errors import Error, failing_to
from gmond_batch.model import Job
from gmond_batch.model.waste import IdleJob
from gmond_batch.readings.bookings import unique_id
from gmond_batch.settings import Settings
from gmond_batch.system.state import State


class Notice(NamedTuple):
    """What one user is to be told: their jobs with idle GPUs, the worst first."""

    user: str
    jobs: tuple[IdleJob, ...]


def notices(answer: WasteNow, mentioned: Container[Job]) -> list[Notice]:
    """Return a notice for each user with a job that wastes GPUs and has not been mentioned.

    A job that is only a suspect on a shared node is never named.
    """
    by_user = defaultdict(list)
    for idle in answer.waste.jobs:
        if idle.job not in mentioned:
            by_user[idle.job.user].append(idle)
    return [Notice(user, tuple(jobs)) for user, jobs in by_user.items()]


class Mentioned:
    """The jobs whose owners have been told, kept in the caller's state folder.

    A job stays mentioned through a requeue, and is forgotten once the scheduler no longer has it.
    """

    def __init__(self, settings: Settings, backend_name: str) -> None:
        # A recording has its own file: it lacks the live jobs, which would then be forgotten.
        kind = "notified-replay" if settings.replay else "notified"
        self._state, self._name = State(settings), f"{kind}-{backend_name}"
        self._keys = self._load()

    def __contains__(self, job: object) -> bool:
        return isinstance(job, Job) and _key(job) in self._keys

    @contextlib.contextmanager
    def updating(self, listed: Iterable[Job]) -> Iterator[None]:
        """Lock out other `waste --notify` runs, and forget the jobs that are no longer `listed`.

        `listed` must be all the scheduler's jobs. Raises `Error`.
        """
        folder = self._state.folder
        with contextlib.ExitStack() as stack:
            with failing_to("write", folder):
                folder.mkdir(mode=0o700, exist_ok=True)
                descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            stack.callback(os.close, descriptor)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise Error(f"another waste --notify is still running in {folder}") from None
            # A requeued task may be listed within the record of its array.
            present = {(job.user, unique_id(job)) for job in listed}
            self._keys = {key for key in self._load() if key[:2] in present}
            self._save()
            yield

    @contextlib.contextmanager
    def mentioning(self, notice: Notice) -> Iterator[None]:
        """Save a notice's jobs as mentioned while its mail is sent, and undo that if it fails.

        They are saved first, so that a full disk cannot make the mail go again and again.
        """
        keys = {_key(idle.job) for idle in notice.jobs}
        self._keys |= keys
        try:
            self._save()
            yield
        except Error:
            self._keys -= keys
            self._save()
            raise

    def _load(self) -> set[tuple[str, ...]]:
        try:
            return {tuple(map(str, key)) for key in self._state.load(self._name) or ()}
        except TypeError:
            return set()

    def _save(self) -> None:
        self._state.save(self._name, sorted(self._keys))


def _key(job: Job) -> tuple[str, ...]:
    return job.user, unique_id(job), job.task or ""
