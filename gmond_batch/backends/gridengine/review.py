"""The proofs that need only a poll's replies and the cell's limits. `why` gives the same ones."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property
from typing import Optional

from gmond_batch.backends import dependents
from gmond_batch.backends.gridengine import quotas, refusals, sieve
from gmond_batch.backends.gridengine.asks import Ask, Asks
from gmond_batch.backends.gridengine.shapes import CellState, Shapes
from gmond_batch.backends.parsing.records import Memo
from gmond_batch.backends.why.evidence import Finding, Proof, Remedy
from gmond_batch.model import Cause, Job, JobState
from gmond_batch.system import words

_RAISE = Remedy("Ask for less, or ask an administrator to raise the limit")


class Review:
    """Corrects the causes of a poll's pending jobs.

    `read_uses` asks qquota, and gives `None` if that fails. It is called at most once.
    """

    def __init__(
        self,
        cell: CellState,
        jobs: Sequence[Job],
        asks: Asks,
        read_uses: Callable[[], Optional[Sequence[quotas.Use]]],
    ) -> None:
        self.cell = cell
        self.asks = asks
        self.shapes = Shapes(cell)
        self.lists = refusals.Lists(cell.rules)
        self._jobs = jobs
        self._read_uses = read_uses
        started = [job for job in jobs if job.state is not JobState.PENDING]
        self.started_tasks = Counter(job.id for job in started)
        self._started_by_user = Counter(job.user for job in started)
        #: Quotas do not bind a job in an advance reservation, and the list of jobs hides which are.
        self._has_reservations = any(i.reserved for host in cell.hosts for i in host.instances)

    @cached_property
    def uses(self) -> Optional[quotas.Uses]:
        found = self._read_uses()
        return None if found is None else quotas.by_rule(found)

    def corrected(self, deferred: Collection[str]) -> list[Job]:
        """The jobs with their causes. `deferred` are the numbers of those with a later start."""
        asks = self._with_refusals()
        never_fit = sieve.failing(set(asks.values()), self.cell.complexes, self._never_fits)
        rules = self.cell.rules.quota_rules if self.cell.rules else ()
        rationed = {resource for rule in rules for resource in rule.limits}
        by_limits = Memo(self._cause_by_limits)
        jobs = list(self._jobs)
        for position, job in enumerate(jobs):
            if job.cause is None or job.cause is Cause.BROKEN:
                continue
            ask = asks[job.id]
            if ask in never_fit:
                cause = Cause.BROKEN
            else:
                # Without the requests that no quota counts, most jobs are alike.
                counted = tuple([each for each in ask.resources if each[0] in rationed])
                cause = by_limits[job.user, job.queues, Ask(counted, *ask[1:])]
            if cause is not Cause.BROKEN:
                if job.cause is Cause.HELD or job.id in deferred:
                    cause = Cause.HELD
                elif self._is_array_full(job.id):
                    cause = Cause.POLICY
            if cause is not job.cause:
                jobs[position] = job._replace(cause=cause)
        return dependents.mark(jobs, self.asks.awaited)

    def limits(
        self, user: str, queues: tuple[str, ...], ask: Ask, *, with_quotas: bool
    ) -> Iterator[Finding]:
        """The limits that surely keep such a job from starting."""
        yield from self._environment_limit(ask)
        if with_quotas:
            for quota in self.quotas_of(user, queues, ask):
                if quota.is_sure:
                    yield from quotas.findings(quota, self.uses, self.shapes.totals(ask))
        most = self.cell.rules.most_per_user if self.cell.rules else 0
        if most and self._started_by_user[user] >= most:
            text = (
                f"The scheduler lets a user run {words.count(most, 'job')} (maxujobs), and "
                f"{user} runs {self._started_by_user[user]}."
            )
            meaning = "the cell limits a user's running jobs"
            yield Finding(Cause.POLICY, meaning, (text,), wait="for one of them to end")

    def array_limit(self, number: str) -> Iterator[Finding]:
        if self._is_array_full(number):
            tasks = words.count(self.started_tasks[number], "task")
            text = f"Its array runs {tasks}, and max_aj_instances allows no more."
            meaning = "the cell limits the running tasks of an array"
            yield Finding(Cause.POLICY, meaning, (text,), wait="for its other tasks to end")

    def quotas_of(self, user: str, queues: tuple[str, ...], ask: Ask) -> Iterator[quotas.Quota]:
        facts = {"users": user}
        if ask.project is not None:
            facts["projects"] = ask.project
        if len(queues) == 1 and not ask.unweighed:
            facts["queues"] = queues[0]
        environments = self.shapes.environments(ask)
        if len(environments) == 1:
            facts["pes"] = environments[0]["pe_name"]
        elif ask.environment is None:
            facts["pes"] = ""
        if (rules := self.cell.rules) is None:
            return iter(())
        return quotas.applying(facts, rules.quota_rules, lambda name: rules.has_member(name, user))

    def _with_refusals(self) -> dict[str, Ask]:
        """The pending jobs' requests, each with the queues that do not admit its owner."""
        asks = dict(self.asks.of)
        refusing = Memo[str, frozenset[str]](lambda user: self.lists.access(user, None).refused)
        for job in self._jobs:
            if job.cause and (refused := refusing[job.user]):
                asks[job.id] = asks[job.id]._replace(refused=refused)
        return asks

    def _never_fits(self, ask: Ask) -> bool:
        return self.shapes.shape(ask).never_fits

    def _cause_by_limits(self, key: tuple[str, tuple[str, ...], Ask]) -> Cause:
        causes = {each.cause for each in self.limits(*key, with_quotas=not self._has_reservations)}
        if Cause.BROKEN in causes:
            return Cause.BROKEN
        return Cause.POLICY if causes else Cause.CAPACITY

    def _is_array_full(self, number: str) -> bool:
        most = self.cell.rules.most_per_array if self.cell.rules else 0
        return 0 < most <= self.started_tasks[number]

    def _environment_limit(self, ask: Ask) -> Iterator[Finding]:
        slots = {pe["pe_name"]: pe.get("slots", "") for pe in self.shapes.environments(ask)}
        if slots and all(most.isdigit() and int(most) < ask.slots for most in slots.values()):
            name = max(slots, key=lambda name: int(slots[name]))
            text = (
                f"It asks for {words.count(ask.slots, 'slot')}, and the parallel environment "
                f"{name} has {slots[name]} in all."
            )
            meaning = "it asks for more than a limit allows"
            yield Finding(Cause.BROKEN, meaning, (text,), (_RAISE,), proof=Proof.LIMIT)
        rules = {pe.get("allocation_rule", "") for pe in self.shapes.environments(ask)}
        each = [int(rule) for rule in rules if rule.isdigit() and int(rule)]
        if len(each) == len(rules) == 1 and ask.slots % each[0] and not ask.is_range:
            text = (
                f"It asks for {words.count(ask.slots, 'slot')}, and the parallel environment "
                f"{ask.environment} gives exactly {each[0]} on each host."
            )
            meaning = "its slots cannot be spread as its parallel environment demands"
            remedy = Remedy(f"Ask for a multiple of {each[0]}")
            yield Finding(Cause.BROKEN, meaning, (text,), (remedy,), proof=Proof.LIMIT)
