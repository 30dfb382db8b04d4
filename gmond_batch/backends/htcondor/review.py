"""The proofs that need only a poll's replies and the pool's limits. `why` gives the same ones."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Optional

from gmond_batch.backends.base import Backend
from gmond_batch.backends.htcondor import jobs, limits, releases, shapes
from gmond_batch.backends.htcondor.daemons import Daemon
from gmond_batch.backends.htcondor.slots import Slot
from gmond_batch.backends.parsing.records import Memo
from gmond_batch.backends.parts import RETRY, Part
from gmond_batch.backends.why import fit
from gmond_batch.backends.why.evidence import Finding
from gmond_batch.backends.why.request import Pool
from gmond_batch.errors import Error
from gmond_batch.model import Cause, Job, JobState, Node
from gmond_batch.runner import Command

#: Seconds between two readings of the configuration.
_EVERY = 600
#: The settings with which a schedd sends jobs to other pools.
_OUTLETS = ("FLOCK_TO", "JOB_ROUTER_ROUTE_NAMES", "JOB_ROUTER_ENTRIES")


class Configuration:
    """The pool's limits, outlets and release rules. Each is read only while a job needs it."""

    def __init__(self, backend: Backend) -> None:
        self._runner = runner = backend.runner
        self._sizes = backend.part("concurrency limits", partial(limits.read_sizes, runner), _EVERY)
        self.quotas = backend.part("group quotas", partial(limits.read_quotas, runner), RETRY)
        self._outlets: dict[str, Part[bool]] = {}
        self._release_rules = Memo[str, Part[str]](self._release_rule)

    def sizes(self, names: set[str]) -> Mapping[str, Optional[float]]:
        if not names:
            self._sizes.error = None
            return {}
        wanted = sorted(names)[: limits.MOST_LIMITS]
        is_new = not (self._sizes.value or {}).keys() >= set(wanted)
        return self._sizes.get(wanted, max_age=RETRY if is_new else None) or {}

    def keeps_its_jobs(self, schedd: str) -> bool:
        """Whether a schedd is known neither to flock nor to route. It may refuse to tell."""
        if schedd not in self._outlets:
            read = partial(self._read_outlets, schedd)
            self._outlets[schedd] = Part("flocking", read, _EVERY, clock=self._runner.elapsed)
        return self._outlets[schedd].get() is False

    def released_by(self, schedd: str) -> set[str]:
        """The serials of the held jobs that a schedd is known to release by its own rule."""
        if rule := self._release_rules[schedd].get():
            with contextlib.suppress(Error):
                return releases.read_jobs(self._runner, schedd, rule)
        return set()

    def _release_rule(self, schedd: str) -> Part[str]:
        read = partial(releases.read_rule, self._runner, schedd)
        return Part("release rule", read, _EVERY, clock=self._runner.elapsed)

    def _read_outlets(self, schedd: str) -> bool:
        argv = ["condor_config_val", "-name", schedd, "-schedd", *_OUTLETS]
        reply = self._runner.attempt(Command(f"outlets {schedd}", argv))
        lines = reply.stdout.decode(errors="replace").splitlines()
        unset = [line for line in lines if not line.strip() or line.startswith("Not defined")]
        return len(unset) != len(_OUTLETS)


class Review:
    """Corrects the causes of a poll's pending jobs.

    `slots` is empty if the collector may not know them all.
    """

    def __init__(
        self,
        listing: jobs.PoolJobs,
        schedds: Sequence[Daemon],
        slots: Sequence[Slot],
        nodes: Sequence[Node],
        configuration: Configuration,
    ) -> None:
        self.listing = listing
        self.hosts = list(shapes.hosts(slots, nodes))
        self._schedds = schedds
        self._configuration = configuration
        self._pool = Pool("the pool", [host for _, host in self.hosts])
        self._is_elastic = not slots or any(slot.ad.get("transient") == "true" for slot in slots)
        self._counts_cpus = all(slot.ad.get("weight", "Cpus") == "Cpus" for slot in slots)
        self._released = Memo[str, set[str]](configuration.released_by)

    def will_be_released(self, job: Job) -> bool:
        """Whether a fault has put a job on hold, and a periodic release will let it try again."""
        facts = self.listing.facts_of(job)
        if facts.hold_code is None or facts.hold_code in jobs.WANTED_HOLDS:
            return False
        return facts.releases or job.serial in self._released[job.queues[0]]

    def is_too_late(self, job: Job) -> bool:
        end = self.listing.facts_of(job).too_late
        return end is not None and end <= self.listing.now

    def can_grow(self, schedd: str) -> bool:
        return self._is_elastic or not self._configuration.keeps_its_jobs(schedd)

    def limits_on(self, job: Job) -> list[Finding]:
        return self._limits.findings(*self._limited_by(job))

    def may_not_be_offered(self, job: Job) -> bool:
        """Whether its owner's other jobs can keep a job from the negotiator for good.

        A schedd offers only as many as MAX_JOBS_RUNNING allows, even if those match nothing.
        """
        most = next((each.most_running for each in self._schedds if each.name in job.queues), None)
        return most is not None and self._idle_jobs[job.queues, job.user] > most

    @cached_property
    def _idle_jobs(self) -> Counter[tuple[tuple[str, ...], str]]:
        return Counter(
            (job.queues, job.user) for job in self.listing.jobs if self.needs_a_match(job)
        )

    def corrected(self) -> list[Job]:
        """The jobs with their causes."""
        too_large = Memo[shapes.Size, bool](
            lambda size: fit.never_fits(shapes.request(size), self._pool)
        )
        by_limits = Memo[tuple[str, Optional[str], int, str], set[Cause]](
            lambda key: {finding.cause for finding in self._limits.findings(*key)}
        )
        found = [
            job._replace(cause=Cause.HELD)
            if job.cause is Cause.BROKEN and self.will_be_released(job)
            else job
            for job in self.listing.jobs
        ]
        for position, job in enumerate(found):
            if job.cause is Cause.BROKEN or not self.needs_a_match(job):
                continue
            causes = by_limits[self._limited_by(job)]
            never_fits = too_large[shapes.Size.of(job)] and not self.can_grow(job.queues[0])
            if Cause.BROKEN in causes or never_fits or self.is_too_late(job):
                found[position] = job._replace(cause=Cause.BROKEN)
            elif causes and job.cause is Cause.CAPACITY:
                found[position] = job._replace(cause=Cause.POLICY)
        return found

    def needs_a_match(self, job: Job) -> bool:
        """Whether a job waits for a slot.

        A factory is left out: its later jobs may ask for something else than its first.
        """
        is_waiting = job.state is JobState.PENDING and job.reason != jobs.MATCHED
        return is_waiting and job.cpus > 0 and not jobs.is_unmade(job)

    def _limited_by(self, job: Job) -> tuple[str, Optional[str], int, str]:
        # The negotiator does not match a parallel job as a whole.
        account = job.account if job.node_count == 1 and self._counts_cpus else None
        return job.queues[0], account, job.cpus, self.listing.limits_of(job)

    @cached_property
    def _limits(self) -> limits.Limits:
        waiting = [job for job in self.listing.jobs if self.needs_a_match(job)]
        texts = set(map(self.listing.limits_of, waiting))
        sizes = self._configuration.sizes({name for text in texts for name in limits.seats(text)})
        has_groups = any(job.account for job in waiting)
        quotas = self._configuration.quotas.get() if has_groups else None
        return limits.Limits(
            self.listing.jobs, self.listing.limits_of, self._schedds, sizes, quotas or {}
        )
