"""The limits on running jobs: a schedd's own, the concurrency limits and the groups' quotas."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple, Optional

from gmond_batch.backends.htcondor import tables
from gmond_batch.backends.htcondor.daemons import Daemon
from gmond_batch.backends.why.evidence import Finding, Proof, Remedy
from gmond_batch.errors import ReplyError
from gmond_batch.model import Cause, Job, JobState
from gmond_batch.runner import Command, Runner
from gmond_batch.system import words

#: A limit as a job names it: "solver", or "solver:2" to take two of its seats.
_LIMIT = re.compile(r"([a-z_][\w.]{0,99})(?::([\d.]+))?", re.ASCII)
#: How many limits are looked up. A job can name any number of them.
MOST_LIMITS = 200
_DEFAULT = "CONCURRENCY_LIMIT_DEFAULT"
_GROUPS = tables.status_command(
    "groups",
    ["-any", "-constraint", 'MyType == "Accounting" && IsAccountingGroup'],
    {
        "name": "Name",
        "quota": "EffectiveQuota",
        "used": "WeightedResourcesUsed",
        "surplus": "SurplusPolicy",
    },
)
_ASK_FOR_LESS = Remedy("Ask for less, or ask an administrator to raise the limit")


class Quota(NamedTuple):
    """The CPUs of an accounting group that takes no surplus."""

    allowed: float
    used: float


def seats(limits: str) -> dict[str, float]:
    """Read a job's `ConcurrencyLimits`."""
    return {name: tables.number(count) or 1 for name, count in _LIMIT.findall(limits.lower())}


def read_sizes(runner: Runner, names: Sequence[str]) -> dict[str, Optional[float]]:
    """Ask the negotiator for each limit's own setting, else that of its set, else the default."""
    choices = {name: [f"{name}_LIMIT", _DEFAULT] for name in names}
    for name in names:
        if "." in name:
            choices[name].insert(1, f"{_DEFAULT}_{name.partition('.')[0]}")
    settings = list(dict.fromkeys(setting for each in choices.values() for setting in each))
    # condor_config_val prints "Not defined" for a setting that it lacks, and may then fail.
    reply = runner.attempt(Command("limits", ["condor_config_val", "-negotiator", *settings]))
    lines = reply.stdout.decode(errors="replace").splitlines()
    if len(lines) != len(settings):
        reply.checked()
        raise ReplyError("condor_config_val did not print a line for each setting")
    values = {key: line for key, line in zip(settings, lines) if not line.startswith("Not defined")}
    return {
        name: tables.number(next((values[key] for key in each if key in values), None))
        for name, each in choices.items()
    }


def read_quotas(runner: Runner) -> dict[str, Quota]:
    """Ask for the quotas that bind, by the group's name in lower case."""
    quotas = {}
    with runner.start(_GROUPS) as reply:
        for ad in tables.status_rows(reply):
            allowed, used = tables.number(ad.get("quota")), tables.number(ad.get("used"))
            if ad.get("surplus") == "no" and allowed is not None and used is not None:
                quotas[ad.get("name", "").lower()] = Quota(allowed, used)
    return quotas


class Limits:
    """`limits_of` gives a job's `ConcurrencyLimits`."""

    def __init__(
        self,
        jobs: Sequence[Job],
        limits_of: Callable[[Job], str],
        schedds: Sequence[Daemon],
        sizes: Mapping[str, Optional[float]],
        quotas: Mapping[str, Quota],
    ) -> None:
        self._most_running = {schedd.name: schedd.most_running for schedd in schedds}
        self._sizes = sizes
        self._quotas = quotas
        placed = [job for job in jobs if job.state is not JobState.PENDING and job.cpus]
        self._running = Counter(job.queues[0] for job in placed)
        self._used: Counter[str] = Counter()
        for limits, count in Counter(map(limits_of, placed)).items():
            self._used.update({name: count * each for name, each in seats(limits).items()})

    def findings(
        self, schedd: str, account: Optional[str], cpus: int, limits: str
    ) -> list[Finding]:
        """The limits that keep a job from getting a slot."""
        return [*self._of_schedd(schedd), *self._concurrency(limits), *self._quota(account, cpus)]

    def _of_schedd(self, schedd: str) -> Iterator[Finding]:
        most, running = self._most_running.get(schedd), self._running[schedd]
        if most is not None and running >= most:
            text = (
                f"The schedd {schedd} may run {words.count(most, 'job')} (MAX_JOBS_RUNNING), "
                f"and runs {running:,}."
            )
            wait = "for some of them to end" if most else None
            yield Finding(
                Cause.POLICY, "its schedd runs as many jobs as it may", (text,), wait=wait
            )

    def _concurrency(self, limits: str) -> Iterator[Finding]:
        for name, asked in seats(limits).items():
            most, used = self._sizes.get(name), self._used[name]
            if most is None or used + asked <= most:
                continue
            allows = f"The concurrency limit {name} allows {words.figure(most)}"
            asks = f"This job asks for {words.figure(asked)}."
            if asked <= most:
                text = f"{allows}, and running jobs hold {words.figure(used)}. {asks}"
                meaning = "the pool lets only so many such jobs run at once"
                yield Finding(
                    Cause.POLICY, meaning, (text,), wait="for jobs under that limit to end"
                )
            else:
                # A limit of 0 is how such jobs are paused.
                yield _too_much(f"{allows}. {asks}", is_proved=most > 0)

    def _quota(self, account: Optional[str], cpus: int) -> Iterator[Finding]:
        quota = self._quotas.get((account or "").lower())
        if quota is None or quota.used + cpus <= quota.allowed:
            return
        allowed = words.count(quota.allowed, "CPU")
        has = f"The group {account} has a quota of {allowed} and takes no surplus."
        if cpus > quota.allowed:
            # The negotiator sometimes starts such a job all the same.
            yield _too_much(f"{has} This job asks for {cpus:,}.", is_proved=False)
        else:
            text = f"{has} It uses {words.figure(quota.used)}, and this job asks for {cpus:,}."
            meaning = "its accounting group may use no more"
            yield Finding(Cause.POLICY, meaning, (text,), wait="for other jobs of the group to end")


def _too_much(text: str, *, is_proved: bool) -> Finding:
    found = Finding(Cause.POLICY, "it asks for more than a limit allows", (text,), (_ASK_FOR_LESS,))
    return found._replace(cause=Cause.BROKEN, proof=Proof.LIMIT) if is_proved else found
