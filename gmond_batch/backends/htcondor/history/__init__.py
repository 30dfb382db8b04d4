"""HTCondor's past: each schedd's queue, its history, and its record of earlier runs (epochs)."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Optional

from gmond_batch.backends import past
from gmond_batch.backends.base import Backend
from gmond_batch.backends.htcondor import daemons, jobs, tables
from gmond_batch.backends.htcondor.history import ads
from gmond_batch.backends.htcondor.history.ads import Ad
from gmond_batch.backends.parsing.records import Tally
from gmond_batch.errors import CommandError, ReplyError
from gmond_batch.model.history import History, HistoryQuery, Missing, MissingKind, Resource, Run
from gmond_batch.runner import Command, NotRecorded, Runner
from gmond_batch.system.durations import HOUR

_HAS_STARTED_OR_ENDED = "(JobStatus =!= 1 && JobStatus =!= 5 || JobCurrentStartDate > 0)"
_EARLIER_RUNS_LOST = Missing(
    MissingKind.NOT_KEPT,
    "A job was started more than twice, and HTCondor has no record of its earlier runs.",
    "JOB_EPOCH_HISTORY = $(SPOOL)/epochs on the schedd keeps every run.",
    lacks_jobs=False,
)


def read(backend: Backend, query: HistoryQuery) -> History:
    with backend.runner.start(daemons.SCHEDDS) as reply:
        names = sorted(schedd.name for schedd in daemons.parse(reply, Tally("condor_status")))
    if not names:
        raise ReplyError("the collector knows no schedd")
    missing: list[Missing] = []

    def runs() -> Iterator[Run]:
        for name in names:
            if query.queue not in (None, name):
                continue
            try:
                found = _Schedd(backend.runner, name, query, missing).runs()
                yield from (run for run in found if past.matches(query, run))
            except NotRecorded:
                missing.append(Missing(MissingKind.NOT_KEPT, "The recording has no history."))
                return
            except CommandError as error:
                cause = f"The schedd {name} cannot be asked: {error}."
                missing.append(Missing(MissingKind.UNREADABLE, cause))

    return History(runs(), missing)


def directive(resource: Resource, wanted: Run) -> Optional[str]:
    if resource is Resource.TIME and wanted.time_limit:
        return f"{dict(wanted.request_names)['time']} = {wanted.time_limit}"
    if resource is Resource.MEMORY and wanted.memory_asked:
        return f"request_memory = {past.short_size(wanted.memory_asked)}"
    if resource is Resource.CPUS and wanted.cpus:
        return f"request_cpus = {wanted.cpus}"
    if resource is Resource.GPUS and wanted.gpus:
        return f"request_gpus = {wanted.gpus:g}"
    return None  # A submit file cannot choose its jobs' numbers.


class _Schedd:
    """One query of one schedd. What its answer lacks is added to `missing`."""

    def __init__(
        self, runner: Runner, name: str, query: HistoryQuery, missing: list[Missing]
    ) -> None:
        self._runner = runner
        self._name = name
        self._query = query
        self._missing = missing

    def runs(self) -> Iterator[Run]:
        query, now = self._query, int(self._runner.now())
        wanted = f"ClusterId == {int(query.job)}" if query.job else _HAS_STARTED_OR_ENDED
        if query.owner:
            wanted += f" && Owner =?= {ads.quoted(query.owner)}"
        # The queue comes first, so that a job that ends meanwhile is in one reply or in both.
        found = {ad.key: ad for ad in self._queue("queue", wanted)}
        found |= {ad.key: ad for ad in self._ended(wanted)}
        epochs = self._epochs(wanted) if any(ad.earlier_starts for ad in found.values()) else {}
        for key, ad in found.items():
            earlier = ads.earlier_runs(ad, epochs.get(key, []))
            if len(earlier) < ad.earlier_starts and _EARLIER_RUNS_LOST not in self._missing:
                self._missing.append(_EARLIER_RUNS_LOST)
            yield from earlier
            yield from ads.last_runs(ad, now)
        if query.job:
            yield from self._unmade(query.job)
        if not (query.job and found):
            self._check_nothing_is_lost()

    def _ended(self, wanted: str) -> list[Ad]:
        options = ["-constraint", wanted]
        if since := self._query.since:
            # The history is in the order in which jobs left the queue, and some stay after the end.
            left_at_once = 'unparse(LeaveJobInQueue) =?= "false"'
            options = ["-constraint", f"{wanted} && EnteredCurrentStatus >= {since}"]
            options += ["-since", f"EnteredCurrentStatus < {since - HOUR} && {left_at_once}"]
        try:
            return self._history("history", *options)
        except CommandError:
            if self._keeps_history():
                raise
            return []

    def _epochs(self, wanted: str) -> dict[tuple[str, ...], list[Ad]]:
        found: dict[tuple[str, ...], list[Ad]] = {}
        # condor_history fails where no epochs are kept, which is the default before HTCondor 24.
        with contextlib.suppress(CommandError):
            for ad in self._history("epochs", "-epochs", "-constraint", wanted):
                found.setdefault(ad.key, []).append(ad)
        return found

    def _unmade(self, number: str) -> Iterator[Run]:
        """Yield the jobs that a factory has yet to make."""
        command = tables.queue_command("factories", "-factory", number, schedd=self._name)
        with self._runner.start(command._replace(name=f"factory {self._name}")) as reply:
            for job in jobs.parse_factories(reply, Tally("condor_q")):
                yield past.run_of_listed(job, self._runner.now())

    def _check_nothing_is_lost(self) -> None:
        """Add to `missing` if the schedd's history does not cover the period.

        A history is whole if it reaches back before the period, or to the schedd's first job.
        """
        if not self._keeps_history():
            cause = f"The schedd {self._name} keeps no history."
            remedy = "HISTORY = $(SPOOL)/history in its configuration starts one."
            self._missing.append(Missing(MissingKind.NOT_KEPT, cause, remedy))
            return
        early = f"ClusterId == 1 || EnteredCurrentStatus < {self._query.since or 0}"
        if (
            self._history("early job", "-limit", "1", "-constraint", early)
            or not self._history("newest job", "-limit", "1")
            or self._queue("first job", "ClusterId == 1")
        ):
            return
        cause = f"The history of the schedd {self._name} has dropped its older jobs."
        remedy = "MAX_HISTORY_LOG and HISTORY_HELPER_MAX_HISTORY set how many it gives."
        self._missing.append(Missing(MissingKind.PURGED, cause, remedy))

    def _keeps_history(self) -> bool:
        argv = ["condor_config_val", "-name", self._name, "-schedd", "HISTORY"]
        said = self._runner.attempt(Command(f"history file {self._name}", argv))
        return b"Not defined" not in said.stdout + said.stderr

    def _queue(self, name: str, constraint: str) -> list[Ad]:
        return self._ask(name, "condor_q", ["-allusers", "-constraint", constraint])

    def _history(self, name: str, *options: str) -> list[Ad]:
        return self._ask(name, "condor_history", options)

    def _ask(self, name: str, program: str, options: Sequence[str]) -> list[Ad]:
        argv = [program, "-name", self._name, *options, "-af", *ads.COLUMNS.values()]
        command = Command(f"{name} {self._name}", argv, notes={"columns": list(ads.COLUMNS)})
        with self._runner.start(command) as reply:
            return ads.parse(reply, self._name)
