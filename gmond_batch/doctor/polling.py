"""Judge a trial poll of one backend: a failure, failed parts, or a slow server."""

from __future__ import annotations

import math
import os
import shlex
from typing import Optional

from gmond_batch import backends
from gmond_batch.model.waste import GMETAD
from gmond_batch.readings.archive.keeper import ARCHIVE
from gmond_batch.settings import Settings
from gmond_batch.setup import Fault, Findings, Note, choose, privacy
from gmond_batch.setup.trial import Trial, TrialPoll

#: A server that takes longer is slow, whatever `refresh_rate` is.
_SLOW_SECONDS = 10
#: The fixes for the optional parts of a poll that belong to no backend.
_REMEDIES = {
    GMETAD: "start gmetad, list this host in its trusted_hosts, or correct `gmetad`",
    ARCHIVE: "restore that file from a backup, or move it away so that a new one is begun",
}


class Polling:
    """The trial poll of one backend. `reinstall` is the command that changes a setting."""

    def __init__(self, name: str, trial: Trial, settings: Settings, reinstall: str) -> None:
        self._name = name
        self._facts = backends.backend_class(name)
        self._trial = trial
        self._settings = settings
        self._reinstall = reinstall

    def good_poll(self) -> TrialPoll:
        """Poll as the collector does, and raise `Fault` if that fails."""
        poll, user = self._trial.poll(self._name), self._trial.user
        report = poll.report
        if report.error is None:
            return poll
        cause = f"{self._name}: {report.error}"
        if report.jobs_hidden:
            fix = f"let user {user} see all jobs"
            raise Fault(
                f"jobs are hidden: {cause}", f"{fix}: {report.remedy}" if report.remedy else fix
            )
        if report.jobs_filtered:
            raise Fault(cause, f"remove that setting for user {user}")
        raise Fault(cause, self._fix_for_failure())

    def findings(self, poll: TrialPoll) -> Findings:
        seconds = self._value(poll, "poll_seconds") or 0
        yield f"{self._name} answers user {self._trial.user} in {seconds:.2f} s"
        yield from self._speed(poll, seconds)
        for warning in poll.report.warnings:
            yield Note(f"{self._name}: {warning}")
        for part, cause in poll.report.failed_parts.items():
            yield Fault(f"{self._name}: {part}: {cause}", self._remedy(part))
        yield from privacy.notes(self._name, poll.report, self._settings, self._reinstall)

    def _speed(self, poll: TrialPoll, seconds: float) -> Findings:
        rate = self._settings.refresh_rate
        # Our own work shows as CPU time. The rest was spent waiting for the server.
        waited = not self._facts.per_host and poll.cpu_seconds < seconds / 2
        if waited and seconds > min(rate, _SLOW_SECONDS):
            yield Fault(
                f"the controller of {self._name} is slow: a poll took {seconds:.1f} s, "
                "most of it waiting for answers",
                "find what keeps it busy, starting with `gmond-batch status`. "
                "Meanwhile the collector asks less often by itself",
            )
        elif seconds > rate:
            yield Fault(
                f"a poll of {self._name} takes longer than refresh_rate ({rate:g} s)",
                f"{self._reinstall} --refresh-rate {math.ceil(4 * seconds)}",
            )

    def _remedy(self, part: str) -> str:
        otherwise = "see that this query works for user {user}; the other figures stand"
        remedy = self._facts.remedies.get(part) or _REMEDIES.get(part, otherwise)
        return remedy.replace("{user}", self._trial.user)

    def _fix_for_failure(self) -> str:
        """Suggest a fix, trying first whether this shell's environment makes the poll work."""
        needed, env = self._facts.variables, self._settings.env
        ours = {v: os.environ[v] for v in (*needed, "LD_LIBRARY_PATH") if os.environ.get(v)}
        lacking = {v: value for v, value in ours.items() if v not in env}
        if lacking and self._trial.poll(self._name, lacking).report.error is None:
            flag = f"--env {shlex.quote(choose.as_env({**env, **lacking}))}"
            return f"it works with this shell's environment, so: {self._reinstall} {flag}"
        hint = f"; if it needs {' or '.join(needed)}, set that with --env" if needed else ""
        return f"see that the server is up and answers user {self._trial.user}{hint}"

    def _value(self, poll: TrialPoll, stat: str) -> Optional[float]:
        return poll.report.values.get(f"batch_{self._name}_{stat}")
